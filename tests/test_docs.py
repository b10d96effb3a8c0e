"""The manual's examples run, and its generated parts are current."""

import re
import runpy
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

import lanewise as lw
from lanewise.cli import commands
from lanewise.ir.errors import Code
from lanewise.lowering.passes import PASSES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def having(language):
    return pytest.mark.parametrize(
        "page", [p for p in PAGES if blocks(p, language)], ids=lambda p: p.name
    )


@having("python")
def test_python_examples(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    names = {}
    for block in blocks(page, "python"):
        exec(block, names)


@having("lw")
def test_lanewise_examples(page, browser):
    for module in map(lw.compile, blocks(page, "lw")):
        for name in module:
            if isinstance(module[name], lw.Kernel | lw.Function):
                browser.assert_accepts(module[name].wgsl())


@having("console")
def test_commands(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    for block in blocks(page, "console"):
        command, output = block.split("\n", 1)
        assert CliRunner().invoke(commands, shlex.split(command)[2:]).stdout == output


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target in re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", page.read_text("utf-8")):
        assert (page.parent / target).exists(), target


def test_the_list_of_built_ins_is_current():
    page = runpy.run_path(str(ROOT / "docs/make_builtins.py"))["page"]()
    assert (ROOT / "docs/builtins.md").read_text("utf-8") == page + "\n"


def test_every_code_and_pass_is_listed():
    assert re.findall(r"^\| (E\d+) ", (ROOT / "docs/errors.md").read_text("utf-8"), re.M) == list(
        Code
    )
    table = (ROOT / "docs/architecture.md").read_text("utf-8").partition("## Passes")[2]
    listed = re.findall(r"^\| `([\w-]+)` (\* )?", table, re.M)
    assert [(name, bool(star)) for name, star in listed] == [(p.name, p.optional) for p in PASSES]

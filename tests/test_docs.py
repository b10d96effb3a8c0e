"""The manual's examples run, and its generated parts are current."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

import lanewise as lw
from lanewise.base.errors import Code
from lanewise.cli.commands import commands
from lanewise.ir.ops import OPS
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


@having("python torch")
def test_examples_that_need_pytorch(page):
    pytest.importorskip("torch")  # which is too large to be one of the tests' dependencies
    for block in blocks(page, "python torch"):
        exec(block, {})


@having("lw(?:ir)?")
def test_lanewise_examples(page, browser):
    for module in map(lw.compile, blocks(page, "lw(?:ir)?")):
        for name in module:
            member = module[name]
            is_code = isinstance(member, lw.Kernel | lw.Function)
            if is_code and not member._interface.declaration.overloads:
                browser.assert_accepts(member.wgsl())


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


def test_the_op_reference_is_current():
    page = runpy.run_path(str(ROOT / "docs/make_op_reference.py"))["page"]()
    assert (ROOT / "docs/ir.md").read_text("utf-8") == page
    assert all(f"`{name}" in page and op.doc for name, op in OPS.items())


def test_the_table_of_passes_is_current():
    page = runpy.run_path(str(ROOT / "docs/make_pass_table.py"))["page"]()
    assert (ROOT / "docs/architecture.md").read_text("utf-8") == page
    assert all(step.summary in page for step in PASSES)


def test_every_code_is_listed():
    listed = re.findall(r"^\| (E\d+) ", (ROOT / "docs/errors.md").read_text("utf-8"), re.M)
    assert listed == list(Code)


@having("python file")
def test_examples_that_need_their_source(page, tmp_path):
    for number, block in enumerate(blocks(page, "python file")):
        if "import dask" in block:
            pytest.importorskip("dask")
        (path := tmp_path / f"block{number}.py").write_text(block)
        runpy.run_path(str(path))


@having("js")
def test_javascript_examples(page, browser, tmp_path):
    lw.export(lw.load(ROOT / "examples/daily_sums.lw"), tmp_path / "kernels")
    for block in blocks(page, "js"):
        (tmp_path / "index.html").write_text(f'<script type="module">{block}</script>')
        with browser.tab() as tab, tab.expect_console_message(lambda m: m.type == "log") as logged:
            tab.goto(browser.serve(tmp_path) + "index.html")
        assert logged.value.text == block.rpartition("// ")[2].strip()


def test_shell_examples(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    lines = [line for page in PAGES for block in blocks(page, "sh") for line in block.splitlines()]
    results = [
        CliRunner().invoke(commands, shlex.split(line)[1:])
        for line in lines
        if line.startswith("lanewise ")
    ]
    assert {result.exit_code for result in results} == {0}

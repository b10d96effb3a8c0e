"""No text, and no position in it, makes the language server's answers fail."""

import random
from pathlib import Path

import pytest
from hypothesis import settings

from lanewise.lsp import completions, hovers, names
from lanewise.lsp.document import Document

ROOT = Path(__file__).parents[3]
FILES = [ROOT / f"examples/{name}.lw" for name in ("ntt", "hash_table", "matmul", "path_tracer")]
FILES.append(ROOT / "tests/compatibility/ir-1/steps.lwir")
STRAYS = [
    "(",
    "[",
    ".",
    "'",
    '"""',
    "\n",
    "\t",
    "😀",
    "\ud800",
    "def ",
    "class ",
    "from ",
    "@",
    "\0",
]


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_any_edit_gets_answers(path):
    whole, rng = path.read_text("utf-8"), random.Random(0)
    for _ in range(settings().max_examples):
        at = rng.randrange(len(whole))
        rest = rng.choice(["", whole[at:], whole[whole.index("\n", at) :]])
        text = whole[:at] + rng.choice(["", *STRAYS]) + rest
        document = Document(text, path.name, path)
        for offset in (at, rng.randrange(len(text) + 1)):
            offered = [each.label for each in completions.completions(document, offset)]
            assert len(offered) == len(set(offered))
            if node := names.expression_at(document, offset):
                found = names.definition_of(document, node)
                assert found is None or found.end <= len(found.source.text)
            if described := hovers.hover(document, offset):
                assert described[1].start <= offset <= described[1].end

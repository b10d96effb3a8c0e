from pathlib import Path

import pytest
from pygments.lexers import get_lexer_by_name, get_lexer_for_filename, guess_lexer
from pygments.token import Error, Keyword, Name

import lanewise as lw

EXAMPLES = Path(__file__).parents[3] / "examples"


def test_the_languages_own_names_stand_out():
    text = "def f(x: u64, map: f32):\n    return rotl(x, 1) + x.sum"
    kinds = {word: kind for kind, word in get_lexer_for_filename("a.lw").get_tokens(text)}
    found = [kinds[word] for word in ("def", "u64", "rotl", "map", "sum")]
    assert found == [Keyword, Keyword.Type, Name.Builtin, Name, Name]


@pytest.mark.parametrize("stage", ["frontend", "lowered"])
def test_ir_is_lexed_whole(stage):
    text = lw.load(EXAMPLES / "ntt.lw").butterflies.ir(stage)
    tokens = list(get_lexer_for_filename("a.lwir").get_tokens(text))
    assert "".join(word for _, word in tokens) == text
    assert (Keyword, "kernel") in tokens and Error not in dict(tokens)


def test_python_is_still_python():
    assert guess_lexer("#!/usr/bin/env python\nimport os").name == "Python"
    assert get_lexer_by_name("lw").name == "Lanewise"

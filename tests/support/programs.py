"""Shorthand for writing programs in tests."""

from functools import lru_cache
from textwrap import dedent

import pytest

import lanewise as lw


@lru_cache(maxsize=64)
def build(text, **options):
    return lw.compile(dedent(text).lstrip("\n"), **options)


def function(expression, result, *types, **options):
    """`expression` as a function of a, b and c."""
    params = ", ".join(f"{name}: {type_}" for name, type_ in zip("abc", types, strict=False))
    return build(f"def f({params}) -> {result}:\n    return {expression}\n", **options).f


def refusal(text, **options):
    with pytest.raises(lw.CompileError) as caught:
        build(text, **options)
    return caught.value

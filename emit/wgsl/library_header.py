"""The comment at the top of a library: its functions, its types, and the caller's part."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from lanewise.base.source import printable
from lanewise.ir.types import (
    BOOL,
    F64,
    I64,
    U64,
    Fixed,
    Matrix,
    Scalar,
    Struct,
    Tuple,
    Type,
    Vector,
)

_WIDTH = 97
# Shaders are pasted into JavaScript's template strings and into pages, where these are not text.
_ACTIVE = re.compile(r"\$(?=\{)|<(?=[/!])")
_INERT = str.maketrans("`\\", "'?")

_IN_WORDS = {
    U64: "vec2<u32>, low word first.",
    I64: "vec2<u32>, low word first, in two's complement.",
    F64: "vec2<u32>, low word first, of its IEEE 754 bits: 1.0 is vec2(0u, 0x3ff00000u).",
}


@dataclass(frozen=True, slots=True)
class Listing:
    """What the header says of one function."""

    wgsl: str
    source: str
    doc: str


def header(
    built_for: str,
    functions: Sequence[Listing],
    types: Iterable[tuple[Type, Type]],
    duties: Sequence[str],
) -> str:
    """`types` pairs each type in a signature with the one that WGSL holds it in."""
    rows = [f"A library compiled by Lanewise for {built_for}. Paste it into a shader.", ""]
    rows.append("Functions")
    for each in functions:
        rows += [f"  {each.wgsl}", *(f"      {text}" for text in (each.source, each.doc) if text)]
    values = dict(row for pair in types for row in _representations(*pair))
    rows += [
        "",
        "Values",
        "  bool, u32, i32, f32 and their vectors are WGSL's own, and int is i32.",
    ]
    rows += [f"  {name} is {meaning}" for name, meaning in values.items()]
    rows += ["", "The caller supplies", *(f"  {duty}" for duty in duties)]
    return "".join(f"// {line}".rstrip() + "\n" for row in rows for line in _lines(row))


def _representations(source: Type, held: Type) -> Iterator[tuple[str, str]]:
    """Each type in `source` that is not one of WebGPU's, and what a caller must know of it."""
    if isinstance(source, Scalar) and source.parts:
        parts = ", ".join(source.parts.names)
        yield source.name, f"a vec{len(source.items)}[{source.plain}] of its parts: {parts}."
        source = Vector(source.plain, len(source.items))
    if isinstance(source, Scalar):
        if source.bits != 32 and source is not BOOL:
            yield source.name, _scalar(source, held)
        return
    assert not isinstance(held, Scalar)
    if isinstance(source, Vector) and isinstance(held, Tuple):
        yield str(source), "a struct, with x as _0, y as _1 and so on."
    elif isinstance(source, Vector) and isinstance(held, Vector) and source != held:
        yield str(source), f"vec{held.size}<{held.element}>."
    elif isinstance(source, Struct):
        fields = ", ".join(map("{}: {}".format, source.fields, source.items))
        yield source.name, f"a struct with these fields, in this order: {fields}."
    elif isinstance(source, Matrix):
        yield str(source), "an array of its rows, whereas WGSL's matrices are made of columns."
    elif isinstance(source, Fixed):
        yield str(source), "an array."
    elif isinstance(source, Tuple) and source.items:
        yield "A tuple", "a struct, with the members _0, _1 and so on."
    for pair in zip(source.items, held.items, strict=True):
        yield from _representations(*pair)


def _scalar(source: Scalar, held: Type) -> str:
    if isinstance(held, Vector):
        return _IN_WORDS[source]
    if source.bits == 64:
        bits = " of its IEEE 754 bits" if source is F64 and held is U64 else ""
        return f"{held}{bits}, which needs the feature shader-{'f64' if held is F64 else 'int64'}."
    if source.kind == "f":
        return f"f32, by value. An argument is first rounded to {source}."
    return f"{held}, by value. An argument is first wrapped to {source.bits} bits."


def _lines(row: str) -> list[str]:
    """`row` as lines that nothing reads as code, whatever a user wrote in it."""
    text = _ACTIVE.sub(r"\g<0> ", printable(row).translate(_INERT))
    indent = " " * (len(text) - len(text.lstrip()) + 2)
    lines = textwrap.wrap(
        text, _WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )
    return lines or [""]

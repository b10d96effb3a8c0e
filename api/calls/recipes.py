"""Kernels and functions as plain data, from which any process can build them again.

A *recipe* is what a pickle holds, and what a decorated function is cached by:

    ("module", files, name)
    ("python", file, line, text, is_kernel, workgroup, captures)
    ("method", file, line, text, is_kernel, workgroup, captures)

`files` is a `program.Bundle`. `captures` pairs each name with a tuple that starts with its kind,
as `_value` reads them. Stored pickles rely on these forms, so they may be extended but not changed.
"""

from functools import lru_cache, partial
from typing import Any, TypeAlias

import numpy as np

from lanewise.base.errors import Code, error
from lanewise.base.source import Span
from lanewise.frontend import program
from lanewise.frontend.check import arrays, builtins
from lanewise.frontend.embedded import Meaning, Snippet
from lanewise.frontend.values.declarations import Declaration
from lanewise.frontend.values.kinds import (
    Builtin,
    FunctionRef,
    Literal,
    Pack,
    Text,
    Typed,
    TypeRef,
    TypeVariable,
    Value,
)
from lanewise.ir.integers import from_words
from lanewise.ir.nodes import Space, constant
from lanewise.ir.types import I32, INT, NAMED_SCALARS, SCALARS, Vector, on_host, stored

Recipe: TypeAlias = tuple[Any, ...]
Capture: TypeAlias = tuple[Any, ...]

snippet = lru_cache(maxsize=256)(Snippet)
unit_of = lru_cache(maxsize=64)(program.from_bundle)


def recipe_of(declaration: Declaration) -> Recipe:
    return declaration.recipe or ("module", program.bundle(declaration.unit), declaration.name)


@lru_cache(maxsize=256)
def declaration_of(recipe: Recipe) -> Declaration:
    if recipe[0] == "module":
        found = unit_of(recipe[1]).value(recipe[2])
        assert isinstance(found, FunctionRef)
        return found.declaration
    kind, file, line, text, is_kernel, workgroup, captures = recipe
    meanings = {name: _meaning(name, capture) for name, capture in captures}
    declaration = snippet(file, line, text, kind == "method").declare(
        meanings, is_kernel, workgroup
    )
    declaration.recipe = recipe
    return declaration


def _meaning(name: str, capture: Capture) -> Meaning:
    return capture[1] if capture[0] == "built-in" else partial(_value, name, capture)


def _value(name: str, capture: Capture, span: Span) -> Value:
    match capture:
        case "int", number:
            return Literal(number, span, name)
        case "float", digits:
            return Literal(float.fromhex(digits), span, name)
        case "complex", real, imag:
            return Literal(complex(float.fromhex(real), float.fromhex(imag)), span, name)
        case "scalar", type_name, data:
            type_ = SCALARS[type_name]
            return Typed(constant(type_, np.frombuffer(data, type_.dtype)[0], name), type_)
        case "table", type_name, shape, data:
            type_, sizes = NAMED_SCALARS.get(type_name, INT), [constant(I32, n) for n in shape]
            table = arrays.new_array(name, type_, sizes, Space.CONSTANT, False, span)
            entries = np.frombuffer(data, on_host(type_)[0].dtype)
            if type_.is_wide:
                entries = from_words(entries.reshape(-1, len(type_.items)))
            table.buffer.data = tuple(constant(stored(type_), x) for x in entries)
            return table
        case "tuple", *items:
            return Pack(tuple(_value(f"{name}_{k}", item, span) for k, item in enumerate(items)))
        case "text", text:
            return Text(text)
        case "built-in", built_in:
            return builtins.NAMES[built_in]
        case "complex function", dotted:
            return Builtin(dotted)
        case "vector", type_name, size:
            return TypeRef(Vector(NAMED_SCALARS[type_name], size))
        case "type variable", own_name, *choices:
            types = tuple(NAMED_SCALARS.get(choice, I32) for choice in choices)
            return TypeRef(TypeVariable(own_name, "?", 0, types))
        case "function", recipe:
            return FunctionRef(declaration_of(recipe))
    _, code, message, fix = capture
    raise error(Code(code), f"`{name}` {message}", span, fix)


def refused(message: str, fix: str, code: Code = Code.UNSUPPORTED) -> Capture:
    """Makes a capture that raises a compile error if the `def` uses it."""
    return "refused", str(code), message, fix

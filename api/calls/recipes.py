"""Kernels and functions as plain data, from which any process can build them again.

A *recipe* is what a pickle holds, and what a decorated function is cached by:

    ("module", files, name)
    ("python", file, line, text, is_kernel, workgroup, captures)
    ("method", file, line, text, is_kernel, workgroup, captures)
    ("struct method", file, line, text, struct's name, captures)
    ("derivative", recipe, mode, wrt)

`files` is a `program.Bundle`. `captures` pairs each name with a tuple that starts with its kind,
as `_value` reads them. Stored pickles rely on these forms, so they may be extended but not changed.
"""

from functools import lru_cache, partial
from typing import Any, TypeAlias

import numpy as np

from lanewise.base.errors import Code, error
from lanewise.base.source import NOWHERE, Span
from lanewise.frontend import program
from lanewise.frontend.check import builtins
from lanewise.frontend.check.derivatives import derived
from lanewise.frontend.check.structs import Definition, Method
from lanewise.frontend.check.unit import Unit
from lanewise.frontend.embedded import Meaning, Snippet
from lanewise.frontend.values.aggregates import assemble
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
from lanewise.frontend.values.places import new_table
from lanewise.ir.builder import Builder
from lanewise.ir.derivatives.requests import Request
from lanewise.ir.integers import from_words
from lanewise.ir.nodes import Inst, constant
from lanewise.ir.types import (
    F32,
    I32,
    INT,
    NAMED_SCALARS,
    SCALARS,
    Scalar,
    Struct,
    Type,
    Vector,
    fixed,
    matrix,
    on_host,
    row,
    stored,
)

Recipe: TypeAlias = tuple[Any, ...]
Capture: TypeAlias = tuple[Any, ...]

snippet = lru_cache(maxsize=256)(Snippet)
unit_of = lru_cache(maxsize=64)(program.from_bundle)


def recipe_of(declaration: Declaration) -> Recipe:
    if made := declaration.derivation:
        return "derivative", recipe_of(made.original), made.request.mode, made.request.wrt
    return declaration.recipe or ("module", program.bundle(declaration.unit), declaration.name)


@lru_cache(maxsize=256)
def declaration_of(recipe: Recipe) -> Declaration:
    if recipe[0] == "module":
        found = unit_of(recipe[1]).value(recipe[2])
        assert isinstance(found, FunctionRef)
        return found.declaration
    if recipe[0] == "derivative":
        return derived(declaration_of(recipe[1]), Request(*recipe[2:]))
    if recipe[0] == "struct method":
        _, file, line, text, owner, captures = recipe
        meanings = {name: _meaning(name, capture) for name, capture in captures}
        declaration = snippet(file, line, text).declare(meanings, False, None, owner)
        declaration.recipe = recipe
        return declaration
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
            return _table(name, NAMED_SCALARS.get(type_name, INT), shape, data, span)
        case "records", struct, shape, data:
            if shape:
                return _table(name, type_from(struct), shape, data, span)
            return Typed(_constants(type_from(struct), data)[0], type_from(struct))
        case "shaped", shape, *items:
            like = matrix(F32, *shape) if shape[1:] else row(F32, *shape)
            scalars = [_value(f"{name}_{k}", item, span) for k, item in enumerate(items)]
            return assemble(Builder([], span), like, scalars)
        case "matrix", type_name, rows, columns:
            return TypeRef(matrix(NAMED_SCALARS.get(type_name, INT), rows, columns))
        case "fixed", element, *sizes:
            return TypeRef(fixed(type_from(element), *sizes))
        case "module struct", files, own_name:
            return unit_of(files).value(own_name)
        case "struct", *_:
            return TypeRef(_struct(capture))
        case "tuple", *items:
            return Pack(tuple(_value(f"{name}_{k}", item, span) for k, item in enumerate(items)))
        case "text", text:
            return Text(text)
        case "built-in", built_in:
            return builtins.NAMES[built_in]
        case "complex function", dotted:
            return Builtin(dotted)
        case "vector", type_name, size:
            return TypeRef(Vector(NAMED_SCALARS.get(type_name, INT), size))
        case "type variable", own_name, *choices:
            types = tuple(NAMED_SCALARS.get(choice, I32) for choice in choices)
            return TypeRef(TypeVariable(own_name, "?", 0, types))
        case "function", recipe:
            return FunctionRef(declaration_of(recipe))
    _, code, message, fix = capture
    raise error(Code(code), f"`{name}` {message}", span, fix)


def type_from(capture: Capture) -> Type:
    value = _value("", capture, NOWHERE)
    assert isinstance(value, TypeRef)
    return value.type


def struct_in(unit: Unit, name: str) -> Capture:
    return "module struct", program.bundle(unit), name


def _table(name: str, element: Type, shape: tuple[int, ...], data: bytes, span: Span) -> Value:
    return new_table(name, element, list(shape), _constants(element, data), span)


def _constants(type_: Type, data: bytes) -> list[Inst]:
    """The values whose bytes on the host are `data`."""

    def contents(type_: Type, value: Any) -> Any:
        if isinstance(type_, Scalar):
            return from_words(value).item() if type_.is_wide else value
        parts = [value[name] for name in type_.fields] if isinstance(type_, Struct) else value
        return tuple(map(contents, type_.items, parts))

    core, axes = on_host(type_ := stored(type_))
    entries = np.frombuffer(data, core.dtype).reshape(-1, *axes)
    return [constant(type_, contents(type_, entry)) for entry in entries]


@lru_cache(maxsize=256)
def _struct(capture: Capture) -> Struct:
    """From `("struct", name, doc, fields, methods)`.

    A field is `(name, type, default's bytes)`, and a method is `(name, decorator, recipe)`. Within
    a method, `("enclosing struct", name)` stands for the whole.
    """
    _, name, doc, fields, methods = capture
    types = {field: type_from(type_) for field, type_, _ in fields}
    defaults = {x: _constants(types[x], data)[0].attr for x, _, data in fields if data is not None}
    resolving: list[str] = []

    def filled_in(part: Any) -> Any:
        if part == ("enclosing struct", name):
            return capture
        return tuple(map(filled_in, part)) if isinstance(part, tuple) else part

    def resolve(method: str, recipe: Recipe) -> Value:
        if method in resolving:
            message = f"recursion is not possible on a GPU: {' -> '.join([*resolving, method])}"
            raise error(Code.CYCLE, message, NOWHERE, "write it as a loop")
        resolving.append(method)
        try:
            return FunctionRef(declaration_of(filled_in(recipe)))
        finally:
            resolving.pop()

    own = {x: Method(decorator, partial(resolve, x, recipe)) for x, decorator, recipe in methods}
    return Struct(tuple(types.values()), name, tuple(types), defaults, Definition(own, doc))


def refused(message: str, fix: str, code: Code = Code.UNSUPPORTED) -> Capture:
    """Makes a capture that raises a compile error if the `def` uses it."""
    return "refused", str(code), message, fix

"""What the names in a decorated `def` stand for in the Python around it."""

import cmath
import math
import sys
import typing
from collections import abc
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import copy
from dataclasses import is_dataclass
from enum import Enum
from functools import cache
from math import prod
from types import CellType, FrameType, FunctionType
from typing import Any, TypeAlias

import numpy as np

from lanewise.array import host_values, records
from lanewise.base import limits
from lanewise.base.errors import ArgumentError
from lanewise.calls.callables import Compiled
from lanewise.calls.interface import builtin_for
from lanewise.calls.recipes import Capture, refused
from lanewise.calls.struct_types import StructType
from lanewise.calls.words import Dimension, Shaped, WeakShaped, Word
from lanewise.frontend.check import builtins, complex_builtins, constructors
from lanewise.frontend.embedded import Snippet, default_of
from lanewise.ir.types import (
    C64,
    C128,
    F32,
    F64,
    I32,
    INT,
    NAMED_SCALARS,
    Scalar,
    Vector,
    axes_of,
    from_dtype,
)
from lanewise.module import compile as compile_text
from lanewise.python.collecting import Unparsed

MISSING = object()
_LARGEST_TABLE = 65_536
_VALUES = (
    int,
    float,
    complex,
    str,
    tuple,
    list,
    np.generic,
    np.ndarray,
    Compiled,
    Word,
    StructType,
)
_TYPES = ("vector", "matrix", "fixed", "struct", "module struct", "enclosing struct")
_IN_SIGNATURES = ("int", "scalar", "built-in", "type variable", *_TYPES)
_FROM_NUMPY = {
    **{name: name for name in ("dot", "cross", "outer", "sum", "any", "all", "where")},
    **{name: name for name in ("trace", "det", "inv")},
    "norm": "length",
}

OfDefinition: TypeAlias = Callable[[Any], Capture]
"""Captures a kernel, a function, or the description of a decorated struct."""


class Surroundings:
    """The globals, closure cells and defaults that one decorated `def` can see."""

    def __init__(self, function: FunctionType, snippet: Snippet) -> None:
        self._snippet = snippet
        self._globals = function.__globals__
        self._cells = dict(
            zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        )
        # Python keeps no cell for a name that only an annotation or a default uses.
        around = _defining_locals(function)
        for root, *_ in snippet.references:
            if root in around and root not in function.__code__.co_names:
                self._cells.setdefault(root, CellType(around[root]))
        names = function.__code__.co_varnames[: function.__code__.co_argcount]
        for name, value in zip(names[::-1], (function.__defaults__ or ())[::-1], strict=False):
            self._cells[default_of(name)] = CellType(value)

    def with_value(self, name: str, value: Any) -> "Surroundings":
        """The same, except that `name` stands for `value`."""
        changed = copy(self)
        changed._cells = self._cells | {name: CellType(value)}
        return changed

    def look_up(self) -> list[Any]:
        """Gives the current value of each name that the `def` takes from around it."""
        return [self._follow(path)[1] for path in self._snippet.references]

    def _follow(self, path: tuple[str, ...]) -> tuple[int, Any]:
        """Follows a dotted path through namespaces. Gives how many names it used, and the value."""
        try:
            cell = self._cells.get(path[0])
            found = cell.cell_contents if cell else self._globals.get(path[0], MISSING)
        except ValueError:  # the variable has no value yet
            found = MISSING
        used = 1
        while used < len(path) and found is not MISSING and _is_followed(found, path[used]):
            found, used = getattr(found, path[used], MISSING), used + 1
        return used, found

    def captures(self, of_definition: OfDefinition) -> tuple[Any, ...]:
        return tuple(dict(self._captures(of_definition)).items())

    def _captures(self, of_definition: OfDefinition) -> Iterator[tuple[str, Capture]]:
        snippet = self._snippet
        for path in snippet.references:
            used, found = self._follow(path)
            name = ".".join(path[:used])
            if found is MISSING:
                if used > 1:
                    yield name, refused("is not defined", "check its spelling")
                continue
            capture = _capture(found, of_definition)
            # A script may have its own `grid` or `n`, but a kernel usually means the built-in or a
            # dimension.
            is_data = capture[0] not in ("function", "built-in", "complex function")
            is_built_in = (
                name in builtins.NAMES
                and not (callable(found) and name in snippet.called and not _is_numpys(found))
                and (capture[0] == "refused" or (is_data and name in snippet.called))
            )
            is_dimension = name in snippet.in_signature and (
                capture[0] not in _IN_SIGNATURES
                or (_is_number(capture) and name in snippet.input_axes and not name.isupper())
            )
            if not is_built_in and not is_dimension:
                yield name, capture

    def is_complete(self) -> bool:
        # A script may go on to define a `grad` of its own, as those that make noise do.
        known = self._snippet.in_signature | (builtins.NAMES.keys() - {"grad"})
        references = zip(self._snippet.references, self.look_up(), strict=True)
        return all(found is not MISSING or path[0] in known for path, found in references)


def can_change_within(value: Any) -> bool:
    if isinstance(value, tuple):
        return any(map(can_change_within, value))
    if description := description_of(value):
        return not isinstance(value, type) or bool(description.is_live)
    return isinstance(value, list | np.ndarray) or (isinstance(value, Compiled) and value._is_live)


def _is_followed(value: Any, attribute: str) -> bool:
    """Whether Python should look up `attribute`. If not, the language does, as for `t.shape`."""
    is_field = isinstance(value, Enum) or attribute in getattr(type(value), "_fields", ())
    return is_field or not (isinstance(value, _VALUES) or description_of(value))


def description_of(value: Any) -> Any:
    """What `@lw.struct` noted about `value` or its class, or None."""
    return vars(value if isinstance(value, type) else type(value)).get("_lanewise")


def _is_numpys(value: Any) -> bool:
    return str(getattr(value, "__module__", "")).partition(".")[0] == "numpy"


def _is_number(capture: Capture) -> bool:
    return capture[0] in ("int", "scalar")


def _defining_locals(function: FunctionType) -> dict[str, Any]:
    frame: FrameType | None = sys._getframe()
    while frame and not any(code is function.__code__ for code in frame.f_code.co_consts):
        frame = frame.f_back
    return dict(frame.f_locals) if frame and frame.f_locals is not frame.f_globals else {}


def _capture(value: Any, of_definition: OfDefinition) -> Capture:
    if isinstance(value, Compiled):
        return of_definition(value)
    if isinstance(value, Shaped) and value.ndim in (1, 2) and 2 <= max(value.shape) <= 4:
        items = value.ravel().tolist() if isinstance(value, WeakShaped) else value.flat
        return "shaped", value.shape, *(_capture(item, of_definition) for item in items)
    if found := _structs(value, of_definition):
        return found
    if isinstance(value, bool | np.generic | np.ndarray | list):
        return _numbers(value)
    if isinstance(value, int):
        fits = value.bit_length() <= limits.CONSTANT_BITS
        return ("int", int(value)) if fits else refused("is too large", "use a smaller number")
    if isinstance(value, float):
        return "float", value.hex()
    if isinstance(value, complex):
        return "complex", value.real.hex(), value.imag.hex()
    if isinstance(value, str):
        return "text", str(value)
    if isinstance(value, tuple) and len(value) <= limits.TUPLE_ITEMS:
        return "tuple", *(_capture(item, of_definition) for item in value)
    if isinstance(value, Unparsed):
        return refused("has an error of its own", "correct that first")
    if isinstance(value, Dimension):
        return refused("is a dimension that no parameter has", "use it in a parameter's type")
    if isinstance(value, typing.TypeVar):
        return _type_variable(value.__name__, *value.__constraints__)
    if isinstance(value, Word) and value.name == "TypeVar" and value.arguments:
        return _type_variable(*value.arguments)
    if (found := type_capture(value, of_definition)) and found[0] in _TYPES:
        return found
    if value is math.pow:
        return of_definition(_float_power())
    if name := _complex_function(value):
        return "complex function", name
    if name := _built_in(value):
        return "built-in", name
    if isinstance(value, FunctionType) and not _is_numpys(value):
        return refused("is a plain Python function", "decorate it with `@lw.function`")
    if isinstance(value, type) and is_dataclass(value):
        return refused("is a plain dataclass", "decorate it with `@lw.struct`")
    if callable(value):
        return refused(
            "has no built-in of its name",
            "use those that exist, such as `clamp` and `max`, or `a if c else b`",
        )
    fix = "a kernel sees numbers, tuples, tables and Lanewise functions; pass anything else in"
    return refused(f"is a Python {type(value).__name__}", fix)


def type_capture(value: Any, of_definition: OfDefinition) -> Capture | None:
    """If `value` is the type of a field."""
    if isinstance(value, StructType):
        return value._capture()
    if isinstance(value, type) and (description := description_of(value)):
        return of_definition(description)
    if not isinstance(value, Word) or not value.arguments:
        name = _built_in(value)
        return ("built-in", name) if name in (*NAMED_SCALARS, "int") else None
    *before, last = value.arguments
    first, *sizes = last if isinstance(last, tuple) and last else (last,)
    if not all(type(size) is int and 0 < size <= limits.TUPLE_ITEMS for size in sizes):
        return None
    if before or value.name not in constructors.GENERIC:
        inner = Word(value.name, tuple(before), value.struct)
        element = type_capture(inner if before else value.struct or inner, of_definition)
        is_small = type(first) is int and 0 < prod([first, *sizes]) <= limits.TUPLE_ITEMS
        return ("fixed", element, first, *sizes) if element and is_small else None
    form = constructors.FORMS.get(value.name)
    sizes = [*axes_of(form)[1], *sizes] if form else sizes
    is_sound = len(sizes) == (1 if isinstance(form, Vector) else 2) and value.name != "tuple"
    if not is_sound or _built_in(first) not in (*NAMED_SCALARS, "int"):
        return None
    return "matrix" if sizes[1:] else "vector", _built_in(first), *sizes


def _structs(value: Any, of_definition: OfDefinition) -> Capture | None:
    """If `value` is an instance of a decorated struct, or a list of them."""
    first = value
    while isinstance(first, list) and first:
        first = first[0]
    if isinstance(first, type) or not (description := description_of(first)):
        return None
    try:
        array = records.input_array(value, description.type, "it")
    except ArgumentError as problem:
        return refused(f"cannot be a constant: {problem}", "correct its fields")
    return "records", of_definition(description), array.shape, array.tobytes()


@cache
def _float_power() -> Compiled:
    """Compiles a stand-in for `math.pow`, which unlike the built-in always computes in floats."""
    text = 'T = TypeVar("T", f32, f64, f16, bf16)\ndef math_pow(a: T, b: T) -> T:\n    return a**b'
    power: Compiled = compile_text(text)["math_pow"]
    return power


def _complex_function(value: Any) -> str | None:
    """The name in `FROM_PYTHON` of a function of cmath's, or of numpy's for complex numbers."""
    name = str(getattr(value, "__name__", ""))
    for module in (cmath, np):
        dotted = f"{module.__name__}.{name}"
        if dotted in complex_builtins.FROM_PYTHON and getattr(module, name) is value:
            return dotted
    return None


def _list_type(items: list[Any], array: Any) -> Scalar | None:
    """Picks the element type for a list: its integers stay weak, and its floats lose no digits."""
    if all(isinstance(item, np.generic | np.ndarray) for item in items):
        return from_dtype(array.dtype)
    type_ = host_values.literal_type(items, "it")
    if wide := {F32: F64, C64: C128}.get(type_):
        exact = host_values.input_array(items, wide, "it")
        with np.errstate(over="ignore"):
            is_exact = np.array_equal(exact.astype(type_.dtype), exact, equal_nan=True)
        return type_ if is_exact else wide
    return INT if type_ is I32 else type_


def _numbers(value: Any) -> Capture:
    try:
        array = host_values.as_ndarray(value, "it")
        if array.dtype.hasobject:
            value = array.tolist() if array.ndim else value
        is_list = isinstance(value, list)
        type_ = _list_type(value, array) if is_list else from_dtype(array.dtype)
        if type_ is None or not 0 < array.size <= _LARGEST_TABLE:
            message = f"is {array.size:,} of {array.dtype.name}, which cannot be a table"
            return refused(message, f"pass it in; a table has 1 to {_LARGEST_TABLE:,} numbers")
        data = host_values.input_array(value, type_, "it").tobytes()
    except ArgumentError as problem:
        return refused(f"cannot be a table: {problem}", "make it a numpy array of numbers")
    return ("table", type_.name, array.shape, data) if array.ndim else ("scalar", type_.name, data)


def _type_variable(name: Any, *choices: Any) -> Capture:
    types = [_built_in(getattr(choice, "__forward_arg__", choice)) for choice in choices]
    if isinstance(name, str) and name.isidentifier() and {*NAMED_SCALARS, "int"}.issuperset(types):
        return "type variable", name, *types
    return refused("must range over scalar types", 'write `TypeVar("T", lw.u32, lw.f32)`')


def _built_in(value: Any) -> Any:
    """The name of the built-in that means the same, or None."""
    if isinstance(value, Word):
        return None if value.arguments else value.name
    if value is int or value is typing.Callable or value is abc.Callable:
        return "int" if value is int else "Callable"
    if isinstance(value, str):
        return value
    if value is np.round or value is np.around:
        return "round"
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        with suppress(ArgumentError):
            return host_values.named_type(value, "it").name
    name = getattr(value, "__name__", None)
    if getattr(value, "__module__", None) == "lanewise.derivatives.entry":
        return name if name in builtins.NAMES else None
    if _is_numpys(value) and name in _FROM_NUMPY and not isinstance(value, np.ufunc):
        return _FROM_NUMPY[name]
    from_math = isinstance(name, str) and getattr(math, name, None) is value
    return "bool" if value is bool else builtin_for(name if from_math else value)

"""Values on the command line: reading arguments, and showing results."""

import cmath
import math
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, repeat
from typing import Any

import click
import numpy as np

from lanewise.array import host_values, records
from lanewise.base.errors import ArgumentError
from lanewise.calls.callables import Compiled
from lanewise.calls.kernels import Kernel
from lanewise.cli import array_files
from lanewise.frontend.values.declarations import CALLABLE
from lanewise.frontend.values.kinds import FunctionRef
from lanewise.ir.headings import Kind
from lanewise.ir.types import Struct, Type, axes_of, is_tuple, on_host

_TOKEN = re.compile(r"[\[\](){},:=]|[^\[\](){},:=\s]+")
_CLOSERS = {"[": "]", "(": ")", "{": "}"}
_WORDS = {"true": True, "false": False}
_DEEPEST_LIST = 32
# A number as people group it: 1,234,567 or 1.234,5 or 1 234 or 1'234, and decimal commas.
_SEPARATED = re.compile(r"[+-]?\d+(?:[,.'\u2019\s]\d+)+")
# Signs that a separator inside a number was taken for one between the items of a list.
_ZERO_LED_GROUP = re.compile(r"(?<![\w.])(?:0|[1-9]\d*)[, ]0\d[\d,.]*(?<=\d)")
_UNBROKEN_SPACE = re.compile(r"\d+(?:[\xa0\u2007\u2009\u202f]\d+)+")
_THOUSANDS = re.compile(r"(?<![\w.])[1-9]\d{0,2}(?:,\d{3})+(?!\d)")
_TIGHT_COMMA = re.compile(r"[\d.]*\d,\d[\d.]*")
_PADDED_LIST = re.compile(r"[\[(\s]*[+-]?0\d")


def split_assignments(words: Iterable[str]) -> dict[str, str]:
    texts: dict[str, str] = {}
    for word in words:
        name, equals, text = word.partition("=")
        if not equals or not name or name in texts:
            problem = "is given twice" if equals and name else "is not of the form name=value"
            if not equals and re.fullmatch(r"[-+\d.,\[\]]*[,\]]", word):
                problem += "; put quotes around a list that has spaces"
            raise click.UsageError(f"`{word}` {problem}")
        texts[name] = text
    return texts


def read_arguments(compiled: Compiled, texts: Mapping[str, str]) -> dict[str, Any]:
    declaration, values = compiled._interface.declaration, dict[str, Any]()
    for name, text in texts.items():
        parameter = compiled._interface.parameters.get(name)
        if parameter is None and name in map(str, declaration.type_variables):
            values[name] = text
        elif parameter and parameter.type is CALLABLE:
            values[name] = _function(compiled, text)
        else:
            values[name] = value_of(name, text, parameter.type if parameter else None)
    return values


def _function(compiled: Compiled, name: str) -> Any:
    unit = compiled._interface.declaration.unit
    found = unit.value(name) if unit.defines(name) else None
    return found if isinstance(found, FunctionRef) else name


def with_writable_arrays(compiled: Compiled, values: dict[str, Any]) -> dict[str, Any]:
    """Turns each list that the kernel writes into an array, so it can be updated in place."""
    declaration = compiled._interface.declaration
    lists = [
        p for p in declaration.parameters if p.is_written and isinstance(values.get(p.name), list)
    ]
    if not lists:
        return values
    types = compiled._interface.specialise(
        compiled._interface.bind((), values, declaration.dimensions)
    ).types
    return values | {
        p.name: records.input_array(values[p.name], axes_of(p.concrete(types))[0], f"`{p.name}`")
        for p in lists
    }


def value_of(name: str, text: str, type_: Type | None = None) -> Any:
    if array_files.is_file(text):
        return array_files.load(name, text)
    return _as_structs(_parse(name, text), type_)


class _InParentheses(list[Any]):
    """A list, unless it stands for a struct."""


def _as_structs(value: Any, type_: Type | None) -> Any:
    """`value`, with a tuple for each pair of parentheses that holds the fields of a struct."""
    if not isinstance(value, list | dict):
        return value
    struct = None if type_ is None or is_tuple(type_) else axes_of(type_)[0]
    types = (
        dict(zip(struct.fields, struct.items, strict=True)) if isinstance(struct, Struct) else {}
    )
    if isinstance(value, dict):
        return {name: _as_structs(item, types.get(name)) for name, item in value.items()}
    if is_tuple(type_):
        return list(map(_as_structs, value, chain(type_.items, repeat(None))))
    if types and type(value) is _InParentheses:
        return tuple(map(_as_structs, value, chain(types.values(), repeat(None))))
    return [_as_structs(item, type_) for item in value]


def example(name: str, text: str, scope: Mapping[str, Any]) -> Any:
    """Like `value_of`, but also reads `u64[4,256]` as an array of that dtype and shape.

    A struct of `scope` may stand for the dtype, and `Settings(dt=0.1)` gives one of them.
    """
    named = re.fullmatch(r"(\w+)(?:\.(\w+))?([\[(].*)", text, re.S)
    struct = named and scope.get(named[1])
    struct = getattr(struct, named[2], None) if named and named[2] else struct
    if named and (dtype := records.structured(struct)) is not None:
        given = _parse(name, named[3])
        if named[3].startswith("["):
            return np.broadcast_to(
                np.zeros((), dtype), host_values.shape_of(_as_structs(given, None))
            )
        type_ = getattr(struct, "_type", None) or getattr(struct, "_lanewise", None)
        type_ = getattr(type_, "type", type_) or records.struct_for(dtype, f"`{name}`")
        return records.input_array(_as_structs(given, type_), type_, f"`{name}`")[()]
    if not (found := re.fullmatch(r"([a-z]\w*)\[([\d_, ]*)\]", text)):
        return value_of(name, text)
    shape = host_values.shape_of(value_of(name, f"[{found[2]}]"))
    element, words = on_host(host_values.named_type(found[1], name))
    return np.broadcast_to(np.zeros((), element.dtype), shape + words)


def _parse(name: str, text: str) -> Any:
    tokens = _TOKEN.findall(text.replace("\N{MINUS SIGN}", "-"))[::-1]
    if grouped := _grouped_number(text.strip()):
        raise ArgumentError(
            f"`{name}={text:.60}` seems to have a thousands separator or a decimal comma in "
            f"`{grouped:.40}`. Write a number as 1000000, 1_000_000 or 0.5, and a list as "
            '"[1, 0, 250]", with a comma and a space between all its items'
        )

    def value(depth: int) -> Any:
        token = tokens.pop()
        if token not in _CLOSERS or depth > _DEEPEST_LIST:
            return _number(token)
        items, fields = _InParentheses() if token == "(" else [], {}
        while tokens[-1] != _CLOSERS[token]:
            if token != "[" and tokens[-2] in (":", "="):
                field, _ = tokens.pop().strip("\"'"), tokens.pop()
                if field in fields:
                    raise ArgumentError(f"`{name}` gives the field `{field}` twice")
                fields[field] = value(depth + 1)
            else:
                items.append(value(depth + 1))
            if tokens[-1] == ",":
                tokens.pop()
        tokens.pop()
        if items and (fields or token == "{"):
            raise ArgumentError(f"`{name}={text:.60}` must name all of a struct's fields, or none")
        return fields if fields or token == "{" else items

    try:
        result = value(0)
        if not tokens:
            return result
    except OverflowError as token:
        raise ArgumentError(f"`{name}` has {token!s:.60}, which even f64 cannot hold") from None
    except ArgumentError:
        raise
    except (ValueError, IndexError):
        pass
    hint = '; write a struct as "(x=1, y=[2, 3])"' if re.search("[={]", text) else ""
    raise ArgumentError(
        f"`{name}={text:.60}` is not a number, a [list], or a .npy or .npz file{hint}"
    )


def _grouped_number(text: str) -> str | None:
    """The part of `text` that may be one number, but would not be read as one.

    `[1,234,567]` has no sign of being one number, so it is read as three.
    """
    if _SEPARATED.fullmatch(text) and not re.fullmatch(r"[+-]?\d+\.\d+", text):
        return text
    signs = [_UNBROKEN_SPACE]
    if not _PADDED_LIST.match(text):
        signs.append(_ZERO_LED_GROUP)
    if re.search(r"\d,\s+[+-]?\d", text):  # [1,500, 2,500]
        signs.append(_THOUSANDS)
    if re.search(r"\d(?:\s+|\s*;\s*)[+-]?\d", text):  # [1,5 2,5]
        signs.append(_TIGHT_COMMA)
    return next((found[0] for sign in signs if (found := sign.search(text))), None)


def _number(token: str) -> bool | int | float | complex:
    if token.lower() in _WORDS:
        return _WORDS[token.lower()]
    if re.fullmatch(r"[+-]?[\d_]+", token):
        return int(token)
    if re.match(r"[+-]?0[xXoObB]", token):
        return int(token, 0)
    if token[-1] in "jJ":
        whole = complex(token)
        if cmath.isinf(whole) and "inf" not in token.lower():
            raise OverflowError(token)
        return whole
    number, digits = float(token), token.lower().partition("e")[0]
    if (math.isinf(number) and "inf" not in digits) or (not number and float(digits)):
        raise OverflowError(token)
    return number


def named_results(compiled: Compiled, values: Mapping[str, Any], returned: Any) -> dict[str, Any]:
    arrays = list(_flattened(returned))
    if not isinstance(compiled, Kernel):
        names = ["out"] if len(arrays) == 1 else [f"out{k}" for k in range(len(arrays))]
        return dict(zip(names, arrays, strict=True))
    written = compiled._interface.written
    return {p.name: arrays.pop(0) if p.kind is Kind.OUT else values[p.name] for p in written}


def _flattened(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple):
        for item in value:
            yield from _flattened(item)
    elif value is not None:
        yield value


def show(array: Any) -> str:
    """Formats an array in full, except that a long one is shortened in a terminal."""
    most = 1000 if sys.stdout.isatty() else sys.maxsize
    rows = np.asarray(array)
    if rows.dtype.names:
        rows = np.array(list(map(_record, rows.flat)), object).reshape(rows.shape)
    return np.array2string(rows, 100, separator=", ", formatter={"all": str}, threshold=most)


def _record(value: Any) -> str:
    """As `run` reads it."""
    if value.ndim:
        return f"[{', '.join(map(_record, value))}]"
    if not value.dtype.names:
        return str(value)
    return f"({', '.join(f'{name}={_record(value[name])}' for name in value.dtype.names)})"

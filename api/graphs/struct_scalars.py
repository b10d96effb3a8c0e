"""Lets the numbers inside a struct, a vector or a matrix vary between replays, as scalars do."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from lanewise.array.device_array import Array
from lanewise.base.errors import ArgumentError
from lanewise.calls import trees
from lanewise.calls.callables import Compiled
from lanewise.calls.kernels import Kernel, scalar_values
from lanewise.ir.headings import Kind, Parameter
from lanewise.ir.types import Scalar, Struct, Type, labels_of


def is_struct(value: Any) -> bool:
    """Whether it is one of numpy's records, or an instance of an `@lw.struct` class."""
    kind = type(value)
    return (
        bool(value.dtype.names)
        if kind is np.void
        else is_dataclass(kind) and hasattr(kind, "_lanewise")
    )


def exact_text(value: Any) -> str:
    """`repr`, but with every digit of the arrays in a struct."""
    if not is_struct(value):
        return repr(value)
    with np.printoptions(floatmode="unique", threshold=2**31, formatter={}, legacy=False):
        return repr(value.tobytes() if type(value) is np.void else value)


def field_of(struct: Any, name: str) -> Any:
    return struct[name] if type(struct) is np.void else getattr(struct, name)


def has_field(value: Any, name: Any) -> bool:
    return is_struct(value) and isinstance(name, str) and name in value.dtype.names


def numbers_of(struct: Any, type_: Struct, what: str) -> dict[str, Any]:
    """Each of its numbers, under a key such as `.gravity.2`."""
    return scalar_values("", type_, struct, what)


def rebuilt(type_: Type, numbers: Iterator[Any]) -> Any:
    """The nested tuples that those numbers make."""
    if isinstance(type_, Scalar):
        return next(numbers)
    return tuple(rebuilt(item, numbers) for item in type_.items)


def field_names(value: Any) -> Iterator[str]:
    """Those of every dataclass in an argument."""
    for leaf in trees.leaves(value):
        for each in fields(leaf) if is_dataclass(type(leaf)) else ():
            yield each.name
            yield from field_names(getattr(leaf, each.name, None))


def as_dicts(value: Any) -> Any:
    """An argument with a dict for each dataclass, so that stand-ins inside it can be found."""
    kind = type(value)
    if is_dataclass(kind):
        return {each.name: as_dicts(getattr(value, each.name)) for each in fields(value)}
    if kind is dict:
        return {key: as_dicts(item) for key, item in value.items()}
    return kind(map(as_dicts, value)) if kind in (tuple, list) else value


def with_structs_opened(
    compiled: Compiled, args: Any, keywords: Mapping[str, Any], open_: Callable[..., Any]
) -> tuple[list[Any], dict[str, Any]]:
    """The arguments, after `open_(value, type, what)` of each that is for a struct parameter."""
    interface = compiled._interface

    def opened(name: str, value: Any) -> Any:
        p = interface.parameters.get(name)
        if p is None or p.kind is Kind.CONST:
            return value
        if isinstance(compiled, Kernel) and isinstance(value, Array):
            _refuse_by_value(p, interface.label(name))
        is_one = p.kind is Kind.SCALAR and isinstance(p.type, Struct)
        return as_dicts(open_(value, p.type, interface.label(name)) if is_one else value)

    names = [*interface.parameters, *[""] * len(args)]
    return list(map(opened, names, args)), {k: opened(k, x) for k, x in keywords.items()}


def _refuse_by_value(p: Parameter, what: str) -> None:
    if p.kind is Kind.SCALAR and not isinstance(p.type, Scalar):
        raise ArgumentError(
            f"{what} is a {p.type}, which is passed by value, and a fused function cannot read an "
            "array that it is given; give it tuples of numbers or a struct, or capture the array"
        )


def by_key(key: str, type_: Type, value: Any) -> Iterator[tuple[str, Any]]:
    """Takes an argument apart, as far as its dicts and sequences follow its type."""
    labels = () if isinstance(type_, Scalar) else labels_of(type_)
    parts = value if type(value) is dict else {}
    if isinstance(value, tuple) or (type(value) is list and not isinstance(type_, Struct)):
        names = getattr(value, "_fields", labels) if isinstance(type_, Struct) else labels
        parts = dict(zip(names, value, strict=False)) if len(value) <= len(names) else {}
    if not parts or not parts.keys() <= {*labels}:
        yield key, value
        return
    for label, part in parts.items():
        yield from by_key(f"{key}.{label}", type_.items[labels.index(label)], part)

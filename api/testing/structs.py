"""Arrays of structs, as one plain array for each field."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from lanewise.ir.integers import to_words
from lanewise.ir.records import leaves_of
from lanewise.ir.types import Lanes, Scalar, Struct, Type, axes_of


def field_paths(name: str, type_: Type) -> Iterator[str]:
    """The name of every field at any depth, such as `ps.body` and `ps.body.x`."""
    if isinstance(struct := axes_of(type_)[0], Struct):
        for field, item in zip(struct.fields, struct.items, strict=True):
            yield f"{name}.{field}"
            yield from field_paths(f"{name}.{field}", item)


def assembled(
    struct: Struct, shape: tuple[int, ...], numbers: Callable[[str, Scalar, tuple[int, ...]], Lanes]
) -> Lanes:
    """Takes each field from `numbers(path, type, shape)`, with a path such as `.body.x`."""
    whole = np.zeros(shape, struct.dtype)
    for leaf, (_, field) in zip(leaves_of(struct), by_field("", whole), strict=True):
        found = numbers(leaf.path, leaf.type, shape + leaf.axes)
        field[...] = to_words(found, leaf.type) if leaf.type.is_wide else found
    return whole


def by_field(name: str, value: Any) -> Iterator[tuple[str, Lanes]]:
    """Views of the fields of a structured array, or the items of a dict. Others stay whole."""
    if isinstance(value, Mapping):
        fields = list(value)
    else:
        value = np.asarray(value)
        fields = list(value.dtype.names or ())
    for field in fields:
        yield from by_field(f"{name}.{field}", value[field])
    if not fields:
        yield name, np.asarray(value)


def fields_of_all(arrays: Mapping[str, Any]) -> dict[str, Lanes]:
    return dict(pair for name, array in arrays.items() for pair in by_field(name, array))

"""A module's structs and their constants, as Python sees them."""

from collections.abc import Callable
from operator import getitem
from typing import Any

import numpy as np

from lanewise.array import records
from lanewise.base.errors import ArgumentError
from lanewise.calls.recipes import Capture
from lanewise.calls.words import Word
from lanewise.frontend.values.kinds import ArrayRef
from lanewise.ir.integers import to_words
from lanewise.ir.records import leaves_of
from lanewise.ir.types import Lanes, Struct, axes_of


class StructType:
    """It has the `dtype` of an array of them, and a call gives one as a numpy record."""

    def __init__(
        self, type_: Struct, module: Any, name: str, capture: Callable[[], Capture]
    ) -> None:
        self._type, self._module, self._capture = type_, module, capture
        self.__name__, self.__doc__ = name, type_.definition and type_.definition.doc

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._type.dtype

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        fields = self._type.fields
        if len(args) > len(fields) or not keywords.keys().isdisjoint(fields[: len(args)]):
            raise ArgumentError(f"`{self._type}` takes each of {', '.join(fields)} once")
        given = dict(zip(fields, args, strict=False)) | keywords
        return records.input_array(given, self._type, f"this {self._type}")[()]

    def __getitem__(self, sizes: Any) -> Word:
        """Lets Python evaluate an annotation such as `m.Particle[n]`."""
        return Word(self.__name__, (sizes,), self)

    def __reduce__(self) -> tuple[Any, ...]:
        return getitem, (self._module, self.__name__)

    def __repr__(self) -> str:
        fields = ", ".join(map("{}: {}".format, self._type.fields, self._type.items))
        return f"<lanewise struct {self._type}({fields})>"


def contents_of(table: ArrayRef) -> Lanes:
    core, axes = axes_of(table.element)
    whole = np.zeros([*(size.attr for size in table.shape), *axes], core.dtype)
    for leaf, buffer in zip(leaves_of(table.element), table.buffers, strict=True):
        entries, field = np.array([entry.attr for entry in buffer.data], leaf.type.dtype), whole
        for name in leaf.path.split(".")[1:]:
            field = field[name]
        entries = to_words(entries, leaf.type) if leaf.path and leaf.type.is_wide else entries
        field[...] = entries.reshape(field.shape)
    whole.flags.writeable = False
    return whole

"""Lets one plan serve views that differ only in their offsets, as the rows of a matrix do."""

from collections.abc import Sequence
from typing import Any

from lanewise.array.device_array import Array
from lanewise.calls.staging import Stage
from lanewise.calls.view_binding import Offset, is_view


def anchor(stand_ins: Sequence[Any]) -> None:
    """Marks each view with its position, which every view that is made of it inherits."""
    for position, value in enumerate(stand_ins):
        if is_view(value):
            value._type = value._type.but(layout=value._type.layout._replace(anchor=position))


def anchor_of(array: Array) -> int | None:
    return array._type.layout and array._type.layout.anchor


class MovingViews:
    """The offsets in a staged call's launches, as they follow from those of its arguments."""

    def __init__(self, stage: Stage, stand_ins: Sequence[Any]) -> None:
        """It makes them varying scalars, in the registers after the arguments."""
        self._arguments = [
            (k, x._offset, x.dtype.itemsize) for k, x in enumerate(stand_ins) if is_view(x)
        ]
        self._offsets: list[tuple[int, int, int]] = []
        for launch in stage.launches:
            for argument in launch.program.kernel.arguments:
                if type(offset := launch.values.get(argument.key)) is Offset:
                    launch.varying[argument.key] = len(stand_ins) + len(self._offsets)
                    self._offsets.append((offset.anchor, int(offset), offset.unit))
        self._compared = {
            (anchor_of(a), anchor_of(b), a._region, b._region, a._region.relation_to(b._region))
            for a, b in stage.compared
            if anchor_of(a) != anchor_of(b)
        }

    def extended(self, values: tuple[Any, ...]) -> tuple[Any, ...] | None:
        """A later call's arguments and then its offsets, or None if it would have differed."""
        moved: dict[int | None, int] = {None: 0}
        for position, staged, itemsize in self._arguments:
            moved[position] = distance = values[position]._offset - staged
            if distance % itemsize:
                return None
        for first, second, a, b, relation in self._compared:
            distance = moved[second] - moved[first]
            if distance and a.relation_to(b, distance) is not relation:
                return None
        for position, offset, unit in self._offsets:
            if moved[position] % unit:
                return None
            values += (offset + moved[position] // unit,)
        return values

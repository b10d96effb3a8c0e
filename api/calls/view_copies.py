"""Copies into and out of views, for the calls that cannot bind them as they are."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from math import lcm

from lanewise.array import records, views
from lanewise.array.creation import empty
from lanewise.array.device_array import Array
from lanewise.array.host_values import dtype_argument
from lanewise.array.layouts import Shape
from lanewise.ir.types import MAX_SIZE
from lanewise.programs import elementwise
from lanewise.programs.driver import Program
from lanewise.runtime.device import WINDOW_ALIGNMENT


class Copier:
    """Copies and zeroes arrays, of which any may be a view."""

    def __init__(self, apply: Callable[[Program, Mapping[str, Array]], None]) -> None:
        """`apply` runs an element-wise program on arrays of one axis, by slot."""
        self._apply = apply

    def copy(self, source: Array, target: Array) -> None:
        """The two have one shape. It converts the elements, if they have two dtypes."""
        if not (views.is_aligned(source) and views.is_aligned(target)):
            if source.dtype != target.dtype:
                held = target if views.is_aligned(source) else source
                self.copy(source, between := empty(held.shape, held.dtype, held.device))
                self.copy(between, target)
                return
            source, target = views.as_words(source, target)
        pair = (records.element_argument(x.dtype) for x in (source, target))
        program = elementwise.conversion(*pair)
        for _, (part, out) in in_pieces([source, target], source.ndim):
            self._apply(program, {"x": _flat(part), "<out>": _flat(out)})

    def zero(self, view: Array) -> None:
        (view,) = views.as_words(view) if view.dtype.names else (view,)
        self._apply(elementwise.zeros(dtype_argument(view.dtype)), {"<out>": _flat(view)})


def room_for(array: Array) -> int:
    """The most bytes of its memory that a kernel can be given."""
    # A struct's fields may be indexed as bytes.
    unit = 1 if array.dtype.names else array.dtype.itemsize
    return min(array.device.target.max_binding_bytes, MAX_SIZE * unit)


def can_be_bound(array: Array) -> bool:
    """Whether one binding can cover all of a view."""
    if array._type.extent <= (room := room_for(array)):
        return True
    low, high = array._region.span
    return high - low + lcm(WINDOW_ALIGNMENT, array.dtype.itemsize) <= room


def in_pieces(arrays: Sequence[Array], rank: int) -> Iterator[tuple[Shape, Sequence[Array]]]:
    """Cuts arrays alike along the `rank` axes that they share, until each piece can be bound."""
    shape = arrays[0].shape[:rank]
    large = next((x for x in arrays if not can_be_bound(x) or x.nbytes > room_for(x)), None)
    if large is None or max(shape, default=1) == 1:
        yield shape, arrays
        return
    strides = views.plain(large).strides
    axis = max(range(rank), key=lambda k: (shape[k] - 1) * max(abs(strides[k]), 1))
    for half in (slice(shape[axis] // 2), slice(shape[axis] // 2, None)):
        key = (*[slice(None)] * axis, half)
        yield from in_pieces([views.sliced(array, key) for array in arrays], rank)


def _flat(array: Array) -> Array:
    return views.merged(array, (array.size,))

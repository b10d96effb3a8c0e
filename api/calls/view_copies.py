"""Copies into and out of views, for the calls that cannot bind them as they are."""

from collections.abc import Callable, Mapping

from lanewise.array import records, views
from lanewise.array.creation import empty
from lanewise.array.device_array import Array
from lanewise.array.host_values import dtype_argument
from lanewise.programs import elementwise
from lanewise.programs.driver import Program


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
        self._apply(elementwise.conversion(*pair), {"x": _flat(source), "<out>": _flat(target)})

    def zero(self, view: Array) -> None:
        (view,) = views.as_words(view) if view.dtype.names else (view,)
        self._apply(elementwise.zeros(dtype_argument(view.dtype)), {"<out>": _flat(view)})


def _flat(array: Array) -> Array:
    return views.merged(array, (array.size,))

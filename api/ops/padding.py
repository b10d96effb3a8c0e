"""`pad`. Axes are padded in turn, so corners come from the padding of earlier axes."""

from typing import Any

import numpy as np

from lanewise.base.errors import ArgumentError
from lanewise.ops import ufuncs
from lanewise.ops.common import axis_of
from lanewise.ops.composing import (
    along,
    check_choice,
    composed,
    integer,
    is_exact,
    lying_along,
    put,
)
from lanewise.ops.creation import empty
from lanewise.ops.elementwise import where
from lanewise.ops.quantiles import median
from lanewise.ops.ranges import arange, linspace
from lanewise.ops.reductions import max as maximum
from lanewise.ops.reductions import min as minimum
from lanewise.ops.statistics import mean
from lanewise.ops.views import flip

__all__ = ["pad"]
_STATISTICS: dict[str, Any] = {
    "maximum": maximum,
    "minimum": minimum,
    "mean": mean,
    "median": median,
}
# Each mode, and the keyword that it takes.
_MODES = {
    "constant": "constant_values",
    "linear_ramp": "end_values",
    **dict.fromkeys(["reflect", "symmetric"], "reflect_type"),
    **dict.fromkeys(_STATISTICS, "stat_length"),
    **dict.fromkeys(["edge", "wrap", "empty"]),
}


def _pairs(value: Any, ndim: int, what: str) -> list[Any]:
    """A value for each end of each axis."""
    if getattr(value, "ndim", None) == 0:  # it may be on a device
        return [(value, value)] * ndim
    given = np.asarray(value, object)
    try:
        return list(np.broadcast_to(given, (ndim, 2)))
    except ValueError:
        raise ArgumentError(f"{what} must be a number, a pair, or {ndim} pairs") from None


@composed
def pad(array: Any, pad_width: Any, mode: str = "constant", **options: Any) -> Any:
    """A copy with more elements before and after each axis, which `mode` chooses."""
    x = put(array)
    check_choice(mode, _MODES, "`mode`")
    for name in options.keys() - {_MODES[mode]}:
        raise ArgumentError(f"`pad` has no `{name}=` in the mode {mode!r}")
    if isinstance(pad_width, dict):
        given = {axis_of(k, x.ndim): _pairs(v, 1, "a width")[0] for k, v in pad_width.items()}
        pad_width = [tuple(given.get(axis, (0, 0))) for axis in range(x.ndim)]
    widths = [
        [integer(n, "a width", least=0) for n in pair]
        for pair in _pairs(pad_width, x.ndim, "`pad_width`")
    ]
    default = {"reflect_type": "even", "stat_length": None}.get(_MODES[mode] or "", 0)
    settings = _pairs(next(iter(options.values()), default), x.ndim, f"`{_MODES[mode]}`")
    inner = [slice(before, before + n) for n, (before, _) in zip(x.shape, widths, strict=True)]
    result = empty([n + sum(pair) for n, pair in zip(x.shape, widths, strict=True)], x.dtype)
    result[tuple(inner)] = x
    for axis in range(x.ndim if mode != "empty" else 0):
        part = result[(*[slice(None)] * (axis + 1), *inner[axis + 1 :])]
        known = part[along(axis, inner[axis])]
        borders = slice(inner[axis].start), slice(inner[axis].stop, None)
        for side, (width, setting) in enumerate(zip(widths[axis], settings[axis], strict=True)):
            if width and mode != "constant" and not x.shape[axis]:
                raise ArgumentError(f"axis {axis} is empty, so it cannot be padded by {mode!r}")
            if width:
                new = (
                    setting
                    if mode == "constant"
                    else _border(known, axis, side, width, mode, setting)
                )
                part[along(axis, borders[side])] = new
    return result


def _border(x: Any, axis: int, side: int, width: int, mode: str, setting: Any) -> Any:
    """What goes before `x` along an axis, or with `side` 1, after it."""
    n = x.shape[axis]
    first, last = x[along(axis, slice(1))], x[along(axis, slice(-1, None))]
    edge = last if side else first
    if mode in _STATISTICS:
        length = n if setting is None else min(integer(setting, "`stat_length`", least=1), n)
        nearest = x[along(axis, slice(n - length, n) if side else slice(length))]
        value = _STATISTICS[mode](nearest, axis, keepdims=True)
        return ufuncs.rint(value) if is_exact(x.dtype) and not is_exact(value.dtype) else value
    if mode == "linear_ramp":
        ramp = linspace(setting, edge[along(axis, 0)], width, False, dtype=x.dtype, axis=axis)
        return flip(ramp, axis=axis) if side else ramp
    if mode == "edge" or (n == 1 and mode != "wrap"):
        return edge
    places = arange(n, n + width) if side else arange(-width, 0)
    if mode == "wrap":
        return x.take(places, axis, mode="wrap")
    check_choice(setting, ("even", "odd"), "`reflect_type`")
    repeats_edge = int(mode == "symmetric")
    period = 2 * (n - 1 + repeats_edge)
    turns, phase = places // period, places % period
    is_mirrored = phase >= n
    values = x.take(where(is_mirrored, period - repeats_edge - phase, phase), axis)
    if setting == "even":
        return values
    if width <= n - 1 + repeats_edge:
        return 2 * edge - values
    # Each two reflections about the ends shift the values by twice their difference.
    values = where(lying_along(is_mirrored, axis, x.ndim), 2 * last - values, values)
    return values + lying_along(turns, axis, x.ndim).astype(x.dtype) * (2 * (last - first))

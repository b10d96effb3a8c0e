"""`sum`, `min`, `argmax`, `norm` and their kind: the axes and dtypes that numpy gives them."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from lanewise.array import views
from lanewise.array.device_array import Array
from lanewise.base.errors import ArgumentError
from lanewise.calls.plans import replayed
from lanewise.ops.common import (
    Location,
    Shape,
    accumulator,
    around,
    as_array,
    axes_of,
    dtype_of,
    library,
    out_dtype,
    reduced_axes,
    refuse_lost_part,
    supported,
)
from lanewise.ops.elementwise import apply, as_operand, converted, function_for
from lanewise.ops.elementwise import where as chosen
from lanewise.ops.times import in_unit_of_a
from lanewise.ops.transposing import transposed
from lanewise.ops.trees import Fold, adding, folded, place_of_extreme
from lanewise.ops.views import broadcast_to


class Reduction:
    """An array arranged as [outer, reduced, inner], and the shape that its result must have."""

    def __init__(
        self,
        a: Any,
        axis: Any,
        out: Any,
        keepdims: bool,
        allows_nat: bool = False,
        location: Location | None = None,
    ) -> None:
        self._location, self._out = location or Location(a, out), out
        array = self._location.put(a, allows_nat=allows_nat)
        axes = reduced_axes(axis, array.ndim)
        kept = [k for k in range(array.ndim) if k not in axes]
        sizes = [1 if k in axes else size for k, size in enumerate(array.shape)]
        self.shape: Shape = tuple(sizes if keepdims else (sizes[k] for k in kept))
        first = axes[0] if axes else array.ndim
        if axes != list(range(first, first + len(axes))):
            reorder = transposed if array._type.layout is None else views.permuted
            array, first = reorder(array, kept + axes), len(kept)
        self.x = views.merged(array, around(array.shape, first, len(axes)))

    def refuse_empty(self, name: str) -> None:
        if self.x.shape[1] == 0:
            raise ArgumentError(f"`{name}` of no elements has no value")

    def give(self, result: Array, dtype: Any) -> Any:
        return self._location.give(converted(result, dtype).reshape(self.shape), self._out, True)


def reduced_dtype(ufunc: np.ufunc, source: np.dtype[Any], dtype: Any, out: Any) -> np.dtype[Any]:
    """The dtype that numpy reduces in. `out` takes part in promotion, so it narrows no input."""
    found = _promoted(ufunc, source, out_dtype(out)) if dtype is None else dtype_of(dtype)
    refuse_lost_part(source, found)
    return found


@cache
def _promoted(ufunc: np.ufunc, source: np.dtype[Any], out: np.dtype[Any] | None) -> np.dtype[Any]:
    try:
        found, _, _ = ufunc.resolve_dtypes((out, source, None), reduction=True, casting="unsafe")
    except TypeError as problem:
        raise ArgumentError(f"`{ufunc.__name__}`: {problem}") from None
    if found.kind == "f" and source.kind in "ui" and out is not None and out.kind in "ui":
        # numpy joins u64 and a signed type in f64, which only loses digits here.
        return np.dtype(f"{source.kind}8")
    return supported(found, f"the result of `{ufunc.__name__}`")


def rounded_for(x: Array, dtype: np.dtype[Any]) -> Array:
    """f16 and bf16 accumulate in f32, but numpy rounds each element to them first."""
    return converted(x, dtype) if accumulator(dtype) != dtype else x


def masked(a: Any, where: Any, neutral: Any) -> Any:
    """`a`, with `neutral` in place of the elements that a reduction's `where=` leaves out."""
    if where is True:
        return a
    if neutral is None:
        raise ArgumentError("this reduction has no identity, so with `where=` it needs `initial=`")
    array, flags = as_array(a, "the array"), as_array(where, "`where`")
    if flags.dtype != bool:
        raise ArgumentError(f"`where` must be of bools, not {flags.dtype.name}")
    return chosen(broadcast_to(flags, array.shape), array, _number(neutral, array.dtype))


def _number(initial: Any, dtype: np.dtype[Any]) -> Any:
    return (
        converted(initial, dtype)
        if isinstance(initial, Array)
        else as_operand(initial, dtype, "initial")
    )


@replayed
@in_unit_of_a
def sum(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    """The sum. Integers are added in 64 bits, and f16 and bf16 in f32."""
    reduction = Reduction(masked(a, where, 0), axis, out, keepdims, allows_nat=dtype is bool)
    result = reduced_dtype(np.add, reduction.x.dtype, dtype, out)
    total = folded(rounded_for(reduction.x, result), replace(adding(result), result=result))
    return reduction.give(total if initial is None else total + _number(initial, result), result)


def _extremes(name: str, x: Array) -> Array:
    """The "min" or the "max" along the middle axis."""
    if x.dtype.kind == "c":
        return folded(x, Fold(function_for(f"{name}imum", x.dtype), x.dtype, in_order=True))
    return folded(x, Fold(name, x.dtype))


def _extreme(name: str, reduction: Reduction, initial: Any) -> Any:
    x = reduction.x
    found = _extremes(name, x)
    if initial is None:
        reduction.refuse_empty(name)
    elif not x.shape[1]:
        found[...] = _number(initial, x.dtype)
    else:
        found = apply(np.minimum if name == "min" else np.maximum, found, _number(initial, x.dtype))
    return reduction.give(found, x.dtype)


@replayed
@in_unit_of_a
def min(
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    """The least element, or NaN if there is one."""
    reduction = Reduction(masked(a, where, initial), axis, out, keepdims, allows_nat=True)
    return _extreme("min", reduction, initial)


@replayed
@in_unit_of_a
def max(
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    """The greatest element, or NaN if there is one."""
    return _extreme("max", Reduction(masked(a, where, initial), axis, out, keepdims), initial)


def _position(name: str, a: Any, axis: Any, out: Any, keepdims: bool) -> Any:
    if isinstance(axis, tuple | list):
        raise ArgumentError(f"`{name}` takes one axis")
    reduction = Reduction(a, axis, out, keepdims, allows_nat=name == "argmin")
    reduction.refuse_empty(name)
    x, extreme = reduction.x, name.removeprefix("arg")
    if x.dtype.kind == "c":  # the first place that has the extreme, or a NaN
        x, extreme = (x == _extremes(extreme, x)) | apply(np.isnan, x), "max"
    if x.dtype.itemsize == 8:
        return reduction.give(place_of_extreme(x, extreme == "min"), np.intp)
    # An element and its index fit one integer, so the greatest of those tells both.
    bids = Fold("max", np.dtype("u8"), f"bid_for_{extreme}", finish="bidder")
    return reduction.give(folded(x, bids).view("i8"), np.intp)


@replayed
def argmin(a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Any:
    """The index of the first least element, or of the first NaN."""
    return _position("argmin", a, axis, out, keepdims)


@replayed
def argmax(a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Any:
    """The index of the first greatest element, or of the first NaN."""
    return _position("argmax", a, axis, out, keepdims)


@replayed
def any(
    a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> Any:
    """Whether any element is true."""
    return sum(masked(a, where, 0), axis, bool, out, keepdims)


@replayed
def all(
    a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> Any:
    """Whether every element is true."""
    reduction = Reduction(masked(a, where, 1), axis, out, keepdims, allows_nat=True)
    result = folded(reduction.x, Fold("min", np.dtype(bool)))
    return reduction.give(result if reduction.x.shape[1] else ~result, bool)


@replayed
def norm(
    x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False, *, out: Any = None
) -> Any:
    """The Euclidean or Frobenius norm, with no overflow on the way; or a vector's 1 or inf norm."""
    rank = len(axes_of(axis, as_array(x, "the array").ndim))
    if ord not in (None, *{1: (1, 2, np.inf), 2: ("fro",)}.get(rank, ())):
        raise ArgumentError(f"`norm` over {rank} axes has no `ord={ord!r}`")
    reduction, module = Reduction(x, axis, out, keepdims), library("reductions")
    data = abs(reduction.x) if reduction.x.dtype.kind == "c" else reduction.x
    result = supported("f8", "the norm of integers") if data.dtype.kind in "bui" else data.dtype
    total = adding(result)
    if ord == 1:
        return reduction.give(folded(data, replace(total, lift="magnitude")), result)
    peak = folded(data, Fold("max", total.dtype, "magnitude"))
    if ord == np.inf:
        return reduction.give(peak, result)
    scale = module.scale_for(peak, np.finfo(total.dtype).maxexp - 8)
    squares = folded(data, replace(total, lift="scaled_square", other=scale))
    return reduction.give(module.unscaled_root(squares, scale), result)

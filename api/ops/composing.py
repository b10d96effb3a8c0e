"""What the functions that are composed from other array functions share."""

import operator
from collections.abc import Callable, Collection
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from lanewise.array.device_array import Array
from lanewise.array.recorder import recorded
from lanewise.base.errors import ArgumentError
from lanewise.calls import trees
from lanewise.calls.plans import planned, replayed
from lanewise.ops.common import Location, as_array, axis_of, supported

F = TypeVar("F", bound=Callable[..., Any])


def located(function: F) -> F:
    """Runs `function` on its arguments' device, and downloads its results if none was on one."""

    @wraps(function)
    def call(*args: Any, **keywords: Any) -> Any:
        location = Location(*args, *keywords.values())
        with location.device:
            result = function(*args, **keywords)
        return result if location.stays else trees.mapped(_downloaded, result)

    return cast("F", call)


def _downloaded(value: Any) -> Any:
    return value.numpy()[()] if isinstance(value, Array) else value


def composed(function: F) -> F:
    """For a function that looks at sizes and makes new arrays. A repeated call is replayed."""
    return replayed(located(function))


def pointwise(function: F) -> F:
    """For one that looks only at dtypes, so that its numbers may vary in a fused function."""
    return planned(located(function))


def unplanned(function: F) -> F:
    """For one that gives views, or whose shapes depend on data. Its Python runs at each call."""
    return recorded(located(function))


def put(value: Any, what: str = "the array") -> Any:
    """`value` as an array on the current device."""
    return value if isinstance(value, Array) else Location().put(value, what)


def is_weak(value: Any) -> bool:
    """Whether it is a Python number, which takes the dtype of the array that it meets."""
    return value.__class__ in (bool, int, float, complex)


def operand(value: Any) -> Any:
    """Like `put`, but a number stays a number."""
    return value if is_weak(value) or isinstance(value, np.number) else put(value)


def common_dtype(*operands: Any) -> np.dtype[Any]:
    """numpy's promotion of arrays and numbers."""
    kinds = [x.__class__() if is_weak(x) else x.dtype for x in operands]
    try:
        return supported(np.result_type(*kinds), "the result")
    except np.exceptions.DTypePromotionError as problem:
        raise ArgumentError(str(problem)) from None


def is_exact(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "bui"


def inexact(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The dtype of a mean: float64 for integers, and otherwise their own."""
    return np.dtype("f8") if is_exact(dtype) else dtype


def real_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


def into(out: Any, result: Array, any_cast: bool = False) -> Any:
    """`result`, or `out` once it has been stored there."""
    return result if out is None else Location(result, out).give(result, out, any_cast)


def along(axis: int, index: Any) -> tuple[Any, ...]:
    """The key that applies `index` to one axis."""
    return (*[slice(None)] * axis, index)


def with_size(shape: tuple[int, ...], axis: int, size: int) -> tuple[int, ...]:
    return (*shape[:axis], size, *shape[axis + 1 :])


def lying_along(vector: Any, axis: int, ndim: int) -> Any:
    """`vector` with the shape that broadcasts along one of `ndim` axes."""
    return vector.reshape(with_size((1,) * ndim, axis, vector.size))


def flat_if_no_axis(a: Any, axis: Any) -> tuple[Any, int]:
    array = put(a)
    return (array.reshape(-1), 0) if axis is None else (array, axis_of(axis, array.ndim))


def integer(value: Any, what: str, least: int | None = None) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise ArgumentError(f"{what} must be an integer, not {value!r:.60}") from None
    if least is not None and number < least:
        raise ArgumentError(f"{what} must be at least {least}, not {number}")
    return number


def check_choice(value: Any, choices: Collection[Any], what: str) -> None:
    if not isinstance(value, str | None) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ArgumentError(f"{what} must be one of {listed}, not {value!r:.60}")


def shape(a: Any) -> tuple[int, ...]:
    """The size of each axis."""
    return tuple(as_array(a, "the array").shape)


def broadcast_shapes(*shapes: Any) -> tuple[int, ...]:
    """The shape that arrays of these shapes broadcast to."""
    try:
        return np.broadcast_shapes(*shapes)
    except (TypeError, ValueError):
        raise ArgumentError(f"the shapes {', '.join(map(str, shapes))} do not broadcast") from None

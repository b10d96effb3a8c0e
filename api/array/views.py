"""Views: arrays that share another's memory. The arguments here have been checked, except keys."""

from collections.abc import Sequence
from math import gcd, prod
from typing import TYPE_CHECKING, Any

import numpy as np

from lanewise.array import layouts
from lanewise.array.array_types import ArrayType
from lanewise.array.layouts import Shape
from lanewise.base.errors import ArgumentError, BoundsError, counted, suggestion

if TYPE_CHECKING:
    from lanewise.array.device_array import Array

_MOST_AXES = 64


class IndexingError(ArgumentError, IndexError):
    """A key that no array of this shape can take."""


def out_of_bounds(index: int, axis: int, size: int) -> BoundsError:
    return BoundsError(f"index {index} is out of bounds for axis {axis} with size {size}")


def check_count(taken: int, ellipses: int, shape: Shape) -> None:
    if ellipses > 1:
        raise IndexingError("an index can have only one `...`")
    if taken > len(shape):
        given = counted(taken, "index", "indices")
        raise IndexingError(f"too many indices: an array of shape {shape} was given {given}")


def sliced(array: "Array", items: tuple[Any, ...]) -> "Array":
    """Basic indexing: each item is an `int`, a slice, None or `...`."""
    array = plain(array)
    return array._moved(*sliced_type(array._type, items))


def sliced_type(type_: ArrayType, items: tuple[Any, ...]) -> tuple[ArrayType, int]:
    """The type of that view, and how many bytes further on it starts."""
    old, steps, offset = type_.shape, type_.strides, 0
    ellipses = items.count(...)
    taken = len(items) - items.count(None) - ellipses
    if ellipses > 1 or taken > len(old):
        check_count(taken, ellipses, old)
    shape: list[int] = []
    strides: list[int] = []
    axis = 0
    for item in items:
        if type(item) is slice:
            try:
                start, stop, step = item.indices(old[axis])
            except (TypeError, ValueError) as problem:
                raise _bad_slice(item, problem) from None
            shape.append(size := len(range(start, stop, step)))
            strides.append(steps[axis] * step if size > 1 else steps[axis])
            offset += start * steps[axis]
            axis += 1
        elif item is None:
            shape.append(1)
            strides.append(0)
        elif item is ...:
            skipped = slice(axis, axis := axis + len(old) - taken)
            shape += old[skipped]
            strides += steps[skipped]
        else:
            if not -old[axis] <= item < old[axis]:
                raise out_of_bounds(item, axis, old[axis])
            offset += item % old[axis] * steps[axis]
            axis += 1
    if len(shape) + len(old) - axis > _MOST_AXES:
        raise IndexingError(f"an array can have at most {_MOST_AXES} axes")
    return type_.strided((*shape, *old[axis:]), (*strides, *steps[axis:])), offset


def _bad_slice(item: slice, problem: Exception) -> Exception:
    if isinstance(problem, ArgumentError):  # a bound is a device array that is no index
        return problem
    return IndexingError(f"{item} is no index: {problem}")


def permuted(array: "Array", axes: Sequence[int]) -> "Array":
    shape, strides = tuple(array._type.shape[k] for k in axes), array._type.strides
    if not has_parts(array):
        return array._strided(shape, tuple(strides[k] for k in axes))
    own = parts_of(array)
    return with_parts(array, [own[k] for k in axes])


def has_parts(array: "Array") -> bool:
    return bool(array._type.layout and array._type.layout.parts)


def plain(array: "Array") -> "Array":
    """It, or a copy if it came from `merged` and so has no stride for each axis."""
    return array.copy() if has_parts(array) else array


def parts_of(array: "Array") -> list[list[tuple[int, int]]]:
    """For each axis, the size and the stride of each axis that it merges."""
    type_ = array._type
    parts = (type_.layout and type_.layout.parts) or [(size,) for size in type_.shape]
    strides = iter(type_.strides)
    return [[(size, next(strides)) for size in sizes] for sizes in parts]


def with_parts(array: "Array", axes: Sequence[Sequence[tuple[int, int]]]) -> "Array":
    parts = tuple(tuple(size for size, _ in axis) for axis in axes)
    strides = tuple(stride for axis in axes for _, stride in axis)
    return array._strided(tuple(map(prod, parts)), strides, parts=parts)


def broadcast(array: "Array", shape: Shape) -> "Array":
    own, new = array._type.shape, len(shape) - array.ndim
    if new < 0 or any(size not in (1, to) for size, to in zip(own, shape[new:], strict=True)):
        raise ArgumentError(f"an array of shape {own} cannot be broadcast to the shape {shape}")
    array = plain(array)
    return array._strided(shape, broadcast_strides(array, len(shape)))


def broadcast_strides(array: "Array", ndim: int) -> Shape:
    shape, strides = array._type.shape, array._type.strides
    own = (stride * (size != 1) for size, stride in zip(shape, strides, strict=True))
    return (0,) * (ndim - len(shape)) + tuple(own)


def reshaped(array: "Array", shape: Shape) -> "Array | None":
    """A view with that shape, if numpy would give one."""
    type_ = array._type
    if type_.layout is None or not prod(shape):
        return array._view(shape, type_.dtype, type_.time)
    if type_.layout.parts is not None:
        return _regrouped(array, shape)
    strides = layouts.reshaped(type_.shape, type_.strides, shape)
    return None if strides is None else array._strided(shape, strides, keeps_refusal=False)


def merged(array: "Array", shape: Shape) -> "Array":
    """`array.reshape(shape)` for a kernel, which can read a view in place where axes only merge.

    Kernels, functions, `reshape` and `permuted` take the result as it is. Indexing copies it.
    """
    found = _regrouped(array, shape) if array._type.layout and prod(shape) else None
    return array.reshape(shape) if found is None else found


def _regrouped(array: "Array", shape: Shape) -> "Array | None":
    region = array._region
    groups = layouts.regrouped(region.sizes, region.strides, shape)
    if groups is None:
        return None
    axes = [layouts.as_parts(sizes, [strides]) for sizes, strides in groups]
    strides = layouts.joined([own for _, (own,) in axes])
    return array._strided(shape, strides, parts=tuple(sizes for sizes, _ in axes))


def part_of_each(array: "Array", dtype: np.dtype[Any], start: int) -> "Array":
    """The `dtype` at byte `start` of each element. A dtype with a shape adds those axes."""
    shape = array._type.shape + dtype.shape
    strides = array._type.strides + layouts.c_strides(dtype.shape, dtype.base.itemsize)
    parts = array._type.layout and array._type.layout.parts
    parts = parts and (*parts, *((size,) for size in dtype.shape))
    return array._strided(shape, strides, start, dtype.base, parts)


def recut(array: "Array", dtype: np.dtype[Any]) -> "Array":
    """The bytes of its last axis, as elements of another size."""
    old, size = array.dtype.itemsize, dtype.itemsize
    problem = f"{array.dtype.name} and {dtype.name} are not of one size, so the last axis must"
    if not array.ndim or (array.strides[-1] != old and array.shape[-1] > 1 and array.size):
        raise ArgumentError(f"{problem} exist, and be contiguous")
    (*rows, columns), steps = array.shape, array.strides[:-1]
    if columns * old % size:
        raise ArgumentError(f"{problem} have a multiple of {size} bytes")
    if gcd(size, array._offset, *steps) != size:
        raise ArgumentError(f"{problem} start at a multiple of {size} bytes; take a `.copy()`")
    return array._strided((*rows, columns * old // size), (*steps, size), dtype=dtype)


def field(array: "Array", name: str) -> "Array":
    fields = array.dtype.fields
    if not fields:
        raise IndexingError(f"an array of {array.dtype.name} has no fields, such as {name!r:.60}")
    if name not in fields:
        hint = suggestion(name, fields) or f"its fields are {', '.join(fields)}"
        raise IndexingError(f"the array has no field {name!r:.60}; {hint}")
    return part_of_each(array, *fields[name][:2])


def is_aligned(array: "Array") -> bool:
    """Whether it steps by whole elements. A field that is complex or a struct may not."""
    return _alignment(array) == array.dtype.itemsize


def _alignment(array: "Array") -> int:
    return gcd(array.dtype.itemsize, array._offset, *array._type.strides)


def as_words(*arrays: "Array") -> list["Array"]:
    """Arrays of one dtype, each with a new last axis for the widest words that suit them all."""
    size = gcd(8, *map(_alignment, arrays))
    words = np.dtype((f"u{size}", (arrays[0].dtype.itemsize // size,)))
    return [part_of_each(array, words, 0) for array in arrays]

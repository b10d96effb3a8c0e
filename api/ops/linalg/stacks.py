"""What the factorisations share: their arguments as stacks, their teams, and how they fail."""

from collections.abc import Callable
from functools import wraps
from math import prod
from typing import Any, TypeVar, cast

import numpy as np

from lanewise.array.device_array import Array
from lanewise.array.recorder import fusing
from lanewise.base.errors import ArgumentError, LanewiseError
from lanewise.calls import trees
from lanewise.module import Module
from lanewise.ops.common import Shape, is_emulated, library, like, likes_large_tiles
from lanewise.ops.composing import composed, put
from lanewise.ops.elementwise import converted

F = TypeVar("F", bound=Callable[..., Any])

# These are as in `stacks.lw`.
WHOLE, UPPER, HERMITIAN = range(3)
HAS_INFINITY, HAS_NAN, NEVER = range(4096, 4099)

LARGEST_FOR_ONE_LANE = 6
_LARGEST_FOR_FEW_LANES = 64


class LinAlgError(LanewiseError, np.linalg.LinAlgError):
    """A matrix is singular, indefinite, not finite or of the wrong shape. It is also numpy's."""


def kernels(name: str) -> Module:
    return library(f"linalg/{name}")


def computed_in(*dtypes: np.dtype[Any]) -> np.dtype[Any]:
    """The dtype that numpy's linear algebra gives for these."""
    for dtype in dtypes:
        if dtype.kind not in "bui" and dtype.itemsize < 4:
            fix = "convert it with `.astype('float32')`"
            raise ArgumentError(f"linear algebra does not work in {dtype.name}; {fix}")
    return np.result_type(*("f8" if dtype.kind in "bui" else dtype for dtype in dtypes))


def check_matrices(shape: Shape, name: str, is_square: bool = False) -> None:
    if len(shape) < 2:
        raise LinAlgError(f"`{name}` needs an array of at least two axes, not the shape {shape}")
    if is_square and shape[-1] != shape[-2]:
        raise LinAlgError(f"`{name}` needs square matrices, not the shape {shape}")


class Stack:
    """An argument as `x`, floats with one axis of matrices; and the way back to its own axes."""

    def __init__(self, a: Any, name: str, is_square: bool = False) -> None:
        array = put(a, f"the argument of `{name}`")
        check_matrices(array.shape, name, is_square)
        self.shape = array.shape[:-2]
        floats = converted(array, computed_in(array.dtype))
        self.x = floats.reshape(prod(self.shape), *array.shape[-2:])._contiguous()

    def give(self, result: Array) -> Array:
        return result.reshape(self.shape + result.shape[1:])


def raising(message: str) -> Callable[[F], F]:
    """Like `composed`, for a function that returns its result and a flag of failure, or None.

    Reading the flag waits for the device. A fused function cannot, so there it becomes a fault.
    """

    def decorate(function: F) -> F:
        planned = composed(function)

        @wraps(function)
        def call(*args: Any, **keywords: Any) -> Any:
            result, failed = planned(*args, **keywords)
            if failed is not None and fusing():
                for array in trees.leaves(result):
                    kernels("stacks").insist(failed, array.reshape(-1))
            elif failed is not None and failed.item():
                raise LinAlgError(message)
            return result

        return cast("F", call)

    return decorate


def team(array: Array, size: int) -> tuple[int, int]:
    """How many lanes work on a matrix of this size, and how many are in a group."""
    if size <= LARGEST_FOR_ONE_LANE:
        return 1, 32
    lanes = 32 if size <= _LARGEST_FOR_FEW_LANES else _wide_group(array, size)
    return lanes, lanes


def most_unrolled(array: Array) -> int:
    """How many elements a lane may work on in straight code. Two such squares fit in 16 KiB."""
    if is_emulated(array.dtype, array.device):
        return 64 // array.dtype.itemsize
    return 16 if array.dtype.itemsize > 8 else 32


def groups_a_launch(array: Array) -> int:
    """How many groups may iterate on their matrices at once, for a launch to stay short."""
    elements = {"discrete": 1 << 23, "software": 1 << 16}.get(array.device.kind, 1 << 20)
    return max(elements // max(array.shape[-1] ** 2, 256), 16)


def _wide_group(array: Array, size: int) -> int:
    target = array.device.target
    has_room = target.max_workgroup_lanes >= 1024 and target.max_shared_bytes >= 32768
    return 1024 if size > 512 and has_room and likes_large_tiles(array.device) else 256


def arranged(
    x: Array,
    shape: Shape | None = None,
    *,
    dtype: Any = None,
    flip: bool = False,
    conjugate: bool = False,
    part: int = WHOLE,
    has_ones: bool = False,
) -> Array:
    """A copy of each matrix or its transpose, cut or padded to `shape`.

    `HERMITIAN` mirrors the upper triangle. Padding is zeros, or with `has_ones` the identity.
    """
    count, rows, columns = x.shape
    shape = shape or ((columns, rows) if flip else (rows, columns))
    out = like(x, (count, *shape), dtype)
    kernels("stacks").arrange(x, out, flip, conjugate, part, has_ones)
    return out


def adjoint(x: Array) -> Array:
    return arranged(x, flip=True, conjugate=True)


def identity(x: Array, rows: int, columns: int) -> Array:
    """One for each matrix of `x`."""
    return arranged(like(x, (len(x), 0, 0)), (rows, columns), has_ones=True)


def restored(x: Array, levels: Array, is_scaled: bool = False) -> Array:
    kernels("stacks").restore(x.reshape(len(x), prod(x.shape[1:])), levels, is_scaled)
    return x

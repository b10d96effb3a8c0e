"""`eig` and `eigvals`."""

from typing import Any, NamedTuple

import numpy as np

from lanewise.array.creation import zeros
from lanewise.array.device_array import Array
from lanewise.array.recorder import expose
from lanewise.ops.common import cdiv, like, likes_large_tiles
from lanewise.ops.composing import located
from lanewise.ops.linalg.reflectors import HESSENBERG, reduce
from lanewise.ops.linalg.stacks import (
    HAS_INFINITY,
    LinAlgError,
    Stack,
    groups_a_launch,
    identity,
    kernels,
    restored,
    team,
)
from lanewise.ops.products import matmul

_FINISHED, _STUCK = 0, 2  # as in `schur.lw`
# About how many loop trips a lane makes in one launch. llvmpipe allows 65,535.
_MOST_TRIPS = 30_000


class EigResult(NamedTuple):
    eigenvalues: Any
    eigenvectors: Any


def _iterate(work: Array) -> None:
    """Sweeps until every matrix is in Schur's form, which only the device can tell."""
    count, rows, n = work.shape
    lanes, group = team(work, n)
    sweeps = max(_MOST_TRIPS // (n * (cdiv(n + rows, lanes) + 6) + 16), 1)
    progress = zeros((count, 2), "i4", work.device)
    # Waiting costs a GPU more than a launch with nothing left to do.
    launches = cdiv(n, 2 * sweeps) if likes_large_tiles(work.device) else 1
    at_once = groups_a_launch(work)
    for first in range(0, cdiv(count, group // lanes), at_once):
        found = None
        while found != _FINISHED:
            for _ in range(launches):
                status = zeros(1, "i4", work.device)
                kernels("schur").iterate(
                    work, progress, status, sweeps, first, at_once, lanes, group
                )
            if (found := status.item()) == _STUCK:
                raise LinAlgError("Eigenvalues did not converge")


def _solved(a: Array, unbalanced: Array, has_vectors: bool) -> list[Array]:
    """The eigenvalues, and if asked the vectors. `unbalanced` has a flag for each matrix."""
    module, (count, n, _) = kernels("schur_vectors"), a.shape
    lanes, group = team(a, n)
    h, order = kernels("balancing").isolate(a, lanes=lanes, group=group)
    is_real, dtype = h.dtype.kind == "f", np.result_type(h.dtype, "c8")
    exponents = kernels("balancing").balance(h, unbalanced)
    levels, failed = kernels("stacks").normalise(h, worst=HAS_INFINITY)
    if failed.item():
        raise LinAlgError("Array must not contain infs or NaNs")
    reflectors, _ = reduce(h, HESSENBERG)
    z = reflectors.times(identity(h, n, n)) if has_vectors else like(h, (count, 0, n))
    work = kernels("schur").stack_up(h, z)
    _iterate(work)
    values, turns = like(h, (count, n), dtype), like(h, (count, n, 2), dtype)
    module.split_blocks(work, values, turns, is_real)
    vectors = []
    if has_vectors:
        unscaled = matmul(*module.triangular_vectors(work, values, turns))
        vectors.append(module.unit_vectors(unscaled, values, exponents, order, is_real))
    return [restored(values, levels, is_scaled=True), *vectors]


@located
def eig(a: Any) -> EigResult:
    """The eigenvalues, in no set order, and unit eigenvectors. Both are always complex."""
    expose(a)
    stack = Stack(a, "eig", is_square=True)
    x = stack.x
    values, vectors = _solved(x, zeros(len(x), "i4", x.device), True)
    # Balancing helps the values, but undoing it can magnify the vectors' errors without bound.
    poor, any_poor = kernels("schur_vectors").find_poor(x, values, vectors, matmul(x, vectors))
    if any_poor.item():
        values, vectors = _solved(x, poor, True)
    return EigResult(stack.give(values), stack.give(vectors))


@located
def eigvals(a: Any) -> Any:
    """The eigenvalues, in no set order. They are always complex."""
    expose(a)
    stack = Stack(a, "eigvals", is_square=True)
    return stack.give(_solved(stack.x, zeros(len(stack.x), "i4", stack.x.device), False)[0])

"""`eig` and `eigvals`."""

from typing import Any, NamedTuple

import numpy as np

from lanewise.array.creation import zeros
from lanewise.array.device_array import Array
from lanewise.array.recorder import refuse_contents
from lanewise.ops.common import cdiv, like, likes_large_tiles
from lanewise.ops.composing import located
from lanewise.ops.linalg.reflectors import HESSENBERG, reduce
from lanewise.ops.linalg.stacks import (
    HAS_INFINITY,
    LinAlgError,
    Stack,
    arranged,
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
    launches = cdiv(n, sweeps) if likes_large_tiles(work.device) else 1
    while True:
        for _ in range(launches):
            status = kernels("schur").iterate(
                work, progress, sweeps=sweeps, lanes=lanes, group=group
            )
        if (found := status.item()) == _FINISHED:
            return
        if found == _STUCK:
            raise LinAlgError("Eigenvalues did not converge")


@located
def _eig(a: Any, name: str) -> list[Any]:
    refuse_contents()
    stack, module, has_vectors = Stack(a, name, is_square=True), kernels("schur"), name == "eig"
    h, (count, n, _) = arranged(stack.x), stack.x.shape
    is_real, dtype = h.dtype.kind == "f", np.result_type(h.dtype, "c8")
    exponents = module.balance(h)
    levels, failed = kernels("stacks").normalise(h, worst=HAS_INFINITY)
    if failed.item():
        raise LinAlgError("Array must not contain infs or NaNs")
    reflectors, _ = reduce(h, HESSENBERG)
    z = reflectors.times(identity(h, n, n)) if has_vectors else like(h, (count, 0, n))
    work = module.stack_up(h, z)
    _iterate(work)
    values, turns = like(h, (count, n), dtype), like(h, (count, n, 2), dtype)
    module.split_blocks(work, values, turns, is_real)
    vectors = []
    if has_vectors:
        unscaled = matmul(*module.triangular_vectors(work, values, turns))
        vectors.append(module.unit_vectors(unscaled, values, exponents, is_real))
    return [stack.give(each) for each in (restored(values, levels, is_scaled=True), *vectors)]


def eig(a: Any) -> EigResult:
    """The eigenvalues, in no set order, and unit eigenvectors. Both are always complex."""
    return EigResult(*_eig(a, "eig"))


def eigvals(a: Any) -> Any:
    """The eigenvalues, in no set order. They are always complex."""
    return _eig(a, "eigvals")[0]

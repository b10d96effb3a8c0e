"""Products of vectors that need no kernel of their own."""

from typing import Any

from lanewise.base.errors import ArgumentError
from lanewise.ops import ufuncs
from lanewise.ops.composing import composed, put
from lanewise.ops.joining import stack
from lanewise.ops.products import dot, matmul
from lanewise.ops.views import moveaxis

__all__ = ["cross", "matvec", "outer", "vdot", "vecmat"]


@composed
def outer(a: Any, b: Any, out: Any = None) -> Any:
    """The product of every element of `a` with every element of `b`."""
    return ufuncs.multiply(put(a).reshape(-1)[:, None], put(b).reshape(-1), out=out)


@composed
def vdot(a: Any, b: Any, /) -> Any:
    """`dot` of the flattened arrays, with `a` conjugated."""
    return dot(_conjugated(put(a).reshape(-1)), put(b).reshape(-1))


@composed
def cross(
    a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Any:
    """The cross product of vectors of three components; or of two, the product's third."""
    axisa, axisb, axisc = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    u, v = moveaxis(put(a), axisa, 0), moveaxis(put(b), axisb, 0)
    if len(u) != len(v) or len(u) not in (2, 3):
        raise ArgumentError(f"`cross` takes vectors of 3 or of 2, not of {len(u)} and {len(v)}")

    def component(i: int, j: int) -> Any:
        return u[i, ...] * v[j, ...] - u[j, ...] * v[i, ...]

    if len(u) == 2:
        return component(0, 1)
    return stack([component(1, 2), component(2, 0), component(0, 1)], axisc)


@composed
def matvec(x1: Any, x2: Any, /) -> Any:
    """The product of each matrix with its vector."""
    return matmul(put(x1), put(x2)[..., None])[..., 0]


@composed
def vecmat(x1: Any, x2: Any, /) -> Any:
    """The product of each vector, conjugated, with its matrix."""
    return matmul(_conjugated(put(x1))[..., None, :], put(x2))[..., 0, :]


def _conjugated(x: Any) -> Any:
    return x.conj() if x.dtype.kind == "c" else x

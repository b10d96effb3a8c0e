"""`lw.grad`, `lw.value_and_grad`, `lw.vjp` and `lw.jvp`.

`wrt` is a parameter's name or a tuple of names, by default the first, and the results mirror it.
"""

from typing import Any

from lanewise.base.errors import ArgumentError
from lanewise.calls.callables import Compiled
from lanewise.derivatives.callables import Wrt, derivative
from lanewise.ir.derivatives.requests import Mode


def grad(f: Any, wrt: Wrt = None) -> Any:
    """A function of the same parameters that gives the gradient of `f`'s one float result."""
    return _of_compiled(f, "grad", wrt)


def value_and_grad(f: Any, wrt: Wrt = None) -> Any:
    """Like `grad`, but the function gives `f`'s result and then the gradient."""
    return _of_compiled(f, "value_and_grad", wrt)


def vjp(k: Any, wrt: Wrt = None) -> Any:
    """Reverse mode: gives the gradients, from `k`'s inputs and a `d_NAME` for each float output.

    A function's is `d_out`. One that is left out is zeros. The call changes none of its arguments.
    """
    return _of_compiled(k, "vjp", wrt)


def jvp(k: Any, wrt: Wrt = None) -> Any:
    """Forward mode: the outputs' tangents, from `k`'s inputs and a `d_NAME` for each of `wrt`."""
    return _of_compiled(k, "jvp", wrt)


def _of_compiled(original: Any, mode: Mode, wrt: Wrt) -> Compiled:
    if not isinstance(original, Compiled):
        kind = type(original).__name__
        raise ArgumentError(f"`{mode}` takes a kernel or a Lanewise function, not a {kind}")
    return derivative(original, mode, wrt)

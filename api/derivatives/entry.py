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
    return _gradient(f, "grad", wrt)


def value_and_grad(f: Any, wrt: Wrt = None) -> Any:
    """Like `grad`, but the function gives `f`'s result and then the gradient."""
    return _gradient(f, "value_and_grad", wrt)


def vjp(k: Any, wrt: Wrt = None) -> Any:
    """Reverse mode: gives the gradients, from `k`'s inputs and a `d_NAME` for each float output.

    A function's is `d_out`. One that is left out is zeros. The call changes none of its arguments.
    """
    return _of_compiled(k, "vjp", wrt)


def jvp(k: Any, wrt: Wrt = None) -> Any:
    """Forward mode: the outputs' tangents, from `k`'s inputs and a `d_NAME` for each of `wrt`."""
    return _of_compiled(k, "jvp", wrt)


def stop_gradient(x: Any) -> Any:
    """`x`, as a constant to every derivative. In Python, each device array in it is copied."""
    from lanewise.derivatives.pipelines import supplied

    return supplied.constant(x)


def with_gradient(f: Any, pullback: Any = None, *more: Any) -> Any:
    """The Python function `f`, whose gradients are `pullback(d_out, out, *args)`.

    Inside the language, `with_gradient(y, x, slope)` is `y`, whose derivative by `x` is `slope`.
    """
    from lanewise.derivatives.pipelines import supplied

    if more or not (callable(f) and callable(pullback)):
        raise ArgumentError(
            "in Python, write `with_gradient(f, pullback)`, where `pullback(d_out, out, *args)` "
            "gives the gradients of `f`; `with_gradient(y, x, slope)` works inside a kernel"
        )
    return supplied.WithGradient(f, pullback)


def _gradient(f: Any, mode: Mode, wrt: Wrt) -> Any:
    if isinstance(f, Compiled):
        return derivative(f, mode, wrt)
    if not callable(f):
        raise ArgumentError(f"`{mode}` takes a function, not a {type(f).__name__}")
    from lanewise.derivatives.pipelines.functions import gradient_of

    return gradient_of(f, wrt, with_value=mode != "grad")


def _of_compiled(original: Any, mode: Mode, wrt: Wrt) -> Compiled:
    if not isinstance(original, Compiled):
        kind = type(original).__name__
        raise ArgumentError(f"`{mode}` takes a kernel or a Lanewise function, not a {kind}")
    return derivative(original, mode, wrt)

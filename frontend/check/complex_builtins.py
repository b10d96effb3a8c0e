"""The built-ins of complex numbers."""

import cmath
from collections.abc import Callable
from functools import partial

from lanewise.base.errors import Code, counted, error
from lanewise.frontend.check.context import Context
from lanewise.frontend.values import complex_numbers
from lanewise.frontend.values.aggregates import each_scalar
from lanewise.frontend.values.arithmetic import apply
from lanewise.frontend.values.kinds import (
    Literal,
    Pack,
    Value,
    is_complex,
)
from lanewise.ir.builder import Builder
from lanewise.ir.ops import OPS


def _each(b: Builder, function: Callable[..., Value], *values: Value) -> Value:
    return each_scalar(b, values, partial(function, b))


def build(cx: Context, *args: Value) -> Value:
    if len(args) not in (1, 2):
        message = f"`complex` takes one or two arguments, not {len(args)}"
        raise error(Code.CALL, message, cx.b.span, "call it as `complex(a, b)`")
    if len(args) == 2:
        return _each(cx.b, complex_numbers.join, *args)
    zero = Literal(0.0, cx.b.span)
    return _each(cx.b, lambda b, x: x if is_complex(x) else complex_numbers.join(b, x, zero), *args)


def conjugate(cx: Context, value: Value) -> Value:
    return _each(cx.b, complex_numbers.conjugate, value)


def real(cx: Context, value: Value) -> Value:
    return _each(cx.b, lambda b, x: complex_numbers.part(b, x, 0), value)


def imag(cx: Context, value: Value) -> Value:
    return _each(cx.b, lambda b, x: complex_numbers.part(b, x, 1), value)


def _angle(cx: Context, value: Value) -> Value:
    return apply(cx.b, "atan2", [imag(cx, value), real(cx, value)])


def _polar(cx: Context, value: Value) -> Value:
    return Pack((apply(cx.b, "abs", [build(cx, value)]), _angle(cx, value)))


def _rect(cx: Context, size: Value, angle: Value) -> Value:
    b = cx.b
    return build(cx, *(apply(b, "mul", [size, apply(b, op, [angle])]) for op in ("cos", "sin")))


def _on_complex(op: str, cx: Context, value: Value) -> Value:
    return apply(cx.b, op, [build(cx, value)])


def _log(cx: Context, *values: Value) -> Value:
    logs = [_on_complex("log", cx, value) for value in values]
    return apply(cx.b, "div", logs) if logs[1:] else logs[0]


# What a decorated function may call, by how many arguments it takes. The language has no name for
# most of these, and cmath's differ from its own in making a real argument complex.
FROM_PYTHON: dict[str, tuple[Callable[..., Value], tuple[int, ...]]] = {
    **{f"cmath.{op}": (partial(_on_complex, op), (1,)) for op in OPS if hasattr(cmath, op)},
    "cmath.log": (_log, (1, 2)),
    "cmath.phase": (_angle, (1,)),
    "cmath.polar": (_polar, (1,)),
    "cmath.rect": (_rect, (2,)),
    "numpy.angle": (_angle, (1,)),
    "numpy.conjugate": (conjugate, (1,)),
    "numpy.imag": (imag, (1,)),
    "numpy.real": (real, (1,)),
}


def call_from_python(cx: Context, name: str, args: list[Value]) -> Value:
    function, counts = FROM_PYTHON[name]
    if len(args) not in counts:
        message = f"`{name}` takes {counted(counts[0], 'argument')}, not {len(args)}"
        raise error(Code.CALL, message, cx.b.span, "add or remove arguments")
    return function(cx, *args)

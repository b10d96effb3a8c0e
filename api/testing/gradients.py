"""`assert_gradient`, which searches for inputs on which a derivative is wrong."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from hypothesis.strategies import sampled_from

from lanewise.calls.callables import Compiled
from lanewise.ir.derivatives.requests import may_hold_floats
from lanewise.ir.headings import Kind
from lanewise.testing import parity
from lanewise.testing.differences import Derivatives, Point, with_floats
from lanewise.testing.numbers import Bounds
from lanewise.testing.signature import Case, Inputs
from lanewise.testing.sweep import sweep
from lanewise.testing.trial import Failure

# Differences say nothing where a step is lost in rounding, or where a slope overflows.
_USUAL, _SMALLEST_SHARE = Bounds(-4, 4), 1e-3
_SIZES = Bounds(0, 300)
# A case takes some twenty runs of the interpreter, so only every few of the sweep's are tried.
_SWEEP_STEP = 5
_HINT = "If `with_gradient` or `stop_gradient` had no part in it, the fault is in Lanewise."


def assert_gradient(
    kernel: Compiled,
    wrt: str | Sequence[str] | None = None,
    *,
    given: Mapping[str, Any] | None = None,
    where: Callable[..., Any] | None = None,
    rtol: float | None = None,
    devices: str | Iterable[Any] | None = None,
    examples: int = 25,
    seed: int = 0,
) -> int:
    """Holds `lw.jvp` and `lw.vjp` of a kernel or function against finite differences.

    The differences are taken on the interpreter in f64, whatever floats the kernel has, and an
    output counts only where it is finite and smooth. Floats lie between -4 and 4 unless `given`
    says otherwise. `rtol` is by default 1e-6 for f64, 1e-3 for f32 and 0.05 for narrower floats.
    The other keywords, and the result, are those of `assert_parity`.
    """
    __tracebackhide__ = True
    signature = Inputs(kernel, given)
    _constrain(signature)
    first = [p.name for p in signature.inputs[:1]]
    names: Any = first if wrt is None else list(wrt) if isinstance(wrt, tuple | list) else [wrt]
    derivatives = Derivatives(kernel, names)
    chosen = [device for _, device in parity.runs_of(kernel, devices, None)]

    def judge(case: Case) -> Failure | None:
        arguments = {k: _cleared(v, signature.given.get(k)) for k, v in case.arguments.items()}
        case = replace(case, arguments=arguments, known=case.known | arguments)
        point = Point(derivatives, case.keywords)
        point.tolerance = point.tolerance if rtol is None else rtol
        if found := point.disagreement(chosen):
            return Failure(case, kernel, found[0], [*found[1], _HINT])
        return None

    fixed = islice(sweep(signature), 0, None, _SWEEP_STEP)
    return parity.Search(signature, judge, where).run(fixed, examples, seed)


def _constrain(signature: Inputs) -> None:
    """Keeps the floats moderate, the arrays short and the type variables to floats."""
    given = signature.given
    for variable in signature.declaration.type_variables:
        is_given = any(
            p.type is variable and isinstance(given.get(p.name), np.ndarray)
            for p in signature.inputs
        )
        floats = [t.name for t in variable.choices if t.kind in "fc"]
        if not is_given and (floats or not variable.choices):
            given.setdefault(variable.name, sampled_from(floats or ["f32"]))
    for p in signature.inputs:
        if p.kind is not Kind.CONST and may_hold_floats(p.type):
            given.setdefault(p.name, _USUAL)
    for name in signature.dimensions:
        given.setdefault(name, _SIZES)


def _cleared(value: Any, rule: Any) -> Any:
    """With zeros in place of the numbers that are tiny beside their bounds."""
    if not isinstance(rule, Bounds) or not rule.low <= 0 <= rule.high:
        return value
    least = _SMALLEST_SHARE * min(max(-rule.low, rule.high), 1)

    return with_floats(lambda x: np.where(abs(x) < least, np.zeros_like(x), x), value)

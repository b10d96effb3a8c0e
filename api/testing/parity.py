"""`assert_parity`, which searches for inputs on which a kernel disagrees with a reference."""

import inspect
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

import hypothesis
from hypothesis.errors import Flaky, Unsatisfiable

from lanewise.base.errors import ArgumentError
from lanewise.calls.callables import Compiled
from lanewise.runtime import registry
from lanewise.runtime.device import Device
from lanewise.testing import snippets
from lanewise.testing.comparison import Budget
from lanewise.testing.shrinking import shrink
from lanewise.testing.signature import Case, Inputs
from lanewise.testing.strategies import QUIET, cases
from lanewise.testing.sweep import sweep
from lanewise.testing.trial import Failure, Trial, Unfit


def assert_parity(
    kernel: Compiled,
    reference_fn: Callable[..., Any] | None = None,
    *,
    given: Mapping[str, Any] | None = None,
    where: Callable[..., Any] | None = None,
    ulps: float | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    devices: str | Iterable[Any] | None = None,
    int64: str | None = None,
    examples: int = 100,
    seed: int = 0,
) -> int:
    """Holds a kernel or function against `reference_fn`, or against the interpreter.

    It tries edge values and sizes, then `examples` drawn inputs, and gives how many it compared.
    `reference_fn` takes the inputs in order and returns the outputs; it may update `InOut` arrays
    in place instead. `given` constrains an input, dimension or type variable by name: to a value,
    a `range`, `between(low, high)`, a strategy, or a function of earlier names that gives one of
    those. `where` is a test of the names that it takes. Floats must have the same bits,
    except where a math function, `fast_math` or a sum in another order went into them, or `ulps`,
    `rtol` or `atol` sets a budget. `devices` is "all" or a list, and
    `int64="both"` adds native integers where a device has them.
    """
    __tracebackhide__ = True
    signature = Inputs(kernel, given)
    strict = (ulps, rtol, atol) != (None, None, None)
    budget = Budget(ulps or 0, rtol or 0, atol or 0) if strict else None
    trial = Trial(signature, reference_fn, runs_of(kernel, devices, int64), budget)
    return Search(signature, trial.judge, where).run(sweep(signature), examples, seed)


def runs_of(kernel: Compiled, devices: Any, int64: str | None) -> list[tuple[Compiled, Device]]:
    if isinstance(devices, str) and devices == "all":
        chosen = registry.devices()[:-1] or registry.devices()
    else:
        several = isinstance(devices, Iterable) and not isinstance(devices, str)
        chosen = [registry.device(each) for each in (devices if several else [devices])]
    if not chosen:
        raise ArgumentError("`devices` is empty")
    if int64 != "both":
        compiled = kernel._with_options(int64=int64) if int64 else kernel
        return [(compiled, device) for device in chosen]
    emulated, native = (kernel._with_options(int64=mode) for mode in ("emulate", "native"))
    return [(emulated, d) for d in chosen] + [(native, d) for d in chosen if d.target.int64]


class Search:
    """Tries cases until one fails, and counts those that were compared and those dropped."""

    def __init__(
        self,
        signature: Inputs,
        judge: Callable[[Case], Failure | None],
        where: Callable[..., Any] | None,
    ) -> None:
        self._signature, self._judge, self._where = signature, judge, where
        self.compared = 0
        self.unfit: Counter[str] = Counter()

    def run(self, fixed: Iterable[Case], examples: int, seed: int) -> int:
        """Gives how many cases were compared, or raises with the simplest that fails."""
        __tracebackhide__ = True
        signature = self._signature
        if failure := self.through(fixed) or self.at_random(signature, examples, seed):
            raise AssertionError(snippets.message(shrink(signature, self.judge, failure)))
        if not self.compared:
            reason = self.unfit.most_common(1)[0][0] if self.unfit else "no input meets `given`"
            raise AssertionError(
                f"`{signature.compiled.__name__}` was compared on no input; constrain them with "
                f"`given`. Most were dropped for this reason: {reason}"
            )
        return self.compared

    def judge(self, case: Case) -> Failure | None:
        if self._where:
            names = inspect.signature(self._where).parameters
            for name in names.keys() - case.known.keys():
                raise ArgumentError(f"`where` asks for `{name}`, which is no input or dimension")
            if not self._where(*(case.known[name] for name in names)):
                raise Unfit("`where` refused it")
        return self._judge(case)

    def _try(self, case: Case) -> Failure | None:
        try:
            failure = self.judge(case)
        except Unfit as reason:
            self.unfit[str(reason)] += 1
            return None
        self.compared += case.has_elements
        return failure

    def through(self, many: Iterable[Case]) -> Failure | None:
        return next(filter(None, map(self._try, many)), None)

    def at_random(self, signature: Inputs, examples: int, seed: int) -> Failure | None:
        failures: list[Failure] = []
        has_strategies = any(
            callable(rule) or hasattr(rule, "map") for rule in signature.given.values()
        )
        phases = [hypothesis.Phase.generate, *([hypothesis.Phase.shrink] if has_strategies else [])]

        @hypothesis.seed(seed)
        @hypothesis.settings(max_examples=max(examples, 1), phases=phases, **QUIET)
        @hypothesis.given(cases(signature))
        def search(case: Case) -> None:
            if failure := self._try(case):
                failures.append(failure)
                raise _Found

        # A race can make a failure come and go.
        with suppress(_Found, Flaky, Unsatisfiable):
            search()
        return failures[-1] if failures else None


class _Found(Exception):
    """Tells hypothesis that a case has failed."""

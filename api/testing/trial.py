"""Runs one case on the devices, the interpreter and the user's function, and judges it."""

import contextlib
import inspect
import io
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from lanewise.array.host_values import wide_type_of
from lanewise.base.errors import ArgumentError, IntOverflowError, KernelError, RaceError
from lanewise.calls.callables import Compiled
from lanewise.frontend.values.kinds import python_value
from lanewise.ir.headings import Kind
from lanewise.ir.integers import from_words
from lanewise.ir.types import Lanes
from lanewise.runtime.device import Device
from lanewise.testing import structs, tolerance
from lanewise.testing.comparison import Budget, differing, is_float, shown
from lanewise.testing.patience import Patience, TooLongError
from lanewise.testing.signature import Case, Inputs, leaves, result_names

Results: TypeAlias = dict[str, Lanes]
Outcome: TypeAlias = Results | Exception

# A difference within this is more likely a matter of rounding than a bug.
_NEAR = Budget(ulps=64)


class Unfit(Exception):
    """A case cannot be compared: the kernel or `where` refuses it, or it runs too long."""


@dataclass(frozen=True, slots=True)
class Failure:
    """A case that failed, the device that it failed on, and the lines that describe it."""

    case: Case
    compiled: Compiled
    device: Device
    lines: list[str]
    """What differs, and whose fault that is."""


class Trial:
    """One kernel, with the devices and the reference that it is held against."""

    def __init__(
        self,
        signature: Inputs,
        reference: Callable[..., Any] | None,
        runs: Sequence[tuple[Compiled, Device]],
        budget: Budget | None,
    ) -> None:
        self._signature = signature
        self._reference = reference
        self._runs = runs
        self._budget = budget
        self._interpreter = Patience().interpreter()
        self._written = [p for p in signature.declaration.parameters if p.is_written]
        self._passed = _reference_inputs(signature, reference) if reference else None

    def judge(self, case: Case) -> Failure | None:
        plain = self._run(self._signature.compiled, self._interpreter, case)
        expected = self._expected(case, plain) if self._reference else plain
        for compiled, device in self._runs:
            got = self._run(compiled, device, case)
            if lines := self._difference(case, got, expected, plain):
                return Failure(case, compiled, device, lines)
        if isinstance(plain, Exception):
            raise Unfit(str(plain))
        return None

    def _run(self, compiled: Compiled, device: Device, case: Case) -> Outcome:
        arguments = _copied(case.keywords)
        quiet = io.StringIO()
        try:
            with device, contextlib.redirect_stdout(quiet), contextlib.redirect_stderr(quiet):
                returned = compiled(**arguments)
        except KernelError as problem:
            return problem
        except TooLongError:
            raise Unfit("it loops for too long") from None
        except ArgumentError as problem:
            raise Unfit(str(problem)) from None
        outs = [p.name for p in self._written if p.kind is Kind.OUT]
        found = self._named(returned, arguments, outs)
        return found | {name: from_words(found[name]) for name in case.wide}

    def _named(self, returned: Any, arguments: dict[str, Any], names: list[str]) -> Results:
        arrays = [] if returned is None else [array for _, array in leaves("", returned)]
        if self._signature.is_function:
            names = result_names(len(arrays))
        found = arguments | dict(zip(names, arrays, strict=True))
        order = [p.name for p in self._written] or names
        return {name: _as_array(found[name]) for name in order}

    def _expected(self, case: Case, plain: Outcome) -> Outcome:
        assert self._reference and self._passed
        positional, keywords = self._passed
        arguments = _copied(case.known)
        try:
            with np.errstate(all="ignore"):
                returned = self._reference(
                    *(arguments[name] for name in positional), **{k: arguments[k] for k in keywords}
                )
        except Exception as problem:
            return problem
        if isinstance(plain, Exception):
            return {}
        outs = [p.name for p in self._written if p.kind is Kind.OUT]
        several = isinstance(returned, list) and len(plain) > 1 and len(outs) != 1
        returned = tuple(returned) if several else returned
        count = 0 if returned is None else len(list(leaves("", returned)))
        if count != len(plain) and (self._signature.is_function or count != len(outs)):
            raise ArgumentError(
                f"the reference function must return {', '.join(plain)}, but it gave {count} values"
            )
        return self._named(returned, arguments, list(plain) if count == len(plain) else outs)

    def _difference(self, case: Case, got: Outcome, expected: Outcome, plain: Outcome) -> list[str]:
        source = "your function" if self._reference else "the interpreter"
        if (
            isinstance(got, Exception)
            or isinstance(expected, Exception)
            or isinstance(plain, Exception)
        ):
            raised = [isinstance(outcome, Exception) for outcome in (got, expected, plain)]
            if all(raised):
                return []
            lines = [_fate("the device", got), _fate(source, expected)]
            if raised[0] == raised[2]:
                lines.append("If such inputs need not work, rule them out with `given` or `where`.")
            return [*lines, self._blame(case, with_device=raised[0] == raised[2])]
        got, expected, plain = map(structs.fields_of_all, (got, expected, plain))
        if got.keys() != expected.keys():
            return [f"the results are {', '.join(got)}, but {source} gave {', '.join(expected)}"]
        for name, ours in got.items():
            theirs = expected[name]
            if name in case.wide and theirs.shape[:-1] == ours.shape and wide_type_of(theirs):
                theirs = from_words(theirs)
            if theirs.shape != ours.shape:
                if theirs.ndim and not theirs.size == ours.size == 1:
                    return [f"`{name}` has shape {ours.shape}, but {source} gave {theirs.shape}"]
                theirs = np.broadcast_to(theirs.reshape(()), ours.shape)
            wrong = self._wrong(case, name, ours, theirs, plain[name])
            for at in map(tuple, np.argwhere(wrong)[:1].tolist()):
                lines = [f"{name}{list(at)} is the first of {wrong.sum():,} that differ:"]
                rows = {"the device": ours, source: theirs, "the interpreter": plain[name]}
                lines += [f"  {who:16}{shown(array[at])}" for who, array in rows.items()]
                device_is_off = self._wrong(case, name, ours, plain[name], plain[name])[at]
                function_is_off = self._wrong(case, name, plain[name], theirs, plain[name])[at]
                lines.append(self._blame(case, not device_is_off, function_is_off))
                is_near = (
                    name not in case.wide
                    and is_float(ours)
                    and not differing(ours, theirs, _NEAR)[at]
                )
                if is_near and not device_is_off and self._budget is None:
                    lines.append("If they may round differently, allow it with `ulps` or `rtol`.")
                return lines
        return []

    def _wrong(self, case: Case, name: str, got: Lanes, expected: Lanes, plain: Lanes) -> Lanes:
        """Marks where the result `name` is too far from `expected`.

        `plain` is the interpreter's result.
        """
        if name in case.wide:
            return np.asarray(got != expected.astype(object), bool)
        if self._budget:
            return differing(got, expected, self._budget)

        def rerun(device: Device) -> Lanes | None:
            try:
                outcome = self._run(self._signature.compiled, device, case)
            except Unfit:
                return None
            return None if isinstance(outcome, Exception) else structs.fields_of_all(outcome)[name]

        # The device has no freedom that the language does not give it. The user's function has
        # more, since numpy adds in its own order, and may work in a wider type.
        own = tolerance.Freedom(self._signature.compiled._options)
        wrong = tolerance.unexplained(got, plain, plain, own, rerun)
        if expected is plain:
            return wrong
        is_wider = is_float(expected) and expected.dtype != plain.dtype
        theirs = replace(own, sums=True, rounding=is_wider)
        return wrong | tolerance.unexplained(got, expected, plain, theirs, rerun)

    def _blame(self, case: Case, with_device: bool, against_function: bool = True) -> str:
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                self._signature.compiled.check(**_copied(case.keywords))
        except KernelError as problem:
            if isinstance(problem, RaceError | IntOverflowError):
                return f"The kernel is at fault:\n{problem}"
        if with_device and self._reference:
            return "The interpreter agrees with the device, so the kernel and your function differ."
        suspects = (
            "Unless the result depends on the order of atomics or on the subgroup size, "
            "the fault is in Lanewise or the driver."
        )
        if not self._reference:
            return suspects
        ally = "neither" if against_function and not with_device else "your function"
        return f"The interpreter agrees with {ally}. {suspects}"


def _as_array(value: Any) -> Any:
    """numpy would make floats of a list of integers that none of its types holds together."""
    if isinstance(value, dict):  # a struct's fields
        return value
    array = np.asarray(value)
    if isinstance(value, list) and array.dtype.kind == "f" and array.size:
        exact = np.array(value, object)
        return exact if all(type(item) is int for item in exact.flat) else array
    return array


def _fate(who: str, outcome: Outcome) -> str:
    raised = isinstance(outcome, Exception)
    return f"{who} raised {type(outcome).__name__}: {outcome}" if raised else f"{who} returned"


def _copied(arguments: dict[str, Any]) -> dict[str, Any]:
    return {
        k: deepcopy(v) if isinstance(v, np.ndarray | np.void | tuple) else v
        for k, v in arguments.items()
    }


def _reference_inputs(signature: Inputs, reference: Any) -> tuple[list[str], list[str]]:
    """The names of the inputs to pass to `reference` by position, and those to pass by keyword."""
    names = [p.name for p in signature.inputs]
    try:
        own = inspect.signature(reference)
    except (TypeError, ValueError):
        return names, []
    if isinstance(reference, np.ufunc):
        own = inspect.Signature([inspect.Parameter(f"x{k}", 0) for k in range(reference.nin)])  # type: ignore[arg-type]
    # A parameter with a default only happens to share a dimension's name, as `n` of `np.diff` does.
    required = (name for name, p in own.parameters.items() if p.default is p.empty)
    keywords = [name for name in required if name in signature.dimensions]
    for count in range(len(names), -1, -1):
        with contextlib.suppress(TypeError):
            own.bind(*names[:count], **dict.fromkeys(keywords))
            for p in signature.inputs[count:]:
                if p.default is not None:
                    signature.given.setdefault(p.name, python_value(p.default))
            return names[:count], keywords
        if not count or (
            signature.inputs[count - 1].default is None
            and signature.inputs[count - 1].kind is not Kind.CONST
        ):
            break
    raise ArgumentError(f"the reference function must take ({', '.join(names)}), not {own}")

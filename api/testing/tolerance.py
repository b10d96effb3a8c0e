"""How far a float may differ by default: not at all, unless something inexact went into it.

To find out, the interpreter runs the case again, and changes only the results that the language
leaves open: math functions, sums in no set order, subnormals that a device may flush, and whatever
`fast_math` allows. An element that none of these changes reaches is held to the bit.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from lanewise.ir.complex_numerics import from_parts
from lanewise.ir.interpreter.lockstep import Frame, Run, Value
from lanewise.ir.nodes import Inst, Loop
from lanewise.ir.ops import OPS, Trait
from lanewise.ir.target import Options
from lanewise.ir.types import F32, F64, Lanes, Scalar, Vector, element_of
from lanewise.runtime.reference import ReferenceDevice
from lanewise.testing.comparison import (
    Budget,
    differing,
    differing_bits,
    finite_size,
    is_float,
    spread,
)
from lanewise.testing.numbers import float_info, keeps_subnormals
from lanewise.testing.patience import Patience, PatientBatch

BUDGET = Budget(ulps=4)

_ARITHMETIC = {"add": np.add, "sub": np.subtract, "mul": np.multiply}
# The spread over a few trials can underestimate the worst rounding, so it is multiplied.
_TRIALS, _SPREADS = 6, 8

# Runs the case on a device, and gives the result in question, or None if the case raised.
Rerun: TypeAlias = Callable[[ReferenceDevice], Lanes | None]


@dataclass(frozen=True, slots=True)
class Freedom:
    """What may be computed in another way, besides math functions and atomic sums."""

    options: Options
    sums: bool = False
    """Whether arithmetic in a serial loop or a group may vary, since numpy reorders sums."""
    rounding: bool = False
    """Whether all arithmetic may vary, as when the reference has more precision."""

    def reorders(self, op: str) -> bool:
        """Whether it is a sum across lanes that may be taken in another order."""
        if op in ("group_sum", "group_scan"):
            return self.sums or self.rounding or self.options.fast_math is True
        return OPS[op].has(Trait.UNORDERED)

    def allows(self, op: str, type_: Scalar, accumulates: bool) -> bool:
        fast_math, is_native = self.options.fast_math, type_ is F64 and self.options.native_float64
        if op in _ARITHMETIC:
            is_sum = self.sums and accumulates
            is_contracted = fast_math == "contract" and type_.bits >= 32
            is_fast = fast_math is True and (type_ is F32 or is_native)
            return self.rounding or is_sum or is_contracted or is_fast
        if op in ("div", "sqrt", "fma"):
            is_fast = fast_math is True and type_ is not F64
            return self.rounding or is_fast or (is_native and op == "div")
        return OPS[op].has(Trait.APPROXIMATE) or (self.rounding and op == "cast")


def unexplained(got: Lanes, expected: Lanes, plain: Lanes, freedom: Freedom, rerun: Rerun) -> Lanes:
    """Where `got` differs from `expected` by more than `freedom` explains.

    `plain` is the interpreter's result.
    """
    wrong = differing_bits(got, expected)
    if not wrong.any():
        return wrong

    def variant(batch: type[_Liberal], **more: Any) -> Lanes | None:
        return rerun(ReferenceDevice(lambda: partial(batch, freedom, **more)))

    poisoned, flushed = variant(_Poisoned), variant(_Flushed)
    moved = [variant(_Moved, rng=np.random.default_rng(seed)) for seed in range(_TRIALS)]
    variants = [plain if each is None else each for each in (*moved, flushed)]
    is_open = np.any([differing_bits(each, plain) for each in variants], axis=0)
    is_open |= True if poisoned is None else differing_bits(poisoned, plain)

    slack = _SPREADS * spread(plain, variants[:-1]) if is_float(plain) else 0
    close = ~differing(got, expected, BUDGET, slack)
    if got.dtype.kind == "c":
        # A fused product, or a flushed one, can decide between an infinite part and NaN.
        close |= ~np.isfinite(got) & ~np.isfinite(expected)
    # Where those changes alter the answer outright, it is enough that the interpreter's result
    # agrees.
    unstable = np.any([differing(each, plain, BUDGET, slack) for each in variants], axis=0)
    excused = close | unstable & ~differing(plain, expected, BUDGET, slack)
    found: Lanes = wrong & ~(is_open & excused)
    return found


class _Liberal(PatientBatch):
    """An interpreter that changes each float result that the language leaves open."""

    def __init__(self, freedom: Freedom, launch: Run, loop: Loop | None, groups: Lanes) -> None:
        super().__init__(Patience(), launch, loop, groups)
        self._freedom = freedom
        self._accumulates = bool(loop and loop.cooperative)
        self._is_host = loop is None

    def _loop(self, inst: Inst, args: list[Value], frame: Frame, mask: Lanes) -> Lanes | None:
        outer, self._accumulates = self._accumulates, not self._is_host
        try:
            return super()._loop(inst, args, frame, mask)
        finally:
            self._accumulates = outer

    def evaluate(self, inst: Inst, args: list[Value], frame: Frame, mask: Lanes) -> Value:
        if self._freedom.reorders(inst.op) and args[-1].dtype.kind in "fc":
            args = [*args[:-1], self.inexact(inst.op, args, args[-1])]
        result = super().evaluate(inst, args, frame, mask)
        if isinstance(inst.type, Scalar) and inst.type.kind == "c":
            return self._changed_complex(inst.op, inst.type.real, args, result)
        if not isinstance(inst.type, Scalar | Vector) or element_of(inst.type).kind != "f":
            return result
        if isinstance(inst.type, Scalar):
            return self.changed(inst.op, inst.type, args, result)
        if inst.op not in _ARITHMETIC:
            return result
        parts = zip(zip(*args, strict=True), result, strict=True)
        return tuple(self.changed(inst.op, inst.type.element, *part) for part in parts)

    def _changed_complex(self, op: str, part: Scalar, args: Any, result: Lanes) -> Lanes:
        if op in ("add", "sub"):
            sides = ((list(map(f, args)), f(result)) for f in (np.real, np.imag))
            return from_parts(*(self.changed(op, part, *side) for side in sides))
        if op == "mul":
            return self._changed_product(part, *args)
        is_open = self._freedom.allows(op, part, self._accumulates) or op in ("div", "sqrt", "sign")
        result = self.inexact(op, args, result) if is_open else result
        return from_parts(
            *(self.changed("construct", part, (), x) for x in (result.real, result.imag))
        )

    def _changed_product(self, part: Scalar, a: Lanes, b: Lanes) -> Lanes:
        def step(op: str, *args: Lanes) -> Lanes:
            return self.changed(op, part, args, _ARITHMETIC[op](*args))

        # It counts as a sum, since numpy fuses it on some processors.
        outer, self._accumulates = self._accumulates, True
        real = step("sub", step("mul", a.real, b.real), step("mul", a.imag, b.imag))
        imag = step("add", step("mul", a.real, b.imag), step("mul", a.imag, b.real))
        self._accumulates = outer
        return from_parts(real, imag)

    def changed(self, op: str, type_: Scalar, args: Any, result: Lanes) -> Lanes:
        is_open = self._freedom.allows(op, type_, self._accumulates)
        return self.inexact(op, args, result) if is_open else result

    def inexact(self, op: str, args: Any, result: Lanes) -> Lanes:
        raise NotImplementedError


class _Poisoned(_Liberal):
    """Turns each inexact result into NaN, which shows every element that depends on one."""

    def inexact(self, op: str, args: Any, result: Lanes) -> Lanes:
        return np.full_like(result, complex(np.nan, np.nan) if result.dtype.kind == "c" else np.nan)


class _Moved(_Liberal):
    """Moves each inexact result up or down by as much as it may be in error."""

    def __init__(self, *args: Any, rng: np.random.Generator) -> None:
        super().__init__(*args)
        self._rng = rng

    def inexact(self, op: str, args: Any, result: Lanes) -> Lanes:
        ulps = 1 if op in _ARITHMETIC or result.itemsize == 2 else 4
        if result.dtype.kind == "c":
            info = np.finfo(result.dtype)
            step = ulps * info.eps * finite_size(result) + info.tiny * (result != 0)
            if op in ("pow", "exp2"):  # their error grows with the exponent
                step *= 1 + finite_size(args[-1] * (np.log(args[0]) if op == "pow" else 1))
            parts = (
                x + step * self._rng.choice([-1, 1], x.shape) for x in (result.real, result.imag)
            )
            return from_parts(*parts).astype(result.dtype)
        bits = result.view(f"i{result.itemsize}")
        steps = self._rng.choice([-ulps, ulps], result.shape).astype(bits.dtype)
        moved = (bits + steps).view(result.dtype)
        moves = np.isfinite(result) & np.isfinite(moved) & (result != 0)
        if op in _ARITHMETIC:
            a, b = (x.astype(np.float64).astype(np.longdouble) for x in args)
            size = abs(result.astype(np.float64))
            absorbed = op != "mul" and (a != 0) & (b != 0) & ((size == abs(a)) | (size == abs(b)))
            moves &= (_ARITHMETIC[op](a, b) != result.astype(np.float64)) | absorbed
        return np.where(moves, moved, result)


class _Flushed(_Liberal):
    """Takes the other choice at the ends of the range.

    It flushes subnormals, picks the other zero in `min` and `max`, and avoids an overflow as
    another order of operations might.
    """

    def changed(self, op: str, type_: Scalar, args: Any, result: Lanes) -> Lanes:
        may_flush = not keeps_subnormals(type_) or (
            type_ is F64 and self._freedom.options.native_float64
        )
        if may_flush:
            is_tiny = abs(result) < float_info(type_).tiny
            result = np.where(is_tiny, result * type_.dtype.type(0), result)
        if op in ("min", "max"):
            are_zeros = (args[0] == 0) & (args[1] == 0)
            differ = np.signbit(args[0]) != np.signbit(args[1])
            result = np.where(are_zeros & differ, -result, result)
        if op in _ARITHMETIC and self._freedom.allows(op, type_, self._accumulates):
            overflowed = np.isinf(result) & np.isfinite(args[0]) & np.isfinite(args[1])
            result = np.where(overflowed, np.copysign(float_info(type_).max, result), result)
        return result

    def inexact(self, op: str, args: Any, result: Lanes) -> Lanes:
        return result

"""Interpreters that give a second opinion on a case."""

from functools import partial
from typing import Any

import numpy as np

from lanewise.ir.interpreter import Batch, Frame, Launch, Value
from lanewise.ir.nodes import Inst, Loop
from lanewise.ir.ops import GROUPS
from lanewise.ir.types import Lanes, Scalar, Vector, element_of
from lanewise.runtime.reference import ReferenceDevice
from lanewise.testing.numbers import float_info, keeps_subnormals

# An edge value as a loop's bound would keep any device busy for hours.
_MOST_STEPS, _FEWEST_STEPS = 100_000, 3_000
_REORDERED = {"add": np.add, "sub": np.subtract, "mul": np.multiply}
_SUMS = ("atomic_add", "atomic_sub", "subgroup_sum", "subgroup_scan")
_EXACT = ("sqrt", "floor", "ceil", "trunc", "round", "fma", "copysign")
_APPROXIMATE = {"pow", *(op.name for op in GROUPS["Float"] if op.name not in _EXACT)}
_TRIALS = 6


class TooLongError(Exception):
    pass


class Patience:
    """How long the interpreter may run. Once it has had to give up, it does so sooner."""

    def __init__(self) -> None:
        self.limit = _MOST_STEPS

    def interpreter(self) -> ReferenceDevice:
        return ReferenceDevice(lambda: partial(_Patient, self))


class _Patient(Batch):
    def __init__(
        self, patience: Patience, launch: Launch, loop: Loop | None, groups: Lanes
    ) -> None:
        super().__init__(launch, loop, groups)
        self._patience = patience
        self._steps = 0

    def operands(self, inst: Inst, frame: Frame, mask: Lanes) -> list[Value]:
        patience = self._patience
        self._steps += 1 + len(mask) // 1024
        if self._steps > patience.limit:
            patience.limit = max(patience.limit // 2, _FEWEST_STEPS)
            raise TooLongError
        return super().operands(inst, frame, mask)


class _Wobbly(_Patient):
    """Takes the liberties with floats that the language leaves to a driver.

    With `rng`, each inexact result moves by as much as it may. Without, subnormals are flushed, and
    an overflow is avoided as fusing or reordering might avoid it.
    """

    def __init__(
        self,
        rng: np.random.Generator | None,
        native_f64: bool,
        launch: Launch,
        loop: Loop | None,
        groups: Lanes,
    ) -> None:
        super().__init__(Patience(), launch, loop, groups)
        self._rng = rng
        self._native_f64 = native_f64

    def evaluate(self, inst: Inst, args: list[Value], frame: Frame, mask: Lanes) -> Value:
        if inst.op in _SUMS and args[-1].dtype.kind == "f":
            args = [*args[:-1], self._moved(args[-1], 4)]
        result = super().evaluate(inst, args, frame, mask)
        if not isinstance(inst.type, Scalar | Vector) or element_of(inst.type).kind != "f":
            return result
        if isinstance(inst.type, Scalar):
            return self._wobble(inst.op, inst.type, args, result)
        if inst.op not in _REORDERED:
            return result
        parts = zip(zip(*args, strict=True), result, strict=True)
        return tuple(self._wobble(inst.op, inst.type.element, *part) for part in parts)

    def _wobble(self, op: str, type_: Scalar, args: Any, result: Lanes) -> Lanes:
        info, reordered = float_info(type_), op in _REORDERED and type_.bits >= 32
        reordered &= type_.bits == 32 or self._native_f64
        if self._rng is None:
            if not keeps_subnormals(type_):
                result = np.where(abs(result) < info.tiny, result * type_.dtype.type(0), result)
            if reordered:
                overflowed = np.isinf(result) & np.isfinite(args[0]) & np.isfinite(args[1])
                result = np.where(overflowed, np.copysign(info.max, result), result)
            return result
        if reordered:
            exact = _REORDERED[op](*(x.astype(np.longdouble) for x in args))
            absorbed = op != "mul" and (args[0] != 0) & (args[1] != 0) & (
                (abs(result) == abs(args[0])) | (abs(result) == abs(args[1]))
            )  # fmt: skip
            return np.where((exact != result) | absorbed, self._moved(result, 1), result)
        return self._moved(result, 4 if type_.bits >= 32 else 1) if op in _APPROXIMATE else result

    def _moved(self, x: Lanes, ulps: int) -> Lanes:
        if self._rng is None:
            return x
        bits = x.view(f"i{x.itemsize}")
        moved = (bits + (self._rng.choice([-ulps, ulps], x.shape)).astype(bits.dtype)).view(x.dtype)
        return np.where(np.isfinite(x) & np.isfinite(moved) & (x != 0), moved, x)


def with_other_floats(native_f64: bool) -> list[ReferenceDevice]:
    """Several that round differently, and last one that has another range."""
    generators = [*map(np.random.default_rng, range(_TRIALS)), None]
    return [ReferenceDevice(partial(partial, _Wobbly, rng, native_f64)) for rng in generators]

"""Keeps a driver from changing the result of float arithmetic.

WGSL lets a driver fuse and regroup `+ - *`, and assume that there is no NaN, infinity or negative
zero. It can do so only where it sees how values relate, so this pass hides three things from it:

- That one operation's result is another's operand. With the "bits" guard, the result goes through
  `opaque`, which adds a run-time zero to its bits; that holds on any driver. With the "fma" guard,
  the operation is itself an `fma` with a run-time constant, which costs no extra instruction; the
  probe says where that holds.
- That an operand is zero, since it would fold `x + 0.0` and `x * 0.0`. Whatever it might work out
  to be zero goes through `opaque`.
- That two operands are one value, since it would fold `x - x`. The second goes through `distinct`.

An operation whose operands come straight from memory, and whose result is only stored, needs none
of this and is left as it is.
"""

from collections.abc import Hashable, Iterable
from itertools import islice

import numpy as np

from lanewise.ir.builder import named
from lanewise.ir.nodes import Buffer, Inst, Kernel, constant
from lanewise.ir.rewriter import Rewriter
from lanewise.ir.target import BITS_GUARD, FMA_GUARD
from lanewise.ir.types import F32, F64, Scalar, Tuple, element_of
from lanewise.lowering.legalise.float_flow import FloatFlow, has_floats
from lanewise.lowering.settings import Settings

_ARITHMETIC = ("add", "sub", "mul")
_FUSED = ("fma", "raw_fma")
# A driver may know their values, but they never end in arithmetic that it could regroup.
_PLAIN_SOURCES = ("const", "cast", "bitcast", "load")
# Following each operand further than this would make long kernels slow to compile.
_MOST_FOLLOWED = 64
_LEAST_NORMAL = 2.0**-126


def run(kernel: Kernel, settings: Settings) -> Kernel:
    plan = _Decisions(FloatFlow(kernel), settings)
    has_work = plan.hidden or plan.as_fma or plan.kept_apart or plan.shielded
    return _Guard(plan).kernel(kernel) if has_work else kernel


def _guard_of(inst: Inst, settings: Settings) -> str | None:
    """The guard for an operation that the device's floats carry out, and must get exactly right."""
    if inst.op not in (*_ARITHMETIC, *_FUSED, "div", "sqrt") or not has_floats(inst.type):
        return None
    type_, options, target = element_of(inst.type), settings.options, settings.target
    if type_ is F64:
        is_free = options.native_float64 and options.fast_math is True
        on_hardware = inst.op == "raw_fma" or inst.op in settings.hardware_f64
        return target.f64_guard if on_hardware and not is_free else None
    if inst.op in ("div", "sqrt") or (inst.op == "fma" and not target.fuses_fma):
        return None  # the prelude settles these in integers
    if type_ is F32:
        return None if options.fast_math is True else target.f32_guard
    return BITS_GUARD


def _operands(insts: Iterable[Inst]) -> list[Inst]:
    return [arg for inst in insts for arg in inst.args]


def _is_ordinary_constant(value: Inst) -> bool:
    """Neither zero, infinite nor NaN."""
    if not value.is_constant or isinstance(value.type, Tuple):
        return False
    return bool(np.all(value.attr) and np.all(np.isfinite(value.attr)))


def _scales_an_integer(inst: Inst) -> bool:
    """Whether it is a whole number times a positive constant, which cannot give -0.0."""
    if inst.op != "mul" or inst.type is not F32:
        return False
    number, factor = sorted(inst.args, key=lambda arg: arg.is_constant)
    is_whole = number.op == "cast" and number.args[0].scalar.kind in "bui"
    return is_whole and _is_ordinary_constant(factor) and factor.attr >= _LEAST_NORMAL


class _Decisions:
    """Decides which instructions need which guard."""

    def __init__(self, flow: FloatFlow, settings: Settings) -> None:
        self._flow, self._exact_rsqrt = flow, settings.target.exact_rsqrt
        self._is_quick = F32 in settings.quick_types and settings.options.fast_math is not True
        self._guards = {inst: found for inst in flow.users if (found := _guard_of(inst, settings))}
        self._negations = [inst for inst in flow.users if inst.op == "neg"]

        self.as_fma = self._spelled_as_fma()
        """The operations that become an `fma` with a run-time constant."""
        self.kept_apart = set(filter(self._may_cancel, self._guards.keys() - self.as_fma))
        """The operations whose second operand goes through `distinct`."""
        self.hidden = self._exposed_results() | self._predictable_operands()
        """The values that go through `opaque`."""
        self.shielded = {x for x in self._negations if any(map(self._is_fma, flow.sources(x.args)))}
        """The negations whose operand does. Moved into an `fma`, one would change a zero's sign."""

    def _spelled_as_fma(self) -> set[Inst]:
        """With that guard, each operation that does not stand alone between loads and a store."""
        used = self._flow.sources(_operands(self._flow.users))
        return {
            inst
            for inst, guard in self._guards.items()
            if guard == FMA_GUARD
            and inst.op in _ARITHMETIC
            and (inst in used or self._follows_arithmetic(inst) or self._may_cancel(inst))
        }

    def _exposed_results(self) -> set[Inst]:
        """The exact operations that a driver could combine with whatever uses them."""
        # `distinct` hides a second operand as well as `opaque` would.
        exposed = self._flow.sources(
            arg
            for inst in self._flow.users
            for arg in inst.args[: 1 if inst in self.kept_apart else None]
        )
        # Rounding to 16 bits goes through integers, which hides the result already.
        wide = (x for x in exposed & self._guards.keys() if element_of(x.type).bits >= 32)
        return {inst for inst in wide if not self._is_fma(inst)}

    def _is_fma(self, inst: Inst) -> bool:
        return inst in self.as_fma or (self._guards.get(inst) == FMA_GUARD and inst.op in _FUSED)

    def _predictable_operands(self) -> set[Inst]:
        """The sources that a driver could know enough about to change an exact operation."""
        sources, exact = self._flow.sources, self._guards.keys()
        regroupable = {s for s in sources(_operands(exact)) if s.op not in _PLAIN_SOURCES}

        # `x * 0.5` comes out right even if the driver knows that `x` is zero. As an `fma` it would
        # not: the driver would drop the product, and leave the guard's -0.0. A product that
        # cannot be -0.0 is guarded with 0.0 instead.
        minds_zero = (
            inst
            for inst in exact
            if inst.op in _FUSED
            or (inst.op == "mul" and inst in self.as_fma and not _scales_an_integer(inst))
            or not any(map(_is_ordinary_constant, inst.args))
        )
        maybe_zero = {s for s in sources(_operands(minds_zero)) if not _is_ordinary_constant(s)}

        # Division by a known number would become a product with its reciprocal, and an `fma` with
        # a factor of one, or two known factors, would become a sum that can be regrouped.
        factors = _operands(inst for inst in exact if inst.op == "div")
        for inst in exact:
            for factor in inst.args[:2] if inst.op in _FUSED else ():
                if not _is_ordinary_constant(factor) or np.any(np.abs(factor.attr) == 1):
                    factors.append(factor)

        found = (regroupable | maybe_zero | sources(factors)) - exact
        return {x for x in found if x.op != "arg" and not self._is_unpredictable(x)}

    def _is_unpredictable(self, source: Inst) -> bool:
        """Whether it ends in a guarded `fma`, or is one instruction of the device's between two."""
        if source.op in ("div", "sqrt") and source.type is F32:
            return self._is_quick
        is_own = source.op == "rsqrt" and source.type is F32 and self._exact_rsqrt
        return is_own and source.args[0] in self.as_fma

    def _origins(self, value: Inst) -> set[Hashable] | None:
        """What `value` may come from, in a form that overlaps if two values may be one.

        It is None if there is too much to follow.
        """
        holders = list(islice(self._flow.behind([value]), _MOST_FOLLOWED))
        if len(holders) == _MOST_FOLLOWED:
            return None
        found: set[Hashable] = {holder for holder in holders if isinstance(holder, Buffer)}
        found |= {"negated" for h in holders if isinstance(h, Inst) and h.op == "neg"}
        for source in self._flow.sources([value]):
            if source.op == "arg":
                found.add(source)
            elif not _is_ordinary_constant(source):
                found.add("special" if source.is_constant else "computed")
        return found

    def _follows_arithmetic(self, inst: Inst) -> bool:
        return any(found is None or "computed" in found for found in map(self._origins, inst.args))

    def _may_cancel(self, inst: Inst) -> bool:
        """Whether a driver might find that it is `x - x`, `x + -x` or `x / x`."""
        if inst.op not in ("sub", "div") and not (inst.op == "add" and self._negations):
            return False
        if any(map(_is_ordinary_constant, inst.args)):
            return False
        left, right = map(self._origins, inst.args)
        if left is None or right is None:
            return True
        is_difference = inst.op != "add" or "negated" in left | right
        return is_difference and bool(left & right - {"negated"})


class _Guard(Rewriter):
    """Carries out a plan."""

    def __init__(self, plan: _Decisions) -> None:
        super().__init__()
        self._plan = plan

    def _hidden(self, value: Inst) -> Inst:
        b = self.b
        if isinstance(value.type, Scalar):
            return b.op("opaque", value) if value.type.kind == "f" else value
        if not isinstance(value.type, Tuple) and value.type.element is F32:
            return b.op("opaque", value)
        return b.construct(list(map(self._hidden, b.components(value))), value.type)

    def leaf(self, old: Inst) -> Inst:
        return named(self._hidden(old), old.name) if old in self._plan.hidden else old

    def rewrite(self, inst: Inst, args: list[Inst]) -> Inst | None:
        b, plan = self.b, self._plan
        if inst in plan.kept_apart:
            args[1] = b.op("distinct", args[1])
        if inst in plan.shielded:
            args[0] = self._hidden(args[0])
        if inst in plan.as_fma and _scales_an_integer(inst):
            result: Inst | None = b.op("raw_fma", *args, b.op("opaque", constant(F32, 0)))
        elif inst in plan.as_fma:
            result = b.op(f"guarded_{inst.op}", *args)
        else:
            result = super().rewrite(inst, args)
        return self._hidden(result) if result and inst in plan.hidden else result

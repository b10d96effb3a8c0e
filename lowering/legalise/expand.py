"""Replaces every op that WGSL lacks, or gets wrong, by machine ops or a call into the prelude.

The function for `op` on type `t` is found by name. In order: `native_t_op` (with native 64-bit
integers), `t_op`, the unsigned type's if the op ignores signs, then the generic `signed_op` or
`unsigned_op`, and `integer_op`. Narrow types use `narrow_op` if there is one; otherwise they are
computed at 32 bits and brought back. Prelude functions are expanded in turn, so they may use any
op that does not lead back to them. An f64 op that the device does exactly is its own, or goes
through `hardware_f64_op` if there is one. Before all those comes `quick_t_op` or `quick_op`, on a
device whose `fma` can be relied on. After them comes `float_op`, for f32 and f64 alike.
"""

import math
from collections.abc import Iterator

from lanewise.ir.nodes import Block, Function, Inst, Kernel, constant
from lanewise.ir.ops import COMPARISONS, MACHINE_OPS, OPS, Trait
from lanewise.ir.rewriter import Rewriter
from lanewise.ir.signatures import Form
from lanewise.ir.types import BF16, BOOL, F16, F32, F64, I32, I64, U32, U64, Scalar
from lanewise.lowering.prelude_loader import (
    definitions,
    prelude_function,
    rounds_as_written,
    short_path,
)
from lanewise.lowering.settings import Settings

# A 64-bit integer is a pair of words, on which these work as they are.
_BITWISE = frozenset(name for name, op in OPS.items() if op.vectors is U32)

_IN_QUICK_PATHS = {
    "add": "guarded_add",
    "sub": "guarded_sub",
    "mul": "guarded_mul",
    "fma": "raw_fma",
}
_AGAINST_LIMIT = {"lt": "is_below", "le": "is_at_most", "gt": "is_above", "ge": "is_at_least"}
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}


def _without_guard(value: Inst) -> Inst:
    """A constant that `exact-floats` hid for the sake of some other use."""
    return value.args[0] if value.op == "opaque" and value.args[0].is_constant else value


def _division_triples(block: Block) -> Iterator[list[Inst]]:
    """Three f32 divisions by one value, as a vector's are, that could be made at the first."""
    positions = {inst: position for position, inst in enumerate(block)}
    by_divisor: dict[Inst, list[Inst]] = {}
    for inst in block:
        if inst.op == "div" and inst.type is F32:
            dividend, divisor = inst.args
            earlier = by_divisor.get(divisor)
            if not earlier or positions.get(dividend, -1) >= positions[earlier[0]]:
                earlier = by_divisor[divisor] = []
            earlier.append(inst)
            if len(earlier) == 3:
                yield by_divisor.pop(divisor)


def run(kernel: Kernel, settings: Settings) -> Kernel:
    return _Expand(settings).kernel(kernel)


class _Expand(Rewriter):
    """Chooses for each op the device's own, a few machine ops, or the prelude's function."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._target = settings.target
        self._native_int64 = settings.native_int64
        self._hardware_f64 = settings.hardware_f64
        self._fast_math = settings.options.fast_math is True
        self._quick_types = settings.quick_types
        self._in_prelude = self._as_written = False
        self._triples: dict[Inst, list[Inst]] = {}
        """By their first."""
        self._quotients: dict[Inst, Inst] = {}

    def block(self, block: Block) -> None:
        if F32 in self._quick_types and not (self._in_prelude or self._fast_math):
            self._triples |= {triple[0]: triple for triple in _division_triples(block)}
        super().block(block)

    def body(self, old: Function, new: Function) -> None:
        outer = self._in_prelude, self._as_written
        self._in_prelude = old.from_prelude
        self._as_written = old.from_prelude and rounds_as_written(old)
        self.block(old.body)
        self._in_prelude, self._as_written = outer

    def rewrite(self, inst: Inst, args: list[Inst]) -> Inst | None:
        if inst.op == "call" and self._in_prelude and inst.attr.name == "has_quick_f64":
            return constant(BOOL, F64 in self._quick_types)
        if triple := self._triples.get(inst):
            dividends = (self.value(each.args[0]) for each in triple)
            found = self._call("quick_three_quotients", *dividends, args[1])
            self._quotients |= zip(triple, self.b.components(found), strict=True)
        if inst in self._quotients:
            return self._quotients.pop(inst)
        if OPS[inst.op].form is Form.OTHER or not isinstance(inst.type, Scalar):
            return super().rewrite(inst, args)
        if inst.op == "cast":
            return self._cast(args[0], inst.type)
        if inst.op == "bitcast":
            return self._bitcast(args[0], inst.type)
        if inst.op in ("low", "high", "join") and self._native_int64:
            return self._native_halves(inst.op, args)
        if inst.op in ("opaque", "distinct") and inst.type is F64 and not self._hardware_f64:
            return args[0]  # it is an integer to the driver
        if inst.op == "loose_fma":
            return self.b.op("raw_fma", *args)
        if inst.op in MACHINE_OPS:
            return super().rewrite(inst, args)
        return self._op("subgroup_shuffle" if inst.op == "subgroup_broadcast" else inst.op, *args)

    def _call(self, name: str, *args: Inst, spelled: str | None = None) -> Inst:
        function = self.function(prelude_function(name, args[0].scalar))
        function.name = spelled or function.name
        return self.b.call(function, *args)

    def _op(self, op: str, first: Inst, *rest: Inst) -> Inst:
        b, type_ = self.b, first.scalar
        if op in ("shl", "shr", "rotl", "rotr"):
            rest = (self._count(rest[0], saturate=op in ("shl", "shr")),)
            if op in ("shl", "shr") and rest[0].is_constant and self._has_operators(type_):
                return self._constant_shift(op, first, rest[0].attr)
        if type_ is F32 and self._device_is_enough(op):
            return b.op(f"raw_{op}", first, *rest)
        if self._as_written and op in _IN_QUICK_PATHS:
            if type_ in self._quick_types:
                return b.op(_IN_QUICK_PATHS[op], first, *rest)
            if type_ is F32:
                return b.op("opaque", b.op(op, first, *rest))
        if (
            type_ is F32
            and op in _AGAINST_LIMIT
            and (found := self._against_limit(op, first, *rest))
        ):
            return found
        if type_ in self._quick_types and (quick := short_path(op, type_)):
            return self._call(quick, first, *rest)
        if type_ in (F32, F64) and f"float_{op}" in definitions():
            return self._call(f"float_{op}", first, *rest, spelled=f"{type_}_{op}")
        if type_ is F64:
            return self._f64_op(op, first, *rest)
        if self._is_native(op, type_):
            return b.op(op, first, *rest)
        if type_.bits < 32:
            return self._narrow(op, first, *rest)

        if op == "mulhi" and type_ is U64 and rest[0] is first and not self._native_int64:
            return self._call("u64_square_high", first)
        spelled = f"{type_}_{op}"
        for name in [f"native_{spelled}"] * self._native_int64 + [spelled]:
            if name in definitions():
                return self._call(name, first, *rest, spelled=spelled)
        if type_.kind == "i" and OPS[op].has(Trait.IGNORES_SIGN):
            same_type = OPS[op].form is not Form.SHIFT
            others = [b.cast(x, type_.unsigned) for x in rest] if same_type else rest
            result = self._op(op, b.cast(first, type_.unsigned), *others)
            return result if result.type is BOOL else b.cast(result, type_)
        name = f"{'signed' if type_.kind == 'i' else 'unsigned'}_{op}"
        name = name if name in definitions() else f"integer_{op}"
        return self._call(name, first, *rest, spelled=spelled)

    def _against_limit(self, op: str, left: Inst, right: Inst) -> Inst | None:
        """A comparison with a constant, which integers can make with no separate test for NaN."""
        left, right = map(_without_guard, (left, right))
        if left.is_constant:
            op, left, right = _MIRRORED[op], right, left
        if not right.is_constant or math.isnan(right.attr):
            return None
        if right.attr < 0 or (right.attr == 0 and op in ("lt", "ge")):
            op, left = _MIRRORED[op], self.b.op("neg", left)
        limit = right if right.attr > 0 else constant(F32, abs(right.attr))
        return self._call(_AGAINST_LIMIT[op], left, limit)

    def _is_native(self, op: str, type_: Scalar) -> bool:
        row = OPS[op]
        if type_.bits < 64:
            return type_ in row.native
        # The device's 64-bit integers have what both of its 32-bit ones have, but for subgroups.
        on_words = U32 in row.native and I32 in row.native and not row.has(Trait.SUBGROUP)
        return op in _BITWISE or (self._native_int64 and on_words)

    def _f64_op(self, op: str, *args: Inst) -> Inst:
        b = self.b
        if op not in self._hardware_f64 or f"hardware_f64_{op}" in definitions():
            return self._f64_call(f"f64_{op}", op, *args)
        own = f"raw_{op}" if OPS[op].has(Trait.HAS_RAW) else op
        if not self._in_prelude or op in ("neg", "abs"):
            return b.op(own, *args)
        # The prelude's f64 steps must be exact, and `exact_floats` has not seen them.
        hidden = [b.op("distinct" if k == 1 else "opaque", x) for k, x in enumerate(args)]
        return b.op("opaque", b.op(own, *hidden))

    def _f64_call(self, name: str, op: str, *args: Inst) -> Inst:
        """Calls the prelude's `name`, or its `hardware_name` if the device does `op` exactly."""
        return self._call("hardware_" * (op in self._hardware_f64) + name, *args, spelled=name)

    def _has_operators(self, type_: Scalar) -> bool:
        return type_.bits == 32 or (type_.bits == 64 and self._native_int64)

    def _device_is_enough(self, op: str) -> bool:
        row = OPS[op]
        if row.has(Trait.ROUNDS_TO_WHOLE) or (op == "fma" and self._target.fuses_fma):
            return True
        if op == "rsqrt" and self._target.exact_rsqrt:
            return True
        return op in COMPARISONS if self._in_prelude else self._fast_math and row.has(Trait.HAS_RAW)

    def _count(self, count: Inst, saturate: bool) -> Inst:
        """A shift count as a u32. A negative one becomes huge, which shifts everything out."""
        if count.scalar.bits < 64 or not saturate:
            return self._cast(count, U32)
        if count.is_constant:
            return constant(U32, count.attr if 0 <= count.attr < 64 else 64)
        return self._call("shift_count", self.b.cast(count, U64))

    def _constant_shift(self, op: str, value: Inst, count: int) -> Inst:
        type_ = value.scalar
        if count >= type_.bits and (op == "shl" or type_.kind == "u"):
            return constant(type_, 0)
        return self.b.op(f"raw_{op}", value, constant(U32, min(count, type_.bits - 1)))

    def _narrow(self, op: str, *args: Inst) -> Inst:
        type_ = args[0].scalar
        if f"narrow_{op}" in definitions():
            return self._call(f"narrow_{op}", *args, spelled=f"{type_}_{op}")
        wide = [self._cast(arg, arg.scalar.widened) for arg in args]
        result = self._op(op, *wide)
        if OPS[op].form is Form.TEST:
            return result
        changes_sign = type_.kind == "f" and op in ("neg", "abs")
        if type_ is not BOOL and (OPS[op].has(Trait.CLOSED) or changes_sign):
            return self.b.emit("recast", [result], type_)
        return self._cast(result, type_)

    def _native_halves(self, op: str, args: list[Inst]) -> Inst:
        b, width = self.b, constant(U32, 32)
        if op == "join":
            return b.op("or", b.cast(args[0], U64), b.op("raw_shl", b.cast(args[1], U64), width))
        return b.cast(b.op("raw_shr", args[0], width) if op == "high" else args[0], U32)

    def _cast(self, value: Inst, to: Scalar) -> Inst:
        b, source = self.b, value.scalar
        if source is to or value.is_constant:
            return b.cast(value, to)
        if source is BOOL:
            return b.select(value, constant(to, 1), constant(to, 0))
        if source.bits < 32:
            return self._cast(b.emit("recast", [value], source.widened), to)
        if to is BOOL:
            return self._op("ne", value, constant(source, 0))
        if F64 in (source, to):
            return self._cast_f64(value, to)
        if to.bits < 32:
            return b.emit("recast", [self._to_narrow(value, to)], to)
        if F32 in (source, to):
            if source is I32 or (source is U32 and self._target.rounds_u32):
                return b.emit("raw_cast", [value], F32)
            return self._call(f"{source}_to_{to}", value)
        if source is I32 and to.bits == 64:
            # Even with native integers: Mesa miscompiles comparisons of a sign-extended value.
            return b.cast(self._call("i32_to_i64", value), to)
        if source.bits == to.bits:
            return b.cast(value, to)
        if self._native_int64:
            return b.cast(b.emit("raw_cast", [b.cast(value, source.unsigned)], to.unsigned), to)
        return b.cast(b.op("low", value) if source.bits == 64 else b.op("join", value, 0), to)

    def _cast_f64(self, value: Inst, to: Scalar) -> Inst:
        source, converts_words = value.scalar, "words" in self._hardware_f64
        if source is F32:
            return self._f64_call("f32_to_f64", "from_f32", value)
        if to is F64:
            if source.bits == 32 and converts_words:
                return self.b.emit("raw_cast", [value], F64)
            wide = I64 if source.kind == "i" else U64
            return self._f64_call(f"{wide}_to_f64", "words", self._cast(value, wide))
        if to is F32:
            return self._f64_call("f64_to_f32", "to_f32", value)
        if to.kind == "f":
            return self._cast(self._call("f64_to_sticky_f32", value), to)
        if to.bits == 64:
            return self._call(f"f64_to_{to}", value)
        wide = to.widened if converts_words else I64
        whole = self._f64_call(f"f64_to_{wide}", "words", value)
        if wide is not to:
            whole = self._op("max", whole, constant(wide, to.min))
            whole = self._op("min", whole, constant(wide, to.max))
        return self._cast(whole, to)

    def _to_narrow(self, value: Inst, to: Scalar) -> Inst:
        """`value` converted to `to`, but still in the widened type."""
        b, source = self.b, value.scalar
        if to is BF16 and source.is_integer:
            return self._call("bf16_round", self._call("integer_to_sticky_f32", value))
        if to.kind == "f":
            native = "native_" if to is F16 and self._target.rounds_f16 else ""
            return self._call(f"{native}{to}_round", self._cast(value, F32), spelled=f"{to}_round")
        if source is F32:
            clamped = b.op("min", b.op("max", self._cast(value, I32), to.min), to.max)
            return b.cast(clamped, to.widened)
        value = self._cast(value, to.widened)
        if to.kind == "u":
            return b.op("and", value, to.max)
        spare = constant(U32, 32 - to.bits)
        return b.op("raw_shr", b.op("raw_shl", value, spare), spare)

    def _bitcast(self, value: Inst, to: Scalar) -> Inst:
        b, source = self.b, value.scalar
        if to.bits >= 32:
            return b.bitcast(value, to)
        wide = b.emit("recast", [value], source.widened)
        bits = self._call(f"{source}_to_bits", wide) if source.kind == "f" else b.cast(wide, U32)
        if to.kind == "f":
            return b.emit("recast", [self._call(f"{to}_from_bits", bits)], to)
        return b.emit("recast", [bits], to) if to.kind == "u" else self._cast(bits, to)

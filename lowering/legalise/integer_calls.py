"""Turns the ops on wide integers, and the modular ops of any width, into calls of the prelude.

It is the first step of `compounds`, which is then left with wide values that are only moved. The
modular ops come this early because some loop, and later passes must see every loop.

The function for `op` is the first that the prelude has of `wide_op` (`signed_wide_op` for a signed
type), `unsigned_op` or `signed_op`, and `integer_op`. A constant operand may lead to another.
"""

from collections.abc import Sequence
from typing import Any

from lanewise.ir.integers import montgomery_factor
from lanewise.ir.nodes import Access, Buffer, Function, Inst, Kernel, Var, constant
from lanewise.ir.ops import OPS, Trait
from lanewise.ir.rewriter import Rewriter
from lanewise.ir.signatures import Form
from lanewise.ir.types import BOOL, I64, U32, U64, Scalar
from lanewise.lowering.legalise import loops
from lanewise.lowering.prelude_loader import definitions, prelude_function
from lanewise.lowering.settings import Settings

_MODULAR = ("addmod", "submod", "powmod", "montmul")
_BITWISE = ("and", "or", "xor", "not")
_BY_PARTS = ("subgroup_shuffle", "subgroup_broadcast")
_AS_LESS = {"gt": (True, False), "le": (True, True), "ge": (False, True)}
"""Whether each comparison swaps the operands of `lt`, and whether it negates the result."""
# A constant modulus that leaves no more of its type's bits unused is *large*.
_SPARE_BITS = 5
_MOST_PRODUCTS_INLINE = 3


def run(kernel: Kernel, settings: Settings) -> Kernel:
    return _IntegerCalls(settings).kernel(loops.over_wide_integers(kernel))


def _is_wide(value: Inst) -> bool:
    return isinstance(value.type, Scalar) and value.type.is_wide


class _IntegerCalls(Rewriter):
    """Chooses the prelude's function for each such op, and does the same inside that."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        # `wide_products.lw` says why.
        self._limb_bits = 29 if settings.native_int64 else 22
        self._in_prelude = False
        self._limbs: dict[tuple[Buffer, int], Var] = {}

    def applies_to(self, inst: Inst) -> bool:
        return inst.op in _MODULAR or any(map(_is_wide, (inst, *inst.args)))

    def body(self, old: Function, new: Function) -> None:
        outer, self._in_prelude = self._in_prelude, old.from_prelude
        self.block(old.body)
        self._in_prelude = outer

    def variable(self, old: Var) -> Var:
        new = super().variable(old)
        # So that `promote` makes values of it, though unrolled code assigns it hundreds of times.
        new.generated |= self._in_prelude
        return new

    def _limb(self, inst: Inst, args: list[Inst]) -> Inst | None:
        """Keeps the prelude's `local` limbs in variables, even without optimisation."""
        if inst.op == "clear":
            return None
        array, position = inst.attr.buffer, args[0].attr
        fresh = Var(f"{array.name}_{position}", array.element, generated=True)
        limb = self._limbs.setdefault((array, position), fresh)
        if inst.op == "load":
            return self.b.get(limb)
        self.b.set(limb, args[1])
        return None

    def rewrite(self, inst: Inst, args: list[Inst]) -> Inst | None:
        op, form = inst.op, OPS[inst.op].form
        if self._in_prelude and isinstance(inst.attr, Access):
            return self._limb(inst, args)
        if not self.applies_to(inst) or op in _BY_PARTS:
            return super().rewrite(inst, args)
        if isinstance(inst.attr, Access):
            rank = inst.attr.buffer.rank
            args[:rank] = (self._saturated(x, U64) if _is_wide(x) else x for x in args[:rank])
        if form is Form.OTHER:
            return super().rewrite(inst, args)
        return self._cast(args[0], inst.scalar) if form is Form.CONVERT else self._op(op, *args)

    def _call(self, name: str, spelled: str, *args: Inst, **constants: Any) -> Inst:
        """Calls the prelude's `name`, with those of `constants` that it has parameters for."""
        types = dict.fromkeys(arg.scalar for arg in args)
        found = prelude_function(name, *types, size=self._limb_bits, **constants)
        function = self.function(found)
        function.name = spelled
        return self.b.call(function, *args)

    def _op(self, op: str, first: Inst, *rest: Inst) -> Inst:
        b, type_, row = self.b, first.scalar, OPS[op]
        if row.form is Form.SHIFT and (type_.is_wide or _is_wide(rest[0])):
            rest = (self._cast(rest[0], U32) if "rot" in op else self._saturated(rest[0], U32),)
        is_known = all(x.is_constant for x in (first, *rest)) and not row.effects
        if is_known or not (type_.is_wide or op in _MODULAR):
            return b.op(op, first, *rest)
        if op == "montmul":
            return self._montmul(first, *rest)
        if type_.bits < 32:
            return b.cast(self._op(op, *(b.cast(x, type_.widened) for x in (first, *rest))), type_)
        if op in _BITWISE:
            sides = zip(*map(self._parts, (first, *rest)), strict=True)
            return b.construct([b.op(op, *side) for side in sides], type_)
        if op in _AS_LESS:
            swaps, negates = _AS_LESS[op]
            is_less = self._op("lt", *(first, *rest)[:: -1 if swaps else 1])
            return b.op("not", is_less) if negates else is_less
        if type_.kind == "i" and (row.has(Trait.IGNORES_SIGN) or row.has(Trait.UNORDERED)):
            others = (x if row.form is Form.SHIFT else self._cast(x, type_.unsigned) for x in rest)
            result = self._op(op, self._cast(first, type_.unsigned), *others)
            return result if result.type is BOOL else self._cast(result, type_)
        if op == "mul" and first.is_constant:
            first, rest = rest[0], (first,)
        is_by_constant = type_.is_wide and type_.kind == "u" and rest and rest[-1].is_constant
        if is_by_constant and (found := self._by_constant(op, [first, *rest[:-1]], rest[-1].attr)):
            return found
        is_signed = type_.kind == "i"
        names = [f"{'signed_' * is_signed}wide_{op}"] * type_.is_wide
        names += [f"{'signed' if is_signed else 'unsigned'}_{op}", f"integer_{op}"]
        name = next(name for name in names if name in definitions())
        return self._call(name, f"{type_}_{op}", first, *rest, is_large=_is_large(rest[-1:]))

    def _by_constant(self, op: str, args: list[Inst], number: int) -> Inst | None:
        """A cheaper form of an op on unsigned wide integers, whose last operand is `number`."""
        type_, a = args[0].scalar, args[0]
        bits, spelled = type_.bits, f"{type_}_{op}_{_label(number)}"
        shift = (number - 1).bit_length()
        if op in ("shl", "shr"):
            count = min(number, bits) * (1 if op == "shl" else -1)
            return self._call("wide_shifted", spelled, a, count=count)
        if op in ("rotl", "rotr"):
            left = (number if op == "rotl" else -number) % bits
            lower = self._op("shr", a, constant(U32, bits - left))
            return self._op("or", self._op("shl", a, constant(U32, left)), lower)
        if op in ("mul", "floordiv", "mod") and number.bit_count() == 1:
            if op == "mod":
                return self._op("and", a, constant(type_, number - 1))
            return self._op("shl" if op == "mul" else "shr", a, constant(U32, shift))
        if op == "floordiv" and number:
            reciprocal = (1 << bits + shift) // number + 1 - (1 << bits)
            return self._call("wide_floordiv_by", spelled, a, reciprocal=reciprocal, shift=shift)
        if op == "mod" and number:
            is_large = _is_large([constant(type_, number)])
            return self._call("wide_mod_by", spelled, a, divisor=number, is_large=is_large)
        if op == "pow" and number.bit_length() + number.bit_count() - 2 <= _MOST_PRODUCTS_INLINE:
            if number <= 1:
                return a if number else constant(type_, 1)
            root = self._op("pow", a, constant(type_, number // 2))
            square = self._op("mul", root, root)
            return self._op("mul", square, a) if number % 2 else square
        if op in ("mulmod", "powmod") and number % 2:
            square_of_base = pow(2, 2 * bits, number)
            return self._call(
                f"wide_{op}_by", spelled, *args, modulus=number, square=square_of_base
            )
        return None

    def _montmul(self, a: Inst, b: Inst, modulus: Inst) -> Inst:
        type_, number = a.scalar, modulus.attr
        spelled = f"{type_}_montmul_{_label(number)}"
        if type_.kind == "i" or type_.bits < 32:
            factor = constant(type_, montgomery_factor(number, type_.bits))
            return self._op("mulmod", self._op("mulmod", a, b, modulus), factor, modulus)
        if not type_.is_wide:
            inverse = constant(type_, pow(number, -1, 1 << type_.bits))
            return self._call("unsigned_montmul", f"{type_}_montmul", a, b, modulus, inverse)
        known = {"inverse": pow(-number, -1, 1 << self._limb_bits), "modulus": number}
        return self._call("wide_montmul", spelled, a, b, is_large=_is_large([modulus]), **known)

    def _parts(self, value: Inst) -> list[Inst]:
        return [self.b.extract(value, k) for k in range(len(value.scalar.items))]

    def _saturated(self, value: Inst, to: Scalar) -> Inst:
        """An index or a count. One that `to` cannot hold becomes its greatest value."""
        b, type_ = self.b, value.scalar
        if type_.bits <= to.bits:
            return b.cast(value, to)
        limit = constant(type_.unsigned, to.max)
        return self._cast(self._op("min", self._cast(value, type_.unsigned), limit), to)

    def _cast(self, value: Inst, to: Scalar) -> Inst:
        b, source = self.b, value.scalar
        if value.is_constant or source is to or not (source.is_wide or to.is_wide):
            return b.cast(value, to)
        if to is BOOL:
            return self._op("ne", value, constant(source, 0))
        if to.kind == "c":
            return b.cast(self._cast(value, to.real), to)
        if "f" in (source.kind, to.kind):
            sides = ({"f": "float", "i": "signed_wide", "u": "wide"}[t.kind] for t in (source, to))
            return self._call("_to_".join(sides), f"{source}_to_{to}", value, constant(to, 0))
        parts = self._parts(value) if source.is_wide else [b.cast(value, U64)]
        if not to.is_wide:
            return b.cast(parts[0], to)
        fill = constant(U64, 0)
        if source.kind == "i" and source.bits < to.bits:
            fill = b.cast(b.op("shr", b.cast(parts[-1], I64), constant(U32, 63)), U64)
        return b.construct([*parts, *[fill] * 3][: len(to.items)], to)


def _is_large(last: Sequence[Inst]) -> bool:
    """Whether the last operand is a constant that a few subtractions reduce anything by."""
    return any(x.is_constant and x.attr >> x.scalar.bits - 1 - _SPARE_BITS > 0 for x in last)


def _label(number: int) -> str:
    return str(number) if number < 10**10 else f"{number:#x}"[:10]

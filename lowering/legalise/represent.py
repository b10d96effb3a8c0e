"""Changes types to ones that WGSL has: narrow types widen, and 64-bit integers become pairs.

After `expand`, such values are only moved, selected, taken apart and combined bitwise, so this
pass adds no arithmetic. A pair is `vec2<u32>(low, high)`, whatever its sign. An emulated f64 is
its bits.
"""

from dataclasses import replace
from typing import Any

from lanewise.ir.nodes import Access, Buffer, Inst, Kernel, constant
from lanewise.ir.numerics import float_bits
from lanewise.ir.rewriter import Rewriter
from lanewise.ir.types import BOOL, F64, U32, U64, VOID, Scalar, Tuple, Type, Vector, element_of
from lanewise.lowering.settings import Settings

PAIR = Vector(U32, 2)


def run(kernel: Kernel, settings: Settings) -> Kernel:
    return _Represent(not settings.native_int64, bool(settings.hardware_f64)).kernel(kernel)


class _Represent(Rewriter):
    """Gives every value and array the type that WGSL will hold it in."""

    def __init__(self, splits: bool, keeps_f64: bool) -> None:
        super().__init__()
        self._keeps_f64 = keeps_f64
        self._splits = splits
        self._buffers: dict[Buffer, Buffer] = {}

    def type(self, old: Type) -> Type:
        if old is F64:
            return F64 if self._keeps_f64 else self.type(U64)
        if isinstance(old, Scalar):
            return PAIR if old.bits == 64 and self._splits else old if old is BOOL else old.widened
        items = tuple(map(self.type, old.items))
        if isinstance(old, Vector) and isinstance(items[0], Scalar):
            return Vector(items[0], old.size)
        return old.holding(items) if isinstance(old, Tuple) else Tuple(items)

    def _contents(self, type_: Type, value: Any) -> Any:
        if not isinstance(type_, Scalar):
            return tuple(map(self._contents, type_.items, value))
        if type_ is F64 and not self._keeps_f64:
            value = float_bits(value)
        return (value, value >> 32) if self.type(type_) == PAIR else value

    def leaf(self, old: Inst) -> Inst:
        type_ = self.type(old.type)
        if old.is_constant:
            return constant(type_, self._contents(old.type, old.attr), old.name)
        leaf: Inst = old.attr.leaf(type_)
        return leaf

    def buffer(self, old: Buffer) -> Buffer:
        if old.atomic:  # its elements are the device's own integers
            return old
        if old not in self._buffers:
            data = tuple(map(self.leaf, old.data))
            self._buffers[old] = replace(old, element=self.type(old.element), data=data)
        return self._buffers[old]

    def rewrite(self, inst: Inst, args: list[Inst]) -> Inst | None:
        b, type_ = self.b, self.type(inst.type)
        if self._splits and isinstance(inst.attr, Access) and _has_wide_atomics(inst.attr.buffer):
            return self._native_atomic(inst, args)
        if inst.op in ("low", "high"):
            return b.extract(args[0], int(inst.op == "high"))
        if inst.op == "join":
            return b.construct(args, PAIR)
        if inst.op == "bitcast" and {type_, args[0].type} == {F64, PAIR}:
            return self._through_native(args[0], type_)
        if inst.op == "bitcast" and inst.scalar.bits == 64 and not self._splits:
            return b.bitcast(args[0], element_of(type_))
        if inst.op == "select" and isinstance(type_, Tuple):
            return b.select(*args)
        return super().rewrite(inst, args)

    def _through_native(self, value: Inst, to: Type) -> Inst:
        """naga can take the bits of an f64 only as a u64, which every device with f64 has."""
        if to is F64:
            return self.b.bitcast(self._joined(value), F64)
        return self._split(self.b.bitcast(value, U64))

    def _native_atomic(self, inst: Inst, args: list[Inst]) -> Inst:
        """The device's 64-bit atomic, among integers that are otherwise pairs."""
        b, element = self.b, inst.attr.buffer.element
        operands = [b.cast(self._joined(pair), element) for pair in args[1:]]
        found = b.emit(inst.op, [args[0], *operands], inst.type, inst.attr)
        if inst.type == VOID:
            return found
        old, *stored = b.components(found)
        pair = self._split(b.cast(old, U64))
        return b.construct([pair, *stored]) if stored else pair

    def _joined(self, pair: Inst) -> Inst:
        b = self.b
        low, high = (b.emit("raw_cast", [word], U64) for word in b.components(pair))
        return b.op("or", low, b.op("raw_shl", high, constant(U32, 32)))

    def _split(self, bits: Inst) -> Inst:
        b = self.b
        halves = bits, b.op("raw_shr", bits, constant(U32, 32))
        return b.construct([b.emit("raw_cast", [half], U32) for half in halves], PAIR)


def _has_wide_atomics(buffer: Buffer) -> bool:
    return buffer.atomic and element_of(buffer.element).bits == 64

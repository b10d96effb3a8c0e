"""A module's types and constants. SPIR-V forbids declaring most types twice."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from lanewise.emit.spirv.binary import Binary, Id
from lanewise.emit.spirv.codes import Capability, Decoration, Op, Storage
from lanewise.ir.types import BOOL, F16, F64, I64, U32, U64, VOID, Scalar, Type, Vector, scalars_in

_CAPABILITIES = {
    F16: Capability.Float16,
    F64: Capability.Float64,
    I64: Capability.Int64,
    U64: Capability.Int64,
}


class Types:
    """Declares each type and constant when it is first asked for."""

    def __init__(self, binary: Binary) -> None:
        self._binary = binary
        self._known: dict[Hashable, Id] = {}

    def of(self, type_: Type) -> Id:
        if type_ not in self._known:
            self._known[type_] = self._declare(type_)
        return self._known[type_]

    def _declare(self, type_: Type) -> Id:
        if type_ == VOID:
            return self._type(Op.TypeVoid)
        if isinstance(type_, Vector):
            return self._type(Op.TypeVector, self.of(type_.element), type_.size)
        if not isinstance(type_, Scalar):
            return self.struct(str(type_), [self.of(item) for item in type_.items])
        if type_ in _CAPABILITIES:
            self._binary.capabilities.add(_CAPABILITIES[type_])
        if type_ is BOOL:
            return self._type(Op.TypeBool)
        if type_.kind == "f":
            return self._type(Op.TypeFloat, type_.bits)
        return self._type(Op.TypeInt, type_.bits, type_.kind == "i")

    def _type(self, op: Op, *operands: int) -> Id:
        if (op, operands) not in self._known:
            result = self._known[op, operands] = self._binary.new_id()
            self._binary.globals.add(op, result, *operands)
        return self._known[op, operands]

    def struct(self, name: str, members: list[Id]) -> Id:
        """A new one each time, since each may have its own names and decorations."""
        result = self._binary.new_id(name)
        self._binary.globals.add(Op.TypeStruct, result, *members)
        return result

    def pointer(self, storage: Storage, to: Id) -> Id:
        return self._type(Op.TypePointer, storage, to)

    def function(self, result: Type, params: list[Type]) -> Id:
        return self._type(Op.TypeFunction, self.of(result), *map(self.of, params))

    def array(self, element: Type, length: int) -> Id:
        return self._type(Op.TypeArray, self.of(element), self.word(length))

    def runtime_array(self, element: Type) -> Id:
        """As long as the buffer behind it, with no gaps between elements."""
        operands = (self.of(element),)
        is_new = (Op.TypeRuntimeArray, operands) not in self._known
        result = self._type(Op.TypeRuntimeArray, *operands)
        if is_new:
            stride = sum(scalar.bits // 8 for scalar in scalars_in(element))
            self._binary.decorate(result, Decoration.ArrayStride, stride)
        return result

    def word(self, value: int) -> Id:
        return self.constant(U32, value)

    def constant(self, type_: Type, value: Any, name: str | None = None) -> Id:
        if not isinstance(type_, Scalar):
            parts = [self.constant(*part) for part in zip(type_.items, value, strict=True)]
            return self.composite(self.of(type_), parts, name)
        if type_ is BOOL:
            return self._constant(Op.ConstantTrue if value else Op.ConstantFalse, self.of(BOOL))
        words = np.array([value], type_.dtype).view(np.uint32).tolist()
        return self._constant(Op.Constant, self.of(type_), *words, name=name)

    def composite(self, type_: Id, parts: list[Id], name: str | None = None) -> Id:
        return self._constant(Op.ConstantComposite, type_, *parts, name=name)

    def zero(self, type_: Id) -> Id:
        return self._constant(Op.ConstantNull, type_)

    def _constant(self, op: Op, type_: Id, *operands: int, name: str | None = None) -> Id:
        key = op, type_, operands, name
        if key not in self._known:
            result = self._known[key] = self._binary.new_id(name)
            self._binary.globals.add(op, type_, result, *operands)
        return self._known[key]

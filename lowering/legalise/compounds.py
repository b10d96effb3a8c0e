"""Takes compound scalars apart, so that no later pass meets one.

A value becomes a vector of its parts, an array gains a last axis of them, and an argument becomes
one for each. An op becomes a call of the prelude's `<type>_<op>`, or else of `<family>_<op>`. A
cast calls `<family>_to_<family>(value, like)`, where `like` is a zero of the result's type, and
the family of a plain scalar is `plain`. The function's type variables take the operands' types, in
order. It is written on the compound type, and is taken apart in turn, so it may use any op that
does not lead back to it.
"""

from dataclasses import replace

from lanewise.ir.builder import named
from lanewise.ir.nodes import Access, Argument, Buffer, Function, Inst, Kernel, constant
from lanewise.ir.ops import OPS
from lanewise.ir.parts import Part, in_parts
from lanewise.ir.rewriter import Rewriter
from lanewise.ir.signatures import Form
from lanewise.ir.types import I32, VOID, Scalar, Tuple, Type, Vector, scalars_in
from lanewise.lowering.legalise import integer_calls
from lanewise.lowering.optimise import write_backs
from lanewise.lowering.prelude_loader import definitions, prelude_function
from lanewise.lowering.settings import Settings

_IDENTITIES = {"atomic_add": -0.0, "atomic_sub": 0.0}
_BY_PARTS = ("subgroup_shuffle", "subgroup_broadcast")


def run(kernel: Kernel, settings: Settings) -> Kernel:
    whole = integer_calls.run(kernel, settings)
    parts = _Compounds().kernel(whole)
    # Different lanes may write different parts of one element, so this is no mere optimisation.
    return parts if parts is whole else write_backs.run(parts, settings)


def _has_compounds(type_: Type) -> bool:
    return any(scalar.parts for scalar in scalars_in(type_))


def _family(type_: Scalar) -> str:
    return type_.parts.family if type_.parts else "plain"


def _adds_nothing(inst: Inst, part: Inst) -> bool:
    """Whether it is an atomic that leaves this part as it is, as one of another part alone does."""
    zero = _IDENTITIES.get(inst.op) if inst.type == VOID else None
    return zero is not None and part is constant(part.type, zero)


class _Compounds(Rewriter):
    """Gives every compound value, array and argument its parts."""

    def __init__(self) -> None:
        super().__init__()
        self._buffers: dict[Buffer, Buffer] = {}
        self._arguments: dict[Argument, list[Inst]] = {}

    def applies_to(self, inst: Inst) -> bool:
        types = [x.type for x in (inst, *inst.args)]
        types += [inst.attr.buffer.element] if isinstance(inst.attr, Access) else []
        return any(map(_has_compounds, types))

    def kernel(self, kernel: Kernel) -> Kernel:
        # A library's function may have a parameter that nothing reads.
        params = (param for loop in kernel.loops for param in loop.body.params)
        if any(_has_compounds(param.type) for param in params):
            return replace(kernel, loops=tuple(map(self.loop, kernel.loops)))
        return super().kernel(kernel)

    def body(self, old: Function, new: Function) -> None:
        # The passes treat these as they do a user's code: floats are guarded, and NaN is minded.
        new.from_prelude = False
        self.block(old.body)

    def type(self, old: Type) -> Type:
        if not _has_compounds(old):
            return old
        if isinstance(old, Scalar):
            return Vector(old.plain, len(old.items))
        items = tuple(map(self.type, old.items))
        return old.holding(items) if isinstance(old, Tuple) else Tuple(items)

    def leaf(self, old: Inst) -> Inst:
        type_ = self.type(old.type)
        if type_ is old.type:
            return old
        if old.is_constant:
            return constant(type_, in_parts(old.type, old.attr), old.name)
        whole: Argument = old.attr
        if whole not in self._arguments:
            assert whole.type.parts
            self._arguments[whole] = [
                Argument(
                    f"<{whole.key} {name}>",
                    f"{whole.name}_{name}",
                    whole.type.plain,
                    part=Part(whole.key, whole.type, position),
                ).leaf()
                for position, name in enumerate(whole.type.parts.names)
            ]
        return named(self.b.construct(self._arguments[whole], type_), whole.name)

    def buffer(self, old: Buffer) -> Buffer:
        whole = old.element
        if not isinstance(whole, Scalar) or not whole.parts:
            return old
        if old not in self._buffers:
            data = (constant(whole.plain, x) for entry in old.data for x in whole.split(entry.attr))
            shape = (*old.shape, constant(I32, len(whole.items)))
            self._buffers[old] = replace(
                old,
                element=whole.plain,
                shape=shape,
                data=tuple(data),
                holds_parts=True,
                field=old.field and old.field.in_parts(whole),
            )
        return self._buffers[old]

    def rewrite(self, inst: Inst, args: list[Inst]) -> Inst | None:
        b, type_ = self.b, self.type(inst.type)
        if not self.applies_to(inst) or inst.op == "clear":
            return super().rewrite(inst, args)
        if isinstance(inst.attr, Access):
            return self._access(inst, args)
        if inst.op == "print":
            return self._print(inst, args)
        if inst.op == "select" and isinstance(type_, Tuple):
            return b.select(*args)
        if inst.op in _BY_PARTS and inst.scalar.parts:
            return b.construct([b.op(inst.op, x, args[1]) for x in b.components(args[0])], type_)
        if OPS[inst.op].form is Form.OTHER:
            return super().rewrite(inst, args)
        return self._call(inst, args)

    def _call(self, inst: Inst, args: list[Inst]) -> Inst:
        types = [arg.scalar for arg in inst.args]
        if OPS[inst.op].form is Form.CONVERT:
            types.append(inst.scalar)
            args = [*args, constant(self.type(inst.type), 0)]
            spelled, shared = "_to_".join(map(str, types)), "_to_".join(map(_family, types))
        else:
            spelled, shared = f"{types[0]}_{inst.op}", f"{_family(types[0])}_{inst.op}"
        found = prelude_function(spelled if spelled in definitions() else shared, *types)
        function = self.function(found)
        function.name = spelled
        return self.b.call(function, *args)

    def _access(self, inst: Inst, args: list[Inst]) -> Inst | None:
        b, whole = self.b, inst.attr.buffer
        access = replace(inst.attr, buffer=self.buffer(whole))
        indices, values = args[: whole.rank], args[whole.rank :]
        if inst.op == "in_bounds":
            return b.emit(inst.op, [*indices, constant(I32, 0)], inst.type, access)
        result = VOID if inst.type == VOID else access.buffer.element
        positions = range(len(whole.element.items))
        changed = [
            k for k in positions if not (values and _adds_nothing(inst, b.extract(values[-1], k)))
        ]
        parts = []
        for k in changed or positions:
            operands = [*indices, constant(I32, k), *(b.extract(value, k) for value in values)]
            parts.append(b.emit(inst.op, operands, result, access))
        return None if result == VOID else b.construct(parts, self.type(inst.type))

    def _print(self, inst: Inst, args: list[Inst]) -> Inst:
        site, values, pieces = inst.attr, [], [inst.attr.pieces[0]]
        for arg, after in zip(args, site.pieces[1:], strict=True):
            parts = self.b.components(arg)
            values += parts
            pieces += [*[""] * (len(parts) - 1), after]
        types = tuple(value.scalar for value in values)
        site = replace(site, types=types, pieces=tuple(pieces), wholes=site.types)
        return self.b.emit("print", values, VOID, site)

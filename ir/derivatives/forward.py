"""Forward mode: each active float gets a tangent, which is computed beside it."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from lanewise.ir.builder import named
from lanewise.ir.derivatives import form, rules
from lanewise.ir.derivatives.activity import Active
from lanewise.ir.derivatives.form import Cloner, FormBuilder, Node, Values, slope_type
from lanewise.ir.nodes import Block, Buffer, Inst, constant
from lanewise.ir.types import VOID

_SAME_FOR_TANGENTS = {"load", "uniform", "store", "accumulate", "clear", "atomic_add"}


class Forward(Cloner):
    """Copies the form, and adds tangents. Those of the inputs are given."""

    def __init__(
        self,
        b: FormBuilder,
        active: Active,
        tangents: Mapping[Inst, Inst],
        arrays: Mapping[Buffer, Buffer] | None = None,
    ) -> None:
        super().__init__(b)
        self._active = active
        self.tangents = dict(tangents)
        """By the old value. One that is missing is zero."""
        self._arrays = dict(arrays or {})

    def tangent(self, value: Inst) -> Inst:
        return self.tangents.get(value) or constant(slope_type(value.type), 0)

    def _varying(self, values: Iterable[Inst]) -> list[int]:
        return [k for k, x in enumerate(values) if x in self._active and form.has_floats(x.type)]

    def _keep(self, value: Inst, tangent: Inst) -> None:
        self.tangents[value] = named(tangent, value.name and f"d_{value.name}")

    def statement(self, inst: Inst) -> None:
        super().statement(inst)
        if array := form.array_of(inst):
            if array in self._active and form.has_floats(array.element):
                self._access(inst, array)
        elif not isinstance(inst, Node) and self._varying([inst]):
            tangents = [self.tangents.get(arg) for arg in inst.args]
            if found := rules.pushed(self.b, inst, self.all([inst, *inst.args]), tangents):
                self._keep(inst, found)

    def _access(self, inst: Inst, array: Buffer) -> None:
        b, indices = self.b, self.all(form.indices_of(inst))
        tangents = self._arrays.setdefault(array, form.slopes_like(array))
        if inst.op not in _SAME_FOR_TANGENTS:
            refused = b.add("refused", (), tangents.element, rules.refusal(inst))
            b.update("store", tangents, indices, refused)
        elif inst.op not in ("accumulate", "atomic_add") or inst.args[-1] in self.tangents:
            args = [*indices, *map(self.tangent, inst.args[array.rank :])]
            result = VOID if inst.type == VOID else tangents.element
            found = b.add(inst.op, args, result, replace(inst.attr, buffer=tangents))
            if result != VOID:
                self._keep(inst, rules.widened(b, found))

    def node(self, node: Node, args: list[Inst]) -> list[Inst]:
        b, count = self.b, len(node.results)
        varying = self._varying(node.results)

        def tangents(old: Values) -> list[Inst]:
            return [self.tangent(old[k]) for k in varying]

        def unpaired(old: Values, values: Values) -> list[Inst]:
            for k, tangent in zip(varying, values[count:], strict=True):
                self._keep(old[k], tangent)
            return list(values[:count])

        def arm(block: Block) -> list[Inst]:
            return [*self.block(block), *tangents(block[-1].args)]

        def trip(index: Inst, *carried: Inst) -> Values:
            self.bind(node.params, [index, *unpaired(node.carried, carried)])
            return [*self.block(node.body), *tangents(node.updated)]

        if node.op == "branch":
            then, otherwise = node.regions
            made = b.choose(args[0], lambda: arm(then), lambda: arm(otherwise))
        elif node.op == "repeat":
            initial = [*args[3:], *tangents(node.initial)]
            made = b.repeat(None if node.attr else args[:3], initial, trip, None)
        else:
            return super().node(node, args)
        return unpaired(node.results, made)

"""Prepares a kernel for reverse mode, where the host computes floats from the chosen scalars.

Slopes are on the device, where the host's code cannot read them. So that code gets forward mode,
once for each scalar, and a lane uses each float from the host `with_gradient` by those scalars.
Reverse mode then has nothing to do on the host.
"""

from collections.abc import Iterable, Iterator

from lanewise.ir.derivatives import form
from lanewise.ir.derivatives.activity import Active, active_in
from lanewise.ir.derivatives.form import Cloner, FormBuilder, Node, Values
from lanewise.ir.derivatives.forward import Forward
from lanewise.ir.derivatives.liveness import Live, pruned
from lanewise.ir.nodes import Block, Inst, constant, walk


def in_lanes(block: Block) -> Iterator[Inst]:
    return (
        x
        for inst in form.outside_lanes(block)
        if inst.op == "parallel"
        for x in walk(inst.regions[0])
    )


def linearised(block: Block, scalars: Iterable[Inst]) -> Block:
    for scalar in scalars:
        for part in range(len(scalar.scalar.items) or 1):
            if len(active := active_in(form.outside_lanes(block), [scalar])) > 1:
                b = FormBuilder([])
                _OnHost(b, active, scalar, part).block(block)
                block = pruned([*b.block, form.yielding(())], Live.of((), form.written_in(block)))
    return block


class _OnHost(Forward):
    """Forward mode for one real scalar, or one part of a complex one."""

    def __init__(self, b: FormBuilder, active: Active, scalar: Inst, part: int) -> None:
        direction = constant(form.slope_type(scalar.type), 1j if part else 1)
        super().__init__(b, active, {scalar: direction})
        self._scalar, self._part = scalar, part

    def node(self, node: Node, args: list[Inst]) -> list[Inst]:
        if node.op != "parallel":
            return super().node(node, args)
        # A builder of its own, so that nothing in the lane is replaced by the host's equal value.
        b = FormBuilder([], node.span)
        lane = Cloner(b, self.values)
        # The slopes that an earlier scalar left are constants to this one.
        used = (x.args[: 2 if x.op == "with_gradient" else None] for x in walk(node.body))
        captured = dict.fromkeys(x for own in used for x in own if x in self.tangents)

        def body() -> Values:
            by = self._scalar
            by = b.extract(by, self._part) if by.scalar.kind == "c" else by
            for old in (x for x in captured if not x.is_leaf):
                tangent = self.tangents[old]
                wide = (b.cast(x, tangent.type) for x in (lane.values[old], by))
                lane.values[old] = b.cast(b.op("with_gradient", *wide, tangent), old.type)
            return lane.block(node.body)

        lane.bind(node.params, params := form.fresh(node.params))
        self.b.parallel(args, params, b.built(body), node.attr)
        return []

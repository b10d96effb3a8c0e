"""The derivative of a kernel, as a kernel."""

from collections.abc import Iterable

from lanewise.ir import dims, schedule
from lanewise.ir.builder import Builder, new_function
from lanewise.ir.derivatives import edges, emission, first_writes, form, host_scalars, own_elements
from lanewise.ir.derivatives.activity import active_in
from lanewise.ir.derivatives.form import ZERO, FormBuilder, Values
from lanewise.ir.derivatives.forward import Forward
from lanewise.ir.derivatives.liveness import tidied
from lanewise.ir.derivatives.normalise import Normaliser
from lanewise.ir.derivatives.requests import Layout, Request
from lanewise.ir.derivatives.reverse import Reverse
from lanewise.ir.derivatives.rules import widened
from lanewise.ir.headings import Heading, dimensions_of
from lanewise.ir.host import Host, is_scratch
from lanewise.ir.nodes import (
    Argument,
    Block,
    Buffer,
    Function,
    Inst,
    Kernel,
    Loop,
    parameter,
    walk,
)
from lanewise.ir.records import fields_of, places_in, taken_apart
from lanewise.ir.types import I32, stored


def derivative(kernel: Kernel, heading: Heading, request: Request, layout: Layout) -> Kernel:
    """`heading` has the parameters of `layout`, with the types and sizes of this `kernel`."""
    return _Derivative(kernel, heading, layout).build(request.mode == "jvp")


class _Derivative:
    """Holds the new kernel's parameters while its code is made."""

    def __init__(self, kernel: Kernel, heading: Heading, layout: Layout) -> None:
        self._kernel, self._heading, self._layout = kernel, heading, layout
        self._setup, setup = new_function(heading.name, (), span=kernel.span)
        self._host = host = Host(setup)
        self._b = FormBuilder([], kernel.span)
        self._scalars: dict[str, list[Inst]] = {}
        for p in (p for p in heading.parameters if not p.is_array):
            unused = Builder([])
            self._scalars[p.name] = taken_apart(unused, host.scalar(unused, p.name, stored(p.type)))
        for name in dimensions_of(heading.parameters):
            host.argument(name, name, I32, is_size=True)
        self._types = {p.name: stored(p.type) for p in heading.parameters}
        self._given = {p.name: fields_of(host.array(p)) for p in heading.parameters if p.is_array}
        self._leaves = self._arguments()
        self._working: dict[str, list[Buffer]] = {}
        """The arrays that the original's code uses, by its parameter."""
        self._arrays: dict[Buffer, Buffer] = {}
        for whole in kernel.buffers:
            self._declare(whole)
        self._copies: list[tuple[Buffer, Buffer]] = []
        """From arrays of slopes to the outputs that they cannot be."""

    def _arguments(self) -> dict[Argument, Inst]:
        """What stands for each of the original's that a call gives, or that sizes an array."""
        old, new = self._kernel.arguments, {x.key: x.leaf() for x in self._host.arguments}
        sizes = (x.attr for array in self._kernel.buffers for x in array.shape if x.op == "arg")
        sizing = {key for size in sizes for key in schedule.sources_of(size)}
        keys, leaves = {}, {}
        for x in (x for x in old if x.formula is None):
            if (key := self._layout.renamed.get(x.key, x.key)) in new and not key.startswith("<"):
                leaves[x] = new[key]
            elif x.key in sizing:
                leaves[x] = self._host.argument(f"<{len(self._host.arguments)}>", x.name, x.type)
            if x in leaves:
                keys[x.key] = leaves[x].attr.key
        for x in old:
            if x.formula is not None and keys.keys() >= schedule.sources_of(x):
                leaves[x] = form.size_of(dims.substitute(x.formula, keys))
        return leaves

    def _declare(self, whole: Buffer) -> None:
        given = () if is_scratch(whole) else self._given.get(whole.slot, ())
        for k, old in enumerate(fields_of(whole)):
            shape = tuple(x if x.is_constant else self._leaves[x.attr] for x in old.shape)
            new = form.array_like(old, old.name, old.element, shape)
            if given and old.writable:
                self._b.copy(given[k], new)
            self._arrays[old] = given[k] if given and not old.writable else new
        self._working[whole.slot] = [self._arrays[old] for old in fields_of(whole)]

    def build(self, is_forward: bool) -> Kernel:
        b, host, name = FormBuilder([], self._kernel.span), self._host, self._heading.name
        primal = b.built(lambda: Normaliser(b, self._leaves, self._arrays).kernel(self._kernel))
        assert self._kernel.heading is not None
        written = (p.name for p in self._kernel.heading.parameters if p.is_written)
        primal = tidied(primal, (x for name in written for x in self._working[name]))
        (self._forward if is_forward else self._reverse)(primal)
        for pair in self._copies:
            self._b.copy(*pair)
        results = (x for name in self._layout.outputs.values() for x in self._given[name])
        block = tidied([*self._b.block, form.yielding(())], results)
        emission.require_all(block)
        emission.HostEmitter(host, name).block(first_writes.as_stores(block))
        emission.clear_locals(self._setup)
        if not host.loops:
            nothing = Function(name, (parameter(I32, "_"),), span=self._kernel.span)
            host.finish_loop(Loop(nothing, (ZERO,)))
        parts = tuple(host.arguments), tuple(host.buffers), tuple(host.loops)
        made = Kernel(name, self._kernel.span, *parts, self._setup, (), self._heading)
        return schedule.simplified(made)

    def _slopes(self) -> dict[Buffer, Buffer]:
        """The arrays of slopes that start from a `d_` parameter, or that end in an output."""
        slopes = {}
        for name, output in self._layout.outputs.items():
            for array, result in _floats(self._working.get(name, ()), self._given[output]):
                slopes[array] = self._held_in(result)
        for name, seed in self._layout.seeds.items():
            for array, given in _floats(self._working.get(name, ()), self._given.get(seed, ())):
                self._b.copy(given, slopes.setdefault(array, form.slopes_like(array)))
        return slopes

    def _held_in(self, result: Buffer) -> Buffer:
        """The output itself, if slopes can be added up there."""
        if not result.field and result.element is form.slope_type(result.element):
            return result
        self._copies.append((held := form.slopes_like(result), result))
        return held

    def _forward(self, primal: Block) -> None:
        tangents, seeds = dict[Inst, Inst](), self._layout.seeds
        for name in (name for name in seeds if name in self._scalars):
            pairs = zip(self._scalars[name], self._scalars[seeds[name]], strict=True)
            tangents |= {x: widened(self._b, d) for x, d in pairs if form.has_floats(x.type)}
        active = active_in(walk(primal), [*tangents, *self._float_arrays(seeds)])
        Forward(self._b, active, tangents, self._slopes()).block(primal)

    def _reverse(self, primal: Block) -> None:
        cells: dict[Inst, tuple[Buffer, Values]] = {}
        outputs = self._layout.outputs
        for name in (name for name in outputs if name in self._scalars):
            results = self._given[outputs[name]]
            held = {x: self._held_in(x) for x in results if form.has_floats(x.element)}
            places = places_in(results, self._types[name])
            for scalar, (result, at) in zip(self._scalars[name], places, strict=True):
                cells |= {scalar: (held[result], (ZERO, *at))} if result in held else {}
        sources, sinks = map(self._float_arrays, (outputs, self._layout.seeds))
        primal = own_elements.held_in_lanes(primal)
        primal = edges.solvable(primal, active_in(walk(primal), sources, sinks))
        primal = host_scalars.linearised(primal, cells)
        active = active_in(host_scalars.in_lanes(primal), [*cells, *sources], sinks)
        Reverse(self._b, primal, active, self._slopes(), cells).sweep(primal, ())

    def _float_arrays(self, names: dict[str, str]) -> list[Buffer]:
        arrays = (x for name in names for x in self._working.get(name, ()))
        return [x for x in arrays if form.has_floats(x.element)]


def _floats(arrays: Iterable[Buffer], others: Iterable[Buffer]) -> list[tuple[Buffer, Buffer]]:
    return [pair for pair in zip(arrays, others, strict=False) if form.has_floats(pair[0].element)]

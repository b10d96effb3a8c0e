"""The form that derivatives work on: a tree of scalar instructions, each value assigned once.

Besides the IR's own instructions, a block may hold these:

| Op | Operands | Means |
|---|---|---|
| `branch` | a condition | Runs one of two regions, which yields the results |
| `repeat` | start, stop, step, initial values | Each trip yields whether to go on, and new values |
| `parallel` | the extents | A parallel loop, whose region may use the host's values |
| `yield` | values | Ends every region |
| `accumulate` | indices, a value | Adds to an element that no other lane touches meanwhile |
| `scatter` | indices, a value | Adds to an element that other lanes may add to |
| `copy` | perhaps a slot | Copies a whole array to another, or to or from a slot of a stack |
| `check` | indices | Only reports them if they are out of bounds |
| `refused` | | A value that cannot be had. It is an error if anything needs it. |

`clear` also takes a shared array, and an array's size may be a formula that no kernel has yet.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache, reduce
from typing import Any, TypeAlias

from lanewise.base.errors import Code, CompileError, error
from lanewise.base.source import Span
from lanewise.ir import dims
from lanewise.ir.builder import Builder, named
from lanewise.ir.dims import Dim
from lanewise.ir.nodes import (
    Access,
    Argument,
    Block,
    Buffer,
    Inst,
    Space,
    constant,
    parameter,
    walk,
)
from lanewise.ir.ops import OPS, Effect, Trait, with_trait
from lanewise.ir.types import BOOL, I32, VOID, Scalar, Type, scalars_in

TRUE, FALSE = constant(BOOL, True), constant(BOOL, False)
ZERO, ONE = constant(I32, 0), constant(I32, 1)
ATOMICS = with_trait(Trait.ATOMIC)
LOADS = frozenset({"load", "uniform"})
REPORTS = frozenset({"fault", "check"})
WRITES = ATOMICS | {"store", "accumulate", "scatter", "clear"}
SYNCHRONISING = frozenset(name for name, op in OPS.items() if op.effects & Effect.SYNCHRONISES)

Values: TypeAlias = Sequence[Inst]


@dataclass(eq=False, slots=True, repr=False)
class Node(Inst):
    """A `branch`, a `repeat` or a `parallel`.

    The `attr` of a `repeat` says that it is endless, and then its index counts up from 0. That of a
    `parallel` is its workgroup, if it has one.
    """

    results: tuple[Inst, ...] = ()
    params: tuple[Inst, ...] = ()
    """A `repeat`'s index and carried values; a `parallel`'s indices, and then any lane."""

    @property
    def body(self) -> Block:
        return self.regions[0]

    @property
    def carried(self) -> tuple[Inst, ...]:
        return self.params[1:]

    @property
    def initial(self) -> tuple[Inst, ...]:
        return self.args[3:]

    @property
    def updated(self) -> tuple[Inst, ...]:
        return self.body[-1].args[1:]

    @property
    def is_counted(self) -> bool:
        """Whether it is a `repeat` that makes every trip of its range."""
        return self.op == "repeat" and not self.attr and self.body[-1].args[0] is TRUE


@dataclass(frozen=True, slots=True)
class Copy:
    """The attribute of a `copy`.

    A stack has one more axis than its array. That of a shared array is `local`: each lane keeps a
    share of the elements.
    """

    source: Buffer
    target: Buffer
    saves: bool = False
    """The target is the stack."""


def yielding(values: Iterable[Inst]) -> Inst:
    return Inst("yield", tuple(values), VOID)


def fresh(values: Iterable[Inst]) -> tuple[Inst, ...]:
    return tuple(parameter(x.type, None if x.is_leaf else x.name) for x in values)


def zero_like(value: Inst) -> Inst:
    return constant(value.type, 0)


def has_floats(type_: Type) -> bool:
    return any(scalar.kind in "fc" for scalar in scalars_in(type_))


def slope_type(type_: Type) -> Scalar:
    """The type in which derivatives of a float are computed. 16 bits are too few to add up in."""
    assert isinstance(type_, Scalar)
    return type_.widened


def array_like(like: Buffer, name: str, element: Type, shape: Values | None = None) -> Buffer:
    """A new, writable array in the same space. In storage it is scratch."""
    sizes = like.shape if shape is None else tuple(shape)
    return Buffer(name.replace(".", "_"), element, sizes, like.space, span=like.span)


def slopes_like(like: Buffer) -> Buffer:
    return array_like(like, f"d_{like.name}", slope_type(like.element))


def new_array(name: str, element: Type, shape: Iterable[Dim], space: Space, span: Span) -> Buffer:
    return Buffer(name.replace(".", "_"), element, tuple(map(size_of, shape)), space, span=span)


@lru_cache(maxsize=1024)
def size_of(formula: Dim) -> Inst:
    """A leaf that the host works out."""
    formula = dims.substitute(formula, {})
    if isinstance(formula, int):
        return constant(I32, formula)
    return Argument("<size>", "size", I32, formula=formula).leaf()


def product(sizes: Iterable[Dim]) -> Dim:
    factors = [size for size in sizes if size != 1] or [1]
    return reduce(lambda left, right: ("mul", left, right), factors)


def unflattened(b: Builder, flat: Inst, sizes: Values) -> list[Inst]:
    indices = [flat]
    for size in reversed(sizes[1:]):
        indices[:1] = b.op("floordiv", indices[0], size), b.op("mod", indices[0], size)
    return indices[: len(sizes)]


def shape_of(array: Buffer) -> list[Dim]:
    return [x.attr if x.is_constant else x.attr.formula or x.attr.key for x in array.shape]


def no_derivative(message: str, span: Span, fix: str) -> CompileError:
    return error(Code.NO_DERIVATIVE, message, span, fix)


def array_of(inst: Inst) -> Buffer | None:
    return inst.attr.buffer if isinstance(inst.attr, Access) else None


def indices_of(inst: Inst) -> tuple[Inst, ...]:
    return inst.args[: inst.attr.buffer.rank]


def written_in(block: Block) -> dict[Buffer, None]:
    """In order, as all collections here are, so that the output never varies."""
    found = (x for x in walk(block) if x.op in WRITES or x.op == "copy")
    return dict.fromkeys(x.attr.target if x.op == "copy" else x.attr.buffer for x in found)


def touched_in(block: Block) -> Iterator[Buffer]:
    for inst in walk(block):
        if inst.op == "copy":
            yield from (inst.attr.source, inst.attr.target)
        elif array := array_of(inst):
            yield array


def only_adds(block: Block) -> bool:
    """Whether its effects on arrays are the same in any order of a loop's trips."""
    written = written_in(block)
    uses = (x for x in walk(block) if x.op == "copy" or array_of(x) in written)
    return all(x.op in ("accumulate", "scatter") for x in uses)


def outside_lanes(block: Block) -> Iterator[Inst]:
    """Like `walk`, but it does not enter a `parallel`."""
    for inst in block:
        yield inst
        for region in inst.regions if inst.op != "parallel" else ():
            yield from outside_lanes(region)


def synchronises(block: Block) -> bool:
    """A group copies or clears a shared array together."""
    code = list(outside_lanes(block))
    arrays = touched_in([inst for inst in code if inst.op in ("copy", "clear")])
    return any(x.op in SYNCHRONISING for x in code) or any(x.space is Space.SHARED for x in arrays)


class FormBuilder(Builder):
    """Builds the form. A region's content comes from a function, which gives what it yields."""

    def add(self, op: str, args: Values = (), type_: Type = VOID, attr: Any = None) -> Inst:
        """Adds an instruction that may be one of the form's own."""
        if op in OPS:
            return self.emit(op, args, type_, attr)
        self.block.append(inst := Inst(op, tuple(args), type_, attr, span=self.span))
        return inst

    def plus(self, total: Inst, term: Inst) -> Inst:
        is_negated = term.op == "neg"
        return self.op("sub", total, *term.args) if is_negated else self.op("add", total, term)

    def update(self, op: str, array: Buffer, indices: Values, value: Inst) -> None:
        self.add(op, [*indices, value], VOID, Access.checking(array))

    def copy(self, source: Buffer, target: Buffer, *slot: Inst, saves: bool = False) -> None:
        self.add("copy", slot, attr=Copy(source, target, saves))

    def holds(self, array: Buffer, indices: Values) -> Inst:
        """Whether these `int`s are within its shape."""
        inside = TRUE
        for index, size in zip(indices, array.shape, strict=True):
            inside = self.op("and", inside, self.is_below(index, size))
        return inside

    def is_below(self, index: Inst, size: Inst) -> Inst:
        return self.op("and", self.op("ge", index, 0), self.op("lt", index, size))

    def parallel(
        self, extents: Values, params: Values, body: Block, workgroup: tuple[int, ...] = ()
    ) -> None:
        node = Node("parallel", tuple(extents), VOID, workgroup, (body,), self.span)
        node.params = tuple(params)
        self.block.append(node)

    def clear(self, array: Buffer) -> None:
        self.emit("clear", attr=Access(array))

    def built(self, build: Callable[[], Values | None]) -> Block:
        span = self.span
        with self.region() as block:
            block.append(yielding(build() or ()))
        self.span = span
        return block

    def choose(self, test: Inst, *arms: Callable[[], Values | None]) -> list[Inst]:
        if test.is_constant:
            return list(arms[not test.attr]() or ())
        return self.merge(test, *map(self.built, arms))

    def merge(self, test: Inst, then: Block, otherwise: Block) -> list[Inst]:
        """A `branch`, with a result only where the arms differ."""
        values, kept, inner = [], dict[tuple[Inst, Inst], Inst](), set(then)
        for pair in zip(then[-1].args, otherwise[-1].args, strict=True):
            if pair[0] is pair[1] and pair[0] not in inner:
                values.append(pair[0])
            elif set(pair) == {TRUE, FALSE}:
                values.append(test if pair[0] is TRUE else self.op("not", test))
            else:
                like = pair[1] if pair[0].is_leaf else pair[0]
                values.append(kept.setdefault(pair, fresh([like])[0]))
        arms = tuple(
            [*arm[:-1], yielding(pair[k] for pair in kept)]
            for k, arm in enumerate((then, otherwise))
        )
        if kept or len(then) + len(otherwise) > 2:
            results = tuple(kept.values())
            self.block.append(Node("branch", (test,), VOID, None, arms, self.span, results=results))
        return values

    @contextmanager
    def only_if(self, test: Inst) -> Iterator[None]:
        with self.region() as block:
            yield
        if test is TRUE:
            self.block.extend(block)
        elif test is not FALSE:
            self.merge(test, [*block, yielding(())], [yielding(())])

    def repeat(
        self,
        bounds: Values | None,
        initial: Values,
        trip: Callable[..., Values],
        name: str | None = "trip",
    ) -> list[Inst]:
        """`trip(index, *carried)` gives whether to go on, and the new values. No bounds, no end."""
        span = bounds or (ZERO, ZERO, ONE)
        params = parameter(span[0].type, name), *fresh(initial)
        body = self.built(lambda: trip(*params))
        results, args = fresh(params[1:]), (*span, *initial)
        node = Node("repeat", args, VOID, bounds is None, (body,), self.span)
        node.results, node.params = results, params
        self.block.append(node)
        return list(results)

    @contextmanager
    def count(self, start: Inst, stop: Inst, step: Inst = ONE, name: str = "k") -> Iterator[Inst]:
        """A `repeat` that carries nothing."""
        index, span = parameter(start.type, name), self.span
        with self.region() as body:
            yield index
        body.append(yielding([TRUE]))
        node = Node("repeat", (start, stop, step), VOID, False, (body,), span, params=(index,))
        self.block.append(node)

    @contextmanager
    def grid(self, extents: Values) -> Iterator[list[Inst]]:
        """A `parallel` over any number of extents. Beyond the fourth, each lane counts."""
        params, span = [parameter(I32, name) for name in "ijkl"[: len(extents)]], self.span
        with self.region() as body, self.nest(extents[4:]) as inner:
            yield [*params, *inner]
        self.span = span
        self.parallel(extents[:4], params, [*body, yielding(())])

    @contextmanager
    def nest(self, extents: Values) -> Iterator[list[Inst]]:
        if not extents:
            yield []
            return
        with self.count(ZERO, extents[0]) as index, self.nest(extents[1:]) as inner:
            yield [index, *inner]


class Cloner:
    """Copies statements through a builder. A subclass changes some by overriding `statement`."""

    def __init__(
        self,
        b: FormBuilder,
        values: Mapping[Inst, Inst] | None = None,
        arrays: Mapping[Buffer, Buffer] | None = None,
    ) -> None:
        self.b, self.values, self.arrays = b, dict(values or {}), dict(arrays or {})

    def all(self, old: Iterable[Inst]) -> list[Inst]:
        return [self.values.get(x, x) for x in old]

    def bind(self, old: Iterable[Inst], new: Iterable[Inst]) -> None:
        for before, after in zip(old, new, strict=True):
            self.values[before] = named(after, before.name)

    def block(self, block: Block) -> list[Inst]:
        """Gives what it yields."""
        for inst in block:
            if inst.op == "yield":
                return self.all(inst.args)
            self.b.span = inst.span
            self.statement(inst)
        return []

    def statement(self, inst: Inst) -> None:
        b, args, attr = self.b, self.all(inst.args), inst.attr
        if isinstance(inst, Node):
            self.bind(inst.results, self.node(inst, args))
            return
        if isinstance(attr, Copy):
            source, target = (self.arrays.get(x, x) for x in (attr.source, attr.target))
            attr = Copy(source, target, attr.saves)
        elif isinstance(attr, Access) and attr.buffer in self.arrays:
            attr = replace(attr, buffer=self.arrays[attr.buffer])
        self.bind([inst], [b.add(inst.op, args, inst.type, attr)])

    def node(self, node: Node, args: list[Inst]) -> list[Inst]:
        b = self.b
        if node.op == "branch":
            then, otherwise = node.regions
            return b.choose(args[0], lambda: self.block(then), lambda: self.block(otherwise))
        if node.op == "parallel":
            self.bind(node.params, params := fresh(node.params))
            body = b.built(lambda: self.block(node.body))
            b.parallel(args, params, body, node.attr)
            return []
        if node.attr and node.body[-1].args[0] is FALSE:  # as around an unrolled loop's `break`
            self.bind(node.params, [ZERO, *args[3:]])
            return self.block(node.body)[1:]
        # A value that every trip hands on unchanged need not be carried.
        moving = [k for k, x in enumerate(node.carried) if node.updated[k] is not x]
        results = args[3:]
        self.bind(node.carried, results)

        def trip(*params: Inst) -> Values:
            self.bind([node.params[0], *(node.carried[k] for k in moving)], params)
            goes_on, *updated = self.block(node.body)
            return [goes_on, *(updated[k] for k in moving)]

        bounds = None if node.attr else args[:3]
        made = b.repeat(bounds, [results[k] for k in moving], trip, None)
        for k, result in zip(moving, made, strict=True):
            results[k] = result
        return results


def cloned(block: Block, arrays: Mapping[Buffer, Buffer] | None = None) -> Block:
    """A copy in which equal values are shared, and constants are folded."""
    b = FormBuilder([])
    return b.built(lambda: Cloner(b, arrays=arrays).block(block))

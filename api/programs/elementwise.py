"""Builds the kernel that applies a function to every element of broadcast arrays."""

from collections.abc import Iterator, Sequence
from enum import Enum, auto
from functools import cache

from lanewise.frontend.check.arrays import new_array
from lanewise.frontend.check.kernels import scalar_argument
from lanewise.frontend.values.host import Host
from lanewise.ir.builder import Builder, new_function
from lanewise.ir.nodes import Access, Function, Inst, Kernel, Loop, Space, constant, parameter
from lanewise.ir.target import Options
from lanewise.ir.types import I32, Scalar, Tuple, Type, Vector
from lanewise.programs.driver import Program

COUNT = "<count>"
# Where in the whole result a chunk starts.
FIRST = "<first>"


class Layout(Enum):
    """How an operand relates to the result's shape."""

    SCALAR = auto()
    FULL = auto()
    STRIDED = auto()
    """Broadcast along some axes."""
    IN_PLACE = auto()
    """It is the result's own array, as in `x += 1`."""


def leaves(name: str, type_: Type) -> Iterator[tuple[str, Scalar | Vector]]:
    """The scalars and vectors in a type, each of which is an array in a call."""
    if isinstance(type_, Tuple):
        for position, item in enumerate(type_.items):
            yield from leaves(f"{name}.{position}", item)
    else:
        yield name, type_


def result_leaves(result: Type) -> list[tuple[str, Scalar | Vector]]:
    return list(leaves("<out>", result))


def size_key(axis: int) -> str:
    return f"<size {axis}>"


def stride_key(name: str, axis: int) -> str:
    return f"<stride {name} {axis}>"


def length_key(name: str) -> str:
    return f"<length {name}>"


def elementwise_kernel(function: Function, layouts: Sequence[Layout], rank: int) -> Kernel:
    """`layouts` has one entry for each leaf of each parameter. `rank` matters to strided ones."""
    host = Host(Builder([]))
    count = host.argument(COUNT, "count", I32, is_size=True)
    index = parameter(I32, "i")
    body, b = new_function(f"{function.name}_each", [index], span=function.span)
    position = [b.op("add", index, host.argument(FIRST, "first", I32, True)) if rank else index]
    for axis in range(rank - 1, 0, -1):
        size = host.argument(size_key(axis), f"size_{axis}", I32, is_size=True)
        position[:1] = b.op("floordiv", position[0], size), b.op("mod", position[0], size)

    def elements(
        name: str, type_: Type, length: Inst, at: Inst, writable: bool
    ) -> list[tuple[Access, list[Inst]]]:
        buffer = next((known for known in host.buffers if known.slot == name), None)
        if buffer is None:
            shown = name.replace("<out>", "out")
            buffer = new_array(
                shown, type_, [length], Space.STORAGE, writable, function.span
            ).buffer
            buffer.slot = name
            host.buffers.append(buffer)
        if isinstance(type_, Vector):
            return [(Access(buffer), [at, constant(I32, k)]) for k in range(type_.size)]
        return [(Access(buffer), [at])]

    remaining = iter(layouts)

    def operand(name: str, type_: Type) -> Inst:
        if isinstance(type_, Tuple):
            return b.construct([operand(f"{name}.{k}", item) for k, item in enumerate(type_.items)])
        layout, length, at = next(remaining), count, index
        if layout is Layout.SCALAR:
            return scalar_argument(b, host, name, type_)
        if layout is Layout.STRIDED:
            length, at = (
                host.argument(length_key(name), f"{name}_length", I32, True),
                constant(I32, 0),
            )
            for axis, step in enumerate(position):
                stride = host.argument(stride_key(name, axis), f"{name}_stride_{axis}", I32, True)
                at = b.op("add", at, b.op("mul", step, stride))
        in_place = layout is Layout.IN_PLACE
        places = elements("<out>" if in_place else name, type_, length, at, in_place)
        parts = [b.load(access, *where) for access, where in places]
        return b.construct(parts, type_) if isinstance(type_, Vector) else parts[0]

    def store(name: str, value: Inst) -> None:
        if isinstance(value.type, Tuple):
            for k, item in enumerate(b.components(value)):
                store(f"{name}.{k}", item)
            return
        places = elements(name, value.type, count, index, True)
        for (access, where), part in zip(places, b.components(value), strict=True):
            b.store(access, where, part)

    store("<out>", b.call(function, *(operand(p.name or "", p.type) for p in function.params)))
    loops = (Loop(body, (count,)),)
    return Kernel(body.name, function.span, tuple(host.arguments), tuple(host.buffers), loops)


@cache
def conversion(source: Scalar, to: Scalar) -> Program:
    """Converts the array in slot `x` into the one in slot `<out>`."""
    value = parameter(source, "x")
    function, b = new_function(f"{source}_as_{to}", [value], to)
    b.emit("return", [b.cast(value, to)])
    return Program(elementwise_kernel(function, [Layout.FULL], 0), Options())

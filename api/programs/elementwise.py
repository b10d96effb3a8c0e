"""Builds the kernel that applies a function to every element of broadcast arrays."""

from collections.abc import Sequence
from enum import Enum, auto
from functools import cache

from lanewise.ir import records
from lanewise.ir.builder import Builder, new_function
from lanewise.ir.callgraph import calls_in
from lanewise.ir.host import Host
from lanewise.ir.nodes import (
    Access,
    Function,
    Inst,
    Kernel,
    Loop,
    Space,
    constant,
    parameter,
)
from lanewise.ir.target import Options
from lanewise.ir.types import I32, Scalar, Struct, Type, leaves, nested
from lanewise.programs.driver import Program

COUNT = "<count>"
# Where in the whole result a chunk starts.
FIRST = "<first>"


class Spread(Enum):
    """How an operand relates to the result's shape."""

    SCALAR = auto()
    FULL = auto()
    STRIDED = auto()
    """Broadcast along some axes."""
    IN_PLACE = auto()
    """It is the result's own array, as in `x += 1`."""


def size_key(axis: int) -> str:
    return f"<size {axis}>"


def stride_key(name: str, axis: int) -> str:
    return f"<stride {name} {axis}>"


def length_key(name: str) -> str:
    return f"<length {name}>"


def elementwise_kernel(
    function: Function, spreads: Sequence[Spread], rank: int, checked: bool = False
) -> Kernel:
    """`spreads` has one entry for each leaf of each parameter. `rank` matters to strided ones."""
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
            buffer = records.new_buffer(
                shown, type_, [length], Space.STORAGE, writable, function.span
            )
            buffer.slot = name
            host.buffers.append(buffer)
        access = Access.checking if checked else Access
        places = records.places_in(records.fields_of(buffer), type_)
        return [(access(field), [at, *inner]) for field, inner in places]

    remaining = iter(spreads)

    def operand(name: str, type_: Type) -> Inst:
        spread, length, at = next(remaining), count, index
        if spread is Spread.SCALAR:
            return host.scalar(b, name, type_)
        if spread is Spread.STRIDED:
            length, at = (
                host.argument(length_key(name), f"{name}_length", I32, True),
                constant(I32, 0),
            )
            for axis, step in enumerate(position):
                stride = host.argument(stride_key(name, axis), f"{name}_stride_{axis}", I32, True)
                at = b.op("add", at, b.op("mul", step, stride))
        in_place = spread is Spread.IN_PLACE
        places = elements("<out>" if in_place else name, type_, length, at, in_place)
        parts = [b.load(access, *where) for access, where in places]
        return records.put_together(b, type_, iter(parts))

    args = [
        nested(p.type, (operand(key, t) for key, t, _ in leaves(p.name or "", p.type)), b.construct)
        for p in function.params
    ]
    result = b.call(function, *args)
    for name, type_, value in leaves("<out>", result.type, result, lambda _, x: b.components(x)):
        places = elements(name, type_, count, index, True)
        for (access, where), part in zip(places, records.taken_apart(b, value), strict=True):
            b.store(access, where, part)
    loops = (Loop(body, (count,)),)
    return Kernel(body.name, function.span, tuple(host.arguments), tuple(host.buffers), loops)


def kernel_for(function: Function) -> Kernel:
    """The kernel that stands for `function` before a pass, which takes only kernels."""
    count = sum(1 for p in function.params for _ in leaves("", p.type))
    return elementwise_kernel(function, [Spread.FULL] * count, 0, checked=True)


def function_of(kernel: Kernel) -> Function | None:
    """The reverse of `kernel_for`, if passes have changed nothing but the function."""
    calls = [call.attr for loop in kernel.loops for call in calls_in(loop.body)]
    return calls[0] if len(calls) == 1 and str(kernel_for(calls[0])) == str(kernel) else None


@cache
def conversion(source: Scalar | Struct, to: Scalar | Struct) -> Program:
    """Converts the array in slot `x` into the one in slot `<out>`."""
    value = parameter(source, "x")
    function, b = new_function(f"{source}_as_{to}", [value], to)
    b.emit("return", [_converted(b, value, to)])
    return Program(elementwise_kernel(function, [Spread.FULL], 0), Options())


def _converted(b: Builder, value: Inst, to: Type) -> Inst:
    if isinstance(to, Scalar):
        return b.cast(value, to)
    items = b.components(value)
    if isinstance(to, Struct) and isinstance(value.type, Struct):
        items = [items[value.type.fields.index(name)] for name in to.fields]
    return b.construct([_converted(b, *pair) for pair in zip(items, to.items, strict=True)], to)


@cache
def zeros(element: Scalar) -> Program:
    """Fills the array in slot `<out>`."""
    function, b = new_function("zeros", [], element)
    b.emit("return", [constant(element, 0)])
    return Program(elementwise_kernel(function, [], 0), Options())

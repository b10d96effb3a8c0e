"""Builds whole kernels and functions, for front ends other than Lanewise's own."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from lanewise.base.errors import ArgumentError, Code, error
from lanewise.base.source import NOWHERE, Source
from lanewise.ir import dims, schedule, verifier
from lanewise.ir.builder import Builder, require_type
from lanewise.ir.dims import Dim
from lanewise.ir.headings import Heading, Kind, Parameter
from lanewise.ir.host import Host
from lanewise.ir.inference import Operand, as_value
from lanewise.ir.module import verify
from lanewise.ir.nodes import (
    Access,
    Block,
    Buffer,
    Function,
    Inst,
    Kernel,
    Loop,
    Space,
    Var,
    parameter,
)
from lanewise.ir.records import new_buffer
from lanewise.ir.text import syntax
from lanewise.ir.text.terms import Terms
from lanewise.ir.types import I32, VOID, Scalar, Struct, Type, axes_of, is_tuple, stored


class _MemberBuilder(Builder):
    """What kernels and functions can both declare."""

    def __init__(self, name: str, doc: str | None = None) -> None:
        super().__init__([], checked=True)
        self._heading = Heading(name, (), doc=doc)
        verifier.check_heading(self._heading, NOWHERE)

    def _add(self, p: Parameter) -> None:
        require_type(p.type, f"`{p.name}`")
        heading = replace(self._heading, parameters=(*self._heading.parameters, p))
        verifier.check_heading(heading, self.span)
        if p.default is not None:
            as_value(p.default, stored(p.type), self.span)
        self._heading = heading

    def _fixed(self, name: str, element: Type, shape: Sequence[int], space: Space) -> Buffer:
        require_type(element, f"`{name}`")
        if is_tuple(element) or isinstance(axes_of(element)[0], Struct):
            raise ArgumentError(f"`{name}` cannot hold {element}; make one array for each field")
        sizes = [as_value(size, I32, self.span) for size in shape]
        return new_buffer(name, element, sizes, space, space is not Space.CONSTANT, self.span)

    def table(self, name: str, element: Scalar, values: Any) -> Buffer:
        """A constant array, from a numpy array or nested lists."""
        entries = np.array(values, object)
        table = self._fixed(name, element, entries.shape, Space.CONSTANT)
        table.data = tuple(as_value(entry, element, self.span) for entry in entries.flat)
        return table

    def local(self, name: str, element: Type, *shape: int) -> Buffer:
        """An array of the lane's own, which is zeroed here."""
        array = self._fixed(name, element, shape, Space.PRIVATE)
        self.emit("clear", attr=Access(array))
        return array


class FunctionBuilder(_MemberBuilder):
    """Builds a function, which other IR can `call` and a module can export."""

    __module__ = "lanewise.ir"

    def __init__(self, name: str, doc: str | None = None) -> None:
        super().__init__(name, doc)
        self._params: list[Inst] = []

    def scalar(self, name: str, type_: Type, default: Any = None) -> Inst:
        """Adds a parameter, and gives its value."""
        self._add(Parameter(name, Kind.SCALAR, type_, default=default))
        self._params.append(parameter(stored(type_), name))
        return self._params[-1]

    def finish(self, result: Inst | None = None) -> Function:
        """Returns `result`, and gives the verified function."""
        if result is not None:
            self.emit("return", [result])
        heading = replace(self._heading, result=result.type if result else VOID)
        function = Function(heading.name, tuple(self._params), heading.result, self.block)
        function.heading = heading
        verify(function)
        return function


class KernelBuilder(_MemberBuilder):
    """Builds a kernel. What is built outside its loops runs on the host, and may hold them.

    A size is a number, an integer value, or text such as "n" or "cdiv(n, 256)".
    """

    __module__ = "lanewise.ir"

    def __init__(self, name: str, doc: str | None = None) -> None:
        super().__init__(name, doc)
        self._host = Host(Builder(self.block, checked=True))
        self._on_host: set[Inst | Var] = set()
        """The values and variables of the host's code."""
        self._is_in_loop = False

    def scalar(self, name: str, type_: Type, default: Any = None) -> Inst:
        """Adds a parameter that is passed by value, and gives that value."""
        self._add(Parameter(name, Kind.SCALAR, type_, default=default))
        return self._host.scalar(self, name, stored(type_))

    def input(self, name: str, element: Type, *shape: int | str) -> Buffer:
        """Adds a read-only array. A new name in its shape is a new dimension."""
        return self._array(name, Kind.IN, element, shape)

    def output(self, name: str, element: Type, *shape: int | str) -> Buffer:
        """Adds an array that starts as zeros, and that a call returns."""
        return self._array(name, Kind.OUT, element, shape)

    def inout(self, name: str, element: Type, *shape: int | str) -> Buffer:
        """Adds an array that is updated in place."""
        return self._array(name, Kind.INOUT, element, shape)

    def scratch(self, name: str, element: Type, *shape: int | str | Inst) -> Buffer:
        """A zeroed array that lasts for one call."""
        require_type(element, f"`{name}`")
        sizes = [self._size(size, f"{name}_size", is_size=True) for size in shape]
        return self._host.scratch(name, element, sizes, self.span)

    def shared(self, name: str, element: Type, *shape: int) -> Buffer:
        """An array that starts as zeros in each group."""
        return self._fixed(name, element, shape, Space.SHARED)

    def size(self, formula: str) -> Inst:
        """The value of a dimension, or of a formula of them."""
        return self._size(formula, "size", is_size=False)

    @contextmanager
    def grid(self, *extents: int | str | Inst) -> Iterator[tuple[Inst, ...]]:
        """A parallel loop. It gives one index for each extent."""
        yield from self._loop(extents, (), is_cooperative=False)

    @contextmanager
    def groups(
        self, *extents: int | str | Inst, workgroup: int | tuple[int, ...]
    ) -> Iterator[tuple[Inst, ...]]:
        """A parallel loop whose body runs on every lane of a group, once for each index."""
        sizes = tuple(as_value(size, I32, self.span).attr for size in np.ravel(workgroup))
        yield from self._loop(extents, sizes, is_cooperative=True)

    def finish(self) -> Kernel:
        """Gives the verified kernel."""
        host, name = self._host, self._heading.name
        setup = Function(name, (), body=host.setup.block)
        parts = tuple(host.arguments), tuple(host.buffers), tuple(host.loops)
        setup.body = list(setup.body)  # so that building can go on
        kernel = schedule.simplified(Kernel(name, self.span, *parts, setup, heading=self._heading))
        verify(kernel)
        return kernel

    def emit(
        self,
        op: str,
        args: Sequence[Operand] = (),
        type_: Type | None = None,
        attr: Any = None,
        regions: tuple[Block, ...] = (),
    ) -> Inst:
        known = self._on_host
        if not self._is_in_loop:
            made = super().emit(op, args, type_, attr, regions)
            known.update([made, attr] if isinstance(attr, Var) else [made])
            return made
        if isinstance(attr, Var) and attr in known:
            if op == "get":
                return self._host.capture(self, attr)
            message = f"`{attr.name}` belongs to the host, so a parallel loop cannot set it"
            raise error(Code.READ_ONLY, message, self.span, "make another variable in the loop")
        args = [
            self._host.capture(self, x) if isinstance(x, Inst) and x in known else x for x in args
        ]
        return super().emit(op, args, type_, attr, regions)

    @contextmanager
    def for_range(
        self, start: Operand, stop: Operand, step: Operand = 1, name: str | None = None
    ) -> Iterator[Inst]:
        """Python's `range`. Outside the parallel loops the host counts, and it may hold some."""
        with super().for_range(start, stop, step, name) as index:
            if not self._is_in_loop:
                self._on_host.add(index)
            yield index

    def _dim(self, size: int | str) -> Dim:
        if not isinstance(size, str):
            return int(as_value(size, I32, self.span).attr)
        terms = Terms(source := Source("<size>", size.strip()))
        return terms.size(syntax.parse_formula(source).children[0], terms.hint)

    def _array(self, name: str, kind: Kind, element: Type, shape: Sequence[int | str]) -> Buffer:
        p = Parameter(name, kind, element, shape=tuple(map(self._dim, shape)))
        self._add(p)
        known = {argument.key for argument in self._host.arguments}
        for key in dict.fromkeys(key for axis in p.shape for key in dims.names(axis)):
            if key not in known:
                self._host.argument(key, key, I32, is_size=True)
        return self._host.array(p)

    def _add(self, p: Parameter) -> None:
        if any(argument.key == p.name and argument.is_size for argument in self._host.arguments):
            message = f"`{p.name}` is a dimension already"
            raise error(
                Code.REDEFINED, message, self.span, "add it before the arrays that it sizes"
            )
        super()._add(p)

    def _size(self, size: int | str | Inst, name: str, is_size: bool) -> Inst:
        if isinstance(size, Inst):
            return self._host.extent(size, name, is_size)
        formula, known = self._dim(size), {argument.key for argument in self._host.arguments}
        for key in set(dims.names(formula)) - known:
            message = f"`{key}` is neither a dimension nor a scalar"
            raise error(Code.UNKNOWN_NAME, message, self.span, "add a parameter that has it first")
        return self._host.size(formula, name, is_size)

    def _loop(
        self, extents: Sequence[int | str | Inst], workgroup: tuple[int, ...], is_cooperative: bool
    ) -> Iterator[tuple[Inst, ...]]:
        if self._is_in_loop:
            message = "a parallel loop cannot stand inside another"
            raise error(Code.MISPLACED, message, self.span, "use `for_range` for an inner loop")
        host = self._host
        host.start_loop(is_nested=self.block is not host.setup.block)
        indices = tuple(parameter(I32, name) for name, _ in zip("ijklm", extents, strict=False))
        body = Function(self._heading.name, indices, span=self.span)
        with host.setup.region(self.block):
            leaves = tuple(self._size(extent, "extent", is_size=False) for extent in extents)
            self._is_in_loop = True
            try:
                with self.region(body.body):
                    yield indices
            finally:
                self._is_in_loop = False
            host.finish_loop(Loop(body, leaves, is_cooperative, workgroup))

"""Calling a plain function from Python, as numpy calls a ufunc."""

from collections.abc import Iterator, Mapping, Sequence
from math import prod
from typing import Any

import numpy as np

from lanewise.array.device_array import Array, are_same_elements
from lanewise.base.errors import ArgumentError
from lanewise.calls import chunks, view_elements
from lanewise.calls.callables import Compiled
from lanewise.calls.execution import Call, Operand, device_for, input_data, output_data
from lanewise.calls.interface import Specialisation, split_tuples
from lanewise.calls.kernels import scalar_values
from lanewise.calls.shapes import Shape
from lanewise.calls.view_binding import is_view
from lanewise.frontend.program import raise_any
from lanewise.ir import nodes
from lanewise.ir.headings import Kind
from lanewise.ir.placement import check_kernel
from lanewise.ir.target import Target
from lanewise.ir.types import (
    MAX_SIZE,
    Type,
    axes_of,
    is_tuple,
    leaves,
    map_scalars,
    nested,
    on_host,
)
from lanewise.programs import elementwise
from lanewise.programs.driver import Program
from lanewise.programs.elementwise import Spread


class Function(Compiled):
    """A compiled `def`. A call broadcasts its arguments, and takes `out=`."""

    __module__ = "lanewise"  # pickles name it by its public path, which does not change

    def _call(self, args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        self._refuse_arrays()
        given = self._interface.bind(args, keywords, ["out"])
        choice = self._interface.specialise(given)
        inputs = list(self._inputs(given, choice))
        result = map_scalars(self._interface.declaration.result, lambda t: choice.types.get(t, t))
        out = None if "out" in self._interface.parameters else given.get("out")
        outputs = self._outputs(result, out)
        shape = self._broadcast(inputs, outputs)
        resident = [o.data for o, _, _ in (*inputs, *outputs) if isinstance(o.data, Array)]
        device, count = device_for(resident), prod(shape)

        known: dict[str, Any] = {elementwise.COUNT: count, elementwise.FIRST: 0}
        spreads, full, strided = [], [], {}
        inner = {operand: _components(type_) for operand, type_, _ in (*inputs, *outputs)}
        has_views = any(map(is_view, resident))
        in_pieces = has_views and view_elements.are_too_large(inner, shape, device)
        is_whole = in_pieces or all(operand.fits(device) for operand, _, _ in inputs)
        for operand, type_, own in inputs:
            if not own and not isinstance(operand.data, Array):
                spreads.append(Spread.SCALAR)
                known |= scalar_values(operand.slot, type_, operand.data, operand.label)
            elif (
                type_ == result and is_whole and are_same_elements(operand.data, outputs[0][0].data)
            ):
                spreads.append(Spread.IN_PLACE)
                outputs[0][0].inputs += (operand.slot,)
            elif in_pieces or is_view(operand.data):
                spreads.append(Spread.FULL)
                full.append(operand)
            elif prod(own) != count and count <= MAX_SIZE and operand.fits(device):
                spreads.append(Spread.STRIDED)
                strided[operand] = own
            else:
                spreads.append(Spread.FULL)
                full.append(operand)
                if prod(own) != count:  # too large to index, so the host spreads it out
                    operand.shape = shape + _components(type_)
                    operand.data = np.broadcast_to(np.asarray(operand.data), operand.shape)
        owns = [(operand.slot, own) for operand, own in strided.items()]
        program = self._program(choice, tuple(spreads), _describe_broadcast(shape, owns, known))
        for operand, type_, _ in outputs:
            operand.shape = shape + _components(type_)
            full.append(operand)
        given_outputs = [operand.data for operand, _, _ in outputs]
        if has_views and not in_pieces:
            view_elements.flatten({x: inner[x] for x in full if is_view(x.data)}, shape)
        if in_pieces:
            elements = {operand: inner[operand] for operand in full}
            arrays = view_elements.run_in_pieces(program, known, elements, shape, device)
        elif all(operand.fits(device) for operand in full):
            arrays = Call(program, known, [*strided, *full], device=device).run()
        else:
            stays = bool(resident) or device.is_staging
            arrays = chunks.run_in_chunks(program, known, full, [*strided], device, stays)
        arrays = [
            _as_result(array) if given is None else given
            for array, given in zip(arrays, given_outputs, strict=True)
        ]
        return nested(result, iter(arrays)) if arrays else None

    def _refuse_arrays(self) -> None:
        for parameter in self._interface.declaration.parameters:
            if parameter.is_array:
                raise ArgumentError(
                    f"`{self.__name__}` takes the array `{parameter.name}` by reference, so only a "
                    "kernel or another function can call it"
                )

    def _inputs(
        self, given: dict[str, Any], choice: Specialisation
    ) -> Iterator[tuple[Operand, Type, Shape]]:
        for p in self._interface.declaration.parameters:
            if p.kind is Kind.SCALAR:
                what = self._interface.label(p.name)
                for name, type_, value in split_tuples(
                    p.name, p.concrete(choice.types), given[p.name], what
                ):
                    data = input_data(value, axes_of(type_)[0], what)
                    operand = Operand(name, what, Kind.IN, on_host(type_)[0], data.shape, data)
                    yield operand, type_, _outer_axes(data.shape, type_, what)

    def _outputs(self, result: Type, out: Any) -> list[tuple[Operand, Type, Shape | None]]:
        what = self._interface.label("out")
        if isinstance(out, tuple) and len(out) == 1 and not is_tuple(result):
            (out,) = out
        parts = (
            {} if out is None else {n: v for n, _, v in split_tuples("<out>", result, out, what)}
        )
        outputs: list[tuple[Operand, Type, Shape | None]] = []
        for name, type_, _ in leaves("<out>", result):
            value, element = parts.get(name), axes_of(type_)[0]
            data = None if value is None else output_data(value, element, what)
            own = None if data is None else _outer_axes(data.shape, type_, what)
            label = what if data is not None else f"the result of `{self.__name__}`"
            outputs.append(
                (Operand(name, label, Kind.OUT, on_host(type_)[0], (), data), type_, own)
            )
        return outputs

    def _broadcast(
        self,
        inputs: list[tuple[Operand, Type, Shape]],
        outputs: list[tuple[Operand, Type, Shape | None]],
    ) -> Shape:
        fixed = [own for _, _, own in outputs if own is not None]
        shapes = {*(own for _, _, own in inputs if own), *fixed}
        try:
            shape: Shape = next(iter(shapes)) if len(shapes) == 1 else np.broadcast_shapes(*shapes)
            if all(own == shape for own in fixed):
                return shape
        except (ValueError, RuntimeError):
            pass
        listed = [f"`{operand.slot}` {own}" for operand, _, own in inputs]
        listed += [f"`out` {own}" for own in fixed]
        raise ArgumentError(
            f"the shapes given to `{self.__name__}` do not broadcast: {', '.join(listed)}"
        )

    def _program(self, choice: Specialisation, spreads: tuple[Spread, ...], rank: int) -> Program:
        key = choice.key, spreads, rank
        if key not in self._programs:
            function = self._instance(choice).function
            # A user's pass may move an index, so then every access starts with its check.
            kernel = elementwise.elementwise_kernel(
                function, spreads, rank, checked=bool(self._options.passes)
            )
            raise_any(check_kernel(kernel))
            self._programs[key] = self._program_for(kernel, self.__name__)
        return self._programs[key]

    def _general_program(self, choice: Specialisation) -> Program:
        self._refuse_arrays()
        by_value = (p for p in self._interface.declaration.parameters if p.kind is Kind.SCALAR)
        count = sum(1 for p in by_value for _ in leaves(p.name, p.type))
        return self._program(choice, (Spread.FULL,) * count, 0)

    def _function(self, choice: Specialisation) -> nodes.Function | None:
        """Its IR after the user's passes, unless they changed the loop that calls it."""
        if not self._options.passes:
            return self._instance(choice).function
        return elementwise.function_of(self._general_program(choice).kernel)

    def _after(
        self, stage: str, target: Target, consts: dict[str, Any]
    ) -> nodes.Kernel | nodes.Function:
        kernel = super()._after(stage, target, consts)
        choice = self._interface.choice_to_show(consts)
        return (stage == "frontend" and self._function(choice)) or kernel


def _as_result(array: Any) -> Any:
    return array[()] if isinstance(array, np.ndarray) and not array.ndim else array


def _components(type_: Type) -> Shape:
    return on_host(type_)[1]


def _outer_axes(shape: Shape, type_: Type, what: str) -> Shape:
    """The axes that take part in broadcasting: all but those within one value."""
    own = _components(type_)
    if own and shape[-len(own) :] != own:
        last = f"axis must be {own[0]}" if len(own) == 1 else f"axes must be {own}"
        raise ArgumentError(f"{what} holds {type_}, so its last {last}, not {shape}")
    return shape[: len(shape) - len(own)]


def _describe_broadcast(
    shape: Shape, strided: list[tuple[str, Shape]], known: dict[str, Any]
) -> int:
    """Adds the sizes and strides to `known`, merging axes where it can. Gives how many remain."""
    if not strided:
        return 0
    padded = [(1,) * (len(shape) - len(own)) + own for _, own in strided]
    axes: list[tuple[int, list[bool]]] = []
    for axis, size in enumerate(shape):
        present = [own[axis] != 1 for own in padded]
        if axes and axes[-1][1] == present:
            axes[-1] = axes[-1][0] * size, present
        elif size != 1:
            axes.append((size, present))
    for position, (name, own) in enumerate(strided):
        stride, known[elementwise.length_key(name)] = 1, prod(own)
        for axis, (size, present) in reversed(list(enumerate(axes))):
            known[elementwise.size_key(axis)] = size
            known[elementwise.stride_key(name, axis)] = stride * present[position]
            stride *= size if present[position] else 1
    return len(axes)

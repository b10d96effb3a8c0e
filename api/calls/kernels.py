"""Calling a `@kernel` from Python."""

from collections.abc import Mapping, Sequence
from typing import Any

from lanewise.array import host_values, records
from lanewise.array.device_array import Array
from lanewise.base.errors import ArgumentError, counted
from lanewise.calls.callables import Compiled
from lanewise.calls.execution import Call, Operand, input_data, output_data
from lanewise.calls.interface import Specialisation, split_tuples
from lanewise.calls.shapes import Shape, shape_of, solve_dimensions
from lanewise.frontend.values.kinds import python_value
from lanewise.ir.headings import Kind, Parameter
from lanewise.ir.types import (
    I64,
    Number,
    Scalar,
    Struct,
    Type,
    Vector,
    axes_of,
    from_dtype,
    holds,
    labels_of,
    on_host,
)
from lanewise.programs import deferred
from lanewise.programs.driver import Program


def scalar_values(name: str, type_: Type, value: Any, what: str) -> dict[str, Number]:
    """A by-value argument, as the launch's values that carry it."""
    values: dict[str, Number] = {}
    for key, leaf, part in split_tuples(name, type_, value, what):
        part = part.numpy() if isinstance(part, Array) else part
        if isinstance(leaf, Vector):
            if host_values.as_ndarray(part, what).shape not in ((leaf.size,), on_host(leaf)[1]):
                raise ArgumentError(f"{what} must be {leaf}: a sequence of {leaf.size} numbers")
        elif not isinstance(leaf, Scalar):
            part = records.field_array(part, leaf, what)
        values |= _scalars(key, leaf, part, what)
    return values


def _scalars(key: str, type_: Type, value: Any, what: str) -> dict[str, Number]:
    if isinstance(type_, Scalar):
        return {key: host_values.scalar(value, type_, what)}
    parts = [value[name] for name in type_.fields] if isinstance(type_, Struct) else value
    values: dict[str, Number] = {}
    for label, item, part in zip(labels_of(type_), type_.items, parts, strict=True):
        values |= _scalars(f"{key}.{label}", item, part, what)
    return values


class Kernel(Compiled):
    """A compiled `@kernel`. A call returns its `Out` arrays: None, one, or a tuple."""

    __module__ = "lanewise"  # pickles name it by its public path, which does not change

    def _call(self, args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        declaration = self._interface.declaration
        given = self._interface.bind(args, keywords, declaration.dimensions)
        choice = self._interface.specialise(given)
        program = self._general_program(choice)
        known: dict[str, Any] = {
            name: host_values.scalar(given[name], I64, self._interface.label(name))
            for name in declaration.dimensions
            if name in given
        }
        operands: dict[Parameter, Operand] = {}
        shapes: dict[Parameter, Shape] = {}
        on_device: dict[str, Array] = {}
        for p in declaration.parameters:
            value, type_, what = (
                given[p.name],
                p.concrete(choice.types),
                self._interface.label(p.name),
            )
            if p.kind is Kind.CONST:
                known[p.name] = python_value(choice.constants[p.name])
            elif p.kind is Kind.SCALAR and isinstance(value, Array) and isinstance(type_, Scalar):
                on_device[p.name] = value
                if not _stays_on_device(program, p.name, type_, value):
                    number = value.numpy().reshape(()) if value.size == 1 else value.numpy()
                    known |= scalar_values(p.name, type_, number, what)
            elif p.kind is Kind.SCALAR:
                known |= scalar_values(p.name, type_, value, what)
            else:
                element, components = on_host(type_)
                operand = operands[p] = Operand(p.name, what, p.kind, element, components, None)
                if value is not None or p.kind is not Kind.OUT:
                    check = output_data if p.is_written else input_data
                    data = operand.data = check(value, axes_of(type_)[0], what)
                    shapes[p] = _declared_axes(p, data.shape, components, what)
        solve_dimensions(declaration, shapes, known)
        for p, operand in operands.items():
            operand.shape = (shapes.get(p) or shape_of(p, known)) + operand.shape
        results = Call(program, known, list(operands.values()), on_device).run()
        return tuple(results) if len(results) > 1 else results[0] if results else None

    def _general_program(self, choice: Specialisation) -> Program:
        key = choice.key
        if key not in self._programs:
            kernel = self._instance(choice).kernel
            assert kernel is not None
            self._programs[key] = self._program_for(kernel)
        return self._programs[key]


def _stays_on_device(program: Program, key: str, type_: Scalar, array: Array) -> bool:
    held = from_dtype(array.dtype)
    fits = array.size == 1 and held is not None and holds(type_, held)
    return fits and array.device.defers_scalars and deferred.can_defer(program, key)


def _declared_axes(parameter: Parameter, shape: Shape, components: Shape, what: str) -> Shape:
    rank = len(parameter.shape)
    if len(shape) < rank or shape[rank:] != components:
        wanted = counted(rank, "axis", "axes")
        is_vector = isinstance(parameter.type, Vector) and len(components) == 1
        held = "the vectors" if is_vector else f"each {parameter.type}"
        if isinstance(parameter.type, Scalar):
            held = "the words of each value"
        last = f"a last one of {components[0]}" if len(components) == 1 else f"then {components}"
        wanted += f", and {last} for {held}" if components else ""
        raise ArgumentError(f"{what} must have {wanted}, but it has shape {shape}")
    return shape[:rank]

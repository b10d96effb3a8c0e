"""Runs a program on arguments that have been checked: moves the data, launches, and reads back."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from math import prod
from typing import Any

import numpy as np

from lanewise import elementwise, host_values
from lanewise.array import Array
from lanewise.driver import Program
from lanewise.frontend.declarations import Kind
from lanewise.ir import dims, interpreter
from lanewise.ir.errors import ArgumentError, Code, error
from lanewise.ir.nodes import Argument
from lanewise.ir.reports import leaf_value
from lanewise.ir.types import MAX_SIZE, Lanes, Scalar, element_of, from_dtype
from lanewise.runtime import registry
from lanewise.runtime.device import Device, entered


@dataclass(slots=True)
class Operand:
    slot: str
    label: str
    kind: Kind
    element: Scalar
    shape: tuple[int, ...]
    data: Lanes | Array | None
    """None for an output that the call allocates."""


class Values(dict[str, Any]):
    """A launch's arguments by key. One with a formula is worked out when first asked for."""

    def __init__(self, known: Mapping[str, Any], formulas: Mapping[str, Argument]) -> None:
        super().__init__(known)
        self._formulas = formulas

    def __missing__(self, key: str) -> int:
        argument = self._formulas[key]
        assert argument.formula is not None
        value = dims.evaluate(argument.formula, self)
        in_range = (0 if argument.is_size else -MAX_SIZE) <= value <= MAX_SIZE
        if not in_range or dims.overflows(argument.formula, self):
            formula = dims.show(argument.formula)
            what = argument.name if "<" in formula.replace("<<", "") else formula
            problem = "overflows an `int`" if in_range else f"is {value:,}"
            raise ArgumentError(
                f"`{what}` {problem} in this call; a size is from 0 to {MAX_SIZE:,}"
            )
        self[key] = value
        return value


def input_data(value: Any, element: Scalar, what: str) -> Lanes | Array:
    if not isinstance(value, Array):
        return host_values.input_array(value, element, what)
    if value.dtype != element.dtype:
        host_values.check_safe(value.dtype, element, what)
    return value


def output_data(value: Any, element: Scalar, what: str) -> Lanes | Array:
    if not isinstance(value, Array | np.ndarray) or isinstance(value, np.ma.MaskedArray):
        kind = type(value).__name__
        raise ArgumentError(
            f"{what} is written, so it must be a numpy array or an lw.Array, not {kind}"
        )
    if value.dtype != element.dtype and from_dtype(value.dtype) is not from_dtype(element.dtype):
        raise ArgumentError(
            f"{what} is written, so it must be exactly {element}, not {value.dtype.name}"
        )
    if isinstance(value, np.ndarray):
        if _overlaps_itself(value):
            raise ArgumentError(f"{what} is written, but some of its elements share memory")
        if not value.flags.writeable:
            raise ArgumentError(f"{what} is written, but the array is read-only; pass a copy")
    return value


def _overlaps_itself(array: Lanes) -> bool:
    """As a broadcast or a sliding window does. Slicing and transposing never lead to this."""
    reach = array.itemsize
    axes = zip(map(abs, array.strides), array.shape, strict=True)
    for step, size in sorted(axes) if array.size and not array.flags.c_contiguous else ():
        if size > 1 and step < reach:
            return True
        reach += step * (size - 1)
    return False


def execute(program: Program, known: Mapping[str, Any], operands: Sequence[Operand]) -> list[Any]:
    """Gives the `Out` arrays. It waits only if some written array is on the host."""
    resident = [operand.data for operand in operands if isinstance(operand.data, Array)]
    device = _device_for(resident)
    written = [operand for operand in operands if operand.kind is not Kind.IN]
    _check_apart(written)
    values = Values(known, program.formulas)
    if program.has_setup:
        interpreter.run_setup(program.kernel, values).deliver()
    slots = {operand.slot for operand in operands}
    scratch = [
        Operand(
            b.slot, f"`{b.name}`", Kind.OUT, element_of(b.element), _sizes(b.shape, values), None
        )
        for b in program.kernel.buffers
        if b.slot not in slots
    ]
    _check_sizes(program, device, values, [*operands, *scratch])

    must_wait = not resident or any(isinstance(o.data, np.ndarray) for o in written)
    with device.lock:
        reports = {report for array in resident for report in array._reports}
        if must_wait:
            # An earlier call's fault is raised before this call has changed anything.
            device.deliver(reports)
        storage = {o.slot: _memory(device, o, written) for o in (*operands, *scratch)}
        zeroed = [operand.slot for operand in (*written, *scratch) if operand.kind is Kind.OUT]
        device.launch(program, values, storage, zeroed)
        for operand in written:
            memory, dtype = storage[operand.slot], operand.element.dtype
            if operand.data is None and resident:
                operand.data = Array(device, memory, operand.shape, dtype)
            if isinstance(operand.data, Array):
                operand.data._reports = {device.report, *reports}
            else:
                operand.data = _read_back(device, memory, operand)
        if must_wait:
            device.deliver()
    return [operand.data for operand in written if operand.kind is Kind.OUT]


def _sizes(leaves: Iterable[Any], values: Values) -> tuple[int, ...]:
    return tuple(leaf_value(leaf, values) for leaf in leaves)


def _device_for(resident: list[Array]) -> Device:
    if not resident:
        return registry.device()
    chosen = entered.get()
    device = chosen[-1] if chosen else resident[0].device
    for array in resident:
        if array.device is not device:
            raise ArgumentError(
                f"this call runs on {device}, but an argument is on {array.device}; "
                "move it with `lw.to_device(array, device)`"
            )
    return device


def _check_apart(written: list[Operand]) -> None:
    for first, second in combinations(written, 2):
        a, b = first.data, second.data
        on_host = isinstance(a, np.ndarray) and isinstance(b, np.ndarray)
        if np.shares_memory(a, b) if on_host else a is b is not None:
            raise ArgumentError(
                f"{first.label} and {second.label} are both written, so they must not overlap"
            )


def _check_sizes(program: Program, device: Device, values: Values, operands: list[Operand]) -> None:
    limit = device.target.max_binding_bytes
    for operand in operands:
        count = prod(operand.shape)
        size = count * operand.element.bits // 8
        if size > limit or count > MAX_SIZE:
            span = next(b.span for b in program.kernel.buffers if b.slot == operand.slot)
            needs = f"{size:,} bytes, and {device} binds at most {limit:,}"
            needs = needs if size > limit else f"{count:,} elements, and the limit is {MAX_SIZE:,}"
            fix = "call it on slices, or use a device with a larger limit (`lanewise devices`)"
            raise error(Code.TARGET_LIMIT, f"{operand.label} takes {needs}", span, fix)
    for loop in program.kernel.loops:
        extents = _sizes(loop.extents, values)
        if min(extents) > 0 and prod(extents) > MAX_SIZE:
            message = f"this loop has {prod(extents):,} indices, and the limit is {MAX_SIZE:,}"
            fix = "give each index a `range` loop over part of the work"
            raise error(Code.TARGET_LIMIT, message, loop.body.span, fix)


def _memory(device: Device, operand: Operand, written: list[Operand]) -> Any:
    data = operand.data
    if not isinstance(data, Array):
        if data is None or operand.kind is Kind.OUT:
            return device.allocate(prod(operand.shape) * operand.element.bits // 8)
        return device.upload(host_values.as_bytes(data.astype(operand.element.dtype, copy=False)))
    if data.dtype != operand.element.dtype:
        return _converted(data, operand)
    if operand.kind is Kind.IN and any(other.data is data for other in written):
        # Inputs are read as they were before the call.
        return device.duplicate(data._memory)
    return data._memory


def _converted(data: Array, operand: Operand) -> Any:
    source, to = from_dtype(data.dtype), from_dtype(operand.element.dtype)
    assert source and to
    operands = [
        Operand("x", operand.label, Kind.IN, source, data.shape, data),
        Operand("<out>", operand.label, Kind.OUT, to, data.shape, None),
    ]
    (result,) = execute(
        elementwise.conversion(source, to), {elementwise.COUNT: data.size}, operands
    )
    return result._memory


def _read_back(device: Device, memory: Any, operand: Operand) -> Lanes:
    given, dtype = operand.data, operand.element.dtype
    assert not isinstance(given, Array)
    direct = type(given) is np.ndarray and given.flags.c_contiguous and given.dtype == dtype
    result = given if direct and given is not None else np.empty(operand.shape, dtype)
    device.download(memory, host_values.as_bytes(result))
    if given is None:
        return result
    if not direct:
        np.copyto(given, result)
    return given

"""Runs a program on arguments that have been checked: moves the data, launches, and reads back."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from math import prod
from typing import Any

import numpy as np

from lanewise.array import host_values, records
from lanewise.array.array_types import array_type
from lanewise.array.device_array import Array, may_overlap
from lanewise.array.layouts import Region
from lanewise.base.errors import ArgumentError, Code, error
from lanewise.calls.rehearsal import check_extents, rehearse
from lanewise.calls.view_binding import ViewBinding, is_view
from lanewise.calls.view_copies import Copier
from lanewise.ir import dims
from lanewise.ir.headings import Kind
from lanewise.ir.nodes import Argument, Buffer
from lanewise.ir.reports import leaf_value
from lanewise.ir.types import (
    MAX_SIZE,
    U32,
    Lanes,
    Scalar,
    Struct,
    element_of,
    from_dtype,
    on_host,
    scalars_in,
)
from lanewise.programs import deferred, elementwise
from lanewise.programs.driver import Program
from lanewise.runtime import registry
from lanewise.runtime.device import Deferred, Device, can_fault, entered
from lanewise.runtime.faults import History


@dataclass(eq=False, slots=True)
class Operand:
    """One array of a call: the slot that it fills, and its data on the host or on a device."""

    slot: str
    label: str
    kind: Kind
    element: Scalar | Struct
    shape: tuple[int, ...]
    data: Lanes | Array | None
    """None for an output that the call allocates."""
    inputs: tuple[str, ...] = ()
    """The slots of any inputs that are the same array as this output, and are read through it."""

    @property
    def size(self) -> int:
        return prod(self.shape) * self.element.bits // 8

    @property
    def count(self) -> int:
        """How far a kernel's flat index into it may have to reach."""
        if isinstance(self.element, Scalar):
            return prod(self.shape)
        return self.size // min(4, *(scalar.bits // 8 for scalar in scalars_in(self.element)))

    @property
    def is_read(self) -> bool:
        """Whether its earlier contents matter."""
        return self.kind is not Kind.OUT or bool(self.inputs)

    def fits(self, device: Device) -> bool:
        return self.size <= device.target.max_binding_bytes and self.count <= MAX_SIZE

    def can_be_filled_in_place(self, inputs: Iterable[Any]) -> bool:
        """Whether a download can go straight into `data`, and lose nothing if it fails."""
        data = self.data
        if type(data) is not np.ndarray or self.kind is not Kind.OUT or data.dtype.names:
            return False
        shared = (isinstance(x, np.ndarray) and np.may_share_memory(x, data) for x in inputs)
        return data.flags.c_contiguous and data.dtype == self.element.dtype and not any(shared)


class LaunchValues(dict[str, Any]):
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
            problem = "overflows an `int`" if in_range else f"is {value:,}"
            raise ArgumentError(
                f"`{argument.shown}` {problem} in this call; a size is from 0 to {MAX_SIZE:,}"
            )
        self[key] = value
        return value


def input_data(value: Any, element: Scalar | Struct, what: str) -> Lanes | Array:
    if not isinstance(value, Array):
        return records.input_array(value, element, what)
    if isinstance(element, Struct):
        records.check_dtype(value.dtype, element, what)
    elif element.is_wide:
        host_values.check_words(value, element, what)
    elif value.dtype != element.dtype:
        host_values.check_safe(value.dtype, element, what)
    return value


def output_data(value: Any, element: Scalar | Struct, what: str) -> Lanes | Array:
    if not isinstance(value, Array | np.ndarray) or isinstance(value, np.ma.MaskedArray):
        kind = type(value).__name__
        raise ArgumentError(
            f"{what} is written, so it must be a numpy array or an lw.Array, not {kind}"
        )
    if isinstance(element, Struct):
        records.check_dtype(value.dtype, element, what)
    elif element.is_wide:
        host_values.check_words(value, element, what)
    elif value.dtype.kind in "mM":
        return output_data(host_values.as_ndarray(value, what), element, what)
    elif value.dtype != element.dtype and from_dtype(value.dtype) is not from_dtype(element.dtype):
        held = "a structured array" if value.dtype.names else value.dtype.name
        raise ArgumentError(f"{what} is written, so it must be exactly {element}, not {held}")
    if isinstance(value, np.ndarray):
        check_writable(value, what)
    elif value._type.layout and value._region.overlaps_itself():
        raise _shares_elements(what)
    return value


def _shares_elements(what: str) -> ArgumentError:
    return ArgumentError(f"{what} is written, but some of its elements share memory")


def check_writable(array: Lanes, what: str) -> None:
    region = Region(0, array.shape, array.strides, array.itemsize)
    if not array.flags.c_contiguous and region.overlaps_itself():
        raise _shares_elements(what)
    if not array.flags.writeable:
        staging = (chosen := entered.get()) and chosen[-1].is_staging
        fix = "make it an argument of the fused function" if staging else "pass a copy"
        raise ArgumentError(f"{what} is written, but the array is read-only; {fix}")


class Call:
    """One run of a program. The constructor makes all the checks, and changes no array."""

    def __init__(
        self,
        program: Program,
        known: Mapping[str, Any],
        operands: Sequence[Operand],
        scalars: Mapping[str, Array] | None = None,
        device: Device | None = None,
    ) -> None:
        """`scalars` are scalar arguments in device arrays. Those not in `known` are read there."""
        scalars = scalars or {}
        self._resident = [o.data for o in operands if isinstance(o.data, Array)]
        self._resident += scalars.values()
        self._deferred = {key: array for key, array in scalars.items() if key not in known}
        self._written = [operand for operand in operands if operand.kind is not Kind.IN]
        check_apart(self._written)
        self._results = [operand for operand in operands if operand.kind is Kind.OUT]
        self.device = device or device_for(self._resident)
        self._views = None
        if any(is_view(operand.data) for operand in operands):
            bound = self._views = ViewBinding(program, operands, _copier.copy)
            program, operands, known = bound.program, bound.operands, {**known, **bound.values}
            self._written = [operand for operand in operands if operand.kind is not Kind.IN]
        self.program, self.operands = program, operands
        self._stays = bool(self._resident) or self.device.is_staging
        self.is_resident = self._stays and not any(
            isinstance(operand.data, np.ndarray) for operand in self._written
        )
        """Whether every result stays on the device, so that the call need not wait."""
        self.values = LaunchValues(known, program.formulas)
        if self._deferred:
            self.values.update(dict.fromkeys(self._prologue().offsets, 0))
        if program.is_scheduled:
            self.device.watch_setup(program, self.values)
            rehearse(program, self.values)
        elif program.has_setup:
            from lanewise.ir.interpreter import lockstep

            report = lockstep.run_setup(program.kernel, self.values)
            if self.device.is_staging:
                report.lines.clear()  # a replay prints them
            report.deliver()
        given = {operand.slot: operand for operand in operands}
        self.buffers = [given.get(b.slot) or self._scratch(b) for b in program.kernel.buffers]
        self.zeroed = [o.slot for o in self.buffers if not o.is_read]
        _check_sizes(program, self.device, self.values, self.buffers)

    def _scratch(self, buffer: Buffer) -> Operand:
        element, words = on_host(buffer.element)
        shape = _sizes(buffer.shape, self.values) + words
        return Operand(buffer.slot, f"`{buffer.name}`", Kind.OUT, element, shape, None)

    def run(self, continues: bool = False) -> list[Any]:
        """Launches the program, and gives the `Out` arrays.

        `continues` marks a later chunk of one call, whose outputs keep the faults of earlier
        chunks.
        """
        for operand in self._written:
            if isinstance(given := operand.data, Array) and given.dtype != operand.element.dtype:
                # Its fields are in another order than the struct's.
                operand.data = changed = _converted(given, operand.element, operand.label)
                results = self.run(continues)
                _converted(changed, _element(given), operand.label, given)
                return [given if result is changed else result for result in results]
        device = self.device
        arrays = [o.data for o in self.operands if o.is_read or continues]
        read = [x._history for x in (*arrays, *self._deferred.values()) if isinstance(x, Array)]
        if not self.is_resident and not continues:
            device.deliver(read)  # raises an earlier call's fault before anything changes
        written = [o.data._history for o in self._written if isinstance(o.data, Array)]
        in_place = any(operand.is_read for operand in self._written)
        with device.lock:
            memories = {o: _memory(device, o, self._written) for o in self.buffers}
            counted = self._count_on_device(read) if self._deferred else None
            launch = device.prepare(self.program, self.values, self.zeroed, (), counted)
            for view in self._views.cleared if self._views else ():
                _copier.zero(view)
            for operand in self._written:
                if operand.data is None and self._stays:
                    type_ = array_type(device, operand.shape, operand.element.dtype)
                    operand.data = Array(type_, memories[operand])
                    written.append(operand.data._history)
            if not self.is_resident:
                written.append(History())  # for the results that go to the host
            device.ledger.call(
                read, written, in_place, can_fault(launch), launch, list(memories.values()), ()
            )
            for copy, view in self._views.copied_back if self._views else ():
                device.forbid_plans()  # a plan takes the last launch for the call's own
                _copier.copy(copy, view)
            if not self.is_resident:
                self._read_back(memories)
        if not self.is_resident:
            device.deliver(written)
        return [operand.data for operand in self._results]

    def _read_back(self, memories: Mapping[Operand, Any]) -> None:
        """Downloads the results for the host, without harming the caller's data if that fails."""
        inputs = [operand.data for operand in self.operands if operand.kind is Kind.IN]
        arrived: dict[Operand, Any] = {}
        for operand in self._written:
            if not isinstance(operand.data, Array):
                direct = operand.can_be_filled_in_place(inputs)
                dtype = operand.element.dtype
                arrived[operand] = operand.data if direct else np.empty(operand.shape, dtype)
                self.device.download(memories[operand], host_values.as_bytes(arrived[operand]))
        for operand, result in arrived.items():
            if operand.data is None:
                operand.data = result
            elif isinstance(operand.data, np.ndarray) and operand.data is not result:
                records.copy_to(operand.data, result)

    def _prologue(self) -> deferred.Prologue:
        types = tuple((key, element_of(_element(x))) for key, x in self._deferred.items())
        return deferred.prologue(self.program, self.device.target, types)

    def _count_on_device(self, read: list[History]) -> Deferred:
        """Launches the kernel that works out the deferred arguments and the group counts.

        That kernel can fault, so its result's history is added to `read`.
        """
        prologue = self._prologue()
        operands = [
            Operand(key, key, Kind.IN, _element(array), (1,), array.reshape(1))
            for key, array in self._deferred.items()
        ]
        operands.append(Operand(deferred.RESULT, "", Kind.OUT, U32, (prologue.words,), None))
        (result,) = Call(prologue.program, self.values, operands).run()
        read.append(result._history)
        return Deferred(result._memory, prologue.offsets, prologue.counts_offset)


def _element(array: Array) -> Scalar | Struct:
    return records.element_argument(array.dtype)


def _sizes(leaves: Iterable[Any], values: LaunchValues) -> tuple[int, ...]:
    return tuple(leaf_value(leaf, values) for leaf in leaves)


def device_for(resident: list[Array]) -> Device:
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


def check_apart(written: list[Operand]) -> None:
    for first, second in combinations(written, 2):
        if may_overlap(first.data, second.data):
            raise ArgumentError(
                f"{first.label} and {second.label} are both written, so they must not overlap"
            )


def _check_sizes(
    program: Program, device: Device, values: LaunchValues, operands: list[Operand]
) -> None:
    limit = device.target.max_binding_bytes
    for operand in operands:
        count, size = operand.count, operand.size
        if size > limit or count > MAX_SIZE:
            span = next(b.span for b in program.kernel.buffers if b.slot == operand.slot)
            needs = f"{size:,} bytes, and {device} binds at most {limit:,}"
            needs = needs if size > limit else f"{count:,} elements, and the limit is {MAX_SIZE:,}"
            fix = "call it on slices, or use a device with a larger limit (`lanewise devices`)"
            raise error(Code.TARGET_LIMIT, f"{operand.label} takes {needs}", span, fix)
    for loop in () if program.is_scheduled else program.kernel.loops:
        check_extents(loop, values)


def _memory(device: Device, operand: Operand, written: list[Operand]) -> Any:
    data = operand.data
    if not isinstance(data, Array):
        if data is None or operand.kind is Kind.OUT:
            return device.allocate(operand.size)
        return device.upload(host_values.as_bytes(records.in_layout(data, operand.element.dtype)))
    if data.dtype != operand.element.dtype:
        return _converted(data, operand.element, operand.label)._memory
    if operand.kind is Kind.IN and any(data._shares_memory(other.data) for other in written):
        # Inputs are read as they were before the call.
        return device.duplicate(data._memory)
    return data._memory


def _apply(program: Program, arrays: Mapping[str, Array]) -> None:
    """Runs one of the compiler's element-wise programs on arrays of one axis, by slot."""
    operands = [
        Operand(slot, "a view", Kind.IN if slot == "x" else Kind.OUT, _element(x), x.shape, x)
        for slot, x in arrays.items()
    ]
    Call(program, {elementwise.COUNT: arrays["<out>"].size}, operands).run()


_copier = Copier(_apply)


def _converted(data: Array, to: Scalar | Struct, label: str, out: Array | None = None) -> Array:
    source, to = _element(data), records.element_argument(to.dtype)
    operands = [
        Operand("x", label, Kind.IN, source, data.shape, data),
        Operand("<out>", label, Kind.OUT, to, data.shape, out),
    ]
    known = {elementwise.COUNT: data.size}
    result: Array = Call(elementwise.conversion(source, to), known, operands).run()[0]
    return result

"""Runs a function on stand-ins, and records its calls in place of making them."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import nullcontext
from inspect import unwrap
from typing import Any, TypeAlias
from weakref import ref

import numpy as np

from lanewise.array import host_values
from lanewise.array import recorder as hook
from lanewise.array.creation import empty, zeros
from lanewise.array.device_array import Array, to_device
from lanewise.base.errors import ArgumentError
from lanewise.base.lru import LRU
from lanewise.calls import trees
from lanewise.calls.callables import Compiled
from lanewise.calls.staging import Allocation, Stage, allocation_of
from lanewise.calls.trees import comparable
from lanewise.graphs import struct_scalars
from lanewise.graphs.arguments import Arguments, Register, is_host_array, is_number
from lanewise.graphs.places import Derived
from lanewise.graphs.recording import Recording, Step, filled
from lanewise.graphs.snapshot import Snapshot
from lanewise.graphs.tracers import TracedArray, TracedScalar, changed_struct
from lanewise.ir.types import Struct
from lanewise.runtime.device import Device, entered

# The results of earlier launches: a new array, or the register and unit of time of an existing one.
Outcomes: TypeAlias = LRU[Hashable, Array | tuple[int, Any]]
_RESULT_VALUES = (type(None), bool, int, float, str, bytes, np.generic, np.dtype, type)
_FLOATS, _LARGEST_F16 = (float, np.floating), 65_504
_MAKE_DEVICE_ARRAYS = (unwrap(to_device), unwrap(empty), unwrap(zeros))


def _is_modest(value: Any) -> bool:
    return isinstance(value, _FLOATS) and abs(float(value)) <= _LARGEST_F16


class Recorder:
    """Records one run.

    Without a snapshot the recording serves only this call, so numbers need no stand-ins.
    """

    def __init__(
        self, device: Device, arguments: Arguments, snapshot: Snapshot | None, outcomes: Outcomes
    ) -> None:
        self.device, self.arguments = device, arguments
        self.recording, inputs = Recording(arguments.names), arguments.inputs
        self.on_host: set[int] = set()
        """The registers of the arrays that would be numpy's if the function were not fused."""
        self._on_device: set[int] = set()
        self.snapshot, self._outcomes = snapshot, outcomes
        self._stage = Stage(device)
        self._registers: list[Any] = []
        self._forms: list[Hashable] = []
        """For each register, everything about its value that staging a launch can depend on."""
        self._first_registers: dict[Allocation, int] = {}
        self._tracers: dict[int, Array] = {}
        self._versions: set[tuple[Any, Any]] = set()
        """Each decorated function that was used, with what it compiled to."""
        self.is_over = False
        self._inputs = [self._input(value) for value in inputs]
        self.on_host.update(k for k, value in enumerate(inputs) if type(value) is np.ndarray)
        self._on_device -= self.on_host

    def record(self, function: Callable[..., Any]) -> None:
        args, keywords = filled(self.arguments.tree, self._inputs)
        roots = [function, *self.arguments.objects]
        before = trees.mapped(id, (args, keywords))
        structs = list(filter(struct_scalars.is_struct, self.arguments.inputs))
        texts = list(map(struct_scalars.exact_text, structs))
        token = hook.active.set(self)
        try:
            with self.device, self.snapshot.taken(roots) if self.snapshot else nullcontext():
                self.recording.result = trees.mapped(self._result, function(*args, **keywords))
        finally:
            hook.active.reset(token)
            self.is_over = True
            self._stage.compared.clear()
            self._stage.launches.clear()  # a remembered outcome keeps the stage alive
        if texts != list(map(struct_scalars.exact_text, structs)):
            raise changed_struct()
        if trees.mapped(id, (args, keywords)) != before:
            raise ArgumentError(
                "a fused function cannot change a list or dict that it is given, since a replay "
                "would not; return the new values, or update the arrays in place, as in `x += 1`"
            )

    def kept(self) -> list[TracedArray]:
        """Lets go of the stand-ins for arrays, and gives those that something else still holds."""
        references = [ref(x) for x in self._tracers.values() if type(x) is TracedArray]
        self._tracers, self._inputs = {}, []
        return [tracer for reference in references if (tracer := reference()) is not None]

    def check_is_active(self) -> None:
        if hook.active.get() is not self:
            raise ArgumentError(
                "this value was made while a fused function was being recorded, and means nothing "
                "in another thread, or if that call did not run; return it from the function"
            )

    def call(
        self, function: Callable[..., Any], args: Sequence[Any], keywords: Mapping[str, Any]
    ) -> Any:
        self._check_device(entered.get()[-1])
        if self.snapshot and (names := {*struct_scalars.field_names((args, dict(keywords)))}):
            self.snapshot.watch_attributes(names)
        if isinstance(kernel := getattr(function, "_kernel", function), Compiled):
            args, keywords = struct_scalars.with_structs_opened(
                kernel, args, keywords, self._opened
            )
        args = tuple(map(self._argument, args))
        keywords = {name: self._argument(value) for name, value in keywords.items()}
        step = Step(self._template(function), args, keywords, launches=True)
        result = self._run(step)
        if function not in _MAKE_DEVICE_ARRAYS and self._on_device.isdisjoint(self._used(step)):
            made = range(step.first, len(self._registers))
            self.on_host.update(made)
            self._on_device.difference_update(made)
        return result

    def _opened(self, value: Any, type_: Struct, what: str) -> Any:
        if type(value) is not TracedScalar:
            return value
        numbers = self.compute(struct_scalars.numbers_of, value, type_, what)
        return struct_scalars.rebuilt(type_, iter(numbers.values()))

    def compute(self, function: Callable[..., Any], *args: Any) -> Any:
        return self._on_numbers(function, args, fixes=False)

    def forbid_replay(self) -> None:
        """The function used state that no snapshot sees, so its Python must run at every call."""
        if self.snapshot:
            self.snapshot.is_complete = False

    def fix(self, function: Callable[..., Any], *args: Any) -> Any:
        """Calls `function` for a plain value. The recording holds only while that is the same."""
        return self._on_numbers(function, args, fixes=True)

    def _on_numbers(self, function: Callable[..., Any], args: Sequence[Any], fixes: bool) -> Any:
        tracers = [x for x in args if type(x) in (TracedScalar, TracedArray)]
        current = next((x.recorder for x in tracers if not x.recorder.is_over), None)
        if current is None or current.snapshot is None:
            return function(*[x.value if type(x) is TracedScalar else x for x in args])
        templates = tuple(map(current._template, args))
        return current._run(Step(function, templates, {}, launches=False, fixes=fixes))

    def _run(self, step: Step) -> Any:
        self.check_is_active()
        if not step.launches:
            used = (self.recording.sources[x.number] for x in step.args if type(x) is Register)
            step.sources = frozenset[int]().union(*used)
        step.first = len(self._registers)
        try:
            result = self._remembered(step) if step.launches else self._staged_result(step)
        except Exception as problem:
            step.raised = type(problem)
            self.recording.steps.append(step)
            raise
        step.kinds = list(map(step.kind_of, trees.leaves(result)))
        traced = trees.mapped(lambda value: self._traced(value, step.sources), result)
        self.recording.steps.append(step)
        return result if step.fixes else traced

    def _staged_result(self, step: Step) -> Any:
        token = hook.active.set(None)
        try:
            with self._stage:
                return step.run(self._registers)
        finally:
            hook.active.reset(token)

    def _remembered(self, step: Step) -> Any:
        """Stages a launch, or reuses the outcome of an equal one, since staging is slow."""
        used = self._used(step)
        forms: list[Any] = [self._forms[register] for register in used]
        # For a kernel, the value of a float that fits every type makes no difference.
        if isinstance(step.function, Compiled):
            values = [self._registers[register] for register in used]
            forms = [type(x) if _is_modest(x) else f for x, f in zip(values, forms, strict=True)]
        key = self.device, step.key, *forms
        known = self._outcomes.find(key)
        if isinstance(known, tuple):
            register, time = known
            self._registers[register]._set_time(time)
            return self._registers[register]
        if known is not None:
            old, new = allocation_of(known), known._type.but(device=self._stage)
            return Array(new, Allocation(old.size, old.element), offset=known._offset)
        result = self._staged_result(step)
        given = trees.leaves((step.args, step.keywords))
        # Numpy arrays may be large, so a launch that takes one is not remembered.
        if type(result) is Array and np.ndarray not in map(type, given):
            if same := [register for register in used if self._registers[register] is result]:
                self._outcomes.get(key, lambda: (same[0], result._type.time))
            elif allocation_of(result) not in self._first_registers:
                twin = Array(result._type, result._memory, offset=result._offset)
                self._outcomes.get(key, lambda: twin)
        return result

    @staticmethod
    def _used(step: Step) -> list[int]:
        given = trees.leaves([*step.args, *step.keywords.values()])
        return [value.number for value in given if type(value) is Register]

    def _input(self, value: Any) -> Any:
        number = len(self._registers)
        stand_in = self._stage.stand_in(value, number)
        varies = is_number(value) or struct_scalars.is_struct(value)
        return self._traced(stand_in, frozenset([number] if varies else []))

    def _traced(self, value: Any, sources: frozenset[int]) -> Any:
        number = len(self._registers)
        self._registers.append(value)
        self.recording.sources.append(sources)
        if not isinstance(value, Array):
            self._forms.append(comparable(value))
            is_plain = value is None or self.snapshot is None
            return value if is_plain else TracedScalar(self, number, value)
        self._check_device(value.device.real if isinstance(value.device, Stage) else None)
        first = self._first_registers.setdefault(allocation_of(value), number)
        self._forms.append((value._type.but(device=self.device), value._offset, first))
        self._on_device.add(number)
        tracer = self._tracers.setdefault(id(value), TracedArray(self, number, value))
        tracer._set_time(value._type.time)
        return tracer

    def _argument(self, value: Any) -> Any:
        """Puts registers in an argument. A number gets one too, so runs can share a graph."""
        value = trees.mapped(self._template, value)
        if type(value) is Register or not is_number(value):
            return value
        register = len(self._registers)
        self._traced(value, frozenset([register]))
        self.recording.numbers[register] = value
        return Register(register)

    def _template(self, value: Any) -> Any:
        kind = type(value)
        if kind is TracedScalar and value.recorder.is_over:
            return value.value
        if kind is TracedScalar or kind is TracedArray:
            value.recorder.check_is_active()
            return Register(value.register)
        if kind is Array:
            return self._captured(value)
        if kind is str or is_number(value):
            return value
        if kind is np.void:
            return value.copy()  # it may be a view of an array
        if getattr(value, "_is_live", False):
            current = value._current()
            if self.snapshot and (value, current) not in self._versions:
                self._versions.add((value, current))
                self.snapshot.add(Derived(value._current))
            return current
        if isinstance(value, Device):
            return self._check_device(value)  # a call that names no device runs on the current one
        if not isinstance(value, Compiled) and is_host_array(value):
            is_plain = kind is np.ndarray  # which may be structured
            original = value if is_plain else host_values.with_times(value, "an array")
            self.recording.copied.append(original)
            value = original.copy()
            value.flags.writeable = False
        return value

    def _captured(self, array: Array) -> Register:
        self._check_device(array.device)
        captured = self.recording.captured
        register = next((k for k, known in captured.items() if known is array), None)
        if register is None:
            register = self._input(array).register
            # `self.x += 1` stores what the call returns, which must be the array itself.
            captured[register] = self._tracers[id(self._registers[register])] = array
        return Register(register)

    def _result(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            value = to_device(value)
        if not isinstance(value, (Array, *_RESULT_VALUES)):
            raise ArgumentError(
                "a fused function returns arrays, numbers, and tuples, lists and dicts of those, "
                f"not {type(value).__name__}"
            )
        return self._argument(value)

    def _check_device(self, other: Device | None) -> None:
        if other is not self.device:
            raise ArgumentError(
                f"a fused function runs wholly on {self.device}; inside it, name no other device, "
                "and use no array from one"
            )

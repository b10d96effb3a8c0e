"""Runs a function on stand-ins, and records its calls in place of making them."""

from collections.abc import Callable, Mapping, Sequence
from inspect import unwrap
from typing import Any
from weakref import ref

import numpy as np

from lanewise import host_values
from lanewise import recorder as hook
from lanewise.array import Array, to_device
from lanewise.creation import empty, zeros
from lanewise.graphs import trees
from lanewise.graphs.arguments import Register, is_host_array, is_number
from lanewise.graphs.recording import Recording, Step, WindowlessStage, filled, staged
from lanewise.graphs.snapshot import Snapshot
from lanewise.graphs.staging import Block, Stage
from lanewise.graphs.tracers import TracedArray, TracedScalar
from lanewise.ir.errors import ArgumentError
from lanewise.runtime.device import Device, entered

_RESULT_VALUES = (type(None), bool, int, float, str, bytes, np.generic, np.dtype, type)
_MAKE_DEVICE_ARRAYS = frozenset(map(unwrap, (to_device, empty, zeros)))


class Recorder:
    """Records one run.

    Without a snapshot the recording serves only this call, so numbers need no stand-ins.
    """

    def __init__(
        self, device: Device, names: list[str], inputs: Sequence[Any], snapshot: Snapshot | None
    ) -> None:
        self.device = device
        self.recording = Recording(names)
        self.on_host: set[int] = set()
        """The registers of the arrays that would be numpy's if the function were not fused."""
        self._snapshot = snapshot
        self._stage = WindowlessStage(device)
        self._blocks: dict[int, Block] = {}
        self._registers: list[Any] = []
        self._tracers: dict[int, Array] = {}
        self._versions: set[tuple[Any, Any]] = set()
        """Each decorated function that was used, with what it compiled to."""
        self._is_over = False
        self._inputs = [self._input(value) for value in inputs]
        self.on_host.update(k for k, value in enumerate(inputs) if type(value) is np.ndarray)

    def record(self, function: Callable[..., Any], args: Any, keywords: Any) -> None:
        """`args` and `keywords` have a register in place of each input."""
        args, keywords = filled((args, keywords), self._inputs)
        before = trees.mapped(id, (args, keywords))
        token = hook.active.set(self)
        try:
            with self.device:
                self.recording.result = trees.mapped(self._result, function(*args, **keywords))
        finally:
            hook.active.reset(token)
            self._is_over = True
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
        args, keywords = trees.mapped(self._template, (tuple(args), dict(keywords)))
        args = tuple(map(self._lifted, args))
        keywords = {name: self._lifted(value) for name, value in keywords.items()}
        step = Step(self._template(function), args, keywords, launches=True)
        result = self._run(step)
        if function not in _MAKE_DEVICE_ARRAYS and not self._has_device_arrays(step):
            self.on_host.update(range(step.first, len(self._registers)))
        return result

    def compute(self, function: Callable[..., Any], *args: Any) -> Any:
        return self._on_numbers(function, args, fixes=False)

    def fix(self, function: Callable[..., Any], *args: Any) -> Any:
        """The plain value. The recording then holds only for calls that give the same."""
        return self._on_numbers(function, args, fixes=True)

    def _on_numbers(self, function: Callable[..., Any], args: Sequence[Any], fixes: bool) -> Any:
        tracers = [x for x in args if type(x) in (TracedScalar, TracedArray)]
        current = next((x.recorder for x in tracers if not x.recorder._is_over), None)
        if current is None or current._snapshot is None:
            return function(*[x.value if type(x) is TracedScalar else x for x in args])
        templates = tuple(map(current._template, args))
        return current._run(Step(function, templates, {}, launches=False, fixes=fixes))

    def _run(self, step: Step) -> Any:
        self.check_is_active()
        if not step.launches:
            used = (self.recording.sources[x.number] for x in step.args if type(x) is Register)
            step.sources = frozenset[int]().union(*used)
        step.first = len(self._registers)
        token = hook.active.set(None)
        try:
            with self._stage:
                result = step.run(self._registers)
        except Exception as problem:
            step.raised = type(problem)
            self.recording.steps.append(step)
            raise
        finally:
            hook.active.reset(token)
        step.kinds = list(map(step.kind_of, trees.leaves(result)))
        traced = trees.mapped(lambda value: self._traced(value, step.sources), result)
        self.recording.steps.append(step)
        return result if step.fixes else traced

    def _has_device_arrays(self, step: Step) -> bool:
        return any(
            type(x) is Register
            and x.number not in self.on_host
            and type(self._registers[x.number]) is Array
            for x in trees.leaves((step.args, step.keywords))
        )

    def _input(self, value: Any) -> Any:
        number = len(self._registers)
        stand_in = staged(self._stage, value, number, "", self._blocks)
        return self._traced(stand_in, frozenset([number] if is_number(value) else []))

    def _traced(self, value: Any, sources: frozenset[int]) -> Any:
        number = len(self._registers)
        self._registers.append(value)
        self.recording.sources.append(sources)
        if not isinstance(value, Array):
            is_plain = value is None or self._snapshot is None
            return value if is_plain else TracedScalar(self, number, value)
        self._check_device(value.device.real if isinstance(value.device, Stage) else None)
        return self._tracers.setdefault(id(value), TracedArray(self, number, value))

    def _lifted(self, value: Any) -> Any:
        """A register for a number, so that a run with another number can share the graph."""
        if not is_number(value):
            return value
        register = len(self._registers)
        self._input(value)
        self.recording.numbers[register] = value
        return Register(register)

    def _template(self, value: Any) -> Any:
        kind = type(value)
        if kind is TracedScalar and value.recorder._is_over:
            return value.value
        if kind is TracedScalar or kind is TracedArray:
            value.recorder.check_is_active()
            return Register(value.register)
        if kind is Array:
            return self._captured(value)
        if getattr(value, "_is_live", False):
            current = value._current()
            if self._snapshot and (value, current) not in self._versions:
                self._versions.add((value, current))
                self._snapshot.expect(value._current, current)
            return current
        if isinstance(value, Device):
            return self._check_device(value)  # a call that names no device runs on the current one
        if is_host_array(value):
            is_plain = kind is np.ndarray
            value = (value if is_plain else host_values.as_ndarray(value, "an array")).copy()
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
        return self._lifted(self._template(value))

    def _check_device(self, other: Device | None) -> None:
        if other is not self.device:
            raise ArgumentError(
                f"a fused function runs wholly on {self.device}; inside it, name no other device, "
                "and use no array from one"
            )

"""Records the calls that a function makes, in a form that serves any sizes and scalars."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np

from lanewise import host_values
from lanewise import recorder as hook
from lanewise.array import Array, to_device
from lanewise.callables import Compiled
from lanewise.graphs import trees
from lanewise.graphs.arguments import Register, is_host_array, is_number
from lanewise.graphs.staging import Block, Launch, Stage
from lanewise.graphs.tracers import TracedArray, TracedScalar
from lanewise.ir.errors import ArgumentError
from lanewise.ir.types import from_dtype
from lanewise.runtime.device import Device, entered

_RESULT_VALUES = (type(None), bool, int, float, str, bytes, np.generic, np.dtype, type)


@dataclass(eq=False, slots=True)
class Step:
    function: Callable[..., Any]
    args: Sequence[Any]
    keywords: Mapping[str, Any]
    launches: bool
    """Otherwise it works on numbers."""
    first: int = 0
    """The register of its first result."""
    kinds: list[Any] = field(default_factory=list)
    """What each result was. A recording holds only while they stay so."""
    fixes: bool = False
    """Python saw the value, so that counts as its kind."""
    sources: frozenset[int] = frozenset()
    """The scalar inputs that it follows from."""
    raised: type[Exception] | None = None
    """What it raised, and the function caught."""

    def run(self, registers: list[Any]) -> Any:
        args, keywords = filled((self.args, self.keywords), registers)
        return self.function(*args, **keywords)

    def kind_of(self, result: Any) -> Any:
        if isinstance(result, Array):
            return result.dtype, result.ndim
        return (type(result), repr(result)) if self.fixes else type(result)

    def repeat(self, registers: list[Any]) -> bool:
        """Fills its registers, and says whether the recording still holds."""
        try:
            results = self.fill(registers)
        except Exception as problem:  # recording again lets the function catch it, or not
            return type(problem) is self.raised
        return not self.raised and list(map(self.kind_of, results)) == self.kinds

    def fill(self, registers: list[Any]) -> list[Any]:
        results = list(trees.leaves(self.run(registers)))
        registers[self.first : self.first + len(results)] = results
        return results


def filled(tree: Any, registers: Sequence[Any]) -> Any:
    return trees.mapped(lambda x: registers[x.number] if type(x) is Register else x, tree)


@dataclass(eq=False)
class Recording:
    names: list[str]
    """Of the inputs, which fill the first registers."""
    captured: dict[int, Array] = field(default_factory=dict)
    """The device arrays that the function found elsewhere, by register."""
    steps: list[Step] = field(default_factory=list)
    sources: list[frozenset[int]] = field(default_factory=list)
    """For each register, the scalar inputs that it follows from."""
    result: Any = None
    pinned: set[int] = field(default_factory=set)
    """The scalar inputs that decide a size, a type or a `Const`."""

    def registers(self, inputs: Sequence[Any]) -> list[Any]:
        registers = [*inputs, *[None] * (len(self.sources) - len(inputs))]
        for number, array in self.captured.items():
            registers[number] = array
        return registers

    def stage(self, stage: Stage, inputs: Sequence[Any], bakes_literals: bool) -> list[Any] | None:
        """Makes the calls there. Gives the registers, or None if the recording does not hold."""
        blocks: dict[int, Block] = {}
        registers = [
            _staged(stage, value, number, self.name_of(number), blocks)
            for number, value in enumerate(self.registers(inputs))
        ]
        with stage:
            for step in self.steps:
                if not step.repeat(registers):
                    return None
                if step.launches:
                    self._note_scalars(step, stage, registers, bakes_literals)
        stage.close()
        return registers

    def name_of(self, register: int) -> str:
        return self.names[register] if register < len(self.names) else "captured"

    def _note_scalars(self, step: Step, stage: Stage, registers: list[Any], bakes: bool) -> None:
        given: Mapping[Any, Any] = {**dict(enumerate(step.args)), **step.keywords}
        compiled = step.function
        if isinstance(compiled, Compiled) and stage.can_be_planned and not step.raised:
            given = {**dict(zip(compiled._parameters, step.args, strict=False)), **step.keywords}
            launch = stage.launches[-1]
            launch.label = _label(launch, given.get("op"))
            for name in compiled._free_scalars(launch.program, filled(given, registers)):
                value = given.get(name)
                if type(value) is not Register:
                    launch.literals.update([name] * bakes)
                elif not isinstance(registers[value.number], Array) and self.sources[value.number]:
                    launch.varying[name] = value.number
                    given = {key: other for key, other in given.items() if key != name}
        for value in trees.leaves(given):
            self.pinned |= self.sources[value.number] if type(value) is Register else set()


def _label(launch: Launch, op: Any) -> str:
    """The array library has one function for all that convert, and it takes the operation."""
    if launch.label not in ("unary", "binary") or op is None:
        return launch.label
    return str(getattr(op, "__name__", op)).replace("positive", "astype")


def memory_of(array: Array | np.ndarray[Any, Any]) -> int:
    return id(array._memory if isinstance(array, Array) else array)


def _staged(stage: Stage, value: Any, register: int, name: str, blocks: dict[int, Block]) -> Any:
    if not isinstance(value, Array | np.ndarray):
        return value
    element = from_dtype(value.dtype)
    assert element is not None
    new = Block(prod(value.shape) * element.bits // 8, element, name, register)
    return Array(stage, blocks.setdefault(memory_of(value), new), value.shape, element.dtype)


class Recorder:
    def __init__(self, device: Device, names: list[str], inputs: Sequence[Any]) -> None:
        self.device = device
        self._recording = Recording(names)
        self._stage = Stage(device)
        self._blocks: dict[int, Block] = {}
        self._registers: list[Any] = []
        self._tracers: dict[int, Array] = {}
        self._inputs = [self._input(value) for value in inputs]

    def record(self, function: Callable[..., Any], args: Any, keywords: Any) -> Recording:
        """`args` and `keywords` have a register in place of each input."""
        args, keywords = filled((args, keywords), self._inputs)
        before = trees.mapped(id, (args, keywords))
        token = hook.active.set(self)
        try:
            with self.device:
                self._recording.result = trees.mapped(self._result, function(*args, **keywords))
        finally:
            hook.active.reset(token)
        if trees.mapped(id, (args, keywords)) != before:
            raise ArgumentError(
                "a fused function cannot change a list or dict that it is given, since a replay "
                "would not; return the new values, or update the arrays in place, as in `x += 1`"
            )
        return self._recording

    def check_is_active(self) -> None:
        if hook.active.get() is not self:
            raise ArgumentError(
                "this value was made while a fused function was being recorded, and means nothing "
                "outside that call or its thread; return it from the function"
            )

    def call(
        self, function: Callable[..., Any], args: Sequence[Any], keywords: Mapping[str, Any]
    ) -> Any:
        self._check_device(entered.get()[-1])
        args, keywords = trees.mapped(self._template, (tuple(args), dict(keywords)))
        return self._run(Step(function, args, keywords, launches=True))

    def compute(self, function: Callable[..., Any], *args: Any) -> Any:
        if not any(type(value) in (TracedScalar, TracedArray) for value in args):
            return function(*args)
        return self._run(Step(function, tuple(map(self._template, args)), {}, launches=False))

    def fix(self, function: Callable[..., Any], *args: Any) -> Any:
        """The plain value. The recording then holds only for calls that give the same."""
        templates = tuple(map(self._template, args))
        return self._run(Step(function, templates, {}, launches=False, fixes=True))

    def _run(self, step: Step) -> Any:
        self.check_is_active()
        if not step.launches:
            used = (self._recording.sources[x.number] for x in step.args if type(x) is Register)
            step.sources = frozenset[int]().union(*used)
        step.first = len(self._registers)
        self._recording.steps.append(step)
        token = hook.active.set(None)
        try:
            with self._stage:
                result = step.run(self._registers)
        except Exception as problem:
            step.raised = type(problem)
            raise
        finally:
            hook.active.reset(token)
        step.kinds = list(map(step.kind_of, trees.leaves(result)))
        traced = trees.mapped(lambda value: self._traced(value, step.sources), result)
        return result if step.fixes else traced

    def _input(self, value: Any) -> Any:
        number = len(self._registers)
        staged = _staged(self._stage, value, number, "", self._blocks)
        return self._traced(staged, frozenset([number] if is_number(value) else []))

    def _traced(self, value: Any, sources: frozenset[int]) -> Any:
        number = len(self._registers)
        self._registers.append(value)
        self._recording.sources.append(sources)
        if not isinstance(value, Array):
            return None if value is None else TracedScalar(self, number, value)
        self._check_device(value.device.real if isinstance(value.device, Stage) else None)
        return self._tracers.setdefault(id(value), TracedArray(self, number, value))

    def _template(self, value: Any) -> Any:
        if type(value) is Array:
            self._check_device(value.device)
            captured = self._recording.captured
            if not any(value is known for known in captured.values()):
                register = self._input(value).register
                # `self.x += 1` stores what the call returns, which must be the array itself.
                captured[register] = self._tracers[id(self._registers[register])] = value
            return Register(next(k for k, known in captured.items() if known is value))
        if type(value) in (TracedScalar, TracedArray):
            value.recorder.check_is_active()
            return Register(value.register)
        if isinstance(value, Device):
            return self._check_device(value)  # a call that names no device runs on the current one
        if is_host_array(value):
            is_plain = type(value) is np.ndarray
            value = (value if is_plain else host_values.as_ndarray(value, "an array")).copy()
            value.flags.writeable = False
        return value

    def _result(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            value = to_device(value)
        if not isinstance(value, (Array, *_RESULT_VALUES)):
            raise ArgumentError(
                "a fused function returns arrays, numbers, and tuples, lists and dicts of those, "
                f"not {type(value).__name__}"
            )
        return self._template(value)

    def _check_device(self, other: Device | None) -> None:
        if other is not self.device:
            raise ArgumentError(
                f"a fused function runs wholly on {self.device}; inside it, name no other device, "
                "and use no array from one"
            )

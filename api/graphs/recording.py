"""The calls that a function made, in a form that serves any sizes and scalars."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from lanewise.array.device_array import Array
from lanewise.calls import trees
from lanewise.calls.callables import Compiled
from lanewise.calls.staging import Stage, StagedLaunch
from lanewise.calls.trees import comparable
from lanewise.frontend.values.kinds import TypeVariable
from lanewise.graphs.arguments import Register
from lanewise.graphs.struct_scalars import by_key, exact_text
from lanewise.ir.headings import Kind
from lanewise.ir.types import scalars_in


@dataclass(eq=False, slots=True)
class Step:
    """One recorded call, with a `Register` for each argument that may vary."""

    function: Callable[..., Any]
    args: Sequence[Any]
    keywords: Mapping[str, Any]
    launches: bool
    """Whether the call works on arrays. If not, it only computes with numbers."""
    first: int = 0
    """The register of its first result."""
    kinds: list[Any] = field(default_factory=list)
    """The `kind_of` each result. The recording holds only while these stay the same."""
    fixes: bool = False
    """Whether Python saw the result's value, so that a replay must give the same value."""
    sources: frozenset[int] = frozenset()
    """The scalar inputs that the result depends on."""
    raised: type[Exception] | None = None
    """The type of the exception that the call raised, if any."""
    key: Hashable = None
    """Equal for steps that make the same call on the same registers."""

    def __post_init__(self) -> None:
        values = map(comparable, (*self.args, *self.keywords.values()))
        self.key = self.function, *self.keywords, *values

    def run(self, registers: list[Any]) -> Any:
        args, keywords = filled((self.args, self.keywords), registers)
        return self.function(*args, **keywords)

    def kind_of(self, result: Any) -> Any:
        if isinstance(result, Array):
            return result.dtype, result.ndim, result._type.time
        return (type(result), exact_text(result)) if self.fixes else type(result)

    def repeat(self, registers: list[Any]) -> bool:
        """Makes the call again, stores its results, and says whether the recording still holds."""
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
    """The steps of one run of a function."""

    names: list[str]
    """The names of the inputs, which fill the first registers."""
    captured: dict[int, Array] = field(default_factory=dict)
    """The device arrays that the function found elsewhere, by register."""
    numbers: dict[int, Any] = field(default_factory=dict)
    """The numbers that the function passed to a launch or returned, by register."""
    copied: list[np.ndarray[Any, Any]] = field(default_factory=list)
    """The numpy arrays that the function found or made. The steps hold copies of them."""
    steps: list[Step] = field(default_factory=list)
    sources: list[frozenset[int]] = field(default_factory=list)
    """For each register, the scalar inputs that its value depends on."""
    result: Any = None
    pinned: set[int] = field(default_factory=set)
    """The scalar inputs that decide a size, a type or a `Const`."""

    def registers(self, inputs: Sequence[Any]) -> list[Any]:
        registers = [*inputs, *[None] * (len(self.sources) - len(inputs))]
        self.put_captures(registers)
        return registers

    def put_captures(self, registers: list[Any]) -> None:
        for register, value in (self.captured | self.numbers).items():
            registers[register] = value

    @cached_property
    def numbers_as_text(self) -> str:
        """The numbers as text to compare, in which 0.0 differs from -0.0 and NaN equals itself."""
        return repr(self.numbers)

    def structure(self) -> Hashable:
        """All that its graphs depend on, except the inputs, sizes, and values of `numbers`."""
        steps = [(step.key, step.raised, *step.kinds) for step in self.steps]
        captured = [(k, array.dtype, array._type.time) for k, array in self.captured.items()]
        return *steps, comparable(self.result), *captured, *map(type, self.numbers.values())

    def stage(self, stage: Stage, inputs: Sequence[Any], bakes_literals: bool) -> list[Any] | None:
        """Repeats the recorded calls on `stage`. Gives the registers, or None if a step differs."""
        registers = [
            stage.stand_in(value, number, self.name_of(number))
            for number, value in enumerate(self.registers(inputs))
        ]
        with stage:
            for step in self.steps:
                first = len(stage.launches)
                if not step.repeat(registers):
                    return None
                if step.launches:
                    self._note_scalars(step, stage, first, registers, bakes_literals)
        stage.close()
        return registers

    def name_of(self, register: int) -> str:
        return self.names[register] if register < len(self.names) else "captured"

    def _note_scalars(
        self, step: Step, stage: Stage, first: int, registers: list[Any], bakes: bool
    ) -> None:
        """`first` is the position in `stage` of the first launch that the step made."""
        given: Mapping[Any, Any] = {**dict(enumerate(step.args)), **step.keywords}
        compiled = step.function
        if isinstance(compiled, Compiled) and stage.can_be_planned and not step.raised:
            given = {
                **dict(zip(compiled._interface.parameters, step.args, strict=False)),
                **step.keywords,
            }
            # Copies that change an array's layout may stand on both sides of a kernel's launch.
            own = [x for x in stage.launches[first:] if x.program.name == compiled.__name__]
            launch = (own or stage.launches)[-1]
            launch.label = _label(launch, given.get("op"))
            free = [*compiled._interface.free_scalars(launch.program, filled(given, registers))]
            given = _taken_apart(compiled, given)
            keys = {a.key for a in launch.program.kernel.arguments} - launch.program.size_keys
            for name in free + [key for key in given if "." in key and key in keys]:
                value = given.get(name)
                if type(value) is not Register or (bakes and value.number in self.numbers):
                    launch.literals.update([name] if bakes else [])
                    given = {key: other for key, other in given.items() if key != name}
                elif not isinstance(registers[value.number], Array) and self.sources[value.number]:
                    launch.varying[name] = value.number
                    given = {key: other for key, other in given.items() if key != name}
        for value in trees.leaves(given):
            self.pinned |= self.sources[value.number] if type(value) is Register else set()


def _taken_apart(compiled: Compiled, given: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments, with each number inside a struct or the like under a key such as `s.dt`."""
    found = dict(given)
    for p in compiled._interface.parameters.values():
        is_generic = any(isinstance(x, TypeVariable) for x in scalars_in(p.type))
        if p.kind is Kind.SCALAR and p.name in given and not is_generic:
            found.update(by_key(p.name, p.type, found.pop(p.name)))
    return found


def _label(launch: StagedLaunch, op: Any) -> str:
    """Names a launch. The array library's `unary` and `binary` are named after their operation."""
    if launch.label not in ("unary", "binary") or op is None:
        return launch.label
    return str(getattr(op, "__name__", op)).replace("positive", "astype")

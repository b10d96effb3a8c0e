"""Lets code that looks at sizes and strides, as derivatives do, run inside a fused function."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any
from weakref import ref

from lanewise.array.array_types import ArrayType
from lanewise.array.device_array import Array
from lanewise.calls import trees
from lanewise.calls.callables import Compiled
from lanewise.calls.staging import Allocation, allocation_of, memory_key
from lanewise.graphs.tracers import TracedArray, TracedScalar, _Origin
from lanewise.graphs.tracing import Recorder
from lanewise.runtime.faults import History


class Sized:
    """Passes calls on to a recorder, and shows their arrays as plain ones with no contents.

    Those can be viewed and compared like any other. In return, the recording holds only for arrays
    that lie exactly as these do.
    """

    def __init__(self, recorder: Recorder) -> None:
        self.fusing = recorder
        self._traced: dict[tuple[Allocation, ArrayType, int], Array] = {}
        """The recorder's own array for each way of viewing a memory."""
        self._first: dict[Allocation, tuple[Array, int, History]] = {}
        """For each memory, one such array with its offset, and the history that its views share."""
        self._shown: list[ref[Array]] = []

    def expose(self, array: Any, writes: bool) -> None:
        self.fusing.expose(array, writes)

    def forbid_replay(self) -> None:
        self.fusing.forbid_replay()

    def compute(self, function: Callable[..., Any], *args: Any) -> Any:
        return self.fusing.compute(function, *map(self.traced, args))

    def call(
        self, function: Callable[..., Any], args: Sequence[Any], keywords: Mapping[str, Any]
    ) -> Any:
        given = self.adopted(function, (tuple(args), dict(keywords)))
        arrays = {id(self.traced(x)): x for x in trees.leaves(given) if type(x) is Array}
        result = self.fusing.call(function, *trees.mapped(self.traced, given))
        return trees.mapped(lambda x: arrays[id(x)] if id(x) in arrays else self._plain(x), result)

    def adopted(self, function: Any, values: Any) -> Any:
        """With plain arrays. Only for a kernel or the user's own function may the numbers vary."""
        varies = function is None or isinstance(function, Compiled)
        return trees.mapped(self._plain if varies else self._fixed, values)

    def _fixed(self, value: Any) -> Any:
        return value.fixed() if type(value) is TracedScalar else self._plain(value)

    def _plain(self, value: Any) -> Any:
        if not isinstance(value, Array) or isinstance(value._memory, Allocation):
            return value
        staged = self.fusing._registers[self.fusing._template(value).number]
        block, type_ = allocation_of(staged), staged._type.but(device=self.fusing.device)
        self._traced.setdefault((block, type_, staged._offset), value)
        *_, history = self._first.setdefault(block, (value, staged._offset, History()))
        self._shown.append(ref(plain := Array(type_, block, history, staged._offset)))
        return plain

    def traced(self, value: Any) -> Any:
        """The recorder's own array for a plain one."""
        if type(value) is not Array or not isinstance(value._memory, Allocation):
            return value
        key = value._memory, value._type, value._offset
        if key not in self._traced:
            base, offset, _ = self._first[value._memory]
            place = value._type, value._offset - offset
            self._traced[key] = self.fusing.call(_viewed, (base, place), {})
        return self._traced[key]

    def close(self) -> None:
        """Ties the recording to these layouts, and hands it the arrays that the function kept."""
        self.fusing.fix(_layouts, *self._traced.values())
        for plain in (x for reference in self._shown if (x := reference()) is not None):
            register = self.fusing._template(self.traced(plain)).number
            plain._type = self.fusing._registers[register]._type
            plain._memory, plain.__class__ = _Origin(self.fusing, register), TracedArray
            self.fusing._tracers[id(plain)] = plain


def _viewed(base: Array, place: tuple[ArrayType, int]) -> Array:
    type_, distance = place
    return base._moved(type_.but(device=base._type.device), distance)


def _layouts(*arrays: Array) -> str:
    """How the arrays lie, each in relation to the first that has its memory."""
    firsts: dict[int, tuple[int, int]] = {}
    found = []
    for position, array in enumerate(arrays):
        first, offset = firsts.setdefault(memory_key(array), (position, array._offset))
        found.append((array._type.shape, array._type.layout, first, array._offset - offset))
    return repr(found)

"""Repeats the launches that a function made, without running the function again.

It suits a function whose launches depend only on the forms of its arguments, as those of
`lanewise.ops` do. One that moves data to or from the host is simply called every time.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import wraps
from typing import Any, TypeVar, cast

from lanewise.array.device_array import Array
from lanewise.array.recorder import recorded
from lanewise.runtime.device import Device, Launch, Tape, can_fault, entered
from lanewise.runtime.faults import History

F = TypeVar("F", bound=Callable[..., Any])

_MOST_REPLAYS = 256
_PLAIN = (type(None), bool, int, str, type)


class _Replay:
    def __init__(self, tape: Tape, results: Sequence[Array], is_tuple: bool) -> None:
        self._sizes = tape.sizes
        self._results = [(tape.slots[id(x._memory)], x.shape, x.dtype) for x in results]
        self._is_tuple = is_tuple
        self._can_fault = any(can_fault(launch) for launch, _, _ in tape.launches)
        first: dict[int, int] = {}
        last: dict[int, int] = {}
        for position, (_, slots, _) in enumerate(tape.launches):
            for slot in slots:
                first.setdefault(slot, position)
                last[slot] = position
        for slot, _, _ in self._results:
            last.pop(slot, None)
        self._unused = [
            slot for slot, _, _ in self._results if slot not in first and slot in tape.sizes
        ]
        # Memory is taken just before its first use, and given back after its last.
        self._steps: list[tuple[list[int], Launch, Sequence[int], Sequence[Any], list[int]]] = [
            (
                [slot for slot in tape.sizes if first.get(slot) == position],
                *step,
                [slot for slot in tape.sizes if last.get(slot) == position],
            )
            for position, step in enumerate(tape.launches)
        ]

    def run(self, device: Device, arrays: Sequence[Array]) -> Any:
        histories = {slot: History() for slot, _, _ in self._results}
        read, written = [array._history for array in arrays], list(histories.values())
        memories = device.ledger.call(
            read, written, False, self._can_fault, self._launch, device, arrays
        )
        results = [
            Array(device, memories[slot], shape, dtype, histories[slot])
            for slot, shape, dtype in self._results
        ]
        return tuple(results) if self._is_tuple else results[0]

    def _launch(self, device: Device, arrays: Sequence[Array]) -> dict[int, Any]:
        memories = {slot: array._memory for slot, array in enumerate(arrays)}
        for slot in self._unused:
            memories[slot] = device.allocate(self._sizes[slot])
        for new, launch, slots, scalars, done in self._steps:
            for slot in new:
                memories[slot] = device.allocate(self._sizes[slot])
            launch([memories[slot] for slot in slots], scalars)
            for slot in done:
                del memories[slot]
        return memories


def replayed(function: F) -> F:
    replays: dict[Hashable, _Replay] = {}

    @wraps(function)
    def call(*args: Any, **keywords: Any) -> Any:
        values = (*args, *keywords.values())
        arrays = [value for value in values if type(value) is Array]
        if not arrays or not all(type(v) is Array or type(v) in _PLAIN for v in values):
            return function(*args, **keywords)
        device, chosen = arrays[0].device, entered.get()
        identities = [id(array._memory) for array in arrays]
        forms = [v._form if type(v) is Array else (type(v), v) for v in values]
        key: Any = (*keywords, *forms, *map(identities.index, identities))
        with device.lock:
            if device.tape or (chosen and chosen[-1] is not device):
                return function(*args, **keywords)
            if replay := replays.get(key):
                return replay.run(device, arrays)
            tape = Tape(
                {identity: identities.index(identity) for identity in identities}, len(arrays)
            )
            try:
                device.tape = tape
                result = function(*args, **keywords)
            finally:
                device.tape = None
        results = result if type(result) is tuple else (result,)
        is_new = all(
            type(x) is Array and tape.slots.get(id(x._memory)) in tape.sizes for x in results
        )
        if tape.launches and tape.is_whole and is_new:
            if len(replays) >= _MOST_REPLAYS:
                replays.clear()
            replays[key] = _Replay(tape, results, type(result) is tuple)
        return result

    return recorded(cast("F", call))

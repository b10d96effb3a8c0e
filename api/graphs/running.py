"""Runs a graph on a call's arguments, uploading and downloading those that are on the host."""

from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np

from lanewise.array import host_values, records
from lanewise.array.device_array import Array, may_overlap, to_device
from lanewise.base.errors import ArgumentError
from lanewise.calls import trees
from lanewise.calls.execution import check_writable
from lanewise.graphs.arguments import Arguments
from lanewise.graphs.graph import Graph
from lanewise.graphs.recording import Recording


def run(
    graph: Graph,
    recording: Recording,
    registers: list[Any],
    arguments: Arguments,
    on_launched: Callable[[], None],
) -> Any:
    """Runs `graph`, and gives the function's result.

    `on_launched` is called once the registers hold the results, before any fault is raised.
    """
    inputs = arguments.inputs
    on_host = {k: x for k, x in enumerate(inputs) if type(x) is np.ndarray}
    stays = bool(recording.captured) or Array in map(type, inputs)
    if on_host or not stays:
        written = [block.register for block in graph._written if block.register in on_host]
        _check_writes(written, on_host, recording, arguments)
        return _through_host(graph, registers, on_host, written, stays, on_launched)
    graph._run(registers)
    on_launched()
    return graph._result(registers)


def _check_writes(
    written: list[int], on_host: dict[int, Any], recording: Recording, arguments: Arguments
) -> None:
    names = [f"`{name}`" for name in recording.names]
    for number in written:
        array = on_host[number]
        if number in arguments.converted:
            _check_is_view(array, arguments.converted[number], names[number])
        check_writable(array, names[number])
        if any(may_overlap(array, other) for other in recording.copied):
            raise ArgumentError(
                f"{names[number]} is written, and overlaps a numpy array that the function "
                "captures; use only the argument, or pass a copy"
            )
    for a, b in combinations(on_host, 2):
        apart = on_host[a] is on_host[b] or (a not in written and b not in written)
        if not apart and may_overlap(on_host[a], on_host[b]):
            raise ArgumentError(
                f"{names[a]} and {names[b]} overlap, and one is written; pass a copy"
            )


def _through_host(
    graph: Graph,
    registers: list[Any],
    on_host: dict[int, Any],
    written: list[int],
    stays: bool,
    on_launched: Callable[[], None],
) -> Any:
    """Runs `graph` with uploads and downloads. The caller's arrays are updated only at the end."""
    device = graph._device
    if written or not stays:
        with device.lock:
            device.deliver()  # raises an earlier call's fault before this one changes anything
    uploaded: dict[int, Array] = {}
    for number, array in on_host.items():
        if id(array) not in uploaded:
            uploaded[id(array)] = to_device(array, device)
        registers[number] = uploaded[id(array)]
    graph._run(registers)
    on_launched()
    result = graph._result(registers)
    if stays and not written:
        return result

    callers = {id(registers[number]): array for number, array in on_host.items()}
    updated = {number: registers[number]._fetch() for number in written}

    def returned(value: Any) -> Any:
        if type(value) is not Array:
            return value
        if id(value) not in callers:
            callers[id(value)] = value if stays else value._fetch()[()]
        return callers[id(value)]

    result = trees.mapped(returned, result)
    for number, data in updated.items():
        array = on_host[number]
        records.copy_to(array if array.dtype.names else host_values.as_ndarray(array, "it"), data)
    with device.lock:
        device.deliver()
    return result


def _check_is_view(array: np.ndarray[Any, Any], given: Any, what: str) -> None:
    """Refuses a written argument that converts to a copy, since the write would be lost."""
    is_view = array.flags.writeable and np.may_share_memory(
        array, host_values.as_ndarray(given, what)
    )
    if array.size and not is_view and not isinstance(given, np.ndarray):
        raise ArgumentError(
            f"{what} is written, but this {type(given).__name__} gives no writable view of its "
            "data; pass `np.array(...)` of it, or return the new values"
        )

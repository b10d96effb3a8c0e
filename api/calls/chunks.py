"""Runs an element-wise call in pieces, when an array is too large for one binding."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from lanewise.array import records
from lanewise.array.creation import empty
from lanewise.array.device_array import Array
from lanewise.base.errors import DeviceError, KernelError
from lanewise.calls.execution import Call, Operand, check_apart
from lanewise.ir.headings import Kind
from lanewise.ir.types import MAX_SIZE, Lanes
from lanewise.programs import elementwise
from lanewise.programs.driver import Program
from lanewise.runtime.device import WINDOW_ALIGNMENT, Device


def run_in_chunks(
    program: Program,
    known: Mapping[str, Any],
    operands: Sequence[Operand],
    broadcast: Sequence[Operand],
    device: Device,
    resident: bool,
) -> list[Any]:
    """Gives the outputs. Each chunk gets its part of `operands`, and the whole of `broadcast`."""
    count = known[elementwise.COUNT]
    outputs = [operand for operand in operands if operand.kind is Kind.OUT]
    check_apart(outputs)
    widest = max(operand.size // count for operand in operands)
    step = min(device.target.max_binding_bytes // widest, MAX_SIZE // 4) & -WINDOW_ALIGNMENT
    inputs = [o.data for o in (*operands, *broadcast) if o.kind is Kind.IN]
    wholes = [_result(o, inputs, device, resident) if o in outputs else o.data for o in operands]
    if not all(
        isinstance(whole, Array) for o, whole in zip(operands, wholes, strict=True) if o in outputs
    ):
        # An earlier call's fault is raised before this one changes anything.
        read = (operand.data for operand in (*operands, *broadcast) if operand.is_read)
        device.deliver(array._history for array in read if isinstance(array, Array))
    fault = None
    for first in range(0, count, step):
        length = min(step, count - first)
        parts, windows = [], list[tuple[Array, Array]]()
        for operand, whole in zip(operands, wholes, strict=True):
            assert whole is not None
            each = prod(operand.shape) // count
            data = _part(whole, first * each, length * each, windows)
            parts.append(replace(operand, shape=data.shape, data=data))
        here = {**known, elementwise.COUNT: length, elementwise.FIRST: first}
        try:
            Call(program, here, [*parts, *map(replace, broadcast)], device=device).run(first > 0)
        except KernelError as problem:
            fault = fault or problem  # the rest is still written, as in an unchunked call
    results = []
    for operand, whole in zip(operands, wholes, strict=True):
        if operand in outputs:
            if isinstance(operand.data, np.ndarray) and whole is not operand.data:
                records.copy_to(operand.data, np.asarray(whole))
            results.append(whole if operand.data is None else operand.data)
    if fault:
        raise fault
    return results


def _result(operand: Operand, inputs: list[Any], device: Device, resident: bool) -> Lanes | Array:
    data, dtype = operand.data, operand.element.dtype
    if isinstance(data, Array):
        return data
    if data is None and resident:
        return empty(operand.shape, dtype, device)
    if data is not None and operand.can_be_filled_in_place(inputs):
        return data
    try:
        return np.empty(operand.shape, dtype)
    except (MemoryError, ValueError):
        raise DeviceError(f"the host has no memory for {operand.size:,} bytes") from None


def _part(
    whole: Lanes | Array, first: int, length: int, windows: list[tuple[Array, Array]]
) -> Lanes | Array:
    if not isinstance(whole, Array):
        flat = whole.reshape(-1) if whole.flags.c_contiguous else whole.flat
        return flat[first : first + length]
    # An array that is both input and output gets one window, so that the call sees the overlap.
    window = next((part for array, part in windows if array._shares_memory(whole)), None)
    if window is None:
        windows.append((whole, window := whole._window(first, length)))
    return window._view((length,), whole.dtype)

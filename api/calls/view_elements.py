"""Element-wise calls with views among their arrays."""

from collections.abc import Mapping
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from lanewise.array import layouts, records, views
from lanewise.array.creation import empty
from lanewise.array.device_array import Array, may_overlap, to_device
from lanewise.array.layouts import Shape
from lanewise.calls.execution import Call, Operand, check_apart
from lanewise.calls.view_copies import can_be_bound, in_pieces
from lanewise.ir.headings import Kind
from lanewise.programs import elementwise
from lanewise.programs.driver import Program
from lanewise.runtime.device import Device

# Each operand, with the axes within one of its values, such as that of a vector.
Elements = Mapping[Operand, Shape]


def flatten(elements: Elements, shape: Shape) -> None:
    """Broadcasts each view to `shape`, and merges those axes into the one that the kernel has.

    All are merged alike, so that a lane takes its index apart only once.
    """
    count, spread = prod(shape), {}
    for operand, inner in elements.items():
        view, operand.shape = operand.data, (count, *inner)
        assert isinstance(view, Array)
        if views.has_parts(view) and view.shape == shape + inner:
            operand.data = views.merged(view, operand.shape)
        else:
            view = views.plain(view)
            spread[operand] = view, views.broadcast_strides(view, len(shape + inner))
    outer = [strides[: len(shape)] for _, strides in spread.values()]
    sizes, merged = layouts.as_parts(shape, outer)
    for (operand, (view, strides)), own in zip(spread.items(), merged, strict=True):
        parts = (sizes, *((size,) for size in operand.shape[1:]))
        operand.data = view._strided(operand.shape, own + strides[len(shape) :], parts=parts)


def are_too_large(elements: Elements, shape: Shape, device: Device) -> bool:
    """Whether some array reaches further than one binding does."""
    for operand, inner in elements.items():
        spread = replace(operand, shape=shape + inner)
        if not spread.fits(device) or (
            isinstance(x := operand.data, Array) and not can_be_bound(x)
        ):
            return True
    return False


def run_in_pieces(
    program: Program, known: Mapping[str, Any], elements: Elements, shape: Shape, device: Device
) -> list[Any]:
    """Makes a call for each piece of `shape` that is small enough. Gives the outputs."""
    outputs = [operand for operand in elements if operand.kind is Kind.OUT]
    check_apart(outputs)
    arrays: dict[Operand, Array] = {}
    for operand, inner in elements.items():
        data = operand.data
        if operand.kind is Kind.IN:
            is_changed = any(may_overlap(data, output.data) for output in outputs)
            array = to_device(data, device)
            arrays[operand] = views.broadcast(array.copy() if is_changed else array, shape + inner)
        elif isinstance(data, Array):
            arrays[operand] = data
        else:
            arrays[operand] = empty(shape + inner, operand.element.dtype, device)
    for piece, parts in in_pieces(list(arrays.values()), len(shape)):
        own = {replace(x, data=part): elements[x] for x, part in zip(arrays, parts, strict=True)}
        flatten(own, piece)
        Call(program, {**known, elementwise.COUNT: prod(piece)}, list(own), device=device).run()
    for operand in outputs:
        if isinstance(operand.data, np.ndarray):
            records.copy_to(operand.data, arrays[operand].numpy())
    return [arrays[operand] for operand in outputs]

"""Repeats calls on device arrays without checking and solving them again.

A call's *form* is the device, dtype and shape of each array, and the type of each other argument.
A plan holds what one call worked out, for later calls of that form. Scalars that nothing else
depends on may vary; the others must be equal. Whatever a plan is unsure of takes the long way.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import combinations
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np

from lanewise.array.device_array import Array
from lanewise.calls.execution import Call
from lanewise.frontend.values.declarations import Kind
from lanewise.ir.types import BOOL, F32, F64, Scalar
from lanewise.runtime.device import can_fault, entered

MISSED = object()
_MOST_PLANS = 512

Picker: TypeAlias = Callable[[Sequence[Any]], Any]


def _picker(positions: Sequence[int]) -> Picker:
    """Gives a sequence even of one item or none, which `itemgetter` alone does not."""
    start = positions[0] if positions else 0
    return itemgetter(*positions if len(positions) > 1 else [slice(start, start + len(positions))])


class Plan:
    def __init__(
        self,
        call: Call,
        positions: Mapping[str, int],
        varying: Mapping[str, tuple[int, float, float]],
        count: int,
        finish: Callable[[Sequence[Any]], Any],
    ) -> None:
        """`positions` says where each given array is among the call's `count` values, by slot."""
        self._device = call.device
        self._launch = call.device.prepare(call.program, call.values, call.zeroed, list(varying))
        self._ranges = list(varying.values())
        self._scalars = _picker([position for position, _, _ in self._ranges])
        new = [operand for operand in call.buffers if operand.slot not in positions]
        self._new = [(operand.size, operand.shape, operand.element.dtype) for operand in new]
        where = {**positions, **{operand.slot: count + k for k, operand in enumerate(new)}}
        self._arrays = _picker([where[operand.slot] for operand in call.buffers])
        self._read = [where[o.slot] for o in call.buffers if o.is_read]
        self._written = [where[o.slot] for o in call.buffers if o.kind is not Kind.IN]
        self._in_place = any(position in self._read for position in self._written)
        given = [(k, o.kind) for k, o in enumerate(call.buffers) if o.slot in positions]
        self._apart = [
            (first, second)
            for (first, one), (second, other) in combinations(given, 2)
            if one is not Kind.IN or other is not Kind.IN
        ]
        self._can_fault = can_fault(self._launch)
        self._results = _picker([where[o.slot] for o in call.operands if o.kind is Kind.OUT])
        self._twins = [(where[slot], where[o.slot]) for o in call.operands for slot in o.inputs]
        self._finish = finish

    def run(self, values: tuple[Any, ...]) -> Any:
        device, chosen = self._device, entered.get()
        if chosen and chosen[-1] is not device:
            return MISSED
        for position, low, high in self._ranges:
            if not low <= values[position] <= high:
                return MISSED
        for first, second in self._twins:
            if values[first]._memory is not values[second]._memory:
                return MISSED
        with device.lock:
            for size, shape, dtype in self._new:
                values += (Array(device, device.allocate(size), shape, dtype),)
            memories, is_sound = [], not self._can_fault
            for array in self._arrays(values):
                memories.append(array._memory)
                if array._history.origin is not None:
                    is_sound = False
            for first, second in self._apart:
                if memories[first] is memories[second]:
                    return MISSED
            scalars = self._scalars(values)
            if is_sound:  # the ledger would have nothing to note
                self._launch(memories, scalars)
            else:
                read, written = [], []
                for position in self._read:
                    read.append(values[position]._history)
                for position in self._written:
                    written.append(values[position]._history)
                device.ledger.call(
                    read, written, self._in_place, self._can_fault, self._launch, memories, scalars
                )
        return self._finish(self._results(values))


class Plans(dict[Hashable, tuple[list[int], Picker, dict[Hashable, Plan]]]):
    """For each form: where the values are that must be equal, and a plan for each choice."""

    def learn(
        self,
        form: Hashable,
        values: Mapping[str, Any],
        call: Call,
        scalars: Mapping[str, Scalar],
        finish: Callable[[Sequence[Any]], Any],
    ) -> None:
        """`values` are by slot or name, in the call's order. `scalars` are those that may vary."""
        operands = {slot: o for o in call.operands for slot in (o.slot, *o.inputs)}
        positions, varying, fixed = {}, {}, []
        for position, (name, value) in enumerate(values.items()):
            if type(value) is Array:
                if name not in operands or value.dtype != operands[name].element.dtype:
                    return
                positions[name] = position
            elif name in scalars and (bounds := _safe_range(value, scalars[name])):
                varying[name] = position, *bounds
            elif _is_plain(value) and (value is None or name not in operands):
                fixed.append(position)
            else:
                return
        prints = any(inst.op == "print" for inst in call.program.setup_instructions)
        given = (o.slot in positions or o.kind is Kind.OUT for o in call.operands)
        if not positions or prints or not all(given):
            return
        if len(self) >= _MOST_PLANS:
            self.clear()
        if form not in self or self[form][0] != fixed or len(self[form][2]) >= _MOST_PLANS:
            self[form] = fixed, _picker(fixed), {}
        _, pick, plans = self[form]
        plans[pick(tuple(values.values()))] = Plan(call, positions, varying, len(values), finish)


def _safe_range(value: Any, to: Scalar) -> tuple[float, float] | None:
    """Within it, values of this Python type reach the device as they are."""
    own = isinstance(value, np.generic) and value.dtype == to.dtype
    if to in (F32, F64):
        largest = float(np.finfo(to.dtype).max) if own or type(value) is float else 2**53
        return (-largest, largest) if own or type(value) in (int, float) else None
    exact = own or type(value) is (bool if to is BOOL else int)
    return (to.min, to.max) if exact and to.kind != "f" and type(value) is not np.bool_ else None


def _is_plain(value: Any) -> bool:
    """Whether every value that equals it means the same. 0.0 equals -0.0, and NaN nothing."""
    if isinstance(value, np.generic | float):
        return bool(isinstance(value, np.integer | np.bool_) or (value == value and value != 0))
    is_hashable = isinstance(value, Hashable) and not isinstance(value, tuple)
    if getattr(value, "_is_live", False):
        return False
    return is_hashable and (value is None or isinstance(value, int | str) or callable(value))

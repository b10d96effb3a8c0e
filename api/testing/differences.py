"""Holds a kernel's `jvp` and `vjp`, at one point, against finite differences in f64."""

import contextlib
import io
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

import lanewise
from lanewise import ir
from lanewise.base.errors import ArgumentError, CompileError, KernelError
from lanewise.calls import trees
from lanewise.calls.callables import Compiled
from lanewise.ir.headings import Kind
from lanewise.ir.types import Lanes, from_dtype
from lanewise.runtime.device import Device
from lanewise.testing.numbers import float_info
from lanewise.testing.patience import Patience, TooLongError
from lanewise.testing.trial import Unfit

# By the bytes of a float: how far a derivative may be off, as a share of its size and its value's.
_TOLERANCES = {2: 0.05, 4: 1e-3, 8: 1e-6}
_ROUGHEST = 1e-3
_NUDGES = 4
# The longer step is no whole multiple of the shorter, or a fine sawtooth could look straight.
_FAR = np.e


def _floats(tree: Any, name: str = "") -> Iterator[tuple[str, Lanes]]:
    """Each array or number of floats, within dicts, tuples and structs, and what it is called."""
    if isinstance(tree, dict | tuple):
        for key, item in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from _floats(item, f"{name}[{key}]" if name else str(key))
    elif isinstance(tree, np.ndarray | np.generic | float | complex):
        array = np.asarray(tree)
        for field in array.dtype.names or ():
            yield from _floats(array[field], f"{name}.{field}")
        if not array.dtype.names and array.dtype.kind in "fcV":  # the last is bf16's
            yield name, array


def with_floats(change: Callable[[Lanes], Lanes], tree: Any) -> Any:
    """It, with `change` of each of its `_floats`."""

    def changed(value: Any) -> Any:
        if not any(_floats(value)):
            return value
        array = np.asarray(value)
        if not array.dtype.names:
            return change(array)[()]
        parts = {name: np.asarray(changed(array[name])) for name in array.dtype.names}
        found = np.empty(
            array.shape, [(k, x.dtype, x.shape[array.ndim :]) for k, x in parts.items()]
        )
        for name, part in parts.items():
            found[name] = part
        return found[()]

    return trees.mapped(changed, tree)


def _info(array: Lanes) -> Any:
    type_ = from_dtype(array.dtype)
    assert type_ is not None
    return float_info(type_.real)


def _wide(array: Lanes) -> Lanes:
    return array.astype("c16" if array.dtype.kind == "c" else "f8")


def _flat(tree: Any) -> Lanes:
    """All its floats in one f64 vector, with two for each complex number."""
    parts = [_wide(x).ravel().view("f8") for _, x in _floats(tree, "it")]
    return np.concatenate([np.zeros(0), *parts])


def _shaped(numbers: Lanes, like: Any) -> Any:
    """The opposite of `_flat`. What is no float in `like` stays as it is."""
    used = 0

    def part(array: Lanes) -> Lanes:
        nonlocal used
        own = numbers[used : (used := used + _flat(array).size)].copy()
        return own.view(_wide(array).dtype).astype(array.dtype).reshape(array.shape)

    return with_floats(part, like)


def _label(named: dict[str, Any], position: int) -> str:
    """The name of one number of `_flat(named)`."""
    for name, array in _floats(named):
        if position < (count := _flat(array).size):
            sides = (".real", ".imag") if array.dtype.kind == "c" else ("",)
            index, side = divmod(position, len(sides))
            return f"{name}{[*map(int, np.unravel_index(index, array.shape))] or ''}{sides[side]}"
        position -= count
    raise AssertionError("it has no such number")


class Slopes(NamedTuple):
    """How the outputs change along one direction, by finite differences."""

    estimate: Lanes
    error: Lanes
    is_smooth: Lanes
    """Which outputs are finite, and have no jump or kink there."""


class Derivatives:
    """A kernel or function, with its derivatives by the parameters `names`."""

    def __init__(self, compiled: Compiled, names: Sequence[str]) -> None:
        self.compiled, self.names = compiled, tuple(names)
        self.vjp, self.jvp = lanewise.vjp(compiled, self.names), lanewise.jvp(compiled, self.names)
        self.interpreter = Patience().interpreter()
        self._widened: dict[str, Compiled | None] = {}

    def widened(self, statics: dict[str, Any]) -> Compiled | None:
        """The same with f64 for every float. One that looks at a float's bits has no such form."""
        if (key := repr(statics)) not in self._widened:
            text = re.sub(r"\b(b?f16|f32)\b", "f64", self.compiled.ir(**statics))
            try:
                module = lanewise.compile(ir.parse(re.sub(r"\bc64\b", "c128", text)))
                self._widened[key] = module[self.compiled._interface.declaration.identifier]
            except CompileError:
                self._widened[key] = None
        return self._widened[key]


class Point:
    """One call's arguments, and what the derivatives must be there.

    Inputs, outputs and directions are each one vector of all their floats.
    """

    def __init__(self, derivatives: Derivatives, arguments: dict[str, Any]) -> None:
        self._of, self._arguments = derivatives, arguments
        self._interface = derivatives.compiled._interface
        self._chosen = {name: arguments[name] for name in derivatives.names}
        self.inputs = _flat(self._chosen)
        self._outputs = self._evaluated(derivatives.compiled, arguments)
        self.values = _flat(self._outputs)
        infos = [_info(x) for _, x in _floats((0.0, arguments, self._outputs), "it")]
        self._epsilon = max(float(x.eps) for x in infos)
        # Outside these sizes, a step on the way to a derivative may underflow or overflow. And past
        # 2**50 even `floor` looks smooth.
        self._least = max(float(x.tiny) ** 0.75 for x in infos)
        self.greatest = min(2.0**50, *(float(x.max) ** 0.5 for x in infos))
        self.tolerance = _TOLERANCES[
            2 if self._epsilon > 1e-4 else 4 if self._epsilon > 1e-8 else 8
        ]
        self._rng = np.random.default_rng(0)

    def _called(self, function: Callable[..., Any], device: Device, arguments: Any) -> Any:
        quiet = io.StringIO()
        with device, contextlib.redirect_stdout(quiet), contextlib.redirect_stderr(quiet):
            return function(**arguments)

    def _evaluated(self, compiled: Compiled, arguments: dict[str, Any]) -> dict[str, Any]:
        """The outputs by name, from the interpreter."""
        given = trees.mapped(lambda x: x.copy() if isinstance(x, np.ndarray) else x, arguments)
        try:
            returned = self._called(compiled, self._of.interpreter, given)
        except (KernelError, ArgumentError, TooLongError) as problem:
            raise Unfit(str(problem) or "it loops for too long") from None
        if not self._interface.declaration.is_kernel:
            return {"out": returned}
        outs = [p.name for p in self._interface.written if p.kind is Kind.OUT]
        given |= dict(zip(outs, trees.leaves(returned), strict=False))
        return {
            p.name: given[p.name] for p in self._interface.written if any(_floats(given[p.name]))
        }

    @cached_property
    def _precise(self) -> tuple[Compiled, dict[str, Any], float]:
        """What to take differences of, its arguments, and the precision of its floats."""
        statics = {k: v for k, v in self._arguments.items() if k in self._interface.static_names}
        if self._epsilon < 1e-8 or (wide := self._of.widened(statics)) is None:
            return self._of.compiled, self._arguments, self._epsilon
        rest = {k: v for k, v in self._arguments.items() if k not in statics}
        return wide, with_floats(_wide, rest), 2.0**-52

    @cached_property
    def _in_f64(self) -> "Point | None":
        """The same point of the widened kernel, if there is one."""
        wide, arguments, _ = self._precise
        is_wider = wide is not self._of.compiled
        return Point(Derivatives(wide, self._of.names), arguments) if is_wider else None

    def _precisely(self, inputs: Lanes) -> Lanes:
        compiled, arguments, _ = self._precise
        moved = _shaped(inputs, {name: arguments[name] for name in self._chosen})
        return _flat(self._evaluated(compiled, arguments | moved))

    def differences(self, direction: Lanes) -> Slopes:
        epsilon = self._precise[2]
        step = epsilon**0.4
        far_back, back, here, on, far_on = (
            self._precisely(self.inputs + k * step * direction) for k in (-_FAR, -1, 0, 1, _FAR)
        )
        near, far = (on - back) / (2 * step), (far_on - far_back) / (2 * _FAR * step)
        # A smooth curve bends more, in proportion, over the longer steps, and a kink just as much.
        bend, far_bend = (
            (on - 2 * here + back) / step,
            (far_on - 2 * here + far_back) / (_FAR * step),
        )
        error = 4 * (abs(near - far) + abs(_FAR * bend - far_bend) + epsilon * abs(here) / step)
        size = abs(near) + abs(here)
        is_smooth = (error <= max(_ROUGHEST, 100 * step) * size) & (size < self.greatest)
        # Rounding may have sent the narrower kernel down another branch.
        is_smooth &= abs(self.values - here) <= self.tolerance * abs(here)
        # An output near zero may be the difference of numbers as large as the inputs.
        noise = 16 * epsilon / step * np.nan_to_num(abs(self.inputs), posinf=0).max()
        return Slopes(near, error + noise, is_smooth)

    def directions(self) -> Iterator[Lanes]:
        """All the inputs at once, and then a few alone. Each moves by a share of its own size."""
        count = self.inputs.size
        whole = self._rounded(self._random(count) * np.where(self.inputs, abs(self.inputs), 1))
        whole[~np.isfinite(whole)] = 0
        alone = [0, count - 1, *self._rng.permutation(count)[: 4 if count <= 4 else 1]]
        singles = (whole * (np.arange(count) == k) for k in dict.fromkeys(alone) if count)
        yield from singles if count <= 4 else (whole, *singles)

    def _random(self, count: int) -> Lanes:
        """Numbers near 1 and -1 that every type holds."""
        sizes: Lanes = self._rng.integers(32, 65, count) / 64
        return np.copysign(sizes, self._rng.random(count) - 0.5)

    def _rounded(self, numbers: Lanes) -> Lanes:
        return _flat(_shaped(numbers, self._chosen))

    def _arguments_at(self, inputs: Lanes) -> dict[str, Any]:
        outs = {p.name for p in self._interface.written if p.kind is Kind.OUT}
        rest = {k: v for k, v in self._arguments.items() if k not in outs}
        return {**rest, **_shaped(inputs, self._chosen)}

    def forward(self, device: Device, direction: Lanes, inputs: Lanes) -> Lanes:
        tangents = {f"d_{k}": v for k, v in _shaped(direction, self._chosen).items()}
        return _flat(self._called(self._of.jvp, device, self._arguments_at(inputs) | tangents))

    def backward(self, device: Device, weights: Lanes, inputs: Lanes) -> Lanes:
        slopes = {f"d_{k}": v for k, v in _shaped(weights, self._outputs).items()}
        return _flat(self._called(self._of.vjp, device, self._arguments_at(inputs) | slopes))

    def weights(self, is_used: Lanes) -> Lanes:
        return self._random(self.values.size) * is_used

    def _is_wrong(self, run: Callable[[Lanes], Any], expected: Any, allowed: Any) -> Any:
        """Marks where `run` is further off than rounding explains, or than a lone odd point does.

        Both of those change when the inputs are nudged, and a wrong formula does not.
        """
        got = run(self.inputs)
        is_off = ~(abs(got - expected) <= allowed)
        for _ in range(_NUDGES):
            if np.any(is_off):
                sizes = np.where(self.inputs, abs(self.inputs), 1)
                near = run(self.inputs + 4 * self._epsilon * self._random(sizes.size) * sizes)
                spread = np.nan_to_num(abs(near - got), nan=0, posinf=0)
                is_off &= ~(abs(near - expected) <= allowed + 4 * spread)
        return got, is_off

    def disagreement(self, devices: Sequence[Device]) -> tuple[Device, list[str]] | None:
        """The first derivative that is wrong. Raises `Unfit` if none could be compared."""
        was_compared = not (self.inputs.size and self.values.size)
        with np.errstate(all="ignore"):
            for direction in self.directions():
                slopes = self.differences(direction)
                was_compared |= bool(slopes.is_smooth.any())
                for device in devices:
                    if lines := self._along(device, direction, slopes):
                        return device, lines
        if not was_compared:
            raise Unfit("no output is finite and smooth there")
        return None

    def _along(self, device: Device, direction: Lanes, slopes: Slopes) -> list[str]:
        estimate, error, size = (
            np.where(slopes.is_smooth, x, 0) for x in (*slopes[:2], abs(self.values))
        )
        allowed = error + self.tolerance * (abs(estimate) + size / 16) + self._least
        (moved,) = np.nonzero(direction)
        scale = direction[moved[0]] if moved.size == 1 else 1
        by = _label(self._chosen, moved[0]) if moved.size == 1 else "a step of all the inputs"

        def is_doubtful(errors: Any, weight: float) -> bool:
            """Whether overflow or cancellation in a narrow type could explain them."""
            rounding = 16 * self._epsilon * abs(direction).max() * weight
            return bool(np.all(~np.isfinite(errors) | (abs(errors) <= rounding)))

        def tangents(inputs: Lanes) -> Lanes:
            return np.where(slopes.is_smooth, self.forward(device, direction, inputs), 0)

        got, is_off = self._is_wrong(tangents, estimate, allowed)
        if is_off.any() and is_doubtful((got - estimate)[is_off], 1) and self._in_f64:
            return self._in_f64._along(self._of.interpreter, direction, slopes)
        for k in np.flatnonzero(is_off)[:1]:
            what = f"{_label(self._outputs, k)} by {by}"
            return _lines(what, "jvp", got[k] / scale, estimate[k] / scale)
        # So that no large output hides the others.
        shares = 2.0 ** -np.ceil(np.log2(np.maximum(abs(estimate) + size, 1)))
        weights = _flat(_shaped(self.weights(slopes.is_smooth) * shares, self._outputs))

        def total(inputs: Lanes) -> Any:
            return self.backward(device, weights, inputs)[moved] @ direction[moved]

        got, is_off = self._is_wrong(total, weights @ estimate, abs(weights) @ allowed)
        if not is_off:
            return []
        if is_doubtful(got - weights @ estimate, abs(weights).sum()) and self._in_f64:
            return self._in_f64._along(self._of.interpreter, direction, slopes)
        (used,) = np.nonzero(weights)
        what = _label(self._outputs, used[0]) if used.size == 1 else "a weighted sum of the outputs"
        scale *= weights[used[0]] if used.size == 1 else 1
        return _lines(f"{what} by {by}", "vjp", got / scale, weights @ estimate / scale)


def _lines(what: str, mode: str, got: float, expected: float) -> list[str]:
    return [
        f"The derivative of {what} differs:",
        f"  {mode:20}{got + 0:.7g}",
        f"  {'finite differences':20}{expected + 0:.7g}",
    ]

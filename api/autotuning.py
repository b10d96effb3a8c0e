"""Picks among a kernel's `Const` values by measuring them."""

import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from typing import Any

import numpy as np

from lanewise.array.device_array import Array, to_device
from lanewise.array.recorder import recorded
from lanewise.base import disk_cache
from lanewise.base.errors import ArgumentError, CapabilityError, KernelError, suggestion
from lanewise.calls.callables import Compiled
from lanewise.calls.execution import device_for
from lanewise.ir.headings import Kind
from lanewise.runtime.device import Device

_RUNS = 3
# Sums in another order differ by rounding, which is small beside the largest result.
_TOLERANCE_IN_EPSILONS = 1024


def autotune(kernel: Compiled, /, **choices: Iterable[Any]) -> "Tuned":
    """`kernel`, with each `Const` named here chosen from its list as the fastest on the device.

    The first call for a device, dtypes and rough size tries every combination on copies of its
    arguments. Those that the device cannot run are passed over, and the rest must agree.
    """
    if not isinstance(kernel, Compiled):
        raise ArgumentError(f"`autotune` takes a kernel or function, not {type(kernel).__name__}")
    constants = [p.name for p in kernel._interface.constants]
    for name in choices.keys() - constants:
        hint = suggestion(name, constants) or f"it has {', '.join(constants) or 'none'}"
        raise ArgumentError(f"`{kernel.__name__}` has no `Const` `{name}`; {hint}")
    if not all(isinstance(values, Iterable) for values in choices.values()):
        raise ArgumentError("each keyword of `autotune` takes a list of values")
    candidates = [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]
    if not candidates:
        raise ArgumentError("`autotune` has nothing to choose from")
    return Tuned(kernel, candidates)


class Tuned:
    """A kernel or function whose calls take the fastest of some `Const` values."""

    def __init__(self, kernel: Compiled, candidates: list[dict[str, Any]]) -> None:
        self.__name__, self.__doc__ = kernel.__name__, kernel.__doc__
        self._kernel = kernel
        self._candidates = candidates
        self._chosen: dict[Any, dict[str, Any]] = {}
        self._is_live = kernel._is_live
        self._latest = self

    def _current(self) -> "Tuned":
        """It, with the values that a decorated kernel captures at the moment."""
        kernel = self._kernel._current()  # type: ignore[attr-defined]
        if self._latest._kernel is not kernel:
            self._latest = Tuned(kernel, self._candidates)
            self._latest._chosen = self._chosen
        return self._latest

    @recorded
    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        return self._kernel(*args, **keywords, **self.choice(*args, **keywords))

    def __reduce__(self) -> tuple[Any, ...]:
        return Tuned, (self._kernel, self._candidates)  # without the devices that it has met

    def choice(self, /, *args: Any, **keywords: Any) -> dict[str, Any]:
        """The `Const` values that this call would use."""
        kernel, declaration = self._kernel, self._kernel._interface.declaration
        for name in self._candidates[0].keys() & keywords.keys():
            raise ArgumentError(f"`{name}` is being tuned, so a call cannot give it")
        given = kernel._interface.bind(
            args, keywords | self._candidates[0], [*declaration.dimensions, "out"]
        )
        device = device_for([value for value in given.values() if isinstance(value, Array)])
        is_staging, device = device.is_staging, getattr(device, "real", device)
        situation = device, *(self._rough(name, value) for name, value in given.items())
        if situation not in self._chosen:
            if is_staging:
                raise ArgumentError(
                    f"`{self.__name__}` cannot be tuned inside a fused function, with no data; "
                    "call it once outside, on arrays of about this size"
                )
            program = kernel._general_program(kernel._interface.specialise(given))
            described = repr(
                (device.target, device.driver, kernel._options, self._candidates, situation)
            )
            key = disk_cache.compiler_version() + described.encode() + (program.content or b"")
            found = disk_cache.fetch("tuning", key, lambda: b"%d" % self._fastest(device, given))
            self._chosen[situation] = self._candidates[json.loads(found)]
        return dict(self._chosen[situation])

    def _rough(self, name: str, value: Any) -> Any:
        """Sizes count as alike within a factor of two, and run-time scalars always."""
        if isinstance(value, Array | np.ndarray | list):
            shape = _shape_of(value)
            return str(getattr(value, "dtype", "")), *(size.bit_length() for size in shape)
        parameter = self._kernel._interface.parameters.get(name)
        if parameter is None and isinstance(value, int):
            return value.bit_length()
        return type(value).__name__ if parameter and parameter.kind is Kind.SCALAR else repr(value)

    def _fastest(self, device: Device, given: Mapping[str, Any]) -> int:
        resident = {
            k: to_device(v, device) if isinstance(v, np.ndarray) and v.ndim else v
            for k, v in given.items()
        }
        written = [p.name for p in self._kernel._interface.written] or ["out"]
        times: dict[int, float] = {}
        first: tuple[dict[str, Any], list[Any]] | None = None
        refusal = None
        for position, candidate in enumerate(self._candidates):
            try:
                with device, device.profile() as timings:
                    for _ in range(_RUNS):
                        copies = {
                            k: resident[k].copy()
                            for k in written
                            if isinstance(resident.get(k), Array)
                        }
                        returned = self._kernel(**resident | candidate | copies)
            except CapabilityError as problem:
                refusal = problem
                continue
            seconds = [t.seconds for t in timings if t.name == self.__name__]
            if np.isnan(seconds).any():  # the device's clock failed, and the host's has taken over
                return self._fastest(device, given)
            times[position] = min(seconds)
            results = [np.asarray(array) for array in _arrays((returned, *copies.values()))]
            first = first or (candidate, results)
            if not all(map(_agree, first[1], results)):
                raise KernelError(
                    f"`{self.__name__}` gives other results with {candidate} than with {first[0]}"
                )
        if refusal and not times:
            raise refusal
        return min(times, key=times.__getitem__)


def _shape_of(value: Any) -> tuple[int, ...]:
    """Only lists count as axes, since the tuples in them may be structs."""
    if isinstance(value, list):
        return (len(value), *(_shape_of(value[0]) if value else ()))
    return getattr(value, "shape", ())


def _arrays(value: Any) -> Iterator[Any]:
    for item in value if isinstance(value, tuple) else ():
        yield from _arrays(item) if isinstance(item, tuple | None) else [item]


def _agree(a: Any, b: Any) -> bool:
    if a.dtype.names:
        return all(_agree(a[name], b[name]) for name in a.dtype.names)
    if a.shape != b.shape or a.dtype.kind in "bui":
        return bool(np.array_equal(a, b))
    epsilon = 2**-17 if a.itemsize == 2 else float(np.finfo(a.dtype).eps)
    a, b = (x.astype("f4") if x.itemsize == 2 else x for x in (a, b))
    with np.errstate(all="ignore"):
        if not np.array_equal(a, b):
            peak = float(np.abs(a[np.isfinite(a)]).max(initial=0))
            return bool(
                np.allclose(a, b, 0, _TOLERANCE_IN_EPSILONS * epsilon * peak, equal_nan=True)
            )
    return True

"""Arrays that stay on a device."""

import math
import operator
from math import prod
from typing import Any

import numpy as np

from lanewise.array import host_values
from lanewise.array.operators import Operators
from lanewise.array.recorder import recorded, refuse_contents
from lanewise.base.errors import ArgumentError
from lanewise.ir.types import SCALARS, Lanes, from_dtype
from lanewise.runtime import registry
from lanewise.runtime.device import Device
from lanewise.runtime.faults import History

_LOCK_RETRY_SECONDS = 1e-3


class Array(Operators):
    """A C-ordered array in a device's memory. Make one with `to_device`.

    A call that is given one returns its results as `Array`s, without waiting for them.
    """

    __slots__ = (
        "__weakref__",
        "_device",
        "_dtype",
        "_form",
        "_history",
        "_memory",
        "_shape",
        "_time",
    )

    def __init__(
        self,
        device: Device,
        memory: Any,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        history: History | None = None,
        time: np.dtype[Any] | None = None,
    ) -> None:
        """Arrays that share `memory` must share its `history`.

        `time` is the datetime64 or timedelta64 dtype whose counts it holds, if it does.
        """
        self._device = device
        self._memory = memory
        self._shape = shape
        self._dtype = dtype
        self._form = device, shape, dtype
        self._history = history or History()
        self._time = time

    @property
    def device(self) -> Device:
        return self._device

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def size(self) -> int:
        return prod(self._shape)

    @property
    def nbytes(self) -> int:
        return self.size * self._dtype.itemsize

    def __len__(self) -> int:
        if not self._shape:
            raise TypeError("a 0-dimensional array has no length")
        return self._shape[0]

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __index__(self) -> int:
        if self._dtype.kind not in "iu":
            raise ArgumentError(f"an index must be an integer, not {self._dtype.name}")
        # When numpy indexes, it swallows what this raises, and reads the array again.
        return int(self._number(is_tentative=True))

    def __round__(self, digits: int | None = None) -> Any:
        number = self._number()
        # numpy's bool and bfloat16 cannot round.
        roundable: Any = number if isinstance(number, np.number) else number.item()
        return round(roundable, digits)

    def __trunc__(self) -> int:
        return int(self._number())

    # Without these Python would go through a float, which cannot hold every 64-bit integer.
    def __floor__(self) -> int:
        whole: int = math.floor(self.item())
        return whole

    def __ceil__(self) -> int:
        whole: int = math.ceil(self.item())
        return whole

    def __format__(self, spec: str) -> str:
        if not spec and (self._shape or self._device.is_staging):
            return str(self)
        number = self._number()
        return format(number.item() if spec else number, spec)

    def _number(self, is_tentative: bool = False) -> Any:
        """The numpy scalar that a 0-dimensional array stands for."""
        if self._shape:
            fix = "`.item()`" if self.size == 1 else "`.numpy()`"
            raise ArgumentError(f"an array of shape {self._shape} is not a number; use its {fix}")
        return self._download(0, (), is_tentative)[()]

    def item(self) -> Any:
        """Its one element, as a Python number."""
        if self.size != 1:
            raise ArgumentError(f"an array of shape {self._shape} is not one number")
        return self.numpy().item()

    def reshape(self, *shape: Any) -> "Array":
        """The same memory with another shape, in which one size may be -1."""
        sizes = host_values.shape_of(shape[0] if len(shape) == 1 else shape, unknown=self.size)
        if prod(sizes) != self.size:
            raise ArgumentError(f"an array of shape {self._shape} cannot take the shape {sizes}")
        return Array(self._device, self._memory, sizes, self._dtype, self._history, self._time)

    def view(self, dtype: Any) -> "Array":
        """The same memory, read as another type of the same size."""
        element = host_values.dtype_argument(dtype)
        if element.dtype.itemsize != self._dtype.itemsize:
            raise ArgumentError(f"{self._dtype.name} and {element} are not of one size")
        return Array(self._device, self._memory, self._shape, element.dtype, self._history)

    @recorded
    def copy(self) -> "Array":
        device, history = self._device, History()
        with device.lock:
            memory = device.ledger.call(
                [self._history], [history], False, False, device.duplicate, self._memory
            )
        return Array(device, memory, self._shape, self._dtype, history, self._time)

    __hash__ = None  # type: ignore[assignment]

    def __repr__(self) -> str:
        return f"<lanewise.Array {self._dtype.name}{list(self._shape)} on {self._device}>"

    def numpy(self) -> Lanes:
        """A copy on the host. It waits for the device, and raises a fault that lies behind it."""
        return self._download(0, self._shape)

    async def numpy_async(self) -> Lanes:
        """Like `numpy`, but other tasks run while it waits."""
        import asyncio

        refuse_contents()
        device, result = self._device, np.empty(self._shape, self._dtype)
        into, pauses = host_values.as_bytes(result), None
        while True:
            pause: float | None = _LOCK_RETRY_SECONDS
            try:
                if device.lock.acquire(blocking=False):
                    if pauses is None:
                        # Other tasks may write to the array while this one waits.
                        contents = [self._history.now()]
                        pauses = device.read(self._memory, 0, into, meanwhile=True)
                    if (pause := next(pauses, None)) is None:
                        delivery = device.delivery(contents)
            finally:
                # An interrupt can lose the answer of `acquire`, so the lock itself is asked.
                try:  # noqa: SIM105
                    device.lock.release()
                except RuntimeError:
                    pass
            if pause is None:
                break
            await asyncio.sleep(pause)
        delivery()
        return result

    def read(self, start: int = 0, stop: int | None = None) -> Lanes:
        """What `numpy()[start:stop]` would give, moving only those rows."""
        try:
            rows = range(self._rows())[start:stop]
        except TypeError:
            raise ArgumentError("`start` and `stop` must be integers") from None
        return self._download(rows.start * self._row_bytes, (len(rows), *self._shape[1:]))

    def write(self, data: Any, start: int = 0) -> None:
        """Replaces the rows from `start` on with `data`, after the calls made so far."""
        refuse_contents()
        element = from_dtype(self._dtype)
        assert element is not None
        rows = host_values.input_array(data, element, "`data`")
        try:
            start = operator.index(start)
            first = start + (self._rows() if start < 0 else 0)
        except TypeError:
            raise ArgumentError("`start` must be an integer") from None
        fits = rows.ndim and 0 <= first <= self._rows() - len(rows)
        if not fits or rows.shape[1:] != self._shape[1:]:
            raise ArgumentError(
                f"data of shape {rows.shape} does not fit from row {start} of an array of shape "
                f"{self._shape}"
            )
        new, begin = host_values.as_bytes(rows), first * self._row_bytes
        end = begin + len(new)
        # Devices write whole words, so the neighbours in the first and last are read back first.
        before = np.empty(begin % 4, np.uint8)
        after = np.empty(min(-end % 4, self.nbytes - end), np.uint8)
        with self._device.lock:
            if len(before) or len(after):
                self._device.download(self._memory, before, begin - len(before))
                self._device.download(self._memory, after, end)
                new = np.concatenate([before, new, after])
            self._device.write(self._memory, begin - len(before), new)
            if len(rows) == self._rows():
                self._history.origin = None

    def _rows(self) -> int:
        if not self._shape:
            raise ArgumentError("a 0-dimensional array has no rows")
        return self._shape[0]

    @property
    def _row_bytes(self) -> int:
        return prod(self._shape[1:]) * self._dtype.itemsize

    def _download(self, offset: int, shape: tuple[int, ...], is_tentative: bool = False) -> Lanes:
        refuse_contents()
        result = np.empty(shape, self._dtype)
        with self._device.lock:
            self._device.download(self._memory, host_values.as_bytes(result), offset)
            delivery = self._device.delivery([self._history.now()], is_tentative)
        delivery()
        return result

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Lanes:
        if copy is False:
            raise ArgumentError("an array on a device cannot be read without a copy")
        return self.numpy().astype(dtype or self._dtype, copy=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return to_device, (self._with_times(),)

    def _with_times(self) -> Lanes:
        return self.numpy() if self._time is None else self.numpy().view(self._time)

    def __deepcopy__(self, _: object = None) -> "Array":
        return self.copy()

    __copy__ = __deepcopy__


@recorded
def to_device(data: Any, device: Device | str | int | None = None) -> Array:
    """Copies `data` to `device`, or to the current one. An `Array` already there is returned."""
    target = registry.device(device)
    if isinstance(data, Array) and data.device is target:
        return data
    given = (
        data._with_times() if isinstance(data, Array) else host_values.with_times(data, "the data")
    )
    array = host_values.as_ndarray(given, "the data")
    element = from_dtype(array.dtype)
    if element is None and host_values.converts_by_value(data):
        element = host_values.literal_type(data, "the data")
        array = host_values.input_array(data, element, "the data")
    if element is None:
        raise ArgumentError(
            f"a device cannot hold {array.dtype.name}; convert it with `.astype(...)` to one of "
            f"Lanewise's types: {', '.join(SCALARS)}"
        )
    with target.lock:
        memory = target.upload(host_values.as_bytes(array.astype(element.dtype, copy=False)))
    return Array(target, memory, array.shape, element.dtype, time=time_of(given))


def time_of(value: Any) -> np.dtype[Any] | None:
    """The datetime64 or timedelta64 dtype of an array or a scalar, if it holds times."""
    if isinstance(value, Array):
        return value._time
    dtype = getattr(value, "dtype", None)
    return dtype.newbyteorder("=") if dtype is not None and dtype.kind in "mM" else None

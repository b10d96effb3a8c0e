"""Arrays that stay on a device."""

import math
import operator
from math import prod
from typing import Any

import numpy as np

from lanewise.array import host_values, layouts, records, views
from lanewise.array.array_types import ArrayType, array_type
from lanewise.array.items import Items
from lanewise.array.layouts import Region, Relation, Shape
from lanewise.array.methods import Methods
from lanewise.array.operators import Operators, library
from lanewise.array.recorder import recorded, refuse_contents
from lanewise.base.errors import ArgumentError
from lanewise.ir.types import SCALARS, Lanes, Scalar, Struct, from_dtype
from lanewise.runtime import registry
from lanewise.runtime.device import Device
from lanewise.runtime.faults import History

_LOCK_RETRY_SECONDS = 1e-3


class Array(Operators, Items, Methods):
    """An array in a device's memory. Make one with `to_device`.

    A call that is given one returns its results as `Array`s, without waiting for them.
    """

    __slots__ = ("__weakref__", "_history", "_memory", "_offset", "_type")

    def __init__(
        self, type_: ArrayType, memory: Any, history: History | None = None, offset: int = 0
    ) -> None:
        """Arrays that share `memory` must share its `history`. A view starts at byte `offset`."""
        self._offset = offset
        self._type = type_
        self._memory = memory
        self._history = history or History()

    @property
    def device(self) -> Device:
        return self._type.device

    @property
    def shape(self) -> tuple[int, ...]:
        return self._type.shape

    @shape.setter
    def shape(self, shape: Any) -> None:
        self._type = library().reshape(self, shape, copy=False)._type

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._type.dtype

    @property
    def ndim(self) -> int:
        return len(self._type.shape)

    @property
    def size(self) -> int:
        return prod(self._type.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self._type.dtype.itemsize

    @property
    def strides(self) -> tuple[int, ...]:
        return self._type.strides

    def __len__(self) -> int:
        if not self._type.shape:
            raise TypeError("a 0-dimensional array has no length")
        return self._type.shape[0]

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __index__(self) -> int:
        if self._type.dtype.kind not in "iu":
            raise ArgumentError(f"an index must be an integer, not {self._type.dtype.name}")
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
        return format(self._number().item(), spec) if spec else str(self)

    def _number(self, is_tentative: bool = False) -> Any:
        """The numpy scalar that a 0-dimensional array stands for."""
        if self._type.shape:
            fix = "`.item()`" if self.size == 1 else "`.numpy()`"
            raise ArgumentError(f"an array of shape {self.shape} is not a number; use its {fix}")
        return self._download(0, (), is_tentative)[()]

    def item(self, *index: Any) -> Any:
        """Its one element, or the one at a flat or a full index, as a Python number."""
        if index:
            key = index[0] if len(index) == 1 else index
            return (self[key] if type(key) is tuple else self.flat[key]).item()
        if self.size != 1:
            raise ArgumentError(f"an array of shape {self._type.shape} is not one number")
        return self.numpy().item()

    def reshape(self, *shape: Any, order: str = "C") -> "Array":
        """It with another shape, in which one size may be -1. As in numpy, a view if it can be."""
        if order != "C":
            turned: Array = library().reshape(self, shape[0] if len(shape) == 1 else shape, order)
            return turned
        sizes = host_values.shape_of(shape[0] if len(shape) == 1 else shape, unknown=self.size)
        if prod(sizes) != self.size:
            raise ArgumentError(f"an array of shape {self.shape} cannot take the shape {sizes}")
        view = views.reshaped(self, sizes)
        return self.copy().reshape(sizes) if view is None else view

    def view(self, dtype: Any) -> "Array":
        """The same memory, read as another type. One of another size changes the last axis."""
        element = host_values.dtype_argument(dtype)
        if element.dtype.itemsize != self._type.dtype.itemsize:
            return views.recut(self, element.dtype)
        type_ = self._type.but(dtype=element.dtype, time=None)
        return Array(type_, self._memory, self._history, self._offset)

    def _contiguous(self) -> "Array":
        """It, unless it is a view: then a copy. Kernels take views, so few callers need this."""
        return self if self._type.layout is None else self.copy()

    def _strided(
        self,
        shape: Shape,
        strides: Shape,
        distance: int = 0,
        dtype: np.dtype[Any] | None = None,
        parts: tuple[Shape, ...] | None = None,
        keeps_refusal: bool = True,
    ) -> "Array":
        """Any view of its memory, which the caller must keep inside it."""
        type_ = self._type.strided(shape, strides, dtype, parts, keeps_refusal)
        return self._moved(type_, distance)

    def _moved(self, type_: ArrayType, distance: int) -> "Array":
        """A view of that type, which starts `distance` bytes further on."""
        offset = 0 if 0 in type_.shape else self._offset + distance
        return Array(type_, self._memory, self._history, offset)

    @property
    def _region(self) -> Region:
        type_ = self._type
        parts = type_.layout and type_.layout.parts
        sizes = layouts.joined(parts) if parts else type_.shape
        return Region(self._offset, sizes, type_.strides, type_.dtype.itemsize)

    def _base(self) -> "Array":
        """All its memory, as bytes."""
        return self._view((self._type.extent,), np.dtype(np.uint8))

    def _view(self, shape: tuple[int, ...], dtype: np.dtype[Any], time: Any = None) -> "Array":
        """All its memory, in C order."""
        return Array(array_type(self._type.device, shape, dtype, time), self._memory, self._history)

    def _window(self, first: int, length: int) -> "Array":
        """Some of its elements, flattened. Their first byte must be aligned for a binding."""
        size = self._type.dtype.itemsize
        memory = self._type.device.window(self._memory, first * size, length * size)
        return Array(
            array_type(self._type.device, (length,), self._type.dtype), memory, self._history
        )

    def _shares_memory(self, other: Any) -> bool:
        return isinstance(other, Array) and self._memory is other._memory

    def _set_time(self, time: np.dtype[Any] | None) -> None:
        """Notes which dates or durations its elements count."""
        self._type = self._type if time is self._type.time else self._type.but(time=time)

    @recorded
    def copy(self, order: str = "C") -> "Array":
        """A new array. It is in C order whatever `order` says, which changes no result."""
        if self._type.layout is not None:
            with self._type.device:
                copy: Array = library()._items.copied(self)
            return copy
        device, history = self._type.device, History()
        with device.lock:
            memory = device.ledger.call(
                [self._history], [history], False, False, device.duplicate, self._memory
            )
        return Array(
            self._type.but(refusal=None) if self._type.refusal else self._type, memory, history
        )

    def __hash__(self) -> int:
        """That of its number, so that the result of `argmin` can go in a set."""
        if self._type.shape or self._type.device.is_staging:
            raise TypeError(f"unhashable type: an array of shape {self._type.shape}")
        return hash(self._number())

    def __repr__(self) -> str:
        names = self.dtype.names
        element = f"{{{', '.join(names)}}}" if names else self.dtype.name
        return f"<lanewise.Array {element}{list(self.shape)} on {self.device}>"

    def numpy(self) -> Lanes:
        """A copy on the host. It waits for the device, and raises a fault that lies behind it."""
        return self._download(0, self._type.shape)

    async def numpy_async(self) -> Lanes:
        """Like `numpy`, but other tasks run while it waits."""
        import asyncio

        refuse_contents()
        device, result = self._type.device, np.empty(self._type.shape, self._type.dtype)
        into, pauses = host_values.as_bytes(result), None
        while True:
            pause: float | None = _LOCK_RETRY_SECONDS
            try:
                if device.lock.acquire(blocking=False):
                    if pauses is None:
                        # Other tasks may write to the array while this one waits.
                        contents = [self._history.now()]
                        pauses = device.read(*self._in_one_piece(), into, meanwhile=True)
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
        rows = range(self._rows("read it with `.numpy()`"))
        try:
            rows = rows[start:stop]
        except TypeError:
            raise ArgumentError("`start` and `stop` must be integers") from None
        if self._type.layout is not None:
            return views.sliced(self, (slice(start, stop),)).numpy()
        return self._download(rows.start * self._row_bytes, (len(rows), *self._type.shape[1:]))

    def write(self, data: Any, start: int = 0) -> None:
        """Replaces the rows from `start` on with `data`, after the calls made so far."""
        refuse_contents()
        count = self._rows("write it with `.reshape(1).write([value])`")
        element = records.element_argument(self._type.dtype)
        if self._type.time is not None:
            data = in_unit(data, self._type.time)
        rows = records.input_array(data, element, "`data`")
        try:
            start = operator.index(start)
            first = start + (count if start < 0 else 0)
        except TypeError:
            raise ArgumentError("`start` must be an integer") from None
        fits = rows.ndim and 0 <= first <= count - len(rows)
        if not fits or rows.shape[1:] != self._type.shape[1:]:
            raise ArgumentError(
                f"data of shape {rows.shape} does not fit from row {start} of an array of shape "
                f"{self._type.shape}"
            )
        if self._type.layout is not None:
            self[first : first + len(rows)] = rows
            return
        new, begin = host_values.as_bytes(rows), first * self._row_bytes
        end = begin + len(new)
        # Devices write whole words, so the neighbours in the first and last are read back first.
        before = np.empty(begin % 4, np.uint8)
        after = np.empty(min(-end % 4, self.nbytes - end), np.uint8)
        with self._type.device.lock:
            if len(before) or len(after):
                self._type.device.download(self._memory, before, begin - len(before))
                self._type.device.download(self._memory, after, end)
                new = np.concatenate([before, new, after])
            self._type.device.write(self._memory, begin - len(before), new)
            if len(rows) == count:
                self._history.origin = None

    def _overwrite(self, data: Lanes) -> None:
        """Replaces all its bytes by those of `data`, and keeps any fault that it carries."""
        with self._type.device.lock:
            self._type.device.write(self._memory, 0, host_values.as_bytes(data))

    def _fetch(self) -> Lanes:
        """Like `numpy`, but it leaves any fault for later."""
        result = np.empty(self._type.shape, self._type.dtype)
        with self._type.device.lock:
            memory, start = self._in_one_piece()
            self._type.device.download(memory, host_values.as_bytes(result), start)
        return result

    def _in_one_piece(self) -> tuple[Any, int]:
        """A memory that has its elements in C order, and the byte at which they start."""
        if self._type.layout is None or layouts.is_in_c_order(*self._region[1:]):
            return self._memory, self._offset
        return self.copy()._memory, 0

    def _rows(self, fix: str) -> int:
        if not self._type.shape:
            raise ArgumentError(f"a 0-dimensional array has no rows; {fix}")
        return self._type.shape[0]

    @property
    def _row_bytes(self) -> int:
        return prod(self._type.shape[1:]) * self._type.dtype.itemsize

    def _download(self, offset: int, shape: tuple[int, ...], is_tentative: bool = False) -> Lanes:
        refuse_contents()
        result = np.empty(shape, self._type.dtype)
        with self._type.device.lock:
            memory, start = self._in_one_piece()
            self._type.device.download(memory, host_values.as_bytes(result), start + offset)
            delivery = self._type.device.delivery([self._history.now()], is_tentative)
        delivery()
        return result

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Lanes:
        if copy is False:
            raise ArgumentError("an array on a device cannot be read without a copy")
        return self.numpy().astype(dtype or self._type.dtype, copy=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return to_device, (self._with_times(),)

    def _with_times(self) -> Lanes:
        return self.numpy() if self._type.time is None else self.numpy().view(self._type.time)

    def __deepcopy__(self, _: object = None) -> "Array":
        return self.copy()

    __copy__ = __deepcopy__


@recorded
def to_device(data: Any, device: Device | str | int | None = None) -> Array:
    """Copies `data` to `device`, or to the current one. An `Array` already there is returned."""
    target = registry.device(device)
    if isinstance(data, Array) and data.device is target:
        return data
    element: Scalar | Struct | None
    if isinstance(data, Array | np.ndarray | np.void) and data.dtype.names:
        element = records.struct_for(data.dtype, "the data")
        given = data.numpy() if isinstance(data, Array) else data
        array = records.input_array(given, element, "the data")
    else:
        is_resident = isinstance(data, Array)
        given = data._with_times() if is_resident else host_values.with_times(data, "the data")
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
    return Array(array_type(target, array.shape, element.dtype, time_of(given)), memory)


def may_overlap(a: Any, b: Any) -> bool:
    """Whether a write to one of two arrays, on the host or on a device, could change the other."""
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return bool(np.shares_memory(a, b))
    return isinstance(a, Array) and a._shares_memory(b) and _relation(a, b) is not Relation.APART


def are_same_elements(a: Any, b: Any) -> bool:
    """Whether two device arrays are the same elements, in the same shape and dtype."""
    is_alike = isinstance(a, Array) and a._shares_memory(b)
    return (
        is_alike and (a.shape, a.dtype) == (b.shape, b.dtype) and _relation(a, b) is Relation.SAME
    )


def _relation(a: Array, b: Array) -> Relation:
    if a._type.layout is None and b._type.layout is None:
        return Relation.SAME
    a._type.device.note_comparison(a, b)
    return a._region.relation_to(b._region)


def time_of(value: Any) -> np.dtype[Any] | None:
    """The datetime64 or timedelta64 dtype of an array or a scalar, if it holds times."""
    if isinstance(value, Array):
        return value._type.time
    dtype = getattr(value, "dtype", None)
    return dtype.newbyteorder("=") if dtype is not None and dtype.kind in "mM" else None


def in_unit(data: Any, to: np.dtype[Any]) -> Any:
    """What to write to an array of times. As in numpy, integers on the host are counts of `to`."""
    if isinstance(data, Array) and data._type.time is None:
        raise ArgumentError(
            f"the array is {to}, and `data` is a device array of no known unit; "
            "say which it has, as in `data.numpy().view('datetime64[s]')`"
        )
    given = (
        data._with_times() if isinstance(data, Array) else host_values.with_times(data, "`data`")
    )
    if time_of(given) is None:
        return data
    converted = host_values.exact_times(given, to) if given.dtype.kind == to.kind else None
    if converted is None:
        raise ArgumentError(
            f"the array is {to}, which cannot hold this {given.dtype} exactly; "
            f"convert it yourself with `.astype('{to}')`"
        )
    return converted

"""What a function gets in place of its arrays and numbers, while it is being recorded."""

import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, cast

import numpy as np

from lanewise.array.device_array import Array
from lanewise.array.recorder import data_needed
from lanewise.base.errors import ArgumentError
from lanewise.graphs.struct_scalars import field_of, has_field

if TYPE_CHECKING:
    from lanewise.graphs.tracing import Recorder
    from lanewise.runtime.device import Device


class _Origin(NamedTuple):
    """What a `TracedArray` has in place of memory."""

    recorder: "Recorder"
    register: int


class TracedArray(Array):
    """An array that has no contents yet. Calls that take it are recorded."""

    __slots__ = ()  # adding no slots lets it turn into an `Array`

    def __init__(self, recorder: "Recorder", register: int, staged: Array) -> None:
        super().__init__(staged._type, _Origin(recorder, register))

    @property
    def recorder(self) -> "Recorder":
        return cast("_Origin", self._memory).recorder

    @property
    def register(self) -> int:
        return cast("_Origin", self._memory).register

    def become(self, real: Array) -> None:
        """Turns into a plain array with the memory of `real`, wherever the function stored it."""
        for name in set(Array.__slots__) - {"__weakref__"}:
            setattr(self, name, getattr(real, name))
        self.__class__ = Array  # type: ignore[assignment]

    @property
    def device(self) -> "Device":
        self.recorder.check_is_active()
        return self.recorder.device

    @property  # type: ignore[misc]
    def shape(self) -> tuple[int, ...]:
        compute = self.recorder.compute
        return tuple(compute(_size_of_axis, self, axis) for axis in range(self.ndim))

    @property
    def size(self) -> int:
        count: int = self.recorder.compute(_size, self)
        return count

    @property
    def strides(self) -> tuple[int, ...]:
        strides: tuple[int, ...] = self.recorder.fix(_strides, self)
        return strides

    def __len__(self) -> int:
        length: int = self.recorder.fix(Array.__len__, self)
        return length

    def __repr__(self) -> str:
        return f"<lanewise.Array {self._type.dtype.name}{list(self._type.shape)}, being recorded>"

    def reshape(self, *shape: Any, order: str = "C") -> Array:
        return (
            self._record(Array.reshape, *shape)
            if order == "C"
            else super().reshape(*shape, order=order)
        )

    def view(self, dtype: Any) -> Array:
        return self._record(Array.view, dtype)

    def copy(self, order: str = "C") -> Array:
        return self._record(Array.copy)

    def _contiguous(self) -> Array:
        return self._record(Array._contiguous)

    def _record(self, method: Callable[..., Array], *args: Any) -> Array:
        result: Array = self.recorder.call(method, (self, *args), {})
        return result

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        self.recorder.check_is_active()
        raise data_needed()

    numpy = numpy_async = read = write = item = _moved = _refuse


def _size_of_axis(array: Array, axis: int) -> int:
    return array._type.shape[axis]


def _strides(array: Array) -> tuple[int, ...]:
    return array._type.strides


def _size(array: Array) -> int:
    return math.prod(array._type.shape)


class TracedScalar:
    """Stands for a number or a struct, and records arithmetic on it.

    Any use that needs the value ties the recording to that value.
    """

    __slots__ = ("recorder", "register", "value")

    def __init__(self, recorder: "Recorder", register: int, value: Any) -> None:
        self.recorder, self.register, self.value = recorder, register, value

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """The number's type, so that `isinstance` answers as it would for the number."""
        return type(self.value)

    def __reduce_ex__(self, _: Any) -> Any:
        """A copy or a pickle of it is the number."""
        return operator.getitem, ((self.fixed(),), 0)

    def fixed(self) -> Any:
        return self.recorder.fix(_itself, self)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if has_field(self.value, name) and type(self.value) is not np.void:
            return self._field(name)
        by_type = name in ("dtype", "ndim", "shape") or not hasattr(self.value, name)
        return getattr(self.value if by_type else self.fixed(), name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self.__slots__ and has_field(self.value, name):
            raise changed_struct()
        object.__setattr__(self, name, value)

    def __getitem__(self, key: Any) -> Any:
        is_field = has_field(self.value, key) and type(self.value) is np.void
        return self._field(key) if is_field else self.fixed()[key]

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise changed_struct()

    def _field(self, name: str) -> Any:
        if _is_scalar(part := field_of(self.value, name)) and not isinstance(part, bool | np.bool_):
            return self.recorder.compute(field_of, self, name)
        return field_of(self.fixed(), name)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.asarray(self.fixed(), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        if any(isinstance(value, Array) for value in (*inputs, *keywords.get("out", ()))):
            return NotImplemented
        if keywords or method != "__call__" or not all(map(_is_scalar, inputs)):
            plain = (x.fixed() if type(x) is TracedScalar else x for x in inputs)
            return getattr(ufunc, method)(*plain, **keywords)
        return self.recorder.compute(ufunc, *inputs)


def changed_struct() -> ArgumentError:
    return ArgumentError(
        "a fused function cannot change a struct that it is given, since a replay would not; "
        "make a new one, or change it between calls"
    )


def _itself(value: Any) -> Any:
    return value


def _is_scalar(value: Any) -> bool:
    return isinstance(value, int | float | np.number | np.bool_)


def _operator(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    def method(self: TracedScalar, *others: Any) -> Any:
        operands = (*others, self) if reflected else (self, *others)
        if all(map(_is_scalar, others)):
            return self.recorder.compute(function, *operands)
        if isinstance(others[0], Array):
            return NotImplemented
        return function(*(self.fixed() if x is self else x for x in operands))

    return method


def _conversion(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *args: self.recorder.fix(function, self, *args)


def _define_operators() -> None:
    arithmetic = "add sub mul truediv floordiv mod lshift rshift and or xor"
    binary = {name: getattr(operator, f"__{name}__") for name in arithmetic.split()}
    binary |= {"pow": pow, "divmod": divmod}
    for name, function in binary.items():
        setattr(TracedScalar, f"__{name}__", _operator(function))
        setattr(TracedScalar, f"__r{name}__", _operator(function, reflected=True))
    for name in ("lt", "le", "gt", "ge", "eq", "ne", "neg", "pos", "abs", "invert"):
        setattr(TracedScalar, f"__{name}__", _operator(getattr(operator, name)))
    for rounding in (round, math.floor, math.ceil, math.trunc):
        setattr(TracedScalar, f"__{rounding.__name__}__", _operator(rounding))
    for conversion in (bool, int, float, complex, operator.index, repr, str, format):
        setattr(TracedScalar, f"__{conversion.__name__}__", _conversion(conversion))
    setattr(TracedScalar, "__hash__", lambda self: hash(self.fixed()))  # noqa: B010


_define_operators()

"""The rest of `ndarray`'s methods, and the protocols by which other libraries take an array."""

from typing import Any

import numpy as np

from lanewise.array.operators import _method, library
from lanewise.array.recorder import active
from lanewise.base.errors import ArgumentError

# Given a device array, these functions of numpy's have always computed on the host. They would now
# find a method, an attribute or indexing to use instead, and so return another type.
_ON_THE_HOST = {
    getattr(np, name)
    for names in (
        "mean std var clip round around cumprod repeat searchsorted choose compress argpartition",
        "nonzero flatnonzero argwhere squeeze swapaxes real imag",
    )
    for name in names.split()
}
# DLPack's numbers for the kinds of device.
_HOST, _WEBGPU, _BACKENDS = 1, 15, {"reference": 1, "vulkan": 7, "metal": 8}


def _on_host(value: Any) -> Any:
    return np.asarray(value) if isinstance(value, Methods) else value


class Methods:
    """A base of `lw.Array`."""

    __slots__ = ()

    mean, std, var, prod, cumprod = map(_method, ("mean", "std", "var", "prod", "cumprod"))
    clip, round, repeat, trace = map(_method, ("clip", "round", "repeat", "trace"))
    searchsorted, argpartition = map(_method, ("searchsorted", "argpartition"))
    choose, put = map(_method, ("choose", "put"))

    @property
    def itemsize(self: Any) -> int:
        return int(self.dtype.itemsize)

    @property
    def flat(self) -> "Flat":
        return Flat(self)

    def compress(self, condition: Any, axis: int | None = None, out: Any = None) -> Any:
        """`lanewise.ops.compress` of this array."""
        return library().compress(condition, self, axis, out)

    def fill(self: Any, value: Any) -> None:
        """Sets every element."""
        self[...] = value

    def sort(self: Any, axis: int = -1, kind: str | None = None, *, stable: Any = None) -> None:
        """Sorts it in place."""
        self[...] = library().sort(self, axis, kind)

    def partition(self: Any, kth: Any, axis: int = -1) -> None:
        """Partitions it in place."""
        self[...] = library().partition(self, kth, axis)

    def tolist(self: Any) -> Any:
        """Its elements as nested lists of Python numbers. It waits for the device."""
        return self.numpy().tolist()

    def tobytes(self: Any, order: str = "C") -> bytes:
        """Its elements' bytes. It waits for the device."""
        return bytes(self.numpy().tobytes(order))

    def to_device(self, device: Any, /, *, stream: None = None) -> Any:
        """A copy on that device, or itself if it is there."""
        if stream is not None:
            raise ArgumentError("a device has one queue, so `stream` must be None")
        return library().asarray(self, device=device)

    def __str__(self: Any) -> str:
        """Its elements, as numpy shows them. Unlike `repr`, it waits for the device."""
        has_contents = not (self._type.device.is_staging or active.get())
        return str(self._with_times()[()]) if has_contents else repr(self)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> Any:
        known = library().inspection.VERSIONS
        if api_version not in (None, *known):
            raise ArgumentError(
                f"`api_version` must be one of {', '.join(known)}, not {api_version!r}"
            )
        return library()

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        """numpy's functions do with it what they do with any object that has `__array__`."""
        is_foreign = not all(issubclass(kind, Methods | np.ndarray) for kind in types)
        if is_foreign or not hasattr(function, "_implementation"):
            return NotImplemented
        if function in _ON_THE_HOST:
            args = map(_on_host, args)
            keywords = {k: v if k == "out" else _on_host(v) for k, v in keywords.items()}
        return function._implementation(*args, **keywords)

    def __dlpack_device__(self: Any) -> tuple[int, int]:
        return _BACKENDS.get(self.device.backend, _WEBGPU), 0

    def __dlpack__(
        self: Any,
        /,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """A capsule with a copy on the host, since WebGPU lends its memory to no one."""
        if copy is False or dl_device not in (None, (_HOST, 0)):
            raise BufferError("a device array can be exported only as a copy on the host")
        return self.numpy().__dlpack__(stream=stream, max_version=max_version, copy=copy)


class Flat:
    """An array's elements in C order, to read, assign to or iterate over."""

    def __init__(self, array: Any) -> None:
        self._array = array

    def __len__(self) -> int:
        return len(self._array.reshape(-1))

    def __iter__(self) -> Any:
        return iter(self._array.reshape(-1))

    def __getitem__(self, key: Any) -> Any:
        return self._array.reshape(-1)[key].copy()

    def __setitem__(self, key: Any, value: Any) -> None:
        ops, array = library(), self._array
        ops.put(array, ops.arange(array.size, device=array.device)[key], value)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.asarray(self._array, dtype).reshape(-1)

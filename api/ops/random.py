"""`numpy.random`, giving device arrays.

numpy draws on the host, so a seed gives numpy's numbers. `lanewise.random` draws in kernels.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np

from lanewise.array.device_array import Array
from lanewise.ops.on_host import through_numpy

# A bit generator's state is for numpy to read back.
_AS_THEY_ARE = ("get_state", "set_state", "get_bit_generator", "set_bit_generator")


def _shuffle(source: Any, x: Any, axis: int = 0) -> None:
    if isinstance(x, Array):
        with x.device:
            x[...] = x.take(through_numpy(source.permutation)(x.shape[axis]), axis)
    else:  # as an argument, a list would be copied
        through_numpy(partial(source.shuffle, x))(*[axis] if axis else [])


def _member(source: Any, name: str) -> Any:
    """An attribute of `numpy.random`, or of one of its generators."""
    found = getattr(source, name)
    if name == "shuffle":
        return partial(_shuffle, source)
    is_draw = callable(found) and not isinstance(found, type) and name not in _AS_THEY_ARE
    return through_numpy(found) if is_draw else found


class _Source:
    """Holds one of numpy's generators."""

    _source: Any

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return _member(self._source, name)

    def __repr__(self) -> str:
        return repr(self._source)


class Generator(_Source):
    """`numpy.random.Generator`, giving device arrays."""

    def __init__(self, bit_generator: Any) -> None:
        self._source = np.random.Generator(bit_generator)

    def spawn(self, n_children: int) -> list[Self]:
        """Independent generators."""
        return list(map(type(self), self.bit_generator.spawn(n_children)))


class RandomState(_Source):
    """`numpy.random.RandomState`, giving device arrays."""

    def __init__(self, seed: Any = None) -> None:
        self._source = through_numpy(np.random.RandomState)(seed)


def default_rng(seed: Any = None) -> Generator:
    """A generator with that seed. One that is given is returned."""
    if isinstance(seed, Generator):
        return seed
    make: Callable[..., Any] = through_numpy(np.random.default_rng)
    return Generator(make(seed).bit_generator)


def __getattr__(name: str) -> Any:
    if name.startswith("_") and name != "__all__":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _member(np.random, name)

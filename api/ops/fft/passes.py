"""A transform along one axis, as passes through shared memory."""

from dataclasses import dataclass
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np

from lanewise.array.device_array import Array
from lanewise.ops.common import cdiv, is_emulated, library, like, likes_large_tiles

_FINE = 1024  # as in `passes.lw`
# A length with a greater prime factor takes Bluestein's method.
_PRIMES = (2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31)
# Every device has this much shared memory, and a GPU runs several such groups at once.
_TILE_BYTES = 16384
# A group that takes fewer bytes than this from one place wastes much of each memory access.
_SHORTEST_RUN_BYTES = 64


@dataclass(frozen=True)
class Transform:
    """What is to be done to each interleaved sequence of an [outer, length * inner] array."""

    n: int
    inner: int
    kept: int
    """How many of the `n` results are wanted."""
    dtype: np.dtype[Any]
    """That of the results, which may be real."""
    is_inverse: bool = False
    scale: float = 1.0

    @property
    def half(self) -> int:
        """Real results come from half a spectrum. This is its whole length, or else 0."""
        return self.n if self.dtype.kind == "f" else 0

    @property
    def complex(self) -> np.dtype[Any]:
        return np.result_type(self.dtype, "c8")

    def of(self, x: Array) -> Array:
        """`x` is cut or padded to the length `n`."""
        out = like(x, (len(x), self.kept * self.inner), self.dtype)
        if out.size:
            x = x._contiguous()
            (self._in_passes if _prime_factors(self.n) is not None else self._by_chirps)(x, out)
        return out

    def _in_passes(self, x: Array, out: Array) -> None:
        module, size = library("fft/passes"), self.complex.itemsize
        capacity = _TILE_BYTES // size
        is_alone = self.n * min(self.inner, _SHORTEST_RUN_BYTES // size) <= capacity
        radices = _radices(self.n, capacity if is_alone else capacity * size // _SHORTEST_RUN_BYTES)
        done, real = 1, np.finfo(self.dtype).dtype.type
        # Only the stages that may be needed are compiled, and the largest only for a GPU.
        has_odd_factors = self.n.bit_count() > 1
        is_rolled = is_emulated(self.dtype, x.device)
        is_fast = likes_large_tiles(x.device) and not is_rolled
        for radix in radices:
            is_last = done * radix == self.n
            to = out if is_last else like(x, (len(x), self.n * self.inner), self.complex)
            entries = radix + (_FINE + cdiv(self.n, _FINE) if done > 1 else 0)
            roots = like(x, (entries,), self.complex)
            module.tabulate(roots, self.n, radix)
            columns = len(x) * self.inner * self.n // radix
            module.transform(
                x,
                to,
                roots,
                n=self.n,
                inner=self.inner,
                done=done,
                radix=radix,
                shift=min((capacity // radix).bit_length() - 1, (columns - 1).bit_length()),
                factors=_stages(radix),
                is_half=bool(self.half) and done == 1,
                swap=self.is_inverse,
                scale=real(self.scale if is_last else 1),
                capacity=capacity,
                has_odd_factors=has_odd_factors,
                has_odd_butterflies=has_odd_factors and is_fast,
                is_rolled=is_rolled,
            )
            x, done = to, done * radix

    def _by_chirps(self, x: Array, out: Array) -> None:
        module, real = library("fft/passes"), np.finfo(self.dtype).dtype.type
        m, inner, swap = 1 << (2 * self.n - 2).bit_length(), self.inner, self.is_inverse
        chirp, response = like(x, (self.n,), self.complex), like(x, (1, m), self.complex)
        module.chirps(chirp, response)
        response = Transform(m, 1, m, self.complex, scale=1 / m).of(response)
        y = like(x, (len(x), self.n * inner), self.complex)
        module.modulate(x, chirp, y, inner, self.half, swap, False, real(1))
        y = Transform(m, inner, m, self.complex).of(y)
        product = like(y, y.shape)
        module.modulate(y, response.reshape(m), product, inner, 0, False, False, real(1))
        y = Transform(m, inner, self.kept, self.complex, is_inverse=True).of(product)
        module.modulate(y, chirp, out, inner, 0, False, swap, real(self.scale))


@lru_cache(maxsize=256)
def _prime_factors(n: int) -> tuple[int, ...] | None:
    """Falling; or None if one is not among `_PRIMES`."""
    found = []
    for prime in reversed(_PRIMES):
        while n % prime == 0:
            found.append(prime)
            n //= prime
    return tuple(found) if n == 1 else None


def _radices(n: int, largest: int) -> list[int]:
    """Few factors of `n`, alike in size, and none above `largest`."""
    radices = [n]
    while max(radices) > largest:
        radices = [1] * (len(radices) + 1)
        for prime in _prime_factors(n) or ():
            radices[radices.index(min(radices))] *= prime
    return radices


def _stages(radix: int) -> int:
    """Its factors, 6 bits each, with the fours lowest, and then any two."""
    fours = ((radix & -radix).bit_length() - 1) // 2
    factors = [4] * fours + sorted(_prime_factors(radix >> 2 * fours) or ())
    assert prod(factors) == radix
    return sum(factor << 6 * k for k, factor in enumerate(factors))

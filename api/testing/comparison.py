"""Whether two results agree: to the bit, or within a budget."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lanewise.ir.types import Lanes, from_dtype
from lanewise.testing.numbers import float_info, keeps_subnormals


@dataclass(frozen=True, slots=True)
class Budget:
    """How far a float may lie from the expected one."""

    ulps: float
    rtol: float = 0
    atol: float = 0


def is_float(array: Lanes) -> bool:
    return array.dtype.kind not in "bui"


def finite_size(z: Lanes) -> Lanes:
    """The magnitude of each complex number's greater part, of those that are finite."""
    sizes = [abs(part.astype("f8")) for part in (z.real, z.imag)]
    found: Lanes = np.max(np.where(np.isfinite(sizes), sizes, 0), axis=0)
    return found


def differing(got: Lanes, expected: Lanes, budget: Budget, slack: Any = 0) -> Lanes:
    """Marks the elements of `got` that are further from `expected` than `budget` allows.

    `expected` has the same shape as `got`, and may have any dtype.
    """
    type_ = from_dtype(got.dtype)
    assert type_ is not None
    with np.errstate(all="ignore"):
        if "c" in (got.dtype.kind, expected.dtype.kind):
            # Each part may be off by a share of the whole's magnitude.
            eps = float(float_info(type_).eps) if is_float(got) else 0
            slack = slack + (budget.ulps * eps + budget.rtol) * finite_size(expected)
            own = Budget(0, atol=budget.atol)
            real, imag = (differing(f(got), f(expected), own, slack) for f in (np.real, np.imag))
            return np.asarray(real | imag)
        if not is_float(got):
            plain = expected.dtype.kind in "bui"
            # As Python's numbers, an integer and a float compare exactly.
            return np.asarray(
                got != expected if plain else got.astype(object) != expected.astype(object), bool
            )
        info, ours, theirs = float_info(type_), got.astype("f8"), expected.astype("f8")
        exponents = np.maximum(np.frexp(theirs)[1] - 1, info.minexp)
        unit = np.ldexp(float(info.eps), np.where(theirs == 0, info.minexp, exponents))
        allowed = budget.ulps * unit + budget.rtol * abs(theirs) + budget.atol + slack
        same = np.isfinite(theirs) & (abs(ours - theirs) <= allowed)
        same |= (ours == theirs.astype(got.dtype).astype("f8")) | (
            np.isnan(ours) & np.isnan(theirs)
        )
        if not keeps_subnormals(type_):
            same |= (ours == 0) & (abs(theirs) < float(info.tiny))
        return np.asarray(~same)


def differing_bits(got: Lanes, expected: Lanes) -> Lanes:
    """Like `differing` with no budget, but a zero's sign counts too, if both have one dtype."""
    if got.dtype.kind == "c":
        return differing_bits(got.real, expected.real) | differing_bits(got.imag, expected.imag)
    wrong = differing(got, expected, Budget(0))
    if is_float(got) and got.dtype == expected.dtype:
        wrong = wrong | (expected == 0) & (np.signbit(got) != np.signbit(expected))
    return wrong


def spread(plain: Lanes, variants: list[Lanes]) -> Lanes:
    """How far rounding alone moves each element, where that is finite."""
    with np.errstate(all="ignore"):
        wide = "c16" if plain.dtype.kind == "c" else "f8"
        moves = [abs(variant.astype(wide) - plain.astype(wide)) for variant in variants]
    found: Lanes = np.max(np.where(np.isfinite(moves), moves, 0), axis=0)
    return found


def shown(number: Any) -> str:
    """Formats a number in decimal, followed by its bits in hexadecimal."""
    array = np.asarray(number)
    if array.dtype.kind in "bO":
        return f"{number} ({int(number):#x})" if isinstance(number, int | np.bool_) else str(number)
    if array.dtype.kind == "c":
        return f"{shown(array.real)} + {shown(array.imag)}j"
    bits = int(array.view(f"u{array.itemsize}")) if array.itemsize <= 8 else 0
    return f"{array[()]!s} (0x{bits:0{2 * array.itemsize}x})"

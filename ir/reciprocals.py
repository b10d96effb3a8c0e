"""What the host works out from a scalar argument, so that every lane can divide by multiplying.

For a divisor d of N bits, with l = ceil(log2(d)), the multiplier is the low N bits of
floor(2**(N + l) / d) + 1 (Granlund and Montgomery, figure 4.1).
"""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Reciprocal:
    """Says that an argument is the multiplier, or the shift, for dividing by another."""

    key: str
    """The key of the argument that holds the divisor."""
    bits: int
    is_shift: bool
    """The argument is the shift l, rather than the multiplier."""

    def of(self, divisor: int) -> int:
        size = max(abs(int(divisor)), 1)
        shift = (size - 1).bit_length()
        return shift if self.is_shift else ((1 << self.bits + shift) // size + 1) % (1 << self.bits)

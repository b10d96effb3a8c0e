"""Range rules: the bounds of an integer op's exact result, from those of its operands.

A rule may ignore overflow, since the analysis discards bounds that leave the result's type. It
returns None when it knows nothing.
"""

from typing import TypeAlias

Interval: TypeAlias = tuple[int, int]


def add(a: Interval, b: Interval) -> Interval:
    return a[0] + b[0], a[1] + b[1]


def subtract(a: Interval, b: Interval) -> Interval:
    return a[0] - b[1], a[1] - b[0]


def negate(a: Interval) -> Interval:
    return -a[1], -a[0]


def multiply(a: Interval, b: Interval) -> Interval:
    products = [x * y for x in a for y in b]
    return min(products), max(products)


def floor_divide(a: Interval, b: Interval) -> Interval | None:
    if b[0] <= 0:
        return (0, a[1]) if a[0] >= 0 and b[0] == 0 else None
    quotients = [x // y for x in a for y in b]
    return min(quotients), max(quotients)


def ceiling_divide(a: Interval, b: Interval) -> Interval | None:
    floors = floor_divide(negate(a), b) if b[0] > 0 else None
    return floors and negate(floors)


def modulo(a: Interval, b: Interval) -> Interval | None:
    return (0, max(b[1] - 1, 0)) if b[0] >= 0 else None


def bitwise_and(a: Interval, b: Interval) -> Interval | None:
    masks = [high for low, high in (a, b) if low >= 0]
    return (0, min(masks)) if masks else None


def bitwise_or(a: Interval, b: Interval) -> Interval | None:
    if min(a[0], b[0]) < 0:
        return None
    return 0, (1 << max(a[1], b[1]).bit_length()) - 1


def shift_left(a: Interval, count: Interval) -> Interval | None:
    return multiply(a, (1 << count[0], 1 << count[1])) if count[0] >= 0 and count[1] < 64 else None


def shift_right(a: Interval, count: Interval) -> Interval:
    fewest, most = count if count[0] >= 0 else (0, 64)
    return min(a[0] >> fewest, a[0] >> most), max(a[1] >> fewest, a[1] >> most)


def minimum(a: Interval, b: Interval) -> Interval:
    return min(a[0], b[0]), min(a[1], b[1])


def maximum(a: Interval, b: Interval) -> Interval:
    return max(a[0], b[0]), max(a[1], b[1])


def absolute(a: Interval) -> Interval:
    return max(a[0], -a[1], 0), max(-a[0], a[1])


def either(_: Interval, a: Interval, b: Interval) -> Interval:
    return min(a[0], b[0]), max(a[1], b[1])


def same(a: Interval) -> Interval:
    return a


def bit_count(_: Interval) -> Interval:
    return 0, 64

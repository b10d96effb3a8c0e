"""Dimension expressions, evaluated exactly on the host."""

import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

# A number, the name of a dimension or scalar, or (op, left, right).
Dim: TypeAlias = "int | str | tuple[str, Dim, Dim]"

OPERATIONS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "floordiv": lambda a, b: a // b if b else 0,
    "mod": lambda a, b: a % b if b else 0,
    "cdiv": lambda a, b: -(-a // b) if b else 0,
    "min": min,
    "max": max,
    # Counts are capped so that a wild argument gives a refused size, not a huge number.
    "shl": lambda a, b: a << min(b, 64) if b >= 0 else 0,
    "shr": lambda a, b: a >> (b if b >= 0 else 64),
    "pow": lambda a, b: int(max(min(a, 2**64), -(2**64)) ** min(b, 64 + b % 2)) if b >= 0 else 0,
}
SYMBOLS = {
    "add": "+", "sub": "-", "mul": "*", "floordiv": "//", "mod": "%",
    "shl": "<<", "shr": ">>", "pow": "**",
}  # fmt: skip


def evaluate(dim: Dim, known: Mapping[str, Any]) -> int:
    if isinstance(dim, str):
        return int(known[dim])
    if isinstance(dim, int):
        return dim
    op, left, right = dim
    return OPERATIONS[op](evaluate(left, known), evaluate(right, known))


def overflows(dim: Dim, known: Mapping[str, Any]) -> bool:
    """Whether `dim` would wrap on the way if a kernel computed it as an `int`."""
    if not isinstance(dim, tuple):
        return False
    wraps = not -(2**31) <= evaluate(dim, known) < 2**31
    return wraps or overflows(dim[1], known) or overflows(dim[2], known)


def substitute(dim: Dim, known: Mapping[str, Dim]) -> Dim:
    """`dim` with the known names replaced, and what became constant worked out."""
    if not isinstance(dim, tuple):
        return known.get(dim, dim) if isinstance(dim, str) else dim
    left, right = substitute(dim[1], known), substitute(dim[2], known)
    if isinstance(left, int) and isinstance(right, int):
        return OPERATIONS[dim[0]](left, right)
    return dim[0], left, right


def names(dim: Dim) -> Iterator[str]:
    if isinstance(dim, str):
        yield dim
    elif isinstance(dim, tuple):
        yield from names(dim[1])
        yield from names(dim[2])


def solve(dim: Dim, size: int) -> tuple[str, int] | None:
    """The value of the one name in `dim` that could give `size`, if + - * alone lead to it."""
    while isinstance(dim, tuple):
        op, left, right = dim
        unknown, number = (right, left) if isinstance(left, int) else (left, right)
        if not isinstance(number, int):
            return None
        if op == "add":
            size -= number
        elif op == "sub":
            size = size + number if unknown is left else number - size
        elif op == "mul" and number:
            size //= number
        else:
            return None
        dim = unknown
    return (dim, size) if isinstance(dim, str) else None


def show(dim: Dim, nested: bool = False) -> str:
    if not isinstance(dim, tuple):
        return str(dim)
    op, left, right = dim
    if op not in SYMBOLS:
        return f"{op}({show(left)}, {show(right)})"
    text = f"{show(left, True)} {SYMBOLS[op]} {show(right, True)}"
    return f"({text})" if nested else text

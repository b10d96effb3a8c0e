"""Kernels in a Python file, spelt so that ruff, mypy and pyright all accept them."""

from typing import Annotated, Any

import numpy as np

import lanewise as lw
from lanewise.dimensions import n

WINDOW = 5


@lw.struct
class Reading:
    value: lw.f32
    history: Annotated[Any, lw.f32[WINDOW]]


@lw.function
def blend(old: lw.f32, new: lw.f32, rate: lw.f32) -> lw.f32:
    """Moves from `old` toward `new`, by at most 1."""
    return old + lw.clamp(rate * (new - old), -1, 1)


@lw.kernel
def settle(readings: Annotated[Any, "Reading[n]"], rate: lw.f32, out: lw.Out[lw.f32[n]]) -> None:
    for i in lw.grid(n):
        level: lw.f32 = readings[i].value
        for k in range(WINDOW):
            level = blend(level, readings[i].history[k], rate)
        out[i] = level


def main() -> None:
    rng = np.random.default_rng(0)
    readings: Any = np.zeros(1000, Reading)
    readings["value"], readings["history"] = rng.normal(size=1000), rng.normal(size=(1000, WINDOW))
    expected = readings["value"]
    for new in readings["history"].T:
        expected = expected + np.clip(np.float32(0.7) * (new - expected), -1, 1)
    assert (settle(readings, 0.7) == expected).all()
    print("the result equals numpy's")


if __name__ == "__main__":
    main()

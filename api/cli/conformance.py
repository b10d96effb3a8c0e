"""`lanewise devices --test`: holds a device to numpy on a sample of all that Lanewise does."""

import platform
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from tqdm import tqdm

from lanewise import ops
from lanewise.array.device_array import to_device
from lanewise.base.errors import BoundsError
from lanewise.calls import trees
from lanewise.module import load
from lanewise.runtime.device import Device

# Each takes `lanewise.ops` or numpy, and two arrays that hold every pair of some edge values.
Formula = Callable[[Any, Any, Any], Any]
_ANY_TYPE: dict[str, Formula] = {
    "+ - *": lambda xp, a, b: (a * b + a, a - b),
    "//": lambda xp, a, b: a // b,
    "comparisons": lambda xp, a, b: (a < b, a != b, -abs(a)),
}
_INTEGERS: dict[str, Formula] = {
    "shifts and casts": lambda xp, a, b: (a << (b & 7), a >> (b & 7), a.astype("f4")),
}
_FLOATS: dict[str, Formula] = {"/ and sqrt": lambda xp, a, b: (a / b, xp.sqrt(a))}
_MATH: dict[str, Formula] = {
    "exp and log": lambda xp, a, b: (xp.exp(a), xp.log(a)),
    "sin and power": lambda xp, a, b: (xp.sin(a), a**b),
}
_LIBRARY: dict[str, Formula] = {
    "sums": lambda xp, a, b: (a.sum(), a.cumsum(), a.argmax()),
    "sort": lambda xp, a, b: xp.argsort(a, kind="stable"),
    "matmul": lambda xp, a, b: a.reshape(-1, 50)[:45] @ b.reshape(50, -1)[:, :45],
    "views and masks": lambda xp, a, b: a[::-2][b[::2] > 0],
}
_MATH_EPSILONS = 8  # numpy has an error of its own


@dataclass(frozen=True, slots=True)
class Check:
    """`run` gives the device's results and the right ones."""

    title: str
    run: Callable[[], tuple[Any, Any]]
    epsilons: int = 0


def _edges(dtype: str) -> Any:
    if dtype[0] == "f":
        sizes = np.array([0, 1, 0.1, 2.5, 7, 21, 255, np.inf, np.nan], dtype)
        return np.concatenate([sizes, -sizes])
    limits = np.iinfo(np.dtype(dtype))
    numbers = np.array([0, 1, 2, 7, limits.max // 3, limits.max // 2, limits.max], dtype)
    return np.concatenate([numbers, ~numbers])


def _both(formula: Formula, a: Any, b: Any) -> tuple[Any, Any]:
    return formula(ops, to_device(a), to_device(b)), formula(np, a, b)


def _array_checks() -> Iterator[Check]:
    for dtype in ("i1", "u4", "i4", "u8", "i8", "f2", "f4", "f8"):
        edges, name = _edges(dtype), np.dtype(dtype).name
        pairs = edges.repeat(edges.size), np.tile(edges, edges.size)
        for title, formula in (_ANY_TYPE | (_FLOATS if dtype[0] == "f" else _INTEGERS)).items():
            yield Check(f"{name} {title}", partial(_both, formula, *pairs))
        for title, formula in _MATH.items() if dtype in ("f4", "f8") else ():
            yield Check(f"{name} {title}", partial(_both, formula, *pairs), _MATH_EPSILONS)
    # Sums of small whole numbers are exact in any order.
    small = np.random.default_rng(0).integers(-9, 10, (2, 20_000))
    for dtype in ("f4", "i8"):
        for title, formula in _LIBRARY.items():
            run = partial(_both, formula, *small.astype(dtype))
            yield Check(f"{np.dtype(dtype).name} {title}", run)


def _kernel_checks() -> Iterator[Check]:
    m: Any = load(Path(__file__).with_suffix(".lw"))
    words = np.random.default_rng(0).integers(0, 2**64, (30, 64, 2), "u8")

    def compensated_sum() -> tuple[Any, Any]:
        terms = np.array([[2**24, *[1] * 1000]], "f4")
        return m.compensated_sum(terms), np.full(1, 2**24 + 1000, "f4")

    def atomics() -> tuple[Any, Any]:
        bins = words.reshape(-1, 3)
        return m.atomics(words.ravel()), (bins.sum(0), bins.max(0), np.full(3, len(bins), "f4"))

    def groups() -> tuple[Any, Any]:
        scans, sums = words[..., 0].cumsum(1), words[..., 1].sum(1, keepdims=True)
        return m.group_work(words), np.stack([scans[:, ::-1], sums.repeat(64, 1)], -1)

    def indirect_dispatch() -> tuple[Any, Any]:
        count = np.full(1, 70_001, "u4")
        return m.count_groups(to_device(count)), count

    def structs_and_steps() -> tuple[Any, Any]:
        records, ids = np.zeros(64, m.Record.dtype), words[0, :, 0]
        records["position"], records["id"] = (1, 2, 3), ids
        m.advance(records, 3)
        right = np.full(64, 3, "u1"), np.full((64, 3), (8, 16, 24), "f4"), ids * 27
        return (records["flag"], records["position"], records["id"]), right

    def wide_integers() -> tuple[Any, Any]:
        a, b = ([low | high << 64 for low, high in words[k].tolist()] for k in (0, 1))
        right = [(x * y + (x >> 70)) % 2**128 for x, y in zip(a, b, strict=True)]
        return m.wide_product(a, b), np.array([(x % 2**64, x >> 64) for x in right], "u8")

    def mixed_signs() -> tuple[Any, Any]:
        a, b = _edges("u4")[:, None], _edges("i4")
        return m.is_less(a, b), a < b

    def bad_index() -> tuple[Any, Any]:
        try:
            ops.take(words[0, 0], [2])
        except BoundsError:
            return np.True_, np.True_
        return np.False_, np.True_

    kernels = compensated_sum, atomics, groups, indirect_dispatch, structs_and_steps
    for run in (*kernels, wide_integers, mixed_signs, bad_index):
        yield Check(run.__name__.replace("_", " "), run)


def checks() -> list[Check]:
    return [*_array_checks(), *_kernel_checks()]


def _difference(found: Any, right: Any, epsilons: int) -> str | None:
    if (found.shape, found.dtype) != (right.shape, right.dtype):
        return f"gave {found.dtype}{list(found.shape)}, not {right.dtype}{list(right.shape)}"
    same = found == right
    if right.dtype.kind == "f":
        same = same & (np.signbit(found) == np.signbit(right)) | np.isnan(found) & np.isnan(right)
        if epsilons:  # a device may also flush a subnormal
            limits = np.finfo(right.dtype)
            same |= np.isclose(found, right, epsilons * limits.eps, limits.tiny)
    for at in np.flatnonzero(~same)[:1]:
        return f"gave {found.flat[at]} at {at}, not {right.flat[at]}"
    return None


def _failure(check: Check) -> str | None:
    try:
        with np.errstate(all="ignore"):
            pairs = zip(*(map(np.asarray, trees.leaves(side)) for side in check.run()), strict=True)
            differences = (_difference(found, right, check.epsilons) for found, right in pairs)
            return next(filter(None, differences), None)
    except Exception as problem:  # whatever a strange driver causes belongs in the report
        return f"{type(problem).__name__}: {' '.join(str(problem).split())[:400]}"


def report(device: Device) -> tuple[list[str], bool]:
    """Lines to paste into a bug report, and whether every check passed."""
    start = perf_counter()
    with device:
        chosen = checks()
        outcomes = {
            c.title: _failure(c) for c in tqdm(chosen, "testing", leave=False, disable=None)
        }
    failures = [f"FAIL  {title}: {problem}" for title, problem in outcomes.items() if problem]
    packages = ", ".join(f"{name} {version(name)}" for name in ("lanewise", "wgpu", "numpy"))
    return [
        f"{packages}, Python {platform.python_version()}, {platform.platform()}",
        *failures,
        f"{len(chosen) - len(failures)} of {len(chosen)} checks passed on {device}, "
        f"in {perf_counter() - start:.0f} s",
    ], not failures

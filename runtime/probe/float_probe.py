"""Finds the cheapest way to get numpy's float bits from an adapter, by trying each.

Every formula here is one that some driver is known to rewrite, or that an inexact instruction would
get wrong. Each gets inputs of its own, since a driver treats a value with several uses more
carefully. The interpreter, which computes with numpy, gives the right answers.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from lanewise.ir import numerics
from lanewise.ir.target import BITS_GUARD, FMA_GUARD, Target
from lanewise.ir.types import F32, F64, Lanes, Scalar
from lanewise.runtime.device import Device
from lanewise.runtime.probe.runs import ProbeProgram, compiled, run
from lanewise.runtime.reference import ReferenceDevice

# fmt: off
_ARITHMETIC = (
    "a + b", "a - b", "a * b", "a * b + c", "c - a * b", "a * b + a * c", "a * b - a * c",
    "(a + b) - a", "((a + b) - a) - b", "(a + b) + c", "(a + b + c) + (a + c)", "(a * b) * c",
    "(a + 1e8) - 1e8", "(a * 1e10) * 1e-10 * 3.0", "a * 4097.0 - (a * 4097.0 - a)",
    "(a * b) * 1.0 + c", "a + 0.0", "0.0 - a", "a * 0.0", "a - a", "a * b - a * b", "a + -a",
    "-(a - b)", "-(a * b)", "abs(a * b) - c", "a + b if c > 0.0 else a",
)
_FUSED = (
    "fma(a, b, c)", "fma(a, b, -(a * b))", "fma(a, b, fma(b, c, a)) + c", "fma(a, 1.0, b) - a",
)
# What else f64 hardware may do, under the names that `lowering/legalise/expand.py` knows.
_F64_EXTRAS: dict[tuple[str, ...], tuple[str, ...]] = {
    ("fma",): _FUSED,
    ("div",): ("a / b", "a / 3.0", "1.0 / a", "a / b + c / b", "a / b / c", "a / a", "a / b * b"),
    ("sqrt",): ("sqrt(a)", "sqrt(a) * sqrt(a)", "1.0 / sqrt(a)"),
    ("eq", "lt", "le"): ("f64(a == b)", "f64(a < b)", "f64(a <= b)", "f64(not a < b)"),
    **{(name,): (f"{name}(a)",) for name in ("floor", "ceil", "trunc", "round")},
    ("from_f32",): ("f64(bitcast(u32(bitcast(a, u64) >> 32), f32))",),
    ("to_f32",): ("a if isnan(a) else bitcast(u64(bitcast(f32(a), u32)), f64)",),
    ("words",): ("f64(i32(a))", "f64(u32(a))", "f64(bitcast(a, i64))", "f64(bitcast(a, u64))"),
}
# fmt: on
_F64_BASICS = ("add", "sub", "mul", "neg", "abs")
_SPECIAL = (0.0, 1.0, 0.5, 2.5, 2.0**31, 2.0**32, np.inf, np.nan)
_DRAWN = 128


def f32_guard(device: Device) -> tuple[str, str | None]:
    """The cheapest guard that holds; or the strongest, and what it still gets wrong."""
    formulas = _ARITHMETIC + _FUSED * device.target.fuses_fma
    for guard in (FMA_GUARD, BITS_GUARD):
        if not (wrong := _mistakes(device, replace(device.target, f32_guard=guard), F32, formulas)):
            return guard, None
    return BITS_GUARD, next(iter(wrong.values()))


def exact_f64(device: Device) -> tuple[str, tuple[str, ...]]:
    """The guard for its f64 hardware, and the operations that then give numpy's bits."""
    for guard in (FMA_GUARD, BITS_GUARD) if device.target.f64 else ():
        target = replace(device.target, f64_guard=guard, exact_f64=_F64_BASICS)
        if not _mistakes(device, target, F64, _ARITHMETIC):
            return guard, _F64_BASICS + _exact_extras(device, target, _F64_EXTRAS)
    return BITS_GUARD, ()


def _exact_extras(
    device: Device, target: Target, extras: Mapping[tuple[str, ...], Sequence[str]]
) -> tuple[str, ...]:
    everything = replace(target, exact_f64=sum(extras, _F64_BASICS))
    wrong = _mistakes(device, everything, F64, tuple(x for row in extras.values() for x in row))
    return sum((names for names, row in extras.items() if wrong.keys().isdisjoint(row)), ())


def _mistakes(
    device: Device, target: Target, type_: Scalar, formulas: tuple[str, ...]
) -> dict[str, str]:
    """For each formula that the device gets wrong as `target`, its first wrong answer."""
    program, inputs, expected = _question(type_, formulas)
    found = np.zeros_like(expected)
    run(device, program, inputs, found, target=target)
    wrong = (numerics.unsigned(found) != numerics.unsigned(expected)) & ~(
        np.isnan(found) & np.isnan(expected)
    )
    return {
        formula: f"{type_} {formula} of {' and '.join(map(str, inputs[at, row]))} "
        f"gave {found[at, row]}, not {expected[at, row]}"
        for row, formula in enumerate(formulas)
        for at in np.flatnonzero(wrong[:, row])[:1]
    }


@cache
def _question(type_: Scalar, formulas: tuple[str, ...]) -> tuple[ProbeProgram, Lanes, Lanes]:
    """A kernel with one column of results for each formula, its inputs, and the right results."""
    count = len(formulas)
    lines = [f"def row_{k}(a: T, b: T, c: T) -> T:\n  return {x}" for k, x in enumerate(formulas)]
    lines += [f"@kernel\ndef floats(x: T[n, {count}, 3], out: Out[T[n, {count}]]):"]
    lines += ["  for i in grid(n):"]
    lines += [
        f"    out[i, {k}] = row_{k}(x[i, {k}, 0], x[i, {k}, 1], x[i, {k}, 2])" for k in range(count)
    ]
    program = ProbeProgram(compiled("\n".join(lines).replace("T", type_.name), "floats"))
    inputs = _operands(type_)[:, None].repeat(count, axis=1)
    expected = np.zeros(inputs.shape[:2], type_.dtype)
    run(ReferenceDevice(), program, inputs, expected)
    return program, inputs, expected


def _operands(type_: Scalar) -> Lanes:
    """Rows of a, b and c. Only f64 gets subnormals, since any device may flush those of f32."""
    rng, shape = np.random.default_rng(0), (_DRAWN, 3)
    special = [sign * x for x in _SPECIAL for sign in (1, -1)]
    parts = [
        np.array([(a, b, rng.choice(special)) for a in special for b in special]),
        rng.standard_normal(shape) * 10.0 ** rng.integers(-4, 5, shape),
    ]
    if type_ is F64:
        parts += [
            rng.integers(0, 2**64, shape, np.uint64).view(np.float64),
            rng.standard_normal(shape) * 2.0 ** rng.choice([-1060, -1023, -520, -135, 0], shape),
            _nearly_halfway(rng),
        ]
    return np.concatenate(parts).astype(type_.dtype)


def _nearly_halfway(rng: np.random.Generator) -> Lanes:
    """Quotients and roots as near to the midpoint of two f64s as they can be."""
    rows = [(1 + k * 2.0**-52, 1 - k * 2.0**-53, 1.0) for k in range(1, 33)]
    rows += [(b, a, c) for a, b, c in rows]
    for divisor in (rng.integers(2**52, 2**53, _DRAWN) | 1).tolist():
        # With divisor * midpoint = dividend * 2**54 ± 1, the quotient is midpoint / 2**54, nearly.
        inverse = pow(divisor, -1, 2**54)
        midpoint = max(inverse, 2**54 - inverse)
        rows.append(((divisor * midpoint + 1) >> 54, divisor, 1.0))
    return np.array(rows, np.float64)

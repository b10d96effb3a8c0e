"""Holds an adapter's arithmetic against numpy's on edge values, before it is trusted."""

from dataclasses import replace
from importlib.resources import files
from typing import Any

import numpy as np

from lanewise.base.errors import DeviceError
from lanewise.ir import numerics
from lanewise.ir.target import (
    CONFUSES_SIGNS,
    DOUBTS_BARRIERS,
    FOLDS_SCALED_MASKS,
    LOSES_MINUS_ZERO,
    REFUSES_DEAD_INDICES,
    REFUSES_NEGATED_BITS,
    Options,
    Target,
)
from lanewise.ir.types import I32, Lanes
from lanewise.runtime.device import Device, Verdict
from lanewise.runtime.probe import float_probe
from lanewise.runtime.probe.runs import ProbeProgram, compiled, run

_WORDS = (0, 1, 32, 64, 768, 2**31 - 1, 2**31, 2**32 - 1)
_FLOATS = (0, 1, -1, 7, 21, 0.1, -2.5, 3e9, -3e9, 1e-9, np.inf, -np.inf, np.nan)
# What each fault's kernel gives for 0 and the bits of -1.0, on a sound compiler.
_WITHOUT_FAULT = {
    CONFUSES_SIGNS: 0,
    LOSES_MINUS_ZERO: 1 << 31,
    REFUSES_NEGATED_BITS: 0x3F80_0000,
    FOLDS_SCALED_MASKS: 24 ^ 0x2FF,
    REFUSES_DEAD_INDICES: 7,
    DOUBTS_BARRIERS: 5,
}

Checks = dict[str, Lanes]


def _run(
    device: Device, name: str, *arrays: Lanes, int64: str = "emulate", target: Target | None = None
) -> None:
    """Runs a kernel of `probe.lw`, and updates the arrays that it writes."""
    text = (files("lanewise.runtime.probe") / "probe.lw").read_text("utf-8")
    run(device, ProbeProgram(compiled(text, name), Options(int64)), *arrays, target=target)


def _pairs(values: Lanes) -> tuple[Lanes, Lanes]:
    return values.repeat(len(values)), np.tile(values, len(values))


def _both(low: Lanes, high: Lanes) -> Any:
    return high.astype("u4").astype("u8") << 32 | low.astype("u4")


def _wide(a: Lanes, b: Lanes) -> Checks:
    s, t, count = a.view("i8"), b.view("i8"), b & 127
    return {
        "u64 +": a + b,
        "u64 -": a - b,
        "u64 *": a * b,
        "u64 mulhi": a.astype(object) * b.astype(object) >> 64,
        "u64 //": a // b,
        "i64 %": s % t,
        "i64 // by a constant": s // 1_000_000_007,
        "u64 << and >>": a << count ^ a >> count,
        "i64 >>": s >> count.view("i8"),
        "64-bit <": _both(a < b, s < t),
        "u64 clz and popcount": numerics.leading_zeros(a) + (numerics.popcount(b) << 8),
        "u64 to f32": a.astype("f4").view("u4"),
    }


def _narrow(a: Lanes, b: Lanes, f: Lanes, g: Lanes) -> Checks:
    s, t, total = a.astype("i4"), b.astype("i4"), np.zeros_like(a)
    total[0] = a.sum()
    return {
        "i32 // and %": _both(s // t, s % t),
        "32-bit shifts": _both(s.view("u4") << (t.view("u4") & 63), s >> (t & 63)),
        "i8 *": s.astype("i1") * t.astype("i1"),
        "f32 /": np.where(np.isfinite(f / g), (f / g).view("u4"), 0),
        "f32 sqrt": np.where(np.isfinite(f), np.sqrt(abs(f)).view("u4"), 0),
        "f32 comparisons": (f != g) | (f < g) << 1 | np.isnan(np.maximum(f, g)) << 2,
        "f32 to i32": numerics.convert(f, I32).view("u4"),
        "u64 atomic_add": total,
        "a loop": (s & 7) * ((s & 7) - 1) // 2,
    }


def _first_mistake(
    device: Device, name: str, inputs: tuple[Lanes, ...], checks: Checks, int64: str = "emulate"
) -> str | None:
    found = np.zeros((len(checks), len(inputs[0])), "u8")
    _run(device, name, *inputs, found, int64=int64)
    for row, (what, expected) in zip(found, checks.items(), strict=True):
        for at in np.flatnonzero(row != expected.astype("u8"))[:1]:
            floats = what.startswith("f32")
            operands = [f"{x[at]}" for x in inputs[2:]] if floats else []
            operands = operands or [f"{x[at]:#x}" for x in inputs[:2]]
            wrong = f"gave {row[at]:#x}, not {expected.astype('u8')[at]:#x}"
            return f"{what} of {' and '.join(operands)} {wrong}"
    return None


def probe(device: Device) -> Verdict:
    advertised = device.target
    faults = tuple(name for name in _WITHOUT_FAULT if _has_fault(device, name))
    device.target = replace(advertised, compiler_faults=faults)
    try:
        for name in faults:
            if _has_fault(device, name):
                return Verdict(f"its shader compiler {name.replace('_', ' ')}, in any spelling")
        return _arithmetic(device)
    finally:
        device.target = advertised


def _has_fault(device: Device, name: str) -> bool:
    found = np.zeros(1, "u4")
    try:
        _run(device, name, np.zeros(1, "u4"), np.array([-1], "f4").view("u4"), found)
    except DeviceError:
        if name not in (REFUSES_NEGATED_BITS, REFUSES_DEAD_INDICES, DOUBTS_BARRIERS):
            raise
    return int(found[0]) != _WITHOUT_FAULT[name]


def _arithmetic(device: Device) -> Verdict:
    edges = [high << 32 | low for high in _WORDS for low in _WORDS]
    a, b = _pairs(np.array([*edges, 0x9E3779B97F4A7C15, 0x8000008000000001], "u8"))
    f, g = (np.resize(side, len(a)) for side in _pairs(np.array(_FLOATS, "f4")))
    with np.errstate(all="ignore"):
        wide, narrow = _wide(a, b), _narrow(a, b, f, g)
    problem = _first_mistake(device, "wide", (a, b), wide)
    if problem := problem or _first_mistake(device, "narrow", (a, b, f, g), narrow):
        return Verdict(problem)

    advertised = device.target
    words = 2 * len(a) * (len(narrow) + len(wide) * (1 + advertised.int64))
    verdict = Verdict(None, words, *_shortcuts(device))
    verdict.subgroup_size, verdict.has_subgroups_in_order = _subgroups(device)
    verdict.exact_rsqrt, verdict.adds_f32_atomically = _has_exact_rsqrt(device), _adds_f32(device)
    verdict.rounds_u32, verdict.cuts_loops = _rounds_u32(device), _cuts_loops(device)
    if advertised.int64:
        verdict.int64_problem = _first_mistake(device, "wide", (a, b), wide, "native")
    verdict.compiler_faults = advertised.compiler_faults
    device.target = verdict.applied_to(advertised)
    verdict.f32_guard, verdict.problem = float_probe.f32_guard(device)
    verdict.f64_guard, verdict.exact_f64 = float_probe.exact_f64(device)
    return verdict


def _shortcuts(device: Device) -> tuple[bool, bool]:
    """Whether its `fma` rounds once, and whether it converts to f16 by rounding to nearest even."""
    a, b = (np.linspace(1, 2, 4097, dtype="f4") * scale for scale in (1, 1.2345678))
    c, fused, rounded = -(a * b), np.zeros_like(a), np.zeros_like(a)
    hopeful = replace(device.target, fuses_fma=True, rounds_f16=device.target.f16)
    _run(device, "shortcuts", a, b, c, fused, rounded, target=hopeful)
    exact = (a.astype("f8") * b + c).astype("f4")
    return np.array_equal(fused, exact), hopeful.f16 and np.array_equal(rounded, a.astype("f2"))


def _subgroups(device: Device) -> tuple[int, bool]:
    """Their size, and whether each is a run of neighbouring lanes."""
    size, firsts = np.zeros(1, "i4"), np.zeros(128, "i4")
    if not device.target.subgroups:
        return 0, False
    _run(device, "subgroups", size, firsts)
    return int(size[0]), np.array_equal(firsts, np.arange(128) // max(size[0], 1) * size[0])


def _rounds_u32(device: Device) -> bool:
    # Ties and their neighbours, at each size that needs rounding.
    x = np.add.outer([2**24, 2**27, 2**30, 2**31, 2**32 - 1024], np.arange(1024)).ravel()
    x, found = x.astype("u4"), np.zeros(len(x), "f4")
    _run(device, "conversions", x, found, target=replace(device.target, rounds_u32=True))
    return np.array_equal(found, x.astype("f4"))


def _has_exact_rsqrt(device: Device) -> bool:
    special = [0, -0.0, np.inf, -np.inf, np.nan, -1, 1, 4]
    x = np.concatenate([special, np.linspace(1, 4, 8191), np.geomspace(1.2e-38, 3e38, 999)])
    x, found = x.astype("f4"), np.zeros(len(x), "f4")
    _run(device, "inverse_roots", x, found, target=replace(device.target, exact_rsqrt=True))
    with np.errstate(all="ignore"):
        exact = 1 / np.sqrt(x.astype("f8"))
    count = len(special)
    is_near = abs(found[count:] - exact[count:]) <= 2 * np.spacing(exact[count:].astype("f4"))
    return np.array_equal(found[:count], exact[:count], equal_nan=True) and bool(is_near.all())


def _adds_f32(device: Device) -> bool:
    x, totals = np.arange(1000, dtype="f4"), np.zeros(2, "f4")
    if device.target.f32_atomics:
        _run(device, "float_atomics", x, totals)
    return totals.tolist() == [x.sum(), -x.sum()]


def _cuts_loops(device: Device) -> bool:
    """Whether it leaves a long loop early, as llvmpipe does."""
    trips, state = 1 << 17, np.ones(1, "u4")
    _run(device, "long_loop", np.array([trips], "i4"), state)
    return int(state[0]) != pow(3, trips, 2**32)

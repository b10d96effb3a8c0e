"""Casts between every pair of types."""

import math
from fractions import Fraction

import numpy as np
import pytest

from support.numbers import DTYPES, FLOATS, INTEGERS, assert_same, float_columns, integer_rows, wrap
from support.programs import function

PRECISION = {"f16": 11, "bf16": 8, "f32": 24}


def samples(name):
    dtype = DTYPES[name]
    if name == "bool":
        return np.array([False, True, True])
    if name in INTEGERS:
        # Just above, on and just below a tie, at each float's precision.
        ties = [
            (2**p + k) * 2**s + d
            for p in PRECISION.values()
            for k in (1, 3)
            for s in range(40)
            for d in (-1, 0, 1)
        ]
        values = [row[0] for row in integer_rows(dtype, 1, 1500)] + ties + [-tie for tie in ties]
        return np.array([wrap(value, dtype) for value in values], dtype)
    limits = [
        s * 2.0**k * (1 + d)
        for k in (7, 8, 15, 16, 31, 32, 63, 64)
        for d in (-(2.0**-24), 0, 2.0**-23)
        for s in (1, -1)
    ]
    halves = np.arange(0, 2**16, 7).astype("u2").view("f2")
    with np.errstate(all="ignore"):
        between = (halves.astype("f4") + np.nextafter(halves, np.float16(np.inf))) / 2
        values = np.concatenate(
            [float_columns(1, 500)[0], limits, [65519.99, 65520], between]
        ).astype("f4")
        values = values.astype(dtype)
        return values[~(np.abs(values.astype("f4")) < 2.0**-126) | (values == 0)]


def rounded_once(value, precision):
    extra = max(abs(value).bit_length() - precision, 0)
    return float(round(Fraction(value, 2**extra)) * 2**extra)


def expected_cast(values, source, target):
    dtype = DTYPES[target]
    if source in (*FLOATS, "f64") and target in INTEGERS:
        low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
        floats = values.astype("f8").tolist()
        return np.array(
            [0 if math.isnan(x) else int(min(max(x, low), high)) for x in floats], dtype
        )
    if source in INTEGERS and target in FLOATS:
        values = np.array([rounded_once(x, PRECISION[target]) for x in values.tolist()])
    return (values.astype("f4") if source in FLOATS else values).astype(dtype)


@pytest.mark.parametrize("source", DTYPES)
@pytest.mark.parametrize("target", DTYPES)
@pytest.mark.spread
def test_cast(source, target, arithmetic_device, modes):
    values = samples(source)
    with np.errstate(all="ignore"):
        expected = expected_cast(values, source, target)
    for mode in modes(source, target):
        assert_same(function(f"{target}(a)", target, source, int64=mode)(values), expected, values)


@pytest.mark.parametrize("source", INTEGERS)
def test_saturate(source, arithmetic_device):
    values = samples(source)
    body = ", ".join(f"saturate(a, {name})" for name in INTEGERS)
    results = function(body, f"tuple[{', '.join(INTEGERS)}]", source)(values)
    for got, dtype in zip(results, INTEGERS.values(), strict=True):
        low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
        assert_same(got, np.array([min(max(x, low), high) for x in values.tolist()], dtype), values)


def test_saturate_keeps_floats_finite(device):
    got = function("saturate(a, f16)", "f16", "f32")([1e9, -np.inf, 2.5, np.nan])
    assert_same(got, np.array([65504, -65504, 2.5, np.nan], "f2"))


@pytest.mark.parametrize(
    ("source", "target"),
    [
        (a, b)
        for a in DTYPES
        for b in DTYPES
        if DTYPES[a].itemsize == DTYPES[b].itemsize and a != b and "bool" not in (a, b)
    ],
)
def test_bitcast(source, target, arithmetic_device):
    values = samples(source)
    got = function(f"bitcast(a, {target})", target, source)(values)
    assert_same(got, values.view(DTYPES[target]), values)


@pytest.mark.parametrize("name", ["f16", "bf16"])
def test_every_half_float_survives_a_copy(name, arithmetic_device):
    bits = np.arange(2**16).astype("u2")
    assert_same(function("a", name, name)(bits.view(FLOATS[name])).view("u2"), bits)

"""Test values biased to where arithmetic breaks, and comparisons that know about NaN."""

import itertools
import random

import ml_dtypes
import numpy as np
from hypothesis import strategies as st

INTEGERS = {
    f"{kind}{bits}": np.dtype(f"{kind}{bits // 8}") for bits in (8, 16, 32, 64) for kind in "ui"
}
FLOATS = {"f16": np.dtype("f2"), "bf16": np.dtype(ml_dtypes.bfloat16), "f32": np.dtype("f4")}
DOUBLE = np.dtype("f8")
DTYPES = {"bool": np.dtype(bool), **INTEGERS, **FLOATS, "f64": DOUBLE}


def wrap(value, dtype):
    low, bits = int(np.iinfo(dtype).min), dtype.itemsize * 8
    return (value - low) % 2**bits + low


def edges(dtype):
    """Zero, the ends of the type, and the neighbours of every word and half-word boundary."""
    bits = dtype.itemsize * 8
    powers = [2**k for k in (0, 3, 5, 6, 7, 8, 15, 16, 24, 31, 32, 48, 63) if k < bits]
    return sorted({wrap(s * p + d, dtype) for p in powers for s in (1, -1) for d in (-1, 0, 1)})


def biased(rng, dtype):
    bits = dtype.itemsize * 8
    if rng.random() < 0.3:
        # Runs of ones and zeros make carries travel.
        halves = [rng.choice([0, 1, 0xFFFF, 0xFFFE, 0x8000, rng.getrandbits(16)]) for _ in range(4)]
        value = sum(half << 16 * k for k, half in enumerate(halves))
    else:
        value = rng.getrandbits(bits) >> rng.choice([0, rng.randrange(bits)])
    return wrap(-value if rng.random() < 0.25 else value, dtype)


def near_multiple(value, of, offset, dtype):
    return wrap(value - value % of + offset, dtype) if of else value


def integer_rows(dtype, arity, count=3000, seed=0):
    """Every pair of edges, then biased values; a third are next to a multiple of the last."""
    rng, special = random.Random(seed), edges(dtype)
    rows = [
        [*pair, *(rng.choice(special) for _ in range(arity))][:arity]
        for pair in itertools.product(special, repeat=min(arity, 2))
    ]
    for _ in range(count):
        row = [biased(rng, dtype) for _ in range(arity)]
        if arity > 1 and rng.random() < 0.33:
            row[0] = near_multiple(row[0], row[-1], rng.choice([-1, 0, 1]), dtype)
        rows.append(row)
    return rows


def drawn_rows(dtype, arity):
    """The same biases, as a hypothesis strategy."""
    info = np.iinfo(dtype)
    value = st.sampled_from(edges(dtype)) | st.integers(int(info.min), int(info.max))

    def adjust(row, offset):
        first = row[0] if offset is None else near_multiple(row[0], row[-1], offset, dtype)
        return [first, *row[1:]]

    row = st.builds(adjust, st.tuples(*[value] * arity), st.sampled_from([None, -1, 0, 1]))
    return st.lists(row, min_size=1, max_size=9)


def columns(rows, dtype):
    return [np.array(column, dtype) for column in zip(*rows, strict=True)]


SPECIAL_FLOATS = [0.0, 1.0, 0.5, 2.0, 3.0, 1.5, 2.5, 0.1, 7.0, 21.0, 89.0, 1e6, 1e10, 1e-6, 3e38]
SPECIAL_FLOATS += [float(np.finfo("f4").max), float(np.finfo("f4").tiny), np.inf, np.nan]
SPECIAL_FLOATS += [-x for x in SPECIAL_FLOATS]


def float_columns(arity, count=20_000, seed=0):
    """Normal f32s: all pairs of special values, then every exponent, then everyday sizes."""
    rng = np.random.default_rng(seed)
    special = np.array(list(itertools.product(SPECIAL_FLOATS, repeat=arity)), "f4").T
    shape = arity, count
    bits = rng.integers(0, 2, shape) << 31 | rng.integers(1 << 23, 255 << 23, shape)
    everyday = rng.standard_normal(shape) * 10.0 ** rng.integers(-1, 3, shape)
    near_one = 1 + rng.standard_normal(shape) * 2.0 ** -rng.integers(0, 24, shape)
    whole = rng.integers(-40, 40, shape) / rng.choice([1, 2], shape)
    parts = [special, bits.astype("u4").view("f4"), everyday, near_one, whole[:, : count // 10]]
    return list(np.concatenate([part.astype("f4") for part in parts], axis=1))


def ulp_errors(got, exact):
    """Each f32's distance from the f64 `exact` in ULP; infinite for a wrong special value."""
    with np.errstate(all="ignore"):
        rounded = exact.astype("f4")
        unit = 2.0 ** (np.maximum(np.frexp(exact)[1], -125) - 24)
        errors = np.abs(np.where(np.isinf(got), np.sign(got) * 2.0**128, got) - exact) / unit
    errors[np.isnan(errors)] = np.inf
    errors[(got == rounded) & np.isinf(got)] = 0
    errors[np.isnan(got) & np.isnan(exact)] = 0
    errors[(np.abs(exact) < 2.0**-126) & (got == 0)] = 0  # subnormals may be flushed
    errors[(exact == 0) & (np.signbit(got) != np.signbit(exact))] = np.inf
    return errors


def assert_same(got, expected, *inputs):
    """Equal dtype, shape and values, where any NaN stands for another."""
    got, expected = np.asarray(got), np.asarray(expected)
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    with np.errstate(invalid="ignore"):
        wrong = np.flatnonzero((got != expected) & ((got == got) | (expected == expected)))
    if len(wrong):
        at = wrong[0]
        given = [np.broadcast_to(x, got.shape).flat[at] for x in inputs]
        raise AssertionError(
            f"{len(wrong)} of {got.size} differ; at {at}, {given} gave {got.flat[at]!r}, "
            f"not {expected.flat[at]!r}"
        )


def assert_same_bits(got, expected, *inputs):
    """Like `assert_same`, but the sign of a zero counts too."""
    assert_same(got, expected, *inputs)
    if np.iscomplexobj(got):
        for part in (np.real, np.imag):
            assert_same_bits(part(got), part(expected), *inputs)
    elif np.asarray(got).dtype.kind not in "bui":
        signs = (np.signbit(x) & (x == 0) for x in (got, expected))
        assert_same(*signs, *inputs)

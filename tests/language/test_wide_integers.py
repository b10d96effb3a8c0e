"""Every operator, cast and built-in of u128 and u256, against Python's integers."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

import lanewise as lw
from support.devices import LOWERED
from support.programs import build, function, refusal
from support.wide import assert_computes, integers, listed

pytestmark = pytest.mark.spread


def turned(a, count, bits):
    text = f"{a:0{bits}b}"
    return int(text[count % bits :] + text[: count % bits], 2)


CASES = {
    "sums": (
        "-a, ~a & b, a | b, a ^ b, *add_carry(a, b), *sub_borrow(a, b)",
        lambda w, a, b: (-a, ~a & b, a | b, a ^ b, a + b, a + b >> w, a - b, a < b),
    ),
    "order": (
        "T(a < b) + 2 * (a <= b), T(a > b) + 2 * (a >= b), T(a == b) + 2 * (a != b), "
        "min(a, b), max(a, b), sign(a), abs(a), T(bool(a))",
        lambda w, a, b: (
            *((a < b) + 2 * (a <= b), (a > b) + 2 * (a >= b), (a == b) + 2 * (a != b)),
            *(min(a, b), max(a, b), a > 0, a, a > 0),
        ),
    ),
    "products": (
        "*mul_wide(a, b), a * 10, 64 * a",
        lambda w, a, b: (a * b, a * b >> w, a * 10, a * 64),
    ),
    "quotients": (
        "a // b, a % b, cdiv(a, b)",
        lambda w, a, b: (a // b, a % b, -(-a // b)) if b else (0, 0, 0),
    ),
    "constant divisors": (
        "a // 7, a % 10**19, a // 2**70, a % 2**70, a // 0, a % (~T(0) // 11), a // (~T(0) - 4)",
        lambda w, a, b: (
            *(a // 7, a % 10**19, a >> 70, a % 2**70, 0),
            *(a % ((2**w - 1) // 11), a // (2**w - 5)),
        ),
    ),
    "powers": (
        "a ** (b & 15), a**0, a**3",
        lambda w, a, b: (a ** (b & 15), 1, a**3),
    ),
    "shifts": (
        "a << b, a >> b, a << u16(b) % 300, a >> i8(b), rotl(a, b), rotr(a, i8(b)), T(u64(a) >> b)",
        lambda w, a, b: (
            *(a << min(b, w), a >> min(b, w), a << b % 2**16 % 300),
            *(a >> b % 256 if b % 256 < 128 else 0, turned(a, b, w), turned(a, -b, w)),
            a % 2**64 >> min(b, 64),
        ),
    ),
    "constant shifts": (
        "a << 1, a >> 33, a << 64, a >> 127, a << 256, a >> -1, rotl(a, 100), rotr(a, 1)",
        lambda w, a, b: (a << 1, a >> 33, a << 64, a >> 127, 0, 0, turned(a, 100, w), turned(a, -1, w)),
    ),
    "bits": (
        "popcount(a), clz(a), ctz(a), reverse_bits(a)",
        lambda w, a, b: (
            *(a.bit_count(), w - a.bit_length(), (a & -a).bit_length() - 1 if a else w),
            int(f"{a:0{w}b}"[::-1], 2),
        ),
    ),
    "casts": (
        "T(u8(a)), T(i8(a)), T(i64(a)), T(u128(a)), T(saturate(a, i32)), T(saturate(a, u128)), "
        "saturate(i64(a), T)",
        lambda w, a, b: (
            *(a % 256, (a + 128) % 256 - 128, (a + 2**63) % 2**64 - 2**63, a % 2**128),
            *(min(a, 2**31 - 1), min(a, 2**128 - 1), max((a + 2**63) % 2**64 - 2**63, 0)),
        ),
    ),
}  # fmt: skip


def returning(expressions, count, bits, parameters="a: T, b: T", **options):
    """A function with these results, of which a starred one is a pair."""
    for pair in ("add_carry(a, b)", "sub_borrow(a, b)", "mul_wide(a, b)"):
        expressions = expressions.replace(f"*{pair}", f"{pair}[0], {pair}[1]")
    result = f"tuple[{', '.join('T' * count)}]"
    text = f"T = u{bits}\ndef f({parameters}) -> {result}:\n    return {expressions}"
    return build(text, **options).f


# The widths share their code, so the slowest cases take one.
@pytest.mark.parametrize(
    ("name", "bits"),
    [(name, 128 if name in ("constant divisors", "powers") else 256) for name in CASES]
    + [(name, 128) for name in ("sums", "products", "shifts", "bits", "casts")],
)
def test_operators(each_device, modes, name, bits):
    expressions, expected = CASES[name]
    a, b = integers(bits, 2)
    for mode in modes() if name in ("sums", "products", "quotients") else ["emulate"]:
        f = returning(expressions, len(expected(bits, 1, 1)), bits, int64=mode)
        assert_computes(f(a, b), lambda *row: (x % 2**bits for x in expected(bits, *row)), a, b)


def test_a_power_with_every_bit_of_its_exponent(adapter):
    a, b = integers(128, 2, 50)
    got = function("a**b", "u128", "u128", "u128")(a, b)
    assert_computes([got], lambda a, b: [pow(a, b, 2**128)], a, b)


def test_long_division_corrects_every_kind_of_estimate():
    a, b = integers(128, 2, 20_000)
    with LOWERED:
        got = returning("a // b, a % b", 2, 128)(a, b)
    assert_computes(got, lambda a, b: divmod(a, b) if b else (0, 0), a, b)


def nearest(number, info):
    unit = 2 ** max(number.bit_length() - info.nmant - 1, 0)
    rounded = round(Fraction(number, unit)) * unit
    return float(rounded) if rounded <= float(info.max) else math.inf


@pytest.mark.parametrize("bits", [128, 256])
def test_casts_to_floats_round_once(each_device, bits):
    ties = [(2**k + odd) * 2 + 1 << s for k in (7, 10, 23, 52) for odd in (0, 1) for s in (9, 70)]
    a = integers(bits, 1)[0] + [tie + step for tie in ties for step in (-1, 0, 1)]
    got = function("f16(a), bf16(a), f32(a), f64(a)", "tuple[f16, bf16, f32, f64]", f"u{bits}")(a)
    infos = [ml_dtypes.finfo(x.dtype) for x in got]
    assert_computes(got, lambda a: (nearest(a, info) for info in infos), a)


@pytest.mark.parametrize("bits", [128, 256])
def test_casts_from_floats_truncate_and_saturate(each_device, bits):
    x = [0.0, -0.0, 0.9, -5.0, -1e30, math.inf, -math.inf, 1e300]
    x += [2.0**k * m for k in (*range(20, 130, 3), 63, 64, 127, 128, 255, 256) for m in (1, 1.7)]
    with np.errstate(over="ignore"):
        a, b = np.array([*x, math.nan]), np.array([*x, math.nan], "f4")
    got = returning("T(a), T(b)", 2, bits, "a: f64, b: f32")(a, b)

    def expected(*row):
        return (0 if x != x else int(min(max(x, 0), 2**bits - 1)) for x in row)

    assert_computes(got, expected, a.tolist(), b.tolist())


def test_a_lane_that_takes_several_elements_stays_within_the_arrays():
    with LOWERED:
        got = function("a + 1, a == 5", "tuple[u256, bool]", "u256")([5])
    assert_computes(got, lambda a: (a + 1, a == 5), [5])


def test_comparisons_with_other_integers(each_device):
    a, b = integers(256, 1)[0], integers(64, 1, is_signed=True)[0]
    a = [x if k % 2 else y % 2 ** (256 if k % 4 else 64) for k, (x, y) in enumerate(zip(a, b))]  # noqa: B905
    tests = "a < b, b >= a, a == b, a > i8(b), a == u64(b), a <= int(b), u128(b) < a"
    got = function(tests, f"tuple[{', '.join(['bool'] * 7)}]", "u256", "i64")(a, b)

    def expected(a, b):
        byte, word = (b + 128) % 256 - 128, (b + 2**31) % 2**32 - 2**31
        return a < b, b >= a, a == b, a > byte, a == b % 2**64, a <= word, b % 2**128 < a

    assert_computes(got, expected, a, b)


@pytest.mark.parametrize(
    "expressions",
    [
        "a | 1 << b, a & (1 << b) - 1, a + (b - 100) // 3, a ^ (1 << b) >> 3, a + max(1 << b, 5)",
        "a + (a == 1 << b), max(b - 100, a), a + b * 10**30, (b - 100) % (a | 1)",
        "a + (1 << b) % 1000003, a + (-3 << b // 2) // 7",
    ],
)
def test_weak_integers_are_computed_at_the_width_that_they_meet(each_device, expressions):
    def expected(a, b):
        return [x % 2**128 for x in eval(expressions)]

    b = [*range(128)] * 2
    a = integers(128, 1)[0][:128] + [1 << k for k in range(128)]
    got = returning(expressions, len(expected(1, 1)), 128, "a: T, b: int")(a, b)
    assert_computes(got, expected, a, b)


WEAK_VARIABLES = """
def rising(a: u256, b: int) -> u256:
    bit, found = 1, a & 0
    while bit != 0 and bit <= a and bit < 1 << 250:
        found |= a & bit
        bit <<= 7
    return found

def falling(a: u256, b: int) -> u256:
    bit = 1 << 255
    while bit and not a & bit:
        bit >>= 1
    return bit

def masked(a: u256, b: int) -> u256:
    mask = (1 << b) - 1
    return a & mask if mask >> 100 else a

def signed(a: u256, b: int) -> u256:
    j = b - 100
    if a & 1:
        j = a
    return abs(j >> 1) + (j < 0)
"""


@pytest.mark.parametrize("name", ["rising", "falling", "masked", "signed"])
def test_weak_variables_are_too(each_device, name):
    in_python = {"u256": int}
    exec(WEAK_VARIABLES, in_python)
    a, b = integers(256, 1)[0][:256], [*range(256)]
    got = build(WEAK_VARIABLES)[name](a, b)
    assert_computes([got], lambda *row: [in_python[name](*row)], a, b)


def test_ranges(each_device):
    text = """
    def f(start: u256, stop: u256, step: u256) -> tuple[u256, u256]:
        up, down = u256(0), u256(0)
        for k in range(start, stop, step):
            up ^= k + 1
        for k in range(stop, start, -(2**254)):
            down ^= k + 1
        return up, down
    """
    rows = [(0, 9, 2), (2**256 - 9, 2**256 - 1, 5), (5, 2**256 - 2, 2**255), (7, 3, 1)]

    def expected(start, stop, step):
        for numbers in (range(start, stop, step), range(stop, start, -(2**254))):
            yield np.bitwise_xor.reduce(np.array([0, *(k + 1 for k in numbers)], object)) % 2**256

    columns = [list(column) for column in zip(*rows, strict=True)]
    assert_computes(build(text).f(*columns), expected, *columns)


def test_an_index_is_checked_at_its_full_width(each_device):
    pick = build("""
    @kernel
    def pick(x: u128[n], at: u256, out: Out[u128[1]]):
        for i in grid(1):
            out[i] = x[at]
    """).pick
    assert listed(pick([5, 2**100], 1)) == [2**100]
    for at in (2, 2**32 + 1, 2**64 + 1, 2**255):
        with pytest.raises(lw.BoundsError, match=r"`x` with shape \(2,\)"):
            pick([5, 2**100], at)


def test_every_kind_of_array_and_constant(device, capsys):
    text = """
    BIG: u256 = 2**200 + 1
    TABLE: u256[3] = [1, 2**255, BIG]

    @kernel(workgroup=4)
    def mix(x: u256[n], out: Out[u256[n]], pair: tuple[u128, u8], k: Const[u128], seed: u256 = 2**130):
        doubled = scratch(u256, n)
        tile = shared(u256, 4)
        offset = (seed << 64) + pair[0] // 3
        for i in grid(n):
            doubled[i] = x[i] + x[i]
        for g in groups(n // 4):
            t = local_id()
            own = local(u256, 2)
            own[t % 2] = doubled[g * 4 + t]
            tile[t] = own[0] + TABLE[t % 3]
            barrier()
            out[g * 4 + t] = tile[3 - t] + uniform(tile[0]) + offset + k + pair[1]
            if g + t == 0:
                print(offset, k, t)
    """
    x, table = integers(256, 1)[0][:8], [1, 2**255, 2**200 + 1]
    got = build(text).mix(x, pair=(2**127, 9), k=2**99)
    tile = [2 * value * (1 - i % 2) + table[i % 4 % 3] for i, value in enumerate(x)]
    offset = 2**194 + 2**127 // 3
    assert listed(got) == [
        (tile[i ^ 3] + tile[i & 4] + offset + 2**99 + 9) % 2**256 for i in range(8)
    ]
    assert capsys.readouterr().out == f"{offset} {2**99} 0\n"


def test_subgroups(each_device):
    if not each_device.target.subgroups:
        pytest.skip("it has no subgroups")
    across = build("""
    @kernel(workgroup=4)
    def across(x: u128[4], out: Out[u128[5, 4]]):
        for _ in groups(1):
            t = local_id()
            out[0, t], out[1, t] = subgroup_sum(x[t]), subgroup_scan(x[t])
            out[2, t], out[3, t] = subgroup_min(x[t]), subgroup_max(x[t])
            out[4, t] = subgroup_shuffle(x[t], 3 - t)
    """).across
    x = [2**127 + 5, 2**96 - 1, 2**127 + 2**64, 2**96 - 2]
    scan = [sum(x[: k + 1]) % 2**128 for k in range(4)]
    expected = [scan[-1:] * 4, scan, [min(x)] * 4, [max(x)] * 4, x[::-1]]
    assert lw.to_ints(across(x)).tolist() == expected


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("atomic_add(x[i], 1)", "does not work on an array of u128"),
        ("x[i] = 2**128", "does not fit in u128"),
        ("x[i] = u256(x[i])", "cannot hold u256"),
        ("x[i] += i64(i)", r"cast one side, with `u128\(...\)`"),
        ("x[i] = i128(i)", "only `u128` and `u256`"),
    ],
)
def test_refusals(statement, message):
    text = f"@kernel\ndef f(x: InOut[u128[n]]):\n    for i in grid(n):\n        {statement}"
    with pytest.raises(lw.CompileError, match=message):
        raise refusal(text)

"""Every integer operator and built-in, on every type, against Python's integers."""

import operator
from functools import cache

import numpy as np
import pytest
from hypothesis import given

import lanewise as lw
from support.numbers import INTEGERS, assert_same, columns, drawn_rows, edges, integer_rows, wrap
from support.programs import build, function


def bits_of(a, w):
    return format(a % 2**w, f"0{w}b")


def toward_zero(a, b):
    return 0 if b == 0 else abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def rotated(a, count, w):
    return int(bits_of(a, w)[count % w :] + bits_of(a, w)[: count % w], 2)


# Each takes the width and the operands. Results are wrapped afterwards.
EXPECTED = {
    "a + b": lambda w, a, b: a + b,
    "a - b": lambda w, a, b: a - b,
    "a * b": lambda w, a, b: a * b,
    "a // b": lambda w, a, b: a // b if b else 0,
    "a % b": lambda w, a, b: a % b if b else 0,
    "a ** max(b, 0)": lambda w, a, b: pow(a, max(b, 0), 2**w),
    "a & b": lambda w, a, b: a & b,
    "a | b": lambda w, a, b: a | b,
    "a ^ b": lambda w, a, b: a ^ b,
    "a << b": lambda w, a, b: a << b if 0 <= b < w else 0,
    "a >> b": lambda w, a, b: a >> (b if 0 <= b < w else w),
    "a << (b & 63)": lambda w, a, b: a << (b & 63),
    "a >> (b & 63)": lambda w, a, b: a >> (b & 63),
    "-a": lambda w, a: -a,
    "~a": lambda w, a: ~a,
    "abs(a)": lambda w, a: abs(a),
    "sign(a)": lambda w, a: (a > 0) - (a < 0),
    "min(a, b)": lambda w, a, b: min(a, b),
    "max(a, b)": lambda w, a, b: max(a, b),
    "clamp(a, b, c)": lambda w, a, b, c: min(max(a, b), c),
    "cdiv(a, b)": lambda w, a, b: -(-a // b) if b else 0,
    "divmod(a, b)": lambda w, a, b: divmod(a, b) if b else (0, 0),
    "trunc_div(a, b)": lambda w, a, b: toward_zero(a, b),
    "trunc_rem(a, b)": lambda w, a, b: a - b * toward_zero(a, b) if b else 0,
    "popcount(a)": lambda w, a: bits_of(a, w).count("1"),
    "clz(a)": lambda w, a: w - len(bits_of(a, w).lstrip("0")),
    "ctz(a)": lambda w, a: w - len(bits_of(a, w).rstrip("0")),
    "reverse_bits(a)": lambda w, a: int(bits_of(a, w)[::-1], 2),
    "rotl(a, b)": lambda w, a, b: rotated(a, b, w),
    "rotr(a, b)": lambda w, a, b: rotated(a, -b, w),
    "mulhi(a, b)": lambda w, a, b: a * b >> w,
    "mul_wide(a, b)": lambda w, a, b: (a * b, a * b >> w),
    "add_carry(a, b)": lambda w, a, b: (a + b, a % 2**w + b % 2**w >> w),
    "sub_borrow(a, b)": lambda w, a, b: (a - b, a % 2**w < b % 2**w),
    "mulmod(a, b, c)": lambda w, a, b, c: a * b % c if c else 0,
}
PAIRS = ("divmod", "mul_wide", "add_carry", "sub_borrow")
COMPARISONS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
ALL_COMPARISONS = ", ".join(f"a {symbol} b" for symbol in COMPARISONS)
SIX_BOOLS = f"tuple[{', '.join(['bool'] * 6)}]"


def arity(expression):
    return EXPECTED[expression].__code__.co_argcount - 1


def expected_for(expression, dtype, rows):
    results = [EXPECTED[expression](dtype.itemsize * 8, *row) for row in rows]
    parts = zip(*results, strict=True) if expression.startswith(PAIRS) else [results]
    return [np.array([wrap(int(value), dtype) for value in part], dtype) for part in parts]


fixed_rows = cache(integer_rows)


@cache
def fixed_case(expression, dtype):
    rows = fixed_rows(dtype, arity(expression))
    return columns(rows, dtype), expected_for(expression, dtype, rows)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(n, marks=pytest.mark.spread if t.itemsize < 4 else ())
        for n, t in INTEGERS.items()
    ],
)
@pytest.mark.parametrize("expression", EXPECTED)
def test_operation(expression, name, arithmetic_device, modes):
    dtype, types = INTEGERS[name], [name] * arity(expression)
    result = f"tuple[{name}, {name}]" if expression.startswith(PAIRS) else name
    forms = [function(expression, result, *types, int64=m) for m in modes(name)]

    def check(inputs, expected):
        for f in forms:
            got = f(*inputs)
            for part, wanted in zip(
                got if isinstance(got, tuple) else [got], expected, strict=True
            ):
                assert_same(part, wanted, *inputs)

    @given(drawn_rows(dtype, arity(expression)))
    def check_drawn(rows):
        check(columns(rows, dtype), expected_for(expression, dtype, rows))

    check(*fixed_case(expression, dtype))
    check_drawn()


@pytest.mark.parametrize("symbol", ["+", "-", "*", "//", "%", "<<", ">>", "&", "|", "^"])
@pytest.mark.parametrize("name", INTEGERS)
def test_the_expected_values_are_numpys_too(symbol, name):
    ufuncs = {"+": np.add, "-": np.subtract, "*": np.multiply, "//": np.floor_divide, "%": np.mod}
    ufuncs |= {"<<": np.left_shift, ">>": np.right_shift, "&": np.bitwise_and}
    ufuncs |= {"|": np.bitwise_or, "^": np.bitwise_xor}
    inputs, (expected,) = fixed_case(f"a {symbol} b", INTEGERS[name])
    with np.errstate(all="ignore"):
        assert_same(expected, ufuncs[symbol](*inputs), *inputs)


@pytest.mark.parametrize("left", INTEGERS)
@pytest.mark.parametrize("right", ["i8", "u16", "u32", "i32", "int", "u64", "i64"])
@pytest.mark.spread
def test_any_two_integer_types_compare_exactly(left, right, arithmetic_device, modes):
    a, b = (np.array(edges(t), t) for t in (INTEGERS[left], INTEGERS.get(right, np.dtype("i4"))))
    for mode in modes(left, right):
        results = function(ALL_COMPARISONS, SIX_BOOLS, left, right, int64=mode)(a[:, None], b)
        for got, name in zip(results, COMPARISONS.values(), strict=True):
            expected = getattr(operator, name)(a.astype(object)[:, None], b.astype(object))
            assert_same(got, expected, a[:, None], b)


@pytest.mark.parametrize("name", ["u64", "i64"])
@pytest.mark.parametrize("count_type", INTEGERS)
@pytest.mark.spread
def test_a_64_bit_value_shifts_by_any_integer_type(name, count_type, arithmetic_device, modes):
    dtype = INTEGERS[name]
    rows = [(a, b) for a in edges(dtype) for b in (*edges(INTEGERS[count_type]), *range(66))]
    a, b = (
        np.array([row[0] for row in rows], dtype),
        np.array([r[1] for r in rows], INTEGERS[count_type]),
    )
    expressions = ["a << b", "a >> b", "rotl(a, b)"]
    for mode in modes():
        f = function(
            ", ".join(expressions), f"tuple[{name}, {name}, {name}]", name, count_type, int64=mode
        )
        for got, expression in zip(f(a, b), expressions, strict=True):
            assert_same(got, expected_for(expression, dtype, rows)[0], a, b)


DIVISORS = [
    0,
    1,
    -1,
    2,
    -2,
    3,
    7,
    -7,
    10,
    14,
    64,
    127,
    -128,
    641,
    768,
    2**31 - 1,
    -(2**31),
    2**32 - 1,
]
DIVISORS += [
    2**32,
    2**32 + 1,
    86_400 * 10**9,
    -(10**18),
    2**63 - 1,
    -(2**63),
    2**63 + 1,
    2**64 - 2**32 + 1,
]
DIVISIONS = ["a // b", "a % b", "cdiv(a, b)", "trunc_div(a, b)", "trunc_rem(a, b)"]


@pytest.mark.parametrize(
    ("name", "divisor"),
    [
        (n, d)
        for n in ("i8", "u16", "u32", "i32", "u64", "i64")
        for d in DIVISORS
        if wrap(d, INTEGERS[n]) == d
    ],
)
@pytest.mark.spread
def test_division_by_a_constant(name, divisor, arithmetic_device, modes):
    dtype = INTEGERS[name]
    values = [row[0] for row in integer_rows(dtype, 1, 300)]
    values += [wrap(v - v % divisor + d, dtype) for v in values for d in (-1, 0, 1) if divisor]
    body = ", ".join(DIVISIONS).replace("b", f"({divisor})")
    for mode in modes(name):
        f = function(body, f"tuple[{', '.join([name] * 5)}]", name, int64=mode)
        for got, expression in zip(f(np.array(values, dtype)), DIVISIONS, strict=True):
            assert_same(
                got, expected_for(expression, dtype, [(v, divisor) for v in values])[0], values
            )


@pytest.mark.parametrize("name", ["i8", "u32", "i32", "u64", "i64"])
def test_constant_shifts_and_powers(name, arithmetic_device, modes):
    dtype = INTEGERS[name]
    a = columns(integer_rows(dtype, 1, 200), dtype)[0]
    counts = [0, 1, 7, 8, 31, 32, 33, 63, 64, 100]
    source = f"""
        @kernel
        def f(x: {name}[n], out: Out[{name}[n, {len(counts)}, 4]]):
            for i in grid(n):
                for k in unroll(range({len(counts)})):
                    c = COUNTS[k]
                    out[i, k, 0], out[i, k, 1] = x[i] << c, x[i] >> c
                    out[i, k, 2], out[i, k, 3] = rotl(x[i], c), x[i] ** c
        COUNTS: {name}[:] = {counts}
    """
    rows = [(int(v), c) for v in a for c in counts]
    parts = [
        expected_for(e, dtype, rows)[0]
        for e in ("a << b", "a >> b", "rotl(a, b)", "a ** max(b, 0)")
    ]
    for mode in modes(name):
        assert_same(build(source, int64=mode).f(a), np.stack(parts, -1).reshape(len(a), -1, 4))


@pytest.mark.parametrize("name", ["u64", "i64"])
def test_a_million_divisions(name, shader_device, modes):
    rng, dtype, n = np.random.default_rng(5), INTEGERS[name], 1 << 20
    a, b = (
        (rng.integers(0, 2**64, n, "u8").view(dtype) >> rng.integers(0, 64, n, dtype)) for _ in "ab"
    )
    with np.errstate(all="ignore"):
        a[::2] = (a - a % b - rng.integers(0, 2, n, dtype))[::2]
        expected = np.divmod(a, b)
    for mode in modes():
        got = function("divmod(a, b)", f"tuple[{name}, {name}]", name, name, int64=mode)(a, b)
        assert_same(got[0], expected[0], a, b)
        assert_same(got[1], expected[1], a, b)


def test_a_negative_integer_power_raises_as_in_numpy(device):
    with pytest.raises(lw.KernelError, match="negative power"):
        function("a ** b", "i32", "i32", "i32")([2, 2], [3, -1])


@pytest.mark.parametrize(
    ("expression", "ufunc"),
    [
        ("a & b", np.bitwise_and),
        ("a | b", np.bitwise_or),
        ("a ^ b", np.bitwise_xor),
        ("a * b", np.multiply),
        ("a == b", np.equal),
        ("a != b", np.not_equal),
        ("a < b", np.less),
        ("a >= b", np.greater_equal),
        ("min(a, b)", np.minimum),
        ("max(a, b)", np.maximum),
        ("a and b", np.logical_and),
        ("a or b", np.logical_or),
        ("~a", lambda a, b: ~a),
        ("not a", lambda a, b: ~a),
    ],
)
def test_bool_operation(expression, ufunc, device):
    a, b = np.array([False, False, True, True, True]), np.array([False, True, False, True, True])
    assert_same(function(expression, "bool", "bool", "bool")(a, b), ufunc(a, b), a, b)


@pytest.mark.parametrize("source", ["i8", "i32", "u32"])
def test_a_widened_value_compares_with_a_constant(source, arithmetic_device, modes):
    a = np.array([*edges(INTEGERS[source]), 4, 5, 6], INTEGERS[source])
    body = ALL_COMPARISONS.replace("a", "i64(a)").replace("b", "5")
    for mode in modes():
        results = function(body, SIX_BOOLS, source, int64=mode)(a)
        for got, name in zip(results, COMPARISONS.values(), strict=True):
            assert_same(got, getattr(operator, name)(a, 5), a)


@pytest.mark.parametrize("name", ["u8", "i16", "u32", "i32", "u64", "i64"])
def test_division_by_a_run_time_scalar(name, arithmetic_device, modes):
    dtype = INTEGERS[name]
    (a,) = columns(integer_rows(dtype, 1, 200), dtype)
    for mode in modes():
        f = function(
            "a // b, a % b, trunc_div(a, b), trunc_rem(a, b)",
            f"tuple[{', '.join([name] * 4)}]",
            name,
            name,
            int64=mode,
        )
        on_device = lw.to_device(a)
        for b in [*edges(dtype), 3, 7, 100]:
            with np.errstate(all="ignore"):
                rest = np.fmod(a, dtype.type(b))
                expected = a // dtype.type(b), a % dtype.type(b), (a - rest) // dtype.type(b), rest
            for got, wanted in zip(f(on_device, b), expected, strict=True):
                assert_same(got, wanted, a, b)


@pytest.mark.parametrize(
    "factor", [0xBF58476D1CE4E5B9, 0x7FFF7FFF, 0x80008001, 0xFFFF8000_7FFF8000, 2**64 - 2**17 + 1]
)
def test_a_product_with_a_constant_in_a_loop(factor, arithmetic_device):
    (a,) = columns(integer_rows(INTEGERS["u64"], 1), INTEGERS["u64"])
    f = build(
        f"def f(a: u64, trips: int) -> u64:\n  for _ in range(trips):\n    a *= {factor}\n  return a"
    ).f
    assert_same(f(a, 1), a * np.uint64(factor), a)

"""Modular and many-word arithmetic at every width, against Python's integers."""

import numpy as np
import pytest

import lanewise as lw
from support.programs import build, function
from support.wide import BN254, assert_computes, integers

pytestmark = pytest.mark.spread
TYPES = ["u8", "i16", "u32", "i32", "u64", "i64", "u128", "u256"]


def columns(type_, arity, count=600):
    return integers(int(type_[1:]), arity, count, is_signed=type_[0] == "i")


def returning(expressions, type_, arity, **options):
    result = f"tuple[{', '.join([type_] * len(expressions))}]"
    return function(f"({', '.join(expressions)},)", result, *[type_] * arity, **options)


@pytest.mark.parametrize("type_", TYPES)
def test_any_operands_and_any_modulus(each_device, modes, type_):
    calls = [f"{name}mod(a, b, c)" for name in ("add", "sub", "mul")] + ["pow(a, b & 7, c)"]
    a, b, c = columns(type_, 3)

    def expected(a, b, c):
        return ((a + b) % c, (a - b) % c, a * b % c, pow(a, b & 7, c)) if c else (0,) * 4

    for mode in modes() if type_ in ("u64", "u256") else ["emulate"]:
        assert_computes(returning(calls, type_, 3, int64=mode)(a, b, c), expected, a, b, c)


# fmt: off
MODULI = [
    ("u8", 255), ("i8", 101), ("u32", 1), ("u32", 2**32 - 5), ("u64", 97), ("u64", 2**64 - 2**32 + 1),
    ("i64", 2**61 - 1), ("u128", 10**9 + 7), ("u128", 2**128 - 1), ("u256", BN254),
]
# fmt: on


@pytest.mark.parametrize(("type_", "m"), MODULI, ids=lambda x: str(x)[:12])
def test_a_constant_modulus(each_device, modes, type_, m):
    calls = [f"{name}(a, b, {m})" for name in ("montmul", "addmod", "submod", "mulmod")]
    a, b = ([*column, *(x % m for x in column)] for column in columns(type_, 2, 300))
    factor = pow(2, -int(type_[1:]), m)
    for mode in modes() if type_ in ("u64", "u256") else ["emulate"]:
        got = returning(calls, type_, 2, int64=mode)(a, b)
        assert_computes(
            got, lambda a, b: (x % m for x in (a * b * factor, a + b, a - b, a * b)), a, b
        )


@pytest.mark.parametrize(
    ("type_", "modulus"), [("u64", "c"), ("u128", 10**30), ("u256", BN254)], ids=str
)
def test_powers_with_every_bit_of_the_exponent(adapter, type_, modulus):
    a, b, c = (column[-40:] for column in columns(type_, 3))
    got = returning([f"powmod(a, b, {modulus})"], type_, 3)(a, b, c)
    moduli = c if modulus == "c" else [modulus] * len(c)
    assert_computes(got, lambda a, b, m: [pow(a, b, m) if m else 0], a, b, moduli)


@pytest.mark.parametrize("type_", ["i8", "u32", "i64", "u256"])
def test_a_carry_in(each_device, type_):
    bits, (a, b, c) = int(type_[1:]), columns(type_, 3)
    calls = [f"{name}(a, b, c)[{k}]" for name in ("add_carry", "sub_borrow") for k in (0, 1)]
    half = 2 ** (bits - 1) * (type_[0] == "i")

    def expected(a, b, c):
        for total in (a % 2**bits + b % 2**bits + bool(c), a % 2**bits - b % 2**bits - bool(c)):
            yield from ((total + half) % 2**bits - half, abs(total >> bits))

    assert_computes(returning(calls, type_, 3)(a, b, c), expected, a, b, c)


def test_a_negative_int_has_its_true_residue(each_device, type_="u64"):
    calls = "addmod(a, b, 1001), submod(b, a, 1001), powmod(b, a & 7, 1001), montmul(b, a, 1001)"
    a, b = columns(type_, 1)[0], columns("i32", 1)[0]
    got = function(calls, f"tuple[{', '.join([type_] * 4)}]", type_, "int")(a, b)
    factor = pow(2, -int(type_[1:]), 1001)
    assert_computes(
        got, lambda a, b: (x % 1001 for x in (a + b, b - a, b ** (a & 7), a * b * factor)), a, b
    )


@pytest.mark.parametrize("base", ["u64", "i32", "int"])
def test_a_negative_exponent_raises(each_device, base):
    with pytest.raises(lw.KernelError, match="negative"):
        function("pow(a, b, 7)", base, base, "int")(3, -1)


@pytest.mark.parametrize(
    ("type_", "m"), [("u64", 2**64 - 59), ("u256", 2**256 - 189)], ids=["64", "256"]
)
def test_a_large_modulus_gives_its_type_to_ints(reference, type_, m):
    got = function(f"pow(7, a, {m}), submod(1, a, {m})", f"tuple[{type_}, {type_}]", "int")(
        [0, 500]
    )
    assert_computes(got, lambda a: (pow(7, a, m), (1 - a) % m), [0, 500])


@pytest.mark.parametrize("optimize", [True, False])
def test_a_wide_product_in_each_language(shader_device, modes, optimize):
    (a, b), m = columns("u256", 2), 2**256 - 2**32 - 977
    f = returning([f"montmul(a, b, {m})"], "u256", 2, optimize=optimize, int64=modes()[-optimize])
    assert_computes(f(a, b), lambda a, b: [a * b * pow(2, -256, m) % m], a, b)


def test_vectors_take_each_component_by_itself(reference):
    calls, result = "montmul(a, a, 7), add_carry(a, a, 1)[0]", "tuple[vec2[u8], vec2[u8]]"
    products, sums = function(calls, result, "vec2[u8]")([3, 200])
    assert products.tolist() == [x * x * pow(2, -8, 7) % 7 for x in (3, 200)]
    assert sums.tolist() == [7, 401 % 256]


def test_constants_fold_as_in_python(reference):
    module = build(f"""
    P = {BN254}
    TYPED: u256 = P
    SQUARE = pow(2, 512, P)
    INVERSE = pow(3, -1, TYPED)
    ONE = montmul(u256(SQUARE), 1, P)
    """)
    expected = 2**512 % BN254, pow(3, -1, BN254), 2**256 % BN254
    assert expected == (module.SQUARE, module.INVERSE, module.ONE)


def test_a_const_parameter_is_a_constant_modulus(reference):
    f = build("def f(a: u256, m: Const[int]) -> u256:\n    return montmul(a, a, m)").f
    assert lw.to_ints(f(3, m=BN254)) == 9 * pow(2, -256, BN254) % BN254


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("montmul(a, a, 10)", "must be odd"),
        ("montmul(a, a, a)", "must be known while compiling"),
        ("montmul(a, a, 2**64 + 1)", "does not fit in u64"),
        ("montmul(a, 1.5, 3)", "needs integers"),
        ("pow(a, -1, 7)", r"pow\(a, p - 2, p\)"),
        ("pow(6, -1, 9)", "no inverse"),
        ("pow(a, 0.5, 9)", "needs integers"),
        ("add_carry(a, a, 0.5)[0]", "is 0 or 1"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(lw.CompileError, match=message):
        function(call, "u64", "u64")


def test_old_programs_keep_their_own_names(reference):
    text = "def powmod(u256: u32) -> u32:\n    addmod = u256 + 1\n    return addmod"
    assert build(text).powmod(np.uint32(4)) == 5

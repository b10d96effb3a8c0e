"""The type that a reduction or a scan accumulates in."""

import numpy as np
import pytest

import lanewise as lw
from lanewise import ops
from support.numbers import assert_same
from support.programs import build

m = build("""
    T = TypeVar("T", u32, f32)

    def larger(a: i32, b: i32) -> i32:
        return max(a, b)

    def plus(a: f32, b: f32) -> f32:
        return a + b

    def either(a: u64, b: u64) -> u64:
        return a | b

    def total(a: T, b: T) -> T:
        return a + b

    def pair(a: i32, b: i32) -> tuple[i32, i32]:
        return a, b
""")
PLACES = [np.asarray, lw.to_device]


@pytest.mark.parametrize("fold", [ops.reduce, ops.scan])
@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(
    ("function", "values"),
    [
        (m.larger, [2**40, 7]),
        (m.larger, [0.5, 7]),
        (m.larger, [np.nan, 7]),
        (m.either, [-1, 7]),
        (m.plus, [0.1, 7]),
        (m.plus, [2**24 + 1, 7]),
    ],
)
def test_an_input_is_never_narrowed(fold, place, function, values, reference):
    with pytest.raises(lw.ArgumentError, match=r"does not convert to that safely.*astype"):
        fold(function, place(values))


@pytest.mark.parametrize("fold", [ops.reduce, ops.scan])
def test_nor_is_a_list_or_a_fused_argument(fold, reference):
    with pytest.raises(lw.ArgumentError, match=f"is i32, .* not {2**40}"):
        fold(m.larger, [2**40, 7])
    with pytest.raises(lw.ArgumentError, match="int64 does not convert"):
        lw.fuse(lambda x: fold(m.larger, x))(np.array([2**40, 7]))


@pytest.mark.parametrize("place", PLACES)
def test_wider_values_that_fit_are_taken(place, runtime):
    assert_same(ops.reduce(m.larger, place([-5, 7, 2])), np.int32(7))
    assert_same(ops.scan(m.plus, place([0.5, 2, np.nan])), np.float32([0.5, 2.5, np.nan]))
    assert_same(ops.reduce(m.plus, [0.1, 0.2]), np.float32(0.1) + np.float32(0.2))


def test_a_generic_function_accumulates_in_the_type_that_a_call_picks(reference):
    assert_same(ops.scan(m.total, np.uint8([200, 210])), np.uint32([200, 410]))
    with pytest.raises(lw.ArgumentError, match="must take two numbers and return one"):
        ops.reduce(m.pair, np.int32([1, 2]))


@pytest.mark.spread
def test_a_ufunc_accumulates_as_numpys_does(device):
    x = np.uint8([200, 210])
    assert_same(ops.reduce(np.add, x), np.uint64(410))
    assert_same(ops.scan(np.multiply, x), np.uint64([200, 42_000]))
    assert_same(ops.reduce(np.add, np.array([True, True])), np.int64(2))
    assert_same(ops.reduce(np.multiply, x[:0]), np.uint64(1))
    assert_same(ops.reduce(np.hypot, np.int16([3, 4])).round(3), np.float32(5))


def test_a_ufunc_that_is_not_associative_is_refused(reference):
    with pytest.raises(lw.ArgumentError, match=r"only these associative ufuncs.*not `subtract`"):
        ops.reduce(np.subtract, np.arange(1000))


@pytest.mark.parametrize("place", PLACES)
def test_out_does_not_narrow_the_accumulator(place, runtime):
    x = place([1e9 + 1, -1e9])
    assert_same(ops.sum(x, out=place(np.zeros((), "f4"))), np.float32(1))
    assert_same(ops.cumsum(x, out=place(np.zeros(2, "f4"))), np.float32([1e9, 1]))


def test_out_of_another_kind(reference):
    assert ops.sum([0.6, 0.6], out=np.zeros((), "i4")) == 1
    assert ops.reduce(np.add, [1e9 + 1, -1e9], out=np.zeros((), "f4")) == 1
    assert ops.sum(np.uint64([2**60, 1]), out=np.zeros((), "i8")) == 2**60 + 1


@pytest.mark.parametrize("n", [3, 300])
def test_negative_zeros_add_up_to_zero(n, reference):
    zeros = np.full(n, -0.0, "f4")
    assert ops.sum(zeros).tobytes() == zeros.sum().tobytes()
    assert ops.cumsum(zeros).tobytes() == zeros.cumsum().tobytes()


def test_python_ints_beyond_i64_compare_exactly(reference):
    assert ops.less(2**63, 2**63 + 1) and ops.less(2**70, 2**71) and not ops.less(2**71, 2**70)


def test_the_librarys_own_ufuncs_combine(reference):
    x = np.uint8([200, 210, 3])
    assert_same(ops.reduce(ops.add, x), np.add.reduce(x))
    assert_same(ops.reduce(ops.multiply, x[:0]), np.uint64(1))
    assert_same(ops.scan(ops.maximum, x), np.maximum.accumulate(x))


@pytest.mark.parametrize("fold", [ops.reduce, ops.scan])
def test_a_function_that_cannot_combine_is_named(fold, reference):
    x = np.int32([1, 2])
    for function in (ops.sum, lambda a, b: a, "nothing", None):
        with pytest.raises(lw.ArgumentError, match="`reduce` and `scan` take a Lanewise function"):
            fold(function, x)
    with pytest.raises(lw.ArgumentError, match="`a` of `larger` is i32, which cannot hold a run"):
        fold(m.larger, x, dtype="i8")

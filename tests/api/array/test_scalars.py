"""A 0-dimensional array works as a number."""

import math
import operator

import numpy as np
import pytest

import lanewise as lw
from lanewise import ops


def test_as_an_index(runtime):
    best = lw.to_device([3, 9, 4]).argmax()
    assert ["a", "b", "c"][best] == "b" and "abc"[best:] == "bc" and np.arange(5, 8)[best] == 6
    assert list(range(best)) == [0] and lw.zeros(best).shape == (1,)
    assert hex(lw.to_device(np.uint64(2**64 - 1))) == "0x" + "f" * 16
    assert np.arange(5, 8)[lw.to_device([2, 0])].tolist() == [7, 5]


def test_in_format(runtime):
    x = lw.to_device(np.float32([1.25, 2.5]))
    assert f"{x.sum():.1f} {x.sum()} {x.argmax():03d} {x.any()}" == "3.8 3.75 001 True"
    assert f"{x.sum().astype('bf16'):6.2f}" == "  3.75"
    assert f"{x}" == str(x) == "[1.25 2.5 ]" and repr(x).startswith("<lanewise.Array float32[2]")


def test_as_a_key_and_a_count(reference):
    x = lw.to_device([3, 9, 2])
    assert {1: "b"}[x.argmax()] == "b" and {x[0], x[0], 3} == {3}
    assert [0] * x[2] == [0, 0] and "-" * x.min() == "--"
    with pytest.raises(TypeError, match="unhashable"):
        hash(x)
    end = lw.to_device(1)
    assert len(x[:end]) == 1
    end += 1
    assert len(x[:end]) == 2


@pytest.mark.parametrize("wrap", [lambda f: f, lw.fuse])
def test_an_element_is_not_changed_in_place(reference, wrap):
    @wrap
    def advance(t, x):
        t += x[1]
        return t

    x = lw.to_device([1, 10])
    for _ in range(3):
        for start, is_number in [
            *((number, True) for number in (x[0], x[0] * 1, -9 + x.max(), abs(x[0]))),
            *((array, False) for array in (x.min(), x.min() * 1, ops.array(x[0]))),
        ]:
            assert advance(start, x) == 11 and start == (1 if is_number else 11)
    x[0] += 1.5
    assert x.tolist() == [2, 10]


@pytest.mark.parametrize("number", [2.5, -3.5, -0.75, 2**62 + 1, True])
def test_in_rounding_and_conversions(reference, number):
    for function in (round, math.floor, math.ceil, math.trunc, int, float, complex):
        result = function(lw.to_device(np.array(number)))
        assert result == function(number) and type(result) is type(function(number))
    assert round(lw.to_device(np.array(number)), 1) == round(number, 1)


def test_what_is_not_a_number_says_why(reference):
    for use, array, message in [
        (operator.index, np.float32(1), "must be an integer, not float32"),
        (operator.index, np.int32([1]), r"shape \(1,\) is not a number; use its `.item\(\)`"),
        (round, np.ones(2), r"use its `.numpy\(\)`"),
        ("{:.1f}".format, np.ones(2), r"shape \(2,\) is not a number"),
    ]:
        with pytest.raises(lw.ArgumentError, match=message):
            use(lw.to_device(array))


def test_a_fused_function_cannot_use_one_but_can_show_it(reference):
    x, shown = lw.to_device([1, 0]), []
    with pytest.raises(lw.ArgumentError, match="cannot read or write an array's contents"):
        lw.fuse(lambda x: x + [5, 6][x.argmax()])(x)
    assert lw.fuse(lambda x: shown.append(f"{x.sum()}") or x + 1)(x).numpy().tolist() == [2, 1]
    assert "being recorded" in shown[0]


def test_it_has_no_rows(runtime):
    number = lw.zeros(())
    with pytest.raises(lw.ArgumentError, match=r"no rows; read it with `.numpy\(\)`"):
        number.read()
    with pytest.raises(lw.ArgumentError, match=r"no rows; write it with `.reshape\(1\).write"):
        number.write(2.0)
    number.reshape(1).write([2.0])
    assert number.item() == 2

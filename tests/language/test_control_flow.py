"""Functions that are also plain Python, so that Python itself gives the expected values."""

import itertools
from textwrap import dedent

import numpy as np
import pytest

import lanewise as lw
from support.numbers import INTEGERS, assert_same, edges, wrap
from support.programs import build

GUARDS = "".join(f"    if a == {k - 9}:\n        return {k * k} + b\n" for k in range(120))
CHAIN = "".join(f"    elif a * 9 + b < {k - 40}:\n        r = {k * 3}\n" for k in range(200))
BREAKS = "".join(
    f"        if s + a == {k}:\n            break\n        s += 1\n" for k in range(-9, 99)
)
NESTED = "".join(
    f"{'    ' * (k + 1)}if a + b > {k - 30}:\n{'    ' * (k + 2)}r += {k}\n" for k in range(55)
)

PROGRAMS = {
    "continue_keeps_the_step": """
        def f(a: int, b: int) -> int:
            total = 0
            for i in range(a + 9):
                if i % 2 == 0:
                    continue
                if i > b + 9:
                    break
                total += i
            return total
    """,
    "collatz": """
        def f(a: int, b: int) -> int:
            n, steps = abs(a * b) + 1, 0
            while n != 1:
                n = n // 2 if n % 2 == 0 else 3 * n + 1
                steps += 1
            return steps
    """,
    "steps_of_either_sign": """
        def f(a: int, b: int) -> int:
            total = 0
            for i in range(a, -a, b or 3):
                total = total * 3 % 1009 + i
            for j in range(9, a, -4):
                total += j
            return total
    """,
    "bounds_are_read_once_and_the_index_outlives_the_loop": """
        def f(a: int, b: int) -> int:
            i = -50
            for i in range(a, b):
                b -= 1
                i += 100
            return i + b
    """,
    "return_from_nested_loops": """
        def f(a: int, b: int) -> int:
            for i in range(5):
                j = 0
                while True:
                    j += 1
                    if i * j == a:
                        return i * 100 + j
                    if j > b:
                        break
            return -1
    """,
    "endless_loop_with_returns": """
        def f(a: int, b: int) -> int:
            while True:
                if a >= b:
                    return a
                a += 3
    """,
    "and_or_give_an_operand": """
        def f(a: int, b: int) -> int:
            return (a or b) * 100 + (a and b) * 10 + (a % 2 and b % 3 or 7) + (not a)
    """,
    "chained_comparisons": """
        def f(a: int, b: int) -> int:
            return int(-3 < a <= b != 4) + 2 * int(a == b == 0) + 4 * int(not 0 > a > b)
    """,
    "tuples_swap_and_nest": """
        def step(p: tuple[int, int]) -> tuple[int, tuple[int, int]]:
            return p[0] - p[-1], (p[1], p[0] + p[1])

        def f(a: int, b: int) -> int:
            pair = a, b
            total = 0
            for _ in range(4):
                a, b = b, a + b
                gap, pair = step(pair)
                total += gap
            (x, y), z = pair if a > b else (1, 2), total
            return x + 3 * y + 5 * z + a - b
    """,
    "a_variable_carried_between_trips": """
        def f(a: int, b: int) -> int:
            total = 0
            for i in range(6):
                if i > 0:
                    total += previous * i
                if i % 2 == 0:
                    previous = a + i * b
            return total
    """,
    "an_old_value_survives_reassignment": """
        def f(a: int, b: int) -> int:
            total = 0
            for i in range(3):
                old = a
                a = a + b
                total += old * a + (a if i else old)
            return total
    """,
    "keywords_defaults_and_definition_order": """
        def f(a: int, b: int) -> int:
            x = y = g(b=a, a=b); z = g(a)
            return x + y * z

        def g(a: int, b: int = 7,) -> int:
            "A docstring."
            return a - \\
                2 * b + 0b11 + 0o17 + 0x_f + 1_000
    """,
    "unrolled_jumps": """
        def f(a: int, b: int) -> int:
            total = 0
            for k in unroll(range(6, -3, -1)):
                if k == a:
                    continue
                if k == b:
                    break
                if k == a + b:
                    return -total
                total = total * 2 + k
            return total + k
    """,
    "an_unrolled_index_is_an_ordinary_variable": """
        def f(a: int, b: int) -> int:
            total = 0
            for k in unroll(range(3)):
                k += a
                total += k * b
            for _ in range(2):
                total += _
            for _ in unroll(range(3)):
                total += _
            return total
    """,
    "names_shadow_built_ins": """
        def min(a: int, b: int) -> int:
            return a - b

        def f(a: int, b: int) -> int:
            abs, len = min(a, b), 3
            return abs * len
    """,
    "many_early_returns": f"def f(a: int, b: int) -> int:\n    a = a * 9 + b\n{GUARDS}    return -1",
    "long_elif_chain": f"def f(a: int, b: int) -> int:\n    if a > 7:\n        r = 1\n{CHAIN}    else:\n        r = -1\n    return r",
    "many_breaks": f"def f(a: int, b: int) -> int:\n    s = b * 9\n    for i in range(2):\n{BREAKS}    return s",
    "deep_nesting": f"def f(a: int, b: int) -> int:\n    r = 0\n    a *= 3\n{NESTED}    return r",
    "long_expression": f"def f(a: int, b: int) -> int:\n    return {' + '.join(f'a * {k} - b' for k in range(300))}",
}


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.spread
def test_same_result_as_python(name, optimize, device):
    python = {"unroll": iter}
    exec(dedent(PROGRAMS[name]), python)
    a, b = np.array(list(itertools.product(range(-9, 10), repeat=2)), "i4").T
    expected = np.array([python["f"](int(x), int(y)) for x, y in zip(a, b, strict=True)], "i4")
    assert_same(build(PROGRAMS[name], optimize=optimize).f(a, b), expected, a, b)


@pytest.mark.parametrize("name", ["u8", "i8", "u32", "i32", "u64", "i64"])
def test_a_range_never_wraps(name, device):
    dtype = INTEGERS[name]
    source = f"""
        def f(start: {name}, stop: {name}, step: {name}) -> tuple[int, {name}, int, int]:
            trips, last, threes, down = 0, start, 0, 0
            for i in range(start, stop, step):
                trips, last = trips + 1, i
                if trips == 9:
                    break
            for i in range(start, stop, 3):
                threes += 1
                if threes == 9:
                    break
            for i in range(start, stop, -2):
                down += 1
                if down == 9:
                    break
            return trips, last, threes, down
    """
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    ends = sorted({low, low + 1, low + 5, 0, 7, high - 4, high - 1, high})
    rows = [(a, b, c) for a in ends for b in ends for c in edges(dtype) if c]
    got = build(source).f(*(np.array(column, dtype) for column in zip(*rows, strict=True)))
    for k, (a, b, c) in enumerate(rows):
        taken = range(a, b, c)[:9]
        expected = (
            len(taken),
            taken[-1] if taken else a,
            len(range(a, b, 3)[:9]),
            len(range(a, b, -2)[:9]),
        )
        assert tuple(int(part[k]) for part in got) == expected, (a, b, c)


def test_a_zero_step_raises(device):
    source = "def f(step: int) -> int:\n  for i in range(0, 5, step):\n    return 1\n  return 0"
    with pytest.raises(lw.KernelError, match="step of a range cannot be zero"):
        build(source).f([1, 0])


def test_reading_a_variable_that_turns_out_unset_raises(device):
    f = build("def f(a: int) -> int:\n  if a > 0:\n    r = a\n  return r").f
    assert f([1, 2]).tolist() == [1, 2]
    with pytest.raises(lw.KernelError, match=r":4:10: `r` is read before it is set"):
        f([1, 0])


def test_effects_happen_in_pythons_order(device):
    source = """
        def note(log: InOut[int[:]], what: int) -> int:
            log[0] += 1
            log[log[0]] = what
            return what

        @kernel
        def f(log: Out[int[12]], sums: Out[int[4]]):
            for _ in grid(1):
                sums[note(log, 2)] = log[0] + note(log, 1) * 10 + log[0] * 100
                sums[note(log, 3)] += note(log, 4)
                if note(log, 0) and note(log, 99) or note(log, 5) < note(log, 6) < note(log, 1) < note(log, 98):
                    sums[0] = -1
                sums[1] = note(log, 7) if sums[0] == 0 else note(log, 97)
    """
    log, sums = build(source).f()
    assert log.tolist() == [9, 1, 2, 3, 4, 0, 5, 6, 1, 7, 0, 0]
    assert sums.tolist() == [0, 7, 110, 4]


def test_continue_and_return_end_one_index_of_one_loop(device):
    source = """
        @kernel
        def f(x: i64[n], out: Out[i64[n]]):
            for i in grid(n):
                if x[i] % 3 == 0:
                    continue
                for k in range(3):
                    if x[i] == k:
                        return
                out[i] = x[i]
            for i in grid(n):
                out[i] += 1
    """
    x = np.arange(-5, 12)
    assert_same(build(source).f(x), np.where((x % 3 == 0) | (x == 1) | (x == 2), 0, x) + 1)


def test_weak_expressions_take_the_width_that_they_meet(device):
    source = """
        BIG = 10**9
        @kernel
        def f(seed: u64, x: f32[n], small: u8[n], t: Out[i64[n, 4]], u: Out[u64[n, 4]], y: Out[f32[n, 3]]):
            for i in grid(n):
                wide: i64 = i * BIG
                narrow: int = i * BIG
                t[i, 0], t[i, 1], t[i, 2] = wide, narrow, small[i] * i - 300
                t[i, 3] = 2**40 if i % 2 else -i * BIG
                mask: u64 = 1 << i
                u[i, 0], u[i, 1] = mask, seed + (i - 5)
                u[i, 2], u[i, 3] = i * 0x9E3779B97F4A7C15, 2**64 - 1 if i else 0
                y[i, 0], y[i, 1], y[i, 2] = x[i] * i, i / 4, (i * 3) // 2 + 0.5
    """
    n, seed = 70, 3
    x, small = np.arange(n, dtype="f4") / 8, np.full(n, 250, "u1")
    t, u, y = build(source).f(seed, x, small)
    for i in range(n):
        narrow = wrap(i * 10**9, np.dtype("i4"))
        assert t[i].tolist() == [i * 10**9, narrow, 250 * i - 300, 2**40 if i % 2 else -i * 10**9]
        wanted = [1 << i, seed + i - 5, i * 0x9E3779B97F4A7C15, -1 if i else 0]
        assert u[i].tolist() == [value % 2**64 for value in wanted]
        assert y[i].tolist() == [i / 8 * i, i / 4, i * 3 // 2 + 0.5]


def test_a_variable_takes_the_type_of_its_first_strong_assignment(device):
    source = """
        @kernel
        def f(big: u64[n], small: u8[n], x: f32[n], ints: Out[u64[5]], floats: Out[f32[2]]):
            for _ in grid(1):
                total, wrapped, count, mean, halves = 0, 0, 0, 0, 0
                mask = 0xFFFF_FFFF_FFFF
                doubled = 0
                for k in range(n):
                    doubled = total * 2
                    total += big[k]
                    wrapped += small[k]
                    count += small[k] > 100
                    mask &= big[k]
                    mean += x[k]
                    halves += 0.5
                ints[0], ints[1], ints[2], ints[3], ints[4] = total, wrapped, count, mask, doubled
                floats[0], floats[1] = mean / n, halves
    """
    ints, floats = build(source).f([2**40 + 1, 2**63 + 2**40], [200, 101], [1.5, 2])
    assert ints.tolist() == [2**63 + 2**41 + 1, 301 % 256, 2, 2**40, 2**41 + 2]
    assert floats.tolist() == [1.75, 1.0]


@pytest.mark.parametrize("loop", ["range(4)", "unroll(range(4))"])
def test_unrolling_changes_no_type(loop, device):
    source = f"def f(x: u8) -> int:\n  word = 0\n  for j in {loop}:\n    word |= x << 8 * j\n  return word"
    assert build(source).f(1) == 0x01010101


def test_floats_and_tuple_items_adapt_too(device):
    source = """
        def f(x: u8, big: i64) -> tuple[f32, i64]:
            total = 0.0
            total += x
            pair = big, 0
            pair = 0, pair[0] + big
            return total / 2, pair[1]
    """
    assert build(source).f(5, 2**40) == (2.5, 2**41)


def test_an_extent_that_overflows_is_refused():
    f = build("@kernel\ndef f(a: int):\n  m = a * a // a\n  for i in grid(m): pass").f
    with pytest.raises(lw.ArgumentError, match="overflows an `int`"):
        f(70_000)

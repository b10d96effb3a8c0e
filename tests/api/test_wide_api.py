"""Wide integers where they meet Python, fusion, the IR's text, the test tools and the browser."""

import pickle
import shutil
import subprocess

import numpy as np
import pytest

import lanewise as lw
from lanewise import ir, testing
from support.devices import missing
from support.exports import Exported
from support.programs import build, function
from support.wide import BN254, integers, listed

SOURCE = f"""
P = {BN254}
Wide = TypeVar("Wide", u128, u256)
Either = TypeVar("Either", u64, u256)

def plus(a: u256, b: u256 = 2**200) -> u256:
    return a + b

def halves(a: Wide) -> tuple[Wide, u64]:
    return a >> 1, u64(a)

def negated(a: Either) -> Either:
    return -a

@kernel
def scale(x: InOut[u256[n]], by: u256 = 3):
    factor = by % P
    for i in grid(n):
        x[i] = mulmod(x[i], factor, P)
        if i == 1 and by == 2**255:
            print("by", by, i)

@kernel
def reverse(x: Either[n], out: Out[Either[n]]):
    for i in grid(n):
        out[i] = x[n - 1 - i]

@kernel
def racy(x: u128[n], out: Out[u128[1]]):
    for i in grid(n):
        out[0] = x[i]
"""
X = integers(256, 1, 5)[0]


@pytest.fixture
def m():
    return build(SOURCE)


def words(values, count=4):
    return np.array([[x >> 64 * k & 2**64 - 1 for k in range(count)] for x in values], "u8")


def test_values_and_words_are_the_same_argument(runtime, m):
    expected = words([(x + 2**200) % 2**256 for x in X])
    strided = np.asfortranarray(words(X).astype(">u8"))
    for given in (X, np.array(X, object), words(X), strided, lw.to_device(words(X))):
        np.testing.assert_array_equal(np.asarray(m.plus(given)), expected, strict=True)
    assert lw.to_ints(m.plus(5, words([2**255])[0])) == 2**255 + 5
    assert listed(m.plus([1, 2, 3, 4], np.uint8(1))) == [2, 3, 4, 5]
    assert lw.to_ints(m.plus([[1], [2**99]], [0, 7])).tolist() == [[1, 8], [2**99, 2**99 + 7]]
    assert m.plus([]).shape == (0, 4) and lw.to_ints(m.plus([])).shape == (0,)
    swapped = function("vec2[u128](a.y, a.x) + 1", "vec2[u128]", "vec2[u128]")
    assert lw.to_ints(swapped([[1, 2**100]])).tolist() == [[2**100 + 1, 2]]


def test_a_repeated_call_takes_each_new_scalar(runtime, m):
    x, expected = lw.to_device(words(X)), X
    for by in (5, 2**254, 7, 2**70, words([2**130])[0], lw.to_device(words([11])[0])):
        m.scale(x, by)
        factor = by if type(by) is int else lw.to_ints(by)
        expected = [value * factor % BN254 for value in expected]
    assert listed(x) == expected


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.plus(np.arange(5, dtype="u8")), r"last axis of 4 words.*astype\(object\)"),
        (lambda m: m.plus(np.ones((3, 8), "u4")), "not uint32 with shape"),
        (lambda m: m.plus(lw.zeros((3, 2), "u8")), "last axis of 4 words"),
        (lambda m: m.plus(list(words(X))), "may be words or values"),
        (lambda m: m.plus([1, -1]), "not -1"),
        (lambda m: m.plus(2**256), "holds 0 to"),
        (lambda m: m.plus([1.5]), "1.5 is not one"),
        (lambda m: m.plus(np.array([1, None])), "None is not one"),
        (lambda m: m.scale(np.array(X, object)), "must be uint64"),
        (lambda m: m.scale(words([1])[0]), "1 axis, and a last one of 4 for the words"),
        (lambda m: m.scale(words(X), [1, 2, 3, 4]), "must be one u256"),
        (lambda m: m.negated(words(X)), 'Either="u256"'),
        (lambda m: lw.zeros(3, "u256"), "use uint64, with a last axis of 4"),
        (lambda m: lw.zeros(3, lw.u128), "use uint64, with a last axis of 2"),
        (lambda m: lw.to_ints(np.ones((2, 3), "u8")), "last axis of 2 or 4"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_refused(reference, m, call, message):
    with pytest.raises(lw.ArgumentError, match=message):
        call(m)


def test_a_type_variable_follows_the_words_or_the_values(reference, m):
    assert m.halves(words([6], 2))[0].tolist() == m.halves([6])[0].tolist() == [[3, 0]]
    assert listed(m.halves(np.array([2**201], object))[0]) == [2**200]
    assert listed(m.negated(words([1]), Either=lw.u256)) == [2**256 - 1]
    assert m.negated(words([1]), Either="u64").tolist() == [[2**64 - 1, 0, 0, 0]]
    assert listed(m.reverse(words(X))) == listed(m.reverse(X)) == X[::-1]
    assert m.reverse(np.arange(4, dtype="u8")).tolist() == [3, 2, 1, 0]


def test_a_decorated_function_captures_them(reference):
    roots, Long = [2**200, 3], lw.TypeVar("Long", lw.u128, lw.u256)
    more = np.array([2**100, 5], object)

    @lw.function
    def f(a: Long, k: int) -> lw.u256:
        return pow(a + roots[k] + more[k], 3, BN254)

    expected = [pow(9 + x + y, 3, BN254) for x, y in zip(roots, more, strict=True)]
    assert listed(f(9, [0, 1])) == listed(pickle.loads(pickle.dumps(f))(9, [0, 1])) == expected


def test_the_checker_sees_whole_elements(m):
    with pytest.raises(lw.RaceError, match=r"`out\[0\]`"):
        m.racy.check([1, 2**100])


def test_fusion(runtime, m):
    @lw.fuse
    def twice(x, by):
        return m.plus(m.plus(x, by), x)

    @lw.fuse
    def as_words(x):
        return lw.ops.sum(m.plus(x ^ 1, 1)), m.plus(x, 1) + 1

    x = lw.to_device(words(X))
    for by in (1, 2**250):
        before = runtime.stats().dispatches
        assert listed(twice(x, by)) == [(2 * value + by) % 2**256 for value in X]
        assert runtime.stats().dispatches == before + 1
    total, raised = as_words(x)
    assert total.numpy() == words([(v + 1) % 2**256 for v in listed(words(X) ^ 1)]).sum()
    np.testing.assert_array_equal(raised.numpy(), words([(v + 1) % 2**256 for v in X]) + 1)


@pytest.mark.parametrize("stage", ["frontend", "compounds", "clean"])
def test_the_text_reads_back(m, stage):
    text = str(m.scale.ir(stage))
    assert str(ir.parse(text)).strip() == text.strip()


def test_parity_is_tested_on_pythons_integers(reference, m):
    def scale(x, by):
        x[:] = x * by % BN254

    assert testing.assert_parity(
        m.scale, scale, given={"n": range(3), "by": testing.between(0, 9)}, examples=3
    )
    with pytest.raises(AssertionError, match=r"(?s)result\[0\] is the first.*object"):
        testing.assert_parity(m.plus, lambda a, b: a + b)
    assert {2**128, 2**256 - 1} < set(testing.edge_values(lw.u256))


def test_an_export_takes_bigints_and_words(m, browser, tmp_path):
    web, lines = Exported(browser, m, tmp_path / "m"), []
    browser.page.on("console", lambda message: lines.append(message.text))
    assert web.plus(2**255) == 2**255 + 2**200
    assert listed(web.plus([1, 2, 3, 4], 2**70)) == [2**70 + k for k in (1, 2, 3, 4)]
    assert listed(web.plus(words(X), X)) == [2 * x % 2**256 for x in X]
    assert web.halves(2**100 + 2, Wide="u128") == (2**99 + 1, 2)
    assert listed(web.reverse(X, Either="u256")) == X[::-1]
    x = words(X)
    web.scale(x, 2**255)
    assert listed(x) == [value * 2**255 % BN254 for value in X]
    assert lines[0].endswith(f"by {2**255} 1")
    script = "return String(m.lanewise.toInts(await m.plus([[1n], [2n ** 99n]], 1)))"
    assert web._script(script) == f"2,{2**99 + 1}"
    for call, message in [
        (lambda: web.plus(-1), "holds 0 to"),
        (lambda: web.plus(np.ones(8, "u4")), "BigUint64Array of words"),
        (lambda: web.plus(np.ones((4, 2), "u8")), "4 words for each value"),
        (lambda: web.scale(X), "BigUint64Array of words"),
        (lambda: web.negated(words(X)), "say what `Either` is"),
    ]:
        with pytest.raises(lw.ArgumentError, match=message):
            call()


def test_an_export_declares_them(m, tmp_path):
    lw.export(m, tmp_path / "m")
    (tmp_path / "client.ts").write_text("""
        import { lanewise, plus, scale } from "./m/index.js";
        const one: bigint = await plus(1n, 2);
        const many: bigint[] = lanewise.toInts(await plus([1n, 2n], new BigUint64Array(8)));
        await scale(new BigUint64Array(8), one);
        // @ts-expect-error: a written array must be words
        await scale(many);
    """)
    if not shutil.which("tsc"):
        missing("TypeScript is not installed")
    command = ["tsc", "--strict", "--noEmit", "--target", "es2022", "--module", "es2022"]
    command += ["--moduleResolution", "node", tmp_path / "client.ts"]
    assert subprocess.run(command, capture_output=True, text=True).stdout == ""


def test_an_exported_graph_takes_a_wide_scalar(m, reference, browser, tmp_path):
    def twice(x, by):
        return m.plus(m.plus(x, by), 2**130)

    graph = lw.fuse(twice).graph(lw.to_device(words(X)), 5)
    got = Exported(browser, graph, tmp_path / "g").twice(words(X), 2**250)
    assert listed(got) == [(x + 2**250 + 2**130) % 2**256 for x in X]


def test_a_wgsl_library_has_them(browser):
    text = build(f"def f(a: u256) -> u256:\n    return montmul(a, a, {BN254})").wgsl_library()
    assert "u256 is a vec4[u64]" in text
    browser.assert_accepts(text)

"""Type variables, `Const` parameters, promotion, imports and the shipped library."""

import numpy as np
import pytest
import xxhash

import lanewise as lw
from support.numbers import DTYPES, assert_same
from support.programs import build, function, refusal

GENERIC = """
    T = TypeVar("T", u32, u64, f32)
    Any = TypeVar("Any")

    def twice(a: Any) -> Any:
        return a * Any(2)

    def larger(a: Any, b: Any) -> Any:
        return a if a > b else b

    @kernel
    def axpy(a: T, x: T[n], y: InOut[T[n]]):
        for i in grid(n):
            y[i] += a * twice(x[i])

    def fold(values: Any[k], combine: Const[Callable]) -> Any:
        result = values[0]
        for j in range(1, k):
            result = combine(result, values[j])
        return result

    @kernel(workgroup="tile")
    def reduce(x: Any[g, tile], out: Out[Any[g]], combine: Const[Callable] = max, tile: Const[int] = 4,
               scale: Const[float] = 1.0, negate: Const[bool] = False):
        row = shared(Any, tile)
        for group in groups(g):
            row[local_id()] = x[group, local_id()]
            barrier()
            if local_id() == 0:
                result = fold(row, combine)
                if scale != 1.0:
                    result *= scale
                out[group] = -result if negate else result
"""


@pytest.mark.parametrize("dtype", ["u4", "u8", "f4"])
def test_a_type_variable_follows_the_arrays(dtype, device):
    y = np.ones(3, dtype)
    assert build(GENERIC).axpy(3, np.arange(3, dtype="u1"), y) is None
    assert_same(y, np.array([1, 7, 13], dtype))


def test_a_generic_function_promotes_like_a_ufunc(device):
    m = build(GENERIC)
    assert_same(m.larger(np.array([200], "u1"), np.array([-3], "i1")), np.array([200], "i2"))
    assert_same(m.larger(np.array([200], "u1"), 7), np.array([200], "u1"))
    assert_same(m.larger([2**64 - 1, 1], 0), np.array([2**64 - 1, 1], "u8"))
    assert_same(m.twice([1.5]), np.array([3], "f4"))
    assert_same(m.twice([2**40]), np.array([2**41], "i8"))
    assert_same(m.twice([3], Any="u16"), np.array([6], "u2"))


def test_a_type_outside_the_choices_is_refused():
    with pytest.raises(
        lw.ArgumentError, match=r"`T` of `axpy` must be u32 or u64 or f32, but .* i32"
    ):
        build(GENERIC).axpy(1, np.ones(3, "i4"), np.ones(3, "i4"))


def test_const_values_and_functions(device):
    m, x = build(GENERIC), np.random.default_rng(0).integers(0, 99, (5, 8)).astype("i4")
    assert_same(m.reduce(x[:, :4]), x[:, :4].max(1))
    assert_same(m.reduce(x, tile=8, combine="min", negate=True), -x.min(1))
    assert_same(m.reduce(x, tile=8, combine=m.larger), x.max(1))
    assert_same(m.reduce(x.astype("f4"), tile=8, combine=min, scale=0.5), x.min(1).astype("f4") / 2)
    other = build("def add(a: i32, b: i32) -> i32:\n  return a + b")
    assert_same(m.reduce(x, tile=8, combine=other.add), x.sum(1, "i4"))


def test_an_error_in_generic_code_names_the_types_every_time():
    for _ in range(2):
        with pytest.raises(
            lw.CompileError, match=r"(?s)would give an f64.*in `reduce` with Any = i32"
        ):
            build(GENERIC).reduce(np.ones((1, 4), "i4"), scale=0.5)


@pytest.mark.parametrize("left", [name for name in DTYPES if name != "bf16"])
@pytest.mark.parametrize(
    ("symbol", "ufunc"),
    [("*", np.multiply), ("//", np.floor_divide), ("/", np.divide), ("&", np.bitwise_and)],
)
def test_mixed_operands_promote_as_in_numpy(left, symbol, ufunc):
    names = {dtype: name for name, dtype in DTYPES.items()}
    for right in set(DTYPES) - {"bf16"}:
        a, b = np.array([1, 100], "u1").astype(DTYPES[left]), np.array([7, 3]).astype(DTYPES[right])
        try:
            expected = ufunc(a, b)
        except TypeError:
            expected = None
        # Nothing converts to a tuple, so the message names the expression's own type.
        error = refusal(f"def f(a: {left}, b: {right}) -> tuple[u8, u8]:\n  return a {symbol} b")
        if expected is None or (expected.dtype == np.float64 and "f64" not in (left, right)):
            assert error.code == "E302", right
        else:
            assert f"cannot hold {names[expected.dtype]}\n" in str(error), right


def test_promotion_computes_in_the_promoted_type(device):
    f = function("a * b, a + c, b / c", "tuple[i16, f32, f32]", "u8", "i8", "f32")
    got = f(np.array([200], "u1"), np.array([-100], "i1"), np.array([8], "f4"))
    assert [part.tolist() for part in got] == [[-20000], [208], [-12.5]]


def test_imports(tmp_path, device):
    (tmp_path / "base.lw").write_text("K: u64 = 2**40\ndef up(a: u64) -> u64:\n  return a + K\n")
    (tmp_path / "middle.lw").write_text(
        "from base import up as lift\ndef up(a: u64) -> u64:\n  return lift(a) * 2\n"
    )
    (tmp_path / "top.lw").write_text(
        "from middle import up\nfrom base import (K, up as lift,)\ndef f(a: u64) -> u64:\n  return up(a) + lift(K)\n"
    )
    assert lw.load(tmp_path / "top.lw").f(1) == 2**42 + 2


def test_import_errors(tmp_path):
    (tmp_path / "a.lw").write_text("from b import g\ndef f(): pass\n")
    (tmp_path / "b.lw").write_text("from a import f\ndef g(): pass\n")
    with pytest.raises(lw.CompileError, match=r"import each other: a\.lw -> b\.lw -> a\.lw"):
        lw.load(tmp_path / "a.lw")
    assert "did you mean `hashes`?" in str(refusal("from lanewise.hashs import xxh64"))
    assert "did you mean `xxh64`?" in str(refusal("from lanewise.hashes import xxh46"))
    assert "use `lw.load`" in str(refusal("from mine import f"))
    assert "are built in" in str(refusal("from math import sqrt"))


LIBRARY = """
    from lanewise.hashes import splitmix64, xxh64, xxh64_bytes
    from lanewise.random import philox, philox4x64, unit_f32

    @kernel
    def hash_rows(data: u8[:], offsets: i32[n + 1], seed: u64, out: Out[u64[n]]):
        for i in grid(n):
            out[i] = xxh64_bytes(data, offsets[i], offsets[i + 1] - offsets[i], seed)
"""


def test_splitmix64(device):
    def expected(z):
        z = (z + 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        return z ^ z >> 31

    keys = [0, 1, 2**32, 2**64 - 1]
    assert build(LIBRARY).splitmix64(keys).tolist() == list(map(expected, keys))


def test_xxh64(device):
    m, rng, seed = build(LIBRARY), np.random.default_rng(0), 2**64 - 5
    keys = rng.integers(0, 2**64, 50, "u8")
    assert m.xxh64(keys).tolist() == [xxhash.xxh64_intdigest(key.tobytes()) for key in keys]
    texts = [rng.bytes(length) for length in range(101)]
    offsets = np.cumsum([0, *map(len, texts)]).astype("i4")
    got = m.hash_rows(b"".join(texts), offsets, seed)
    assert got.tolist() == [xxhash.xxh64_intdigest(text, seed) for text in texts]


def test_philox(device):
    m, key = build(LIBRARY), 2**100 + 2**63 + 12345
    raw = np.random.Philox(key=key).random_raw(1001)
    assert_same(m.philox(key % 2**64, np.arange(1001, dtype="u8"), key >> 64), raw)
    assert_same(m.philox4x64([1, 0, 0, 0], [key % 2**64, key >> 64]), raw[:4])
    assert_same(m.unit_f32(raw), ((raw >> 40) / 2**24).astype("f4"))

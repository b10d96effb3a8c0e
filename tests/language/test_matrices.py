"""Vectors, matrices and fixed arrays as values."""

import numpy as np
import pytest

import lanewise as lw
from support.numbers import assert_same
from support.programs import build, function

V2, V3, V4, M3 = "vec2[f32]", "vec3[f32]", "vec4[f32]", "mat3[f32]"
SHAPES = {V2: (2,), V3: (3,), V4: (4,), M3: (3, 3), "mat[f32, 2, 3]": (2, 3), "f32": ()}
SHAPES |= {"mat2[f32]": (2, 2), "mat4[f32]": (4, 4), "mat[f32, 5, 5]": (5, 5)}


def in_order(terms):
    """Sums along the last axis from first to last."""
    return np.cumsum(terms, -1)[..., -1]


def product(a, b):
    return in_order(a[:, :, None, :] * b.swapaxes(1, 2)[:, None, :, :])


def drawn(*types):
    rng = np.random.default_rng(0)
    return [rng.normal(size=(40, *SHAPES[type_])).astype("f4") for type_ in types]


EXACT = [
    ("dot(a, b)", "f32", (V4, V4), lambda a, b: in_order(a * b)),
    ("cross(a, b)", V3, (V3, V3), np.cross),
    ("cross(a, b)", "f32", (V2, V2), lambda a, b: a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0]),
    ("mix(a, b, c)", V3, (V3, V3, "f32"), lambda a, b, c: a * (1 - c[:, None]) + b * c[:, None]),
    ("outer(a, b)", "mat[f32, 2, 3]", (V2, V3), lambda a, b: a[:, :, None] * b[:, None]),
    ("sum(a)", "f32", (M3,), lambda a: in_order(a.reshape(-1, 9))),
    ("any(a > 1), all(a > -1)", "tuple[bool, bool]", (V3,), lambda a: ((a > 1).any(1), (a > -1).all(1))),
    ("where(a > b, a, 0.5)", V3, (V3, V3), lambda a, b: np.where(a > b, a, 0.5)),
    ("a.zyx * b.xxy", V3, (V3, V2), lambda a, b: a[:, ::-1] * b[:, [0, 0, 1]]),
    ("vec4(a.gr, 1, b)", V4, (V2, "f32"), lambda a, b: np.c_[a[:, ::-1], np.ones(40, "f4"), b]),
    ("a @ b", M3, (M3, M3), product),
    ("a @ b", V2, ("mat[f32, 2, 3]", V3), lambda a, b: in_order(a * b[:, None])),
    ("a @ b", V3, (V2, "mat[f32, 2, 3]"), lambda a, b: product(a[:, None], b)[:, 0]),
    ("a @ a[2]", "f32[5]", ("mat[f32, 5, 5]",), lambda a: in_order(a * a[:, 2:3])),
    ("a * b.T - 2 * eye(3)", M3, (M3, M3), lambda a, b: a * b.swapaxes(1, 2) - 2 * np.eye(3, dtype="f4")),
    ("a + b", M3, (M3, V3), lambda a, b: a + b[:, None]),
    ("trace(a) + a[1, 2] + a[-1][0]", "f32", (M3,), lambda a: in_order(a.diagonal(0, 1, 2)) + a[:, 1, 2] + a[:, 2, 0]),
    ("mat3(a[:, 1], b, a[0, :])", M3, (M3, V3), lambda a, b: np.stack([a[:, :, 1], b, a[:, 0]], 1)),
    ("mat2(a.x, 0, -1, a.y)", "mat2[f32]", (V2,), lambda a: np.float32([[[x, 0], [-1, y]] for x, y in a])),
    ("int(a * 10)", "vec3[int]", (V3,), lambda a: (a * 10).astype("i4")),
    ("abs(a) if b > 0 else -a", M3, (M3, "f32"), lambda a, b: np.where(b[:, None, None] > 0, abs(a), -a)),
    ("[a.y, max(a), 3]", "f32[3]", (V2,), lambda a: np.c_[a[:, 1], a.max(1), np.full(40, 3, "f4")]),
    ("a * f64(b)", "vec2[f64]", (V2, "f32"), lambda a, b: a * b.astype("f8")[:, None]),
    ("bitcast(a, u32)", "vec2[u32]", (V2,), lambda a: a.view("u4")),
]  # fmt: skip


@pytest.mark.spread
@pytest.mark.parametrize(
    ("expression", "result", "types", "expected"), EXACT, ids=[f"{x[0]}-{x[1]}" for x in EXACT]
)
def test_exact_expressions(device, expression, result, types, expected):
    args = drawn(*types)
    got, wanted = function(expression, result, *types)(*args), expected(*args)
    for pair in zip(got, wanted, strict=True) if isinstance(got, tuple) else [(got, wanted)]:
        assert_same(*pair)


@pytest.mark.spread
def test_lengths(device):
    a, b = drawn(V3, V3)
    f = function("length(a), distance(a, b), normalize(a)", f"tuple[f32, f32, {V3}]", V3, V3)
    norm = np.linalg.norm(a, axis=1)
    for got, wanted in zip(
        f(a, b), (norm, np.linalg.norm(a - b, axis=1), a / norm[:, None]), strict=True
    ):
        np.testing.assert_allclose(got, wanted, 1e-6)


@pytest.mark.spread
@pytest.mark.parametrize("type_", ["mat2[f32]", M3, "mat4[f32]"])
def test_det_and_inv(device, type_):
    (a,) = drawn(type_)
    a += 4 * np.eye(a.shape[1], dtype="f4")
    f = function("det(a), inv(a)", f"tuple[f32, {type_}]", type_)
    np.testing.assert_allclose(f(a)[0], np.linalg.det(a), 2e-5)
    for scale in np.float32([1, 1e-25, 1e25]):  # the determinant itself is out of range
        np.testing.assert_allclose(f(a * scale)[1] * scale, np.linalg.inv(a), 2e-5, 1e-6)
    assert not np.isfinite(f(np.ones_like(a[0]))[1]).any()


def test_integer_and_complex_elements(device):
    a = np.random.default_rng(0).integers(0, 2**64, (9, 2, 2), "u8")
    assert_same(function("a @ a", "mat2[u64]", "mat2[u64]")(a), a @ a)
    assert function("sum(a)", "int", "vec3[u8]")(np.uint8([255, 255, 255])) == 765
    z = np.complex64([[1 + 2j, 3j], [2, 1 - 1j]])
    assert_same(function("a @ conj(a.T)", "mat2[c64]", "mat2[c64]")(z), z @ z.conj().T)
    assert function("length(a)", "f32", "vec2[c64]")(np.complex64([3j, 4])) == pytest.approx(5)


SOURCE = """
T = TypeVar("T", f32, f64, i32)
UP = normalize(vec3(0.0, 3.0, 4.0))
PRIMES = [2, 3, 5, 7, 11, 13]
TURNS: mat2[i32][2] = [mat2(1, 0, 0, 1), [[0, -1], [1, 0]]]

def swizzled(v: vec4[f32], k: int) -> vec4[f32]:
    v.zx = v.xy
    v.wy += 1
    v[k] = -v[3 - k]
    return v

def edited(m: mat3[i32], k: int) -> mat3[i32]:
    m[k, 2 - k] = 50
    m[0] += m[k]
    m[:, 1] = vec3(7, 8, 9)
    m @= m.T
    return m

def weak(x: vec3[f64]) -> vec3[f64]:
    total = vec3(0.0)
    tenth = vec3(0.1, 0.2, 0.3)
    tenth[2] = 0.7
    for _ in range(2):
        total += x + tenth
    return total + UP

def outer_square(v: vec2[T]) -> mat2[T]:
    return outer(v, v)

def calls_generic(v: vec2[f64]) -> mat2[f64]:
    return outer_square(v) + outer_square(vec2(1, 2))

def digits(x: u32) -> u32[10]:
    counts = [0] * 10
    while x:
        counts[x % 10] += u32(1)
        x //= 10
    return counts

def total(values: i32[n]) -> i32:
    s = 0
    for k in range(n):
        s += values[k]
    return s

def double(values: InOut[i32[3]]):
    for k in range(3):
        values[k] *= 2

def by_reference(x: i32) -> i32[3]:
    a = [x, 2, 3]
    copy = a
    double(a)
    a[0] += total(copy) + total([x, x])
    return a

def from_local(x: i32) -> i32[3]:
    a = local(i32, 3)
    a[1] = x
    return a

def looked_up(k: int) -> vec2[i32]:
    return TURNS[k % 2] @ vec2(PRIMES[k], [10, 20, 30][k % 3])

@kernel
def gather(image: vec2[f32][h, w], at: vec2[i32][n], turn: mat2[f32], out: Out[vec2[f32][n]]):
    for i in grid(n):
        out[i] = turn @ image[at[i]]
        out[i].yx = out[i]

@kernel
def accumulate(vs: vec2[i32][n], out: Out[mat2[i32][1]], marks: Out[vec2[i32][n]]):
    for i in grid(n):
        atomic_add(out[0], outer(vs[i], vs[i]))
        marks[i] = 7
        marks[i][i % 2] = 0

@kernel
def on_the_host(angle: f32, k: int, out: Out[vec2[f32][2]]):
    turn = mat2(angle, -1, 1, angle) @ mat2(angle, 0, 0, 2)
    weights = [angle, 2, 3, 4, 5, 6]
    chosen = weights[k]
    for i in grid(2):
        out[i] = turn[i] * chosen + weights[i + 4]
"""


def test_stores_into_parts(device):
    m, v = build(SOURCE), np.float32([1, 2, 3, 4])
    assert m.swizzled(v, [0, 2]).tolist() == [[-5, 3, 1, 5], [2, 3, -3, 5]]
    for k in range(3):
        a = np.arange(9, dtype="i4").reshape(3, 3)
        got = m.edited(a, k)
        a[k, 2 - k] = 50
        a[0] += a[k]
        a[:, 1] = 7, 8, 9
        assert_same(got, a @ a.T)


def test_a_computed_index_is_checked(device):
    m = build(SOURCE)
    with pytest.raises(
        lw.BoundsError, match=r"index -1 is out of bounds for `v` with shape \(4,\)"
    ):
        m.swizzled(np.zeros(4, "f4"), 4)
    with pytest.raises(lw.BoundsError, match="index 6 is out of bounds for `PRIMES`"):
        m.looked_up(6)
    with pytest.raises(lw.BoundsError, match="index 6 is out of bounds for `weights`"):
        m.on_the_host(1, 6)


def test_literals_in_a_vector_take_the_width_that_they_meet(device):
    x, tenth = np.array([1e-9, 1.0, 3.0]), np.array([0.1, 0.2, 0.7])
    assert_same(build(SOURCE).weak(x), (x + tenth) + (x + tenth) + np.array([0, 3, 4]) / 5)
    assert_same(
        build(SOURCE).calls_generic(x[1:]), np.outer(x[1:], x[1:]) + np.outer([1, 2], [1, 2])
    )


def test_fixed_arrays(device):
    m, numbers = build(SOURCE), np.uint32([0, 7, 1223334444, 4000000009])
    counts = [[str(x).count(str(digit)) * bool(x) for digit in range(10)] for x in numbers]
    assert m.digits(numbers).tolist() == counts
    assert m.by_reference(5).tolist() == [10 + 10 + 10, 4, 6]
    assert m.from_local(5).tolist() == [0, 5, 0]
    assert m.looked_up([0, 1, 5]).tolist() == [[2, 10], [-20, 3], [-30, 13]]


def test_arrays_of_them(device):
    m, rng = build(SOURCE), np.random.default_rng(0)
    image, at = rng.integers(0, 9, (4, 5, 2)).astype("f4"), rng.integers(0, 4, (30, 2), "i4")
    turn = np.float32([[1, 2], [3, 4]])
    assert_same(m.gather(image, at, turn), (image[at[:, 0], at[:, 1]] @ turn.T)[:, ::-1])
    out, marks = m.accumulate(at)
    assert_same(out[0], at.T @ at)
    assert marks.tolist() == [[0, 7], [7, 0]] * 15
    assert m.on_the_host(3, 2).tolist() == [[32, -1], [15, 24]]


def test_wrong_shapes_from_python():
    m, at = build(SOURCE), np.zeros((1, 2), "i4")
    with pytest.raises(
        lw.ArgumentError, match=r"`turn` .* mat2\[f32\], of shape \(2, 2\), not \(4,\)"
    ):
        m.gather(np.zeros((1, 1, 2), "f4"), at, [1, 2, 3, 4])
    with pytest.raises(lw.ArgumentError, match=r"then \(2, 2\) for each mat2\[i32\]"):
        m.accumulate(at, np.zeros((1, 4), "i4"))
    with pytest.raises(lw.ArgumentError, match=r"last axes must be \(3, 3\)"):
        m.edited(np.zeros(9, "i4"), 0)


@pytest.mark.parametrize(
    "name", ["swizzled", "edited", "digits", "looked_up", "gather", "on_the_host"]
)
def test_the_ir_comes_back_from_its_text(name):
    for stage in ("frontend", "lowered"):
        text = build(SOURCE)[name].ir(stage)
        assert str(lw.ir.parse(text)) == text
    lw.ir.verify(lw.ir.parse(build(SOURCE)[name].ir()))


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("a + b", r"vec3\[f32\] and vec2\[f32\] have different sizes"),
        ("dot(a, b)", "two vectors of one size"),
        ("c @ b", "as many columns as the right has rows"),
        ("cross(a, 1.0)", "two vectors of 3 components"),
        ("b.z", r"vec2\[f32\] has no `.z`"),
        ("a.xg", "has no `.xg`"),
        ("a.norm()", "call the built-in `length`"),
        ("a[3]", "index 3 is out of bounds"),
        ("c[0, 0, 0]", "f32 cannot be indexed"),
        ("vec3(a, 1)", "`vec3` takes 3 components, not 4"),
        ("mat3(1.0)", "every element of a matrix, or its diagonal"),
        ("mat2(a, 1)", "whole rows or single elements"),
        ("det(a)", "a square matrix"),
        ("[a, b]", "cannot hold both"),
        ("[]", "cannot be empty"),
        ("1 if a > 0 else 2", "`any` or `all`"),
        ("length(u32(a))", "needs floats"),
    ],
)
def test_mistakes(expression, message):
    with pytest.raises(lw.CompileError, match=message):
        function(expression, "f32", V3, V2, M3)


def test_a_programs_own_names_hide_the_new_built_ins(runtime):
    m = build("""
        mat = 3
        def dot(a: f32, b: f32) -> f32:
            return a - b
        @kernel
        def f(x: f32[length], mix: f32, out: Out[f32[length]]):
            for i in grid(length):
                sum, inv = dot(x[i], mix), mat
                out[i] = sum * inv
        """)
    assert m.f([5, 6], 1).tolist() == [12, 15]

"""What has no derivative is an error at its line, and only if a gradient needs it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lanewise as lw

HEAD = """
@kernel(workgroup=4)
def k(x: f64[n], y: f64[n], out: Out[f64[n]], count: Out[i32[1]]):
"""
REFUSED = {
    "made from the bits": """
    for i in grid(n):
        out[i] = y[i] + bitcast(bitcast(x[i], u64) + 1, f64)  # here
""",
    "which lane wins": """
    for i in grid(n):
        atomic_max(out[0], x[i])  # here
        atomic_add(out[1], y[i])
""",
    "order of the lanes": """
    for i in grid(n):
        slot = atomic_add(count[0], 1)  # here
        out[slot] = x[i]
""",
    "not known before the launch": """
    for i in grid(n):
        if i > 0:
            continue
        out[0], at = x[0], 0
        while at != n - 1:
            out[at + 1] = out[at] ** 2 + 1  # here
            at += 1
""",
    "several lanes store": """
    for g in groups(n):
        out[g] = group_sum(x[g])  # here
""",
    "`atomic_store` has no derivative": """
    for i in grid(n):
        atomic_store(out[0], x[i])  # here
""",
    "leave at different times": """
    for g in groups(1):
        v = f32(x[local_id()])
        for _ in range(local_id()):
            v = sin(subgroup_sum(v))  # here
        out[local_id()] = v
""",
    "has no derivative here": """
    for g in groups(1):
        out[local_id()] = subgroup_shuffle(x[local_id()], 1)  # here
""",
}


@pytest.mark.parametrize("reason", REFUSED)
def test_the_error_has_the_line_and_a_fix(reason):
    source = HEAD + REFUSED[reason].lstrip("\n")
    with pytest.raises(lw.CompileError, match=reason) as raised:
        lw.vjp(lw.compile(source).k).wgsl()
    (found,) = raised.value.diagnostics
    assert found.code == "E701" and found.fix
    assert found.span.text in next(line for line in source.splitlines() if "# here" in line)


def test_what_no_gradient_needs_is_not_refused(reference):
    k = lw.compile(HEAD + REFUSED["made from the bits"].lstrip("\n")).k
    x = np.arange(3.0)
    assert_allclose(lw.vjp(k, "y")(x, x, d_out=x), x)
    with pytest.raises(lw.CompileError, match="made from the bits"):
        lw.jvp(k, "x")


def test_forward_mode_needs_no_bound_on_a_loop(reference):
    k = lw.compile(HEAD + REFUSED["not known before the launch"].lstrip("\n")).k
    assert_allclose(lw.jvp(k)([3.0, 0, 0], [0.0] * 3, d_x=[1.0] * 3), [1, 6, 2 * 10 * 6])


@pytest.mark.spread
def test_lanes_that_store_one_f32_count_it_once(adapter):
    k = lw.compile((HEAD + REFUSED["several lanes store"].lstrip("\n")).replace("f64", "f32")).k
    x = np.float32([1, 2, 3])
    assert_allclose(lw.vjp(k)(x, x, d_out=x), 4 * x)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("grad(f, 'z')(x, 1)", "has no parameter `z`"),
        ("grad(f, 'n')(x, 1)", "has no derivative by `n: int`"),
        ("grad(f, ('x', 'x'))(x, 1)[0]", "named twice"),
        ("grad(f, 0)(x, 1)", "names of parameters, as strings"),
        ("grad(x)", "takes a function"),
        ("grad(pair)(x)", "needs one real result"),
        ("grad(g)(x)", "recursion"),
        ("grad(writes)(x, a)", "writes `a`"),
        ("grad(writes, 'a')(x, a)", "pass its element"),
        ("with_gradient(x, x)", "pairs of an input and a derivative"),
        ("with_gradient(x, vec2(x), vec3(x))", "does not lead from shape"),
        ("with_gradient(x, 1, x)", "cannot link"),
        ("stop_gradient(a)[0]", "takes a value"),
    ],
)
def test_misuse_in_the_language(code, message):
    with pytest.raises(lw.CompileError, match=message):
        lw.compile(f"""
def f(x: f32, n: int) -> f32:
    return x * n
def pair(x: f32) -> vec2[f32]:
    return vec2(x)
def writes(x: f32, a: InOut[f32[n]]) -> f32:
    a[0] = x
    return x
def h(x: f32, a: InOut[f32[n]]) -> f32:
    return {code if "(g)" not in code else "x"}
def g(x: f32) -> f32:
    return {code if "(g)" in code else "x"}
""")


def test_faults_of_the_original_are_reported(reference):
    m = lw.compile("""
@kernel
def shifted(x: f32[n], limit: f32, out: Out[f32[n]]):
    assert limit > 0, "a bad limit"
    for i in grid(n):
        assert x[i] < limit, "too large"
        out[i] = x[i + int(limit == 5)]
""")
    x, pull = np.float32([1, 2, 3]), lw.vjp(m.shifted)
    assert_allclose(pull(x, 4, d_out=x), x)
    with pytest.raises(lw.KernelError, match="a bad limit"):
        pull(x, 0, d_out=x)
    with pytest.raises(lw.KernelError, match="too large"):
        pull(x, 2, d_out=x)
    with pytest.raises(lw.BoundsError, match="`x`"):
        pull(x, 5, d_out=x)

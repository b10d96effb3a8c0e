"""Whole messages, and the place and code of every kind of mistake."""

import pickle

import pytest

import lanewise as lw
from support.programs import refusal


def test_every_error_in_a_file_is_reported_at_once():
    error = refusal("""
        def first(count: u64, k: i64) -> u64:
            total = count + k
            total += 1
            return cuont

        def broken(a: u32) -> u32
            return a

        @kernel
        def last(x: f32[n], y: u8[n]):
            for i in grid(n):
                y[i] = broken(1)
                y[i] = 0
    """)
    assert (error.line, error.column, error.code) == (2, 13, "E302")
    assert (
        str(pickle.loads(pickle.dumps(error)))
        == str(error)
        == (
            "<string>:2:13: error[E302]: `+` on u64 and i64 would give an f64 in numpy\n"
            "  2 |     total = count + k\n"
            "    |             ^^^^^^^^^\n"
            "  fix: cast one side, with `u64(...)` or `i64(...)`\n"
            "\n"
            "<string>:4:12: error[E201]: `cuont` is not defined\n"
            "  4 |     return cuont\n"
            "    |            ^^^^^\n"
            "  fix: did you mean `count`?\n"
            "\n"
            "<string>:6:26: error[E101]: unexpected end of line\n"
            "  6 | def broken(a: u32) -> u32\n"
            "    |                          ^\n"
            "  fix: add `:` before it\n"
            "\n"
            "<string>:13:9: error[E402]: `y` is read-only here\n"
            "  13 |         y[i] = 0\n"
            "     |         ^^^^\n"
            "  fix: declare the parameter as `Out[...]` or `InOut[...]`"
        )
    )


def test_a_divergent_barrier():
    error = refusal("""
        @kernel(workgroup=256)
        def f(out: Out[u32[n]]):
            for g in groups(n):
                t = local_id()
                if t < 64:
                    barrier()
    """)
    assert str(error) == (
        "<string>:5:12: error[E403]: lanes of one group may disagree at this branch, so not all "
        "would reach `barrier`\n"
        "  5 |         if t < 64:\n"
        "    |            ^^^^^^\n"
        "<string>:6:13: note: every lane must get here\n"
        "  6 |             barrier()\n"
        "    |             ^^^^^^^^^\n"
        "<string>:4:13: note: this differs between lanes\n"
        "  4 |         t = local_id()\n"
        "    |             ^^^^^^^^^^\n"
        "  fix: move the barrier out of the branch, or let the condition depend only on constants, "
        "scalars, dimensions, group indices, read-only arrays, `uniform(tile[k])` and `group_any(...)`"
    )


def test_recursion_shows_the_cycle():
    assert str(refusal("def a():\n\tb()\ndef b():\n\ta()")) == (
        "<string>:4:2: error[E204]: recursion is not possible on a GPU: a -> b -> a\n"
        "  4 |     a()\n"
        "    |     ^^^\n"
        "  fix: write it as a loop"
    )


KERNEL = """
def pair(a: u32) -> tuple[u32, u32]:
    return a, a

@kernel
def f(x: u32[n], y: Out[u32[n]], m: f32[n, n], big: u64, k: i32, r: f32, flag: bool):
    outer = 0
    for i in grid(n):
        {}
"""

# `»` marks where the error must point.
IN_A_LOOP = [
    ("»y[i] = big", "E303", "an element of `y` is u32, which cannot hold u64"),
    ("v = »k * r", "E302", "`*` on i32 and f32 would give an f64"),
    ("v = »x[i] * 0.5", "E302", "cast the integer with `f32(...)`"),
    ("v = »k / k", "E302", "or use `//`"),
    ("v = »sqrt(k)", "E302", "would give an f64"),
    ("v = »flag + flag", "E302", "does not work on bools alone"),
    ("v = »r << 1", "E302", "needs integers"),
    ("v = »k ** -1", "E302", "negative power"),
    ("v = x[i] + »-1", "E304", "-1 does not fit in u32"),
    ("v = r * »1e39", "E304", "does not fit in f32"),
    ("v = i * »10**10", "E304", "10000000000 does not fit in int"),
    ("»v: u8 = i", "E303", "`v` is u8, which cannot hold int"),
    ("v = x[i]; »v = big", "E303", "`v` is u32, which cannot hold u64"),
    ("v: u32 = 0; »v: u64 = 1", "E202", "a variable has one type"),
    ("v = »w; w = 1", "E203", "`w` is read before anything can have set it"),
    ("»outer += x[i]", "E402", "use an atomic"),
    ("»n = 1", "E402", "fixed for the whole call"),
    ("v = local(u32, 1); »atomic_add(v[0], 1)", "E401", "has no atomics"),
    ("»y = x", "E402", "`y` is an array"),
    ("v = k; »v = x", "E303", "cannot hold the array `x`"),
    ("v = »atomic_add(y, i, 1)", "E305", "`atomic_add(a[i], x)`"),
    ("»x = 1", "E402", "`x` is an array"),
    ("v = x[»r]", "E306", "an index must be an integer"),
    ("v = x[i, »i]", "E306", "too many indices"),
    ("v = »m[i] + 1", "E302", "not the array `m`"),
    ("v = pair(1)[»2]", "E306", "out of bounds for 2 items"),
    ("v = pair(1)[»i]", "E307", "must be known while compiling"),
    ("»a, b, c = pair(1)", "E303", "cannot unpack tuple[u32, u32] into 3 targets"),
    ("v = »pair()", "E305", "`pair` needs `a`"),
    ("v = pair(»A=1)", "E305", "did you mean `a`?"),
    ("v = »clz(1, 2)", "E305", "takes 1 argument, not 2"),
    ("v = »bitcast(r, u64)", "E303", "of one size"),
    ("v = »popcnt(k)", "E201", "did you mean `popcount`?"),
    ("v = »float(k)", "E201", "write `f32`"),
    ("v = »np.sqrt(r)", "E201", "use built-ins and types"),
    ("v = x.»size", "E201", "an array has `.shape`"),
    ("»break", "E401", "cannot stop a parallel loop"),
    ("»return 1", "E308", "a kernel cannot return a value"),
    ("»barrier()", "E401", "only a `groups` loop has"),
    ("v = »local_id()", "E401", "only a `groups` loop has"),
    ("s = »shared(u32, 4)", "E401", "top level of a kernel"),
    ("for j in »grid(n): pass", "E401", "cannot stand here"),
    ("for j in »k: pass", "E103", "loop over indices"),
    ("for j in »range(0, 9, 0): pass", "E305", "cannot be zero"),
    ("»while True: pass", "E401", "never ends"),
    ("v = [j »for j in x]", "E103", "no comprehensions"),
    ("v = »lambda: 1", "E103", "no `lambda`"),
    ("v = »{1: 2}", "E103", "dictionaries"),
    ("v = x[1»:3]", "E103", "no slices"),
    ("v = k »in (1, 2)", "E103", "no membership test"),
    ("v = k »is None", "E103", "no `is`"),
    ("v = flag »&& flag", "E103", "write `and`"),
    ('print(»f"{k}")', "E103", "no f-strings"),
    ("»try: pass", "E103", "no exceptions"),
    ("v = »m @ m", "E302", "as many columns"),
    ("v = »1j < 2", "E302", "does not work on complex numbers"),
    ("v = »10u", "E101", "`10u` is not a number"),
    ("if k »= 1: pass", "E101", "compare with `==`"),
    ("v = »(1 + 2", "E101", "never closed"),
    ('v = »"abc', "E101", "never closed"),
]


@pytest.mark.parametrize(("line", "code", "text"), IN_A_LOOP, ids=[row[0] for row in IN_A_LOOP])
def test_a_mistake_in_a_loop(line, code, text):
    error = refusal(KERNEL.format(line.replace("»", "")))
    column = 9 + line.index("»")
    assert (error.code, error.line, error.column, len(error.diagnostics)) == (code, 8, column, 1)
    assert text in str(error) and "\n  fix: " in str(error)


@pytest.mark.parametrize(
    ("source", "code", "text"),
    [
        ("def f(a): pass", "E301", "`a` needs a type"),
        ("def f(a: u32, a: u32): pass", "E202", "two parameters"),
        ("def f(a: Out[u32]): pass", "E301", "needs an array type"),
        ("def f(a: double): pass", "E201", "write `f64`"),
        ("def f(a: u32):\n  return a", "E308", "add `-> u32`"),
        ("def f(a: u32) -> u32:\n  if a:\n    return a", "E308", "can reach its end"),
        ("def f(): pass\ndef f(): pass", "E202", "defined twice"),
        ("def f():\npass", "E102", "expected an indented block"),
        ("def f():\n  pass\n    pass", "E102", "unexpected indentation"),
        ("def f():\n    pass\n  pass", "E102", "matches no enclosing block"),
        ("def f():\n  def g(): pass", "E401", "belong at the top level"),
        ("def f(a: u8[n]) -> u8:\n  if n:\n    b = a\n  return b[0]", "E203", "only in the block"),
        ("def f(a: u8):\n  if a: pass\n  else if a: pass", "E101", "write `elif`"),
        ("def f() -> Tuple[u8, u8]: pass", "E201", "write `tuple[...]`"),
        ("C = local_id()", "E401", "at the top level"),
        (
            "def f(a: u32):\n  for j in range(-2, 0): pass\n  for j in range(a): pass",
            "E202",
            "already int",
        ),
        ("import numpy as np", "E103", "no plain `import`"),
        ("class A: pass", "E301", "has no fields"),
        ("print(1)", "E401", "only functions, classes, constants and imports"),
        ("A = B\nB = A", "E204", "A -> B -> A"),
        ("T: u8[3] = [1, 2]", "E303", "has 2 items, and the type says 3"),
        ("@jit\ndef f(): pass", "E103", "the only decorator"),
        ("@kernel\ndef f(x: u32[n]): pass", "E401", "no parallel loop"),
        ("@kernel\ndef f(x: u32[n]):\n  for g in groups(n): pass", "E401", "workgroup=256"),
        ("@kernel\ndef f(x: u32[n]):\n  a = x[0]\n  for i in grid(n): pass", "E401", "only inside"),
        (
            "@kernel\ndef f(n: int):\n  for i in grid(n): a = 1\n  for i in grid(a): pass",
            "E201",
            "`a`",
        ),
        ("@kernel\ndef f(n: int):\n  for i, j in grid(n): pass", "E305", "gives 1 index, not 2"),
    ],
)
def test_a_mistake_in_a_definition(source, code, text):
    error = refusal(source)
    assert (error.code, len(error.diagnostics)) == (code, 1)
    assert text in str(error)


@pytest.mark.parametrize("bits", [16, 32, 64])
def test_the_suggested_bitcast_has_the_floats_width(bits):
    header = f"def f(x: f{bits}) -> u{bits}:\n  return "
    assert f"`bitcast(x, u{bits})`" in str(refusal(header + "x & 1"))
    lw.compile(header + f"bitcast(x, u{bits}) & 1")

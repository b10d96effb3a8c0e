"""The IR's text: what is printed, what is read, and what is refused."""

import pickle
from pathlib import Path
from textwrap import indent

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lanewise as lw
from lanewise import ir
from lanewise.base import limits
from lanewise.ir.types import SCALARS
from lanewise.lowering.passes import STAGES
from lanewise.module import callable_alone
from support.exports import Exported
from support.programs import build

EXAMPLES = Path(__file__).parents[2] / "examples"
HEAD = "kernel f(x: u32[n], k: u32, out: Out[u32[n]]):"


def text_of(body, before="", head=HEAD, loop="for %i in grid(n):"):
    return f"lanewise-ir 1\n{head}\n" + indent(f"{before}\n{loop}\n{indent(body, '  ')}\n", "  ")


def test_the_printer():
    source = """
        @kernel
        def f(x: u64[n], out: Out[u64[n + 1]]):
            for i in grid(n):
                if x[i] > 5:
                    out[i + 1] = 2
    """
    assert build(source).f.ir() == (
        "lanewise-ir 1\n"
        "\n"
        "kernel f(x: u64[n], out: Out[u64[n + 1]]):\n"
        "  arg $out_size = n + 1\n"
        "\n"
        "  for %i in grid(n):\n"
        "    %0: u64 = load x[%i]\n"
        "    %1: bool = gt %0, 5\n"
        "    if %1:\n"
        "      %2: int = add %i, 1\n"
        "      store out[%2], 2\n"
    )


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.lw")), ids=lambda path: path.stem)
def test_an_example_comes_back_from_its_text(path):
    module = lw.load(path)
    compiled = [module[name] for name in module if callable_alone(module[name])]
    for member in compiled:
        again = lw.compile(ir.parse(member.ir()))[member.__name__]
        assert (again.ir(), again.__doc__) == (member.ir(), member.__doc__)
        texts = (each.wgsl(target=lw.device("reference")) for each in (again, member))
        # Source gets a further `let` where the work of two lines meets.
        ours, theirs = (
            (text.count(";") - text.count("let "), text.count("let ")) for text in texts
        )
        assert ours[0] == theirs[0] and ours[1] <= theirs[1] <= ours[1] + 4
    for text in {compiled[-1].ir(stage) for stage in ("prove", "memory", STAGES[-1])}:
        assert str(ir.parse(text)) == text


def test_it_is_specialised_and_keeps_its_defaults(device):
    source = """
        T = TypeVar("T", u8, f32)
        @kernel
        def f(x: T[:, size], by: tuple[T, T], size: Const[int], out: Out[T[size]], shift: T = 3):
            for i in grid(size):
                out[i] = x[x.shape[0] - 1, i] * by[0] + by[1] + shift
    """
    f = lw.compile(build(source).f.ir(T="u8", size=2)).f
    assert f([[0, 0], [100, 7]], (3, 1)).tolist() == [(300 + 4) % 256, 25]
    with pytest.raises(lw.ArgumentError, match="must have shape"):
        f([[1, 2, 3]], (3, 1))


def test_it_runs_as_source_does(adapter, browser, tmp_path):
    daily = lw.load(EXAMPLES / "daily_sums.lw").daily
    (tmp_path / "daily.LWIR").write_bytes(daily.ir().replace("\n", "\r\n").encode("utf-16"))
    module = lw.load(tmp_path / "daily.LWIR")
    for each in module.daily, pickle.loads(pickle.dumps(module.daily)):
        assert each([0, -1], [2, 3], first=-1, days=2).tolist() == [3, 2]
    assert pickle.loads(pickle.dumps(module)).daily([0], [2], first=0, days=1).tolist() == [2]
    with pytest.raises(lw.BoundsError, match=r"(?s)daily.LWIR:11:5: index 7 .*atomic_add sums"):
        module.daily([0], [1], first=-7, days=2)
    assert "floordiv" in module.daily.explain()
    exported = Exported(browser, module, tmp_path / "web")
    assert exported.daily(np.array([0, -1]), np.array([2, 3]), -1, days=2).tolist() == [3, 2]


def test_a_function_is_a_ufunc_and_a_callable(device):
    text = build("def larger(a: u64, b: u64 = 5) -> u64:\n  return a if a > b else b").larger.ir()
    module, keys = lw.compile(text), np.array([1, 2**63, 9], "u8")
    assert module.larger(keys).tolist() == [5, 2**63, 9]
    assert "fn my_larger(" in module.wgsl_library(prefix="my_")
    twice = build("def twice(a: u64, f: Const[Callable]) -> u64:\n  return f(a) * 2").twice
    assert twice(keys, module.larger).tolist() == [10, 0, 18]
    fused = lw.fuse(lambda x: module.larger(x) + 1)
    assert fused(lw.to_device(keys)).numpy().tolist() == [6, 2**63 + 1, 10]


def test_check_still_finds_overflow():
    f = build("def f(a: int, b: i32) -> i32:\n  return b * b + a * a").f
    again = lw.compile(f.ir()).f
    assert again.check(1, 2**16) == 1
    with pytest.raises(lw.KernelError, match="overflow"):
        again.check(2**16, 1)


@given(
    st.lists(
        st.text(min_size=1, max_size=6) | st.sampled_from(["for", "table", "a.1"]),
        min_size=5,
        max_size=5,
    )
)
def test_any_name_or_message_stays_text(names):
    b = ir.KernelBuilder("f", doc=names[0])
    out, table = b.output("out", ir.U32, "n"), b.table(names[1], ir.U32, [1, 2])
    with b.grid("n") as (i,):
        variable = b.variable(names[2], b.load(table, b.op("and", i, 1)))
        b.store(out, [i], b.op("add", b.get(variable), ir.constant(ir.U32, 4, names[3])))
        with b.when(b.op("eq", i, 2)):
            b.fault(names[4])
    text = str(b.finish())
    assert str(ir.parse(text)) == text and text.count("\n") == len(text.splitlines())
    f = lw.compile(text).f
    assert f(n=2).tolist() == [5, 6] and f.__doc__ == names[0]
    with pytest.raises(lw.KernelError) as caught:
        f(n=3)
    assert names[4] in str(caught.value)


@pytest.mark.parametrize("name", ["f16", "bf16", "f32", "f64"])
def test_floats_keep_their_bits(name):
    type_ = SCALARS[name]
    bits = np.random.default_rng(0).integers(0, 2**type_.bits, 2000, f"u{type_.bits // 8}")
    with np.errstate(invalid="ignore"):
        values = [*bits.view(type_.dtype).astype("f8").tolist(), -0.0, np.inf, 7.038531e-26]
    b = ir.FunctionBuilder("f")
    table = b.table("values", type_, values)
    (load, _) = ir.parse(str(b.finish(b.load(table, b.scalar("i", ir.I32)))))["f"].body
    expected = [repr(float(type_.dtype.type(value))) for value in values]
    assert [repr(entry.attr) for entry in load.attr.buffer.data] == expected


SIZE_FROM_THE_HOST = "arg $m: {}\nscratch s: u32[m] #!\nhost:\n  bind $m, -1"

# Each is wrong on the line that is marked with `#!`.
REFUSED = [
    ("E101", "the end of the line", text_of("%a = load x[%i] %i #!")),
    ("E101", "never closed", text_of("%a = load x[%i #!")),
    ("E101", "backquotes", text_of("var in: u32 #!")),
    ("E101", "not a number", text_of("store out[%i], 1e999 #!")),
    ("E101", "escape", text_of('fault "\\q" #!')),
    ("E102", "indentation", text_of("pass\n  pass #!")),
    ("E201", "did you mean `load`", text_of("%a = laod x[%i] #!")),
    ("E201", "no value `%a`", text_of("if True:\n  %a = load x[%i]\nstore out[%i], %a #!")),
    ("E201", "no array `y`", text_of("%a = load y[%i] #!")),
    ("E201", "no function `g`", text_of("call g() #!")),
    ("E201", "not an attribute", text_of("pass", 'shared t: u32[4] with slot="x" #!')),
    ("E202", "`%i` is defined twice", text_of("%i = add %i, 1 #!")),
    ("E202", "has a value already", text_of("pass", "host:\n  bind $k, 1 #!")),
    ("E203", "before the host has bound", text_of("pass", "arg $a: u32\nhost:\n  bind $a, $a #!")),
    ("E204", "recursive", text_of("call g()", "def g():\n  call g() #!")),
    ("E301", "not a type", text_of("%a: u33 = load x[%i] #!")),
    ("E301", "must say what type", text_of("%a = cast %i #!")),
    ("E301", "needs an integer", text_of("pass", "const $c: f32 = 1\narg $a = c + n #!")),
    (
        "E302",
        "does not work on f64",
        text_of("%a = load y[0]\n%b = subgroup_sum %a #!", "scratch y: f64[1]"),
    ),
    ("E304", "-1 does not fit in u32", text_of("store out[%i], -1 #!")),
    ("E304", "0.5 does not fit", text_of("%a = add %i, 0.5 #!")),
    ("E306", "takes 1 index, not 2", text_of("%a = load x[%i, %i] #!")),
    ("E308", "reach its end", text_of("call g()", "def g() -> u8: #!\n  if True:\n    return 1")),
    ("E401", "`groups` loop", text_of("barrier #!")),
    ("E401", "inside a parallel loop", text_of("pass", "host:\n  %a = load x[0] #!")),
    ("E401", "after a `fault`", text_of("pass", "host:\n  return #!")),
    (
        "E403",
        "may disagree",
        text_of(
            "%t = lane\n%c = eq %t, 0\nif %c: #!\n  barrier",
            loop="for %g in groups(n) with workgroup=4:",
        ),
    ),
    ("E601", r"it takes \(u32, u32\)", text_of("%a = add $k, %i #!")),
    ("E601", "it gives u32", text_of("%a: u8 = load x[%i] #!")),
    ("E601", "does not work on u32", text_of("%a = sqrt $k #!")),
    ("E601", "read-only", text_of("store x[%i], 1 #!")),
    ("E601", "outside a loop", text_of("break #!")),
    ("E601", "followed by code", text_of("return #!\npass\nstore out[%i], 1")),
    ("E601", "takes 3 values, not 2", text_of("pass", "table t: u8[3] = [1, 2] #!")),
    ("E601", "cannot have this shape", text_of("pass", "shared t: u8[n] #!")),
    ("E601", "needs a workgroup", text_of("pass", loop="for %g in groups(n): #!")),
    ("E601", "gives 2 indices", text_of("pass", loop="for %i in grid(n, n): #!")),
    ("E601", r"nothing gives `\$a`", text_of("pass", "arg $a: u32", HEAD + " #!")),
    ("E601", "cannot be a size", text_of("pass", head="kernel f(n: f32, x: u8[n]): #!")),
    ("E601", "cannot use 'a b'", text_of("pass", head="kernel f(x: u8[n], `a b`: u8): #!")),
    ("E602", "`raw_shl` belongs to lowered", text_of("%a = raw_shl $k, 3 #!")),
    ("E602", "`within` belongs to lowered", text_of("%j = within %i, $n #!")),
    ("E602", "layout of `y`", text_of("%a = load y[99]", 'view y: u32[] with slot="x" #!')),
    ("E104", "a lane has 8,192", text_of("clear t", "local t: u32[3000] #!")),
    (
        "E104",
        "a tuple may hold",
        text_of(
            "%0 = construct 1\n"
            + "".join(f"%{k + 1} = construct %{k}, %{k} {'#!' * (k == 6)}\n" for k in range(40))
        ),
    ),
    (
        "E104",
        "too many terms",
        text_of(
            "pass",
            "arg $a0 = n + n\n"
            + "".join(f"arg $a{k + 1} = a{k} * a{k} {'#!' * (k == 7)}\n" for k in range(80)),
        ),
    ),
    ("E104", "nested more than", text_of("pass", f"arg $a = {'(' * 500}n{')' * 500} #!")),
    ("E104", "nested more than", text_of("pass", f"arg $a = {'n + ' * 5000}n #!")),
    ("E601", "may be negative", text_of("pass", SIZE_FROM_THE_HOST.format("i32 with is_size"))),
    ("E602", "`key` of", text_of("pass", 'arg $a: u32 with key="<zero>"\nhost:\n  bind $a, 5 #!')),
    ("E602", "one more axis", text_of("pass", "scratch y: vec2[f32][n] #!")),
    (
        "E401",
        "its own `t`",
        text_of("%a = load t[0]", "local t: u8[1]\nhost:\n  store t[0], 1 #!"),
    ),
    ("E202", "`f` is defined twice", text_of("pass") + "def f.1(): #!\n  pass\n"),
    ("E201", r"write `\$k`", text_of("%a = add %k, 1 #!")),
    ("E201", "write `%i`", text_of("%a = add $i, 1 #!")),
    ("E201", "write `call g", text_of("%a = g(1) #!", "def g(%a: i32):\n  pass")),
    ("E101", "only the first line", text_of("pass") + "lanewise-ir 1 #!\n"),
    ("E101", "starts as zero", text_of("var a: u32 = 1 #!")),
    ("E101", "inside an `else", text_of("if True:\n  pass\nelif False: #!\n  pass")),
    ("E101", "with commas", text_of("store out[%i] = 1 #!")),
    ("E101", "top of the kernel", text_of("local t: u8[4] #!")),
    ("E101", "use `range` here", text_of("for %j in grid(n): #!\n  pass")),
    ("E101", "leaves out the", text_of("pass", loop="for %i in grid($n): #!")),
    ("E101", "where it is used", text_of("%a = 5 #!")),
    ("E101", "with `load`", text_of("%a = x[%i] #!")),
    ("E101", "an index is", text_of("%a = load x[i] #!")),
    ("E101", "has one op", text_of("store out[%i], $k + 1 #!")),
    ("E103", "version 2 of the IR", "lanewise-ir 2 #!\n"),
    ("E101", "format and version", f"{HEAD} #!\n"),
]


@pytest.mark.parametrize(("code", "message", "text"), REFUSED, ids=[row[1] for row in REFUSED])
def test_bad_ir_is_refused_at_its_line(code, message, text):
    with pytest.raises(lw.CompileError, match=message) as caught:
        lw.compile(ir.parse(text))
    marked = text[: text.index("#!")].count("\n") + 1
    assert (caught.value.code, caught.value.line) == (code, marked)
    assert "^" in str(caught.value)


def nested(depth):
    return text_of("".join("  " * k + "if True:\n" for k in range(depth)) + "  " * depth + "pass")


def chained(depth, calls=1):
    functions = (f"def g{k}():\n" + f"  call g{k + 1}()\n" * calls for k in range(depth))
    return text_of("call g0()", "".join(functions) + f"def g{depth}():\n  store out[0], 1")


@pytest.mark.parametrize(
    "text",
    [nested(110), nested(900), chained(2000), chained(40, 2), "#" * (limits.SOURCE_BYTES + 1)],
    ids=["blocks", "indentation", "calls", "inlined size", "bytes"],
)
def test_the_limits_on_source_hold(text):
    with pytest.raises(lw.CompileError, match="E104"):
        lw.compile(ir.parse(text))


def test_it_is_held_against_the_target():
    loop = "for %g in groups(n) with workgroup=512:"
    with pytest.raises(lw.CapabilityError, match="512 lanes") as caught:
        lw.compile(text_of("pass", loop=loop)).f.wgsl()
    assert caught.value.line == 4


def test_what_the_text_claims_is_proved_again(device):
    body = "%j = add %i, 1\n%a = load x[unchecked %j]\nstore out[unchecked %i], %a"
    with pytest.raises(lw.BoundsError, match="index 2 is out of bounds for `x`"):
        lw.compile(text_of(body)).f([1, 2], 0)
    loop, out = 'for %i in grid(n) with overwrites=["out"]:', lw.to_device(np.ones(2, "u4"))
    assert lw.compile(text_of("pass", loop=loop)).f([1, 2], 0, out).numpy().tolist() == [0, 0]


def test_a_local_array_starts_as_zeros_for_each_index(device):
    body = "%a = load x[%i]\n%at = and %a, 1\n%old = load own[%at]\n%new = add %old, %a\n"
    body += "store own[%at], %new\nstore out[%i], %new"
    assert lw.compile(text_of(body, "local own: u32[2]")).f([1] * 9, 0).tolist() == [1] * 9


def test_a_negative_size_from_the_host_stops_the_call(device):
    f = lw.compile(text_of("store s[%i], 1", SIZE_FROM_THE_HOST.format("i32"))).f
    with pytest.raises(lw.ArgumentError, match="is -1 in this call"):
        f([1], 0)


@pytest.mark.parametrize("bits", [8, 16, 32, 64])
def test_a_bitcast_between_integers_keeps_the_bits(bits, device):
    head = f"kernel f(x: i{bits}[n], y: u{bits}[n], a: Out[i64[n]], b: Out[i64[n]]):"
    body = "".join(
        f"%{x} = load {x}[%i]\n%{x}1: {kind}{bits} = bitcast %{x}\n"
        f"%{x}2: i64 = cast %{x}1\nstore {out}[%i], %{x}2\n"
        for x, kind, out in ("xua", "yib")
    )
    x = np.array([-3, 5], f"i{bits // 8}")
    y = x.view(f"u{bits // 8}")
    a, b = lw.compile(text_of(body, head=head)).f(x, y)
    assert (a.tolist(), b.tolist()) == (y.astype("i8").tolist(), [-3, 5])


@pytest.mark.parametrize(
    ("type_", "bounds"),
    [("u8", (5,)), ("u8", (9, 2, -3)), ("i8", (-100, 127, 200)), ("u64", (2**40, 2**40 + 3))],
)
def test_a_step_takes_the_width_of_its_range(type_, bounds):
    body = f"for %j: {type_} in range({', '.join(map(str, bounds))}):\n"
    body += "  %wide: u32 = cast %j\n  atomic_add out[0], %wide"
    text = str(ir.parse(text_of(body)))
    assert lw.compile(text).f([0], 0).tolist() == [sum(range(*bounds)) % 2**32]


def test_constants_that_wgsl_would_refuse_are_folded(device):
    body = "%a: u32 = mul 0xFFFFFFFF, 3\n%b: u32 = floordiv 7, 0\n%c = shl %a, 40\n"
    body += "%d = add %a, %b\n%e = or %d, %c\nstore out[%i], %e"
    assert lw.compile(text_of(body), optimize=False).f([0], 0).tolist() == [2**32 - 3]


def test_a_parsed_module_that_is_changed_compiles_as_changed():
    module = ir.parse(text_of("%a = add $k, 1 # mine\nstore out[%i], %a"), "mine.lwir")
    assert "# mine" in lw.compile(module).f.explain()
    next(module["f"].instructions()).op = "sub"
    assert lw.compile(pickle.loads(pickle.dumps(module))).f([0], 5).tolist() == [4]
    assert lw.compile(module).f([0], 5).tolist() == [4]


def test_the_reciprocal_of_a_bool_reads_back():
    source = "@kernel\ndef f(x: InOut[u32[n]], s: bool):\n for i in grid(n):\n  x[i] //= u32(s)"
    text = lw.compile(source).f.ir("reciprocals")
    assert "multiplier(s, 32)" in text and str(ir.parse(text)) == text

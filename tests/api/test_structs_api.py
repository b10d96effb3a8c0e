"""Structs in the tools around the compiler: testing, the command line, `fuse` and libraries."""

import json
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import lanewise as lw
from lanewise import ir, testing
from lanewise.cli.commands import commands
from support.exports import Exported
from support.programs import build

SOURCE = """
class Tag:
    kind: u8
    key: u128 = 7

class Body:
    x: vec2[f32]
    count: i32 = 0
    tag: Tag = Tag(1)

    def moved(self, by: vec2[f32]) -> Body:
        self.x += by
        return self

class Settings:
    dt: f32
    push: vec2[f32] = vec2(0.0, 8.0)
    steps: int = 1
    twist: c64 = 0j
    is_on: bool = True
    key: u128 = 0

@kernel
def advance(bodies: InOut[Body[n]], s: Settings, unused: Const[int] = 1):
    for _ in range(s.steps):
        for i in grid(n):
            if s.is_on:
                bodies[i] = bodies[i].moved(s.dt * s.push + s.twist.imag)
            bodies[i].count += 1
            bodies[i].tag.key += s.key

@kernel
def advance_once(bodies: InOut[Body[n]], s: Settings):
    for i in grid(n):
        if s.is_on:
            bodies[i] = bodies[i].moved(s.dt * s.push + s.twist.imag)
        bodies[i].count += s.steps
        bodies[i].tag.key += s.key

@kernel
def scale(x: InOut[f32[n]], by: f32):
    for i in grid(n):
        x[i] *= by

def counted(b: Body, m: mat2[i32]) -> Body:
    b.count = b.count // 2 + m[1, 0]
    return b
"""


@lw.struct
class Settings:
    dt: lw.f32
    push: lw.vec2[lw.f32] = (0.0, 8.0)


def advanced(bodies, s):
    for _ in range(s["steps"]):
        bodies["x"] += s["dt"] * s["push"] + s["twist"].imag if s["is_on"] else -np.float32(0)
        bodies["count"] += 1


def test_parity_draws_structs_and_follows_rules_for_fields(runtime):
    seen = []

    def reference(bodies, s):
        seen.append((bodies.copy(), s))
        advanced(bodies, s)

    rules = {"s.key": 0, "s": testing.between(0, 2), "bodies.tag": range(3, 5), "n": range(4)}
    rules["bodies.count"] = st.sampled_from([10, 20])
    assert testing.assert_parity(build(SOURCE).advance, reference, given=rules, examples=5) > 20
    bodies = np.concatenate([bodies for bodies, _ in seen])
    assert {*bodies["count"]} == {10, 20} and {*lw.to_ints(bodies["tag"]["key"])} == {3, 4}
    assert np.isnan(bodies["x"]).any() and {s["steps"] for _, s in seen} == {0, 1, 2}
    with pytest.raises(lw.ArgumentError, match=r"did you mean `bodies.count`"):
        testing.assert_parity(build(SOURCE).advance, given={"bodies.cont": 1})


def test_a_failure_names_the_field_and_is_shrunk(reference, capsys):
    def truncating(b, m):
        count = np.trunc(b["count"] / 2).astype("i4") + m[:, 1, 0]
        return {"tag": b["tag"], "count": count, "x": b["x"]}

    with pytest.raises(AssertionError, match=r"result.count\[0\] is the first of 1 ") as failure:
        testing.assert_parity(build(SOURCE).counted, truncating)
    names = {}
    exec(dedent(str(failure.value).partition("To reproduce it:")[2]), names)
    b, m = names["arguments"].values()
    assert b["count"].tolist() == [-1] and not (m.any() or b["x"].any() or b["tag"]["key"].any())
    with pytest.raises(AssertionError, match=r"your function gave result.x\b"):
        testing.assert_parity(build(SOURCE).counted, lambda b, m: {"x": b["x"]})


@given(testing.arrays([("b", "u1"), ("a", "f8", 2)], (3, 2), testing.between(1, 5)))
def test_the_strategy_for_arrays_takes_a_structured_dtype(array):
    assert array.dtype == [("b", "u1"), ("a", "f8", 2)] and array.shape == (3, 2)
    assert array["a"].min() >= 1 and array["b"].max() <= 5


@pytest.fixture
def lanewise(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("b.lw").write_text(SOURCE)
    return lambda *words: CliRunner().invoke(commands, words, catch_exceptions=False)


@pytest.mark.parametrize("s", ["(0.5,)", "(0.5, [0, 8])", "(dt=0.5)", '{"dt": 0.5, push: (0, 8)}'])
def test_run_reads_and_prints_structs(lanewise, s):
    result = lanewise(
        "run", "b.lw", "advance", "bodies=[([1, 2], 3), (x=[0, 0], tag=(5,))]", f"s={s}"
    )
    assert " ".join(result.stdout.split()) == (
        "bodies = [(x=[1.0, 6.0], count=4, tag=(kind=1, key=[7, 0])), "
        "(x=[0.0, 4.0], count=1, tag=(kind=5, key=[7, 0]))]"
    )


def test_run_reads_and_writes_structured_files(lanewise):
    np.save("in.npy", np.zeros(3, build(SOURCE).Body.dtype))
    lanewise("run", "b.lw", "advance", "bodies=in.npy", "s=(dt=1, steps=2)", "-o", "out.npz")
    lanewise("run", "b.lw", "counted", "b=out.npz", "m=[[0, 0], [5, 0]]", "-o", "last.npz")
    got = np.load("last.npz")["out"]
    assert got["x"].tolist() == [[0, 16]] * 3 and got["count"].tolist() == [6] * 3


@pytest.mark.parametrize(
    ("s", "message"),
    [
        ("(dtt=1)", "no field `dtt`"),
        ("(dt=1, dt=2)", "the field `dt` twice"),
        ("(1, steps=2)", "all of a struct's fields, or none"),
        ("(dt=", "write a struct as"),
        ("[1]", "must be a Settings"),
    ],
)
def test_run_names_a_mistake(lanewise, s, message):
    result = lanewise("run", "b.lw", "advance", "bodies=[]", f"s={s}")
    assert result.exit_code == 1 and message in result.stderr


@pytest.mark.parametrize(
    ("words", "text"),
    [
        ("check b.lw", "no errors"),
        ("emit b.lw", "struct Body {"),
        ("emit b.lw --library", "fn lw_counted(b: lw_Body, m: array<vec2<i32>, 2>) -> lw_Body"),
        ("opt b.lw --passes compounds,fields", "struct Tag:"),
        ("explain b.lw -o b.html", "wrote"),
        ("export b.lw -o web", "exported advance, advance_once, scale, counted"),
        ("test b.lw counted b.count=3 --examples 2", "ok    counted"),
    ],
)
def test_the_other_commands(lanewise, words, text):
    result = lanewise(*words.split())
    assert result.exit_code == 0 and text in result.output


def test_a_fused_function_is_exported_from_the_command_line(lanewise):
    Path("f.py").write_text(
        "import lanewise as lw\nm = lw.load('b.lw')\nf = lw.fuse(lambda b, s: m.advance(b, s))"
    )
    assert not lanewise(
        "export", "f.py", "f", "b=m.Body[5]", "s=m.Settings(dt=1)", "-o", "w"
    ).exit_code
    (call,) = json.loads(Path("w/manifest.json").read_text("utf-8"))["exports"]["f"]["variants"]
    assert call["signature"] == "fused(b: Body[5], s: Settings)"


def test_a_library_in_chromium(browser):
    text = build(SOURCE).wgsl_library()
    assert "mat2[i32] is an array of its rows" in text
    browser.assert_accepts(
        text
        + """fn use_it() -> i32 {
            let b = lw_Body(vec2(0.0), 4, lw_Tag());
            return lw_counted(b, array(vec2(0, 0), vec2(1, 0))).count;
        }"""
    )


def test_autotune(runtime):
    m = build(SOURCE)
    bodies = np.zeros(3, m.Body.dtype)
    lw.autotune(m.advance, unused=[1, 2])(bodies, {"dt": 1})
    assert bodies["x"].tolist() == [[0, 8]] * 3


FORMS = {
    "record": lambda dt, y: build(SOURCE).Settings(dt, (0, y)),
    "class": lambda dt, y: Settings(dt, np.float32([0, y])),
    "dict": lambda dt, y: {"push": (0.0, y), "dt": dt},
    "tuple": lambda dt, y: (dt, (0.0, y)),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_fused_function_takes_new_fields_with_the_same_graph(runtime, form):
    m = build(SOURCE)
    # A record is one input, so a field of it that counts steps would tie the graph to them all.
    second = m.advance if form in ("dict", "tuple") else m.advance_once
    twice = lw.fuse(lambda bodies, s: (m.advance_once(bodies, s), second(bodies, s=s))[0])
    dtype = [(name, m.Body.dtype[name]) for name in ("tag", "x", "count")]
    bodies, total, graphs = np.zeros(3, dtype), 0, set()
    for dt, y in [(1.0, 2.0), (0.5, 2.0), (0.25, 64.0)]:
        twice(bodies, FORMS[form](dt, y))
        total += 2 * dt * y
        graphs.add(twice._latest)
        assert bodies["x"].tolist() == [[0, total]] * 3
    assert len(graphs) == 1 and bodies["count"].tolist() == [6] * 3


def test_a_fused_function_reads_and_builds_structs(runtime):
    m, captured = build(SOURCE), Settings(1.0)

    @lw.fuse
    def work(bodies, x, s):
        m.advance(bodies, Settings(s.dt * 2, s.push))
        m.advance(bodies, captured)
        m.scale(x, s.dt)

    for dt, y, other in [(1, 1, 1), (2, 1, 1), (2, 1 + 2**-40, 1), (2, 4, 1), (2, 4, 3)]:
        bodies, x, captured.dt = lw.zeros(1, m.Body), np.ones(1, "f4"), other
        work(bodies, x, Settings(float(dt), np.array([0, y], "f8")))
        assert bodies.numpy()["x"][0, 1] == np.float32(2 * dt * y + 8 * other) and x[0] == dt


@dataclass
class Plain:
    dt: float
    push: list


@pytest.mark.parametrize("kind", [Plain, Settings])
def test_a_fused_function_follows_fields_that_only_a_kernel_reads(reference, kind):
    m, s = build(SOURCE), kind(1.0, [0.0, 1.0])
    given = lw.fuse(lambda bodies, s: m.advance(bodies, s))
    captured = lw.fuse(lambda bodies, _: m.advance(bodies, s))
    for s.dt, s.push[1] in [(1.0, 1.0), (1.0, 1.0), (2.0, 1.0), (2.0, 5.0)]:
        for fused, argument in (given, s), (captured, None):
            fused(bodies := np.zeros(1, m.Body.dtype), argument)
            assert bodies["x"][0, 1] == s.dt * s.push[1]


@pytest.mark.parametrize("change", [lambda s: setattr(s, "dt", 2), lambda s: s.push.append(1)])
def test_a_fused_function_cannot_change_a_struct(reference, change):
    with pytest.raises(lw.ArgumentError, match="cannot change a struct"):
        lw.fuse(change)(Settings(1.0, [0, 0]))


def test_a_fused_function_takes_a_vector_as_a_tuple(reference):
    m = build("@kernel\ndef k(v: vec2[f32], y: Out[f32[1]]):\n  for i in grid(1):\n    y[i] = v.y")
    f = lw.fuse(lambda v: m.k(v))
    assert [f((1.0, y))[0] for y in (2.0, 3.0)] == [2, 3]
    with pytest.raises(lw.ArgumentError, match=r"`v` of `k` is a vec2.*tuples of numbers"):
        f(np.float32([1, 2]))


def test_an_exported_graph_takes_a_struct(browser, tmp_path):
    m, x = build(SOURCE), np.ones(1, "f4")
    free = lw.fuse(lambda b, x, s: (m.advance_once(b, s), m.scale(x, s["dt"]))[0])
    fixed = lw.fuse(lambda b, x, s: m.advance(b, s) if s["dt"] > 0 else None)
    given = lw.zeros(1, m.Body), x, m.Settings(1)
    web = Exported(browser, {"free": free.graph(*given), "fixed": fixed.graph(*given)}, tmp_path)
    script = """
        const b = m.Body.zeros(1), x = Float32Array.of(3);
        await m.free(b, x, { dt: 2, steps: 3, twist: [0, 1], key: 2n ** 64n });
        await m.free(b, x, { dt: 5, is_on: false });
        await m.fixed(b, x);
        const refusal = await m.fixed(b, x, { dt: 2 }).catch((error) => error.message);
        return [b.get(0).x, b.get(0).count, String(b.get(0).tag.key), x[0], refusal];
    """
    refusal = "`fixed` was exported for `s.dt` = 1.0 alone"
    *numbers, message = web._script(script)
    assert numbers == [[1, 25], 5, str(2**64), 30] and message.endswith(refusal[7:])


POINT = ir.Struct((ir.Vector(ir.F32, 2), ir.U8), "Point", ("at", "kind"))


def test_a_builder_takes_structs(runtime):
    b = ir.KernelBuilder("marked")
    points, out = b.input("points", POINT, "n"), b.output("out", POINT, "n")
    by = b.scalar("by", POINT)
    with b.grid("n") as (i,):
        for k in range(2):
            moved = b.op("add", b.load(points.fields[0], i, k), b.extract(b.extract(by, 0), k))
            b.store(out.fields[0], [i, k], moved)
        b.store(out.fields[1], [i], b.extract(by, 1))
    got = lw.compile(b.finish()).marked([((1, 2), 0)], by=((10, 20), 7))
    assert got["at"].tolist() == [[11, 22]] and got["kind"].tolist() == [7]


def _load_whole(b):
    points = b.input("points", POINT, "n")
    with b.grid("n") as (i,):
        b.load(points, i, 0)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (_load_whole, "fields"),
        (lambda b: b.shared("tile", POINT, 4), "one array for each field"),
        (lambda b: b.table("all", POINT, [1]), "one array for each field"),
        (lambda b: b.scalar("p", ir.Struct((ir.F32, ir.F32), "P", ("x", "x"))), "one name each"),
        (lambda b: b.scalar("p", ir.Struct((ir.F32,), "P", ())), "one name each"),
        (lambda b: b.scalar("p", ir.Fixed((ir.F32, ir.U8))), "one type"),
        (lambda b: b.scalar("p", ir.Matrix((ir.F32,))), "rows"),
    ],
)
def test_a_builder_names_a_mistake(mistake, message):
    with pytest.raises(lw.ArgumentError, match=message):
        mistake(ir.KernelBuilder("wrong"))


def test_the_text_of_a_later_stage_says_where_a_wide_field_lies(reference):
    text = build(SOURCE).advance_once.ir("compounds")
    kernel = ir.parse(text)["advance_once"]
    arrays = {x.attr.buffer for x in kernel.instructions() if x.op == "store"}
    (words,) = (array.field for array in arrays if array.name == "bodies.tag.key")
    assert (words.start, words.strides) == (24, (8,))
    with pytest.raises(lw.CompileError, match="`parts_of` takes a field"):
        ir.parse(text.replace('parts_of="bodies.tag.key"', 'parts_of="bodies.x"'))


def test_an_array_of_structs_shows_its_fields(reference):
    array = lw.to_device(np.zeros(3, [("x", "f4", 2), ("id", "u4")]))
    assert repr(array).startswith("<lanewise.Array {x, id}[3] on")

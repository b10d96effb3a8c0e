"""How the WGSL reads, and that it keeps clear of what drivers get wrong."""

import re
from pathlib import Path

import pytest

import lanewise as lw
from lanewise.emit.wgsl.names import Names, identifier
from lanewise.ir.target import WEBGPU
from support.programs import build, function

SPLITMIX = Path(__file__).parents[2] / "examples" / "splitmix.lw"


def test_it_reads_like_the_source():
    assert (
        "fn splitmix(k: vec2<u32>) -> vec2<u32> {\n"
        "    var z = u64_add(k, vec2(0x7f4a7c15u, 0x9e3779b9u));\n"
        "    z = u64_mul(z ^ u64_shr(z, 30u), vec2(0x1ce4e5b9u, 0xbf58476du));\n"
        "    z = u64_mul(z ^ u64_shr(z, 27u), vec2(0x133111ebu, 0x94d049bbu));\n"
        "    return z ^ u64_shr(z, 31u);\n"
        "}\n"
    ) in lw.load(SPLITMIX).splitmix.wgsl()


def test_control_flow_keeps_its_shape():
    source = """
        LIMIT = 100
        def f(n: int) -> int:
            total = 0
            for k in range(1, n):
                square = k * k
                if square > LIMIT:
                    break
                elif square & 1 == 1:
                    total += square
            while total > 9:
                total -= 7
            return total
    """
    assert (
        "fn f(n: i32) -> i32 {\n"
        "    var total = 0;\n"
        "    for (var k = 1; k < n; k++) {\n"
        "        let square = k * k;\n"
        "        if (square > LIMIT) {\n"
        "            break;\n"
        "        } else if ((square & 1) == 1) {\n"
        "            total += square;\n"
        "        }\n"
        "    }\n"
        "    while (total > 9) {\n"
        "        total -= 7;\n"
        "    }\n"
        "    return total;\n"
        "}\n"
    ) in build(source).f.wgsl()


def test_only_what_is_reached_is_emitted():
    source = "def unused(a: u64) -> u64:\n  return a // a\ndef f(a: u64) -> u64:\n  return a + 1"
    assert re.findall(r"fn (\w+)", build(source).f.wgsl()) == ["u64_add", "f", "f_each"]


def test_native_integers_need_no_helpers():
    wgsl = lw.load(SPLITMIX, int64="native").splitmix.wgsl(target="reference")
    assert "z = (z ^ (z >> 30u)) * 0xbf58476d1ce4e5b9lu;" in wgsl and "u64_mul" not in wgsl


def test_each_line_maps_to_its_source():
    shader = lw.load(SPLITMIX).splitmix._shown({}).shader(WEBGPU)
    lines = dict(zip(shader.text.splitlines(), shader.source_map, strict=True))
    span = lines["    return z ^ u64_shr(z, 31u);"]
    assert (span.source.name, span.line) == (str(SPLITMIX), 8)


def test_signed_remainder_is_never_emitted():
    wgsl = function("a % b + a % 7 + trunc_rem(a, b) + a // b", "i32", "i32", "i32").wgsl()
    for body in wgsl.split("\nfn "):
        assert " % " not in body or body.startswith("u32_")


def test_users_text_never_reaches_the_shader():
    source = (
        'def f(a: u32) -> u32:\n  "*/ doc"\n  assert a, "*/ boom"\n  print("*/ text")\n  return a'
    )
    assert "*/" not in build(source).f.wgsl()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("total", "total"),
        ("loop", "loop_"),
        ("f32", "f32_"),
        ("atomicAdd", "atomicAdd_"),
        ("__x", "v__x"),
        ("_", "v_"),
        ("größe", "grou00dfe"),
        ("Δλ", "Deltalambda"),
    ],
)
def test_identifiers(name, expected):
    assert identifier(name) == expected


def test_names_never_collide():
    names = Names()
    given = [names.fresh(name) for name in ("a_2", "a", "a", "loop", "loop_", "é", "e")]
    assert len(set(given)) == len(given)


def test_chromium_really_refuses_what_naga_accepts(browser):
    assert browser.errors("fn f(a: u32) -> u32 { return a & a | a; }")
    assert not browser.errors("fn f(a: u32) -> u32 { return (a & a) | a; }")

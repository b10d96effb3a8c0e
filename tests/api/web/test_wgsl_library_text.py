"""What a WGSL library holds and says, and what it refuses."""

import pickle
import re
from textwrap import dedent

import pytest

import lanewise as lw
from lanewise.ir.builder import new_function
from lanewise.ir.nodes import Access, Argument, Buffer, Space, constant, parameter
from lanewise.ir.target import WEBGPU, Options
from lanewise.ir.types import I32, U32, U64
from lanewise.programs.library import Export, wgsl_library

MIXED = """
    from lanewise.hashes import splitmix64 as mix, xxh64_bytes
    LIMIT: u32 = 1000
    TABLE: u32[4] = [1, 2, 3, 5]
    def _twice(x: f32) -> f32:
        return x + x
    def sample(key: u64, rounds: u8 = 2) -> tuple[f32, f64]:
        '''Draws two
        numbers.

        More, which the header leaves out.'''
        data = local(u8, 8)
        data[key & 7] = rounds
        return _twice(f32(min(TABLE[key & 3] + data[3], LIMIT))), sin(f64(mix(key)))
    @kernel
    def fill(out: Out[u64[n]]):
        for i in grid(n):
            out[i] = mix(i)
"""


def compiled(source, **options):
    return lw.compile(dedent(source).lstrip("\n"), **options)


def public(text):
    return re.findall(r"^fn lw_([^_]\w*)", text, re.M)


def header_of(text):
    return text.partition("\n\n")[0]


def test_every_top_level_name_has_the_prefix(browser):
    text = compiled(MIXED).wgsl_library("my_", ["sample"])
    top = [line for line in text.splitlines() if re.match(r"[^\s/})]", line)]
    declared = [re.match(r"(fn|const|struct|var<private>) (\w+)", line) for line in top]
    assert {found[1] for found in declared} == {"fn", "const", "struct", "var<private>"}
    assert [found[2] for found in declared if not found[2].startswith("my_")] == []
    assert "@" not in text
    browser.assert_accepts(text)


def test_the_header():
    header = header_of(compiled(MIXED).wgsl_library(functions=["sample"]))
    assert "fn lw_sample(key: vec2<u32>, rounds: u32) -> lw_Tuple_f32_vec2u\n" in header
    assert "def sample(key: u64, rounds: u8 = 2) -> tuple[f32, f64]\n" in header
    assert "Draws two numbers.\n" in header and "More" not in header
    assert "u64 is vec2<u32>, low word first" in header and "f64 is vec2<u32>" in header
    assert "wrapped to 8 bits" in header and "members _0, _1" in header
    assert "i64" not in header


def test_which_functions_it_has():
    module = compiled(MIXED.replace(", xxh64_bytes", ""))
    assert public(module.wgsl_library()) == ["mix", "sample"]
    assert "fn lw__twice(x: f32)" in header_of(module.wgsl_library(functions=["_twice"]))
    assert pickle.loads(pickle.dumps(module)).wgsl_library() == module.wgsl_library()
    twice = compiled("from lanewise.hashes import xxh64 as a, xxh64 as b")
    assert public(twice.wgsl_library()) == ["a", "b"]


def test_consts_and_types_are_fixed_and_shown():
    module = compiled("""
        T = TypeVar("T", u32, i64)
        def fold(x: T, by: Const[Callable], n: Const[int] = 2) -> T:
            return by(x, n)
        def least(x: u32) -> u32:
            return fold(x, min)
    """)
    assert public(module.wgsl_library()) == ["least"]
    header = header_of(module.wgsl_library(by="max", T="i64"))
    assert "fn lw_fold(x: vec2<u32>) -> vec2<u32>" in header
    assert "with T = i64, by = max, n = 2" in header
    with pytest.raises(lw.CompileError, match="`by` has no value"):
        module.wgsl_library(functions=["fold"])


def test_the_options_apply():
    source = "def f(a: f32, b: f32) -> f32:\n    return a * b + a"
    assert "return a * b + a;" in compiled(source, fast_math=True).wgsl_library()
    assert "fma" in compiled(source, fast_math="contract").wgsl_library().partition("\n\n")[2]
    assert "fma" not in compiled(source).wgsl_library()
    lookup = "T: u32[2] = [1, 2]\ndef f(k: u32) -> u32:\n    return T[k]"
    assert "every index in bounds" in compiled(lookup, bounds="unchecked").wgsl_library()
    with pytest.raises(lw.CapabilityError, match="64-bit integers"):
        compiled("def f(a: u64) -> u64:\n    return a + 1", int64="native").wgsl_library()


def test_a_docstring_stays_text(browser):
    doc = r"a\rfn b() {}\u2028fn c() {}\x85\x00 `${d}` \\n </script> /* " + "word, " * 40
    text = compiled(f'def f(v: vec2[f32]) -> vec2[f32]:\n    "{doc}"\n    return v * v + v')
    text = text.wgsl_library()
    assert all(line.startswith("//") for line in header_of(text).splitlines())
    assert "fn c() {}" in header_of(text) and "</script" not in text
    assert browser.page.evaluate(f"() => `{text}`") == text
    browser.assert_accepts(text + "fn b() {} fn c() {}")


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("assert x > 0, 'too small'", "too small"),
        ("print(x)", "`print` needs a host"),
        ("x = TABLE[x]", "index outside `TABLE`"),
        ("x = 2**x", "negative power"),
        ("barrier()", "`barrier()` needs a group"),
        ("x = subgroup_sum(x)", "`subgroup_sum(x)` needs a group"),
    ],
)
def test_refusals_point_at_the_line(body, reason):
    module = compiled(f"""
        TABLE: i32[2] = [1, 2]
        def _inner(x: i32) -> i32:
            {body}
            return x
        def fine(x: i32) -> i32:
            return x
        def outer(x: i32) -> i32:
            return _inner(x)
    """)
    with pytest.raises(lw.CompileError, match=re.escape(reason)) as caught:
        module.wgsl_library()
    assert (caught.value.code, caught.value.line) == ("E404", 3)
    assert "`outer` cannot stand alone" in str(caught.value)
    assert "7:5: note: `outer` calls this" in str(caught.value)
    assert "functions=['fine']" in str(caught.value)
    assert public(module.wgsl_library(functions=["fine"])) == ["fine"]


def test_every_refusal_is_reported_at_once():
    many = ", ".join(f"p{k}: u32" for k in range(256))
    module = compiled(f"""
        def first(x: u32[:]) -> u32:
            return x[0]
        def second({many}) -> u32:
            return p0
    """)
    with pytest.raises(lw.CompileError, match=r"(?s)the array `x`.*255 parameters"):
        module.wgsl_library()


def test_a_table_that_is_too_long_for_a_browser():
    entries = "1, " * 8193
    module = compiled(f"T: f64[:] = [{entries}]\ndef f(k: u8) -> f64:\n    return T[k]")
    with pytest.raises(lw.CompileError, match="keep to 8,192 entries"):
        module.wgsl_library()


def test_a_check_that_only_the_librarys_own_calls_pass_is_refused():
    module = compiled("""
        def inverse(x: u32) -> u32:
            assert x != 0
            return 100 // x
        def quarter() -> u32:
            return inverse(4)
    """)
    assert public(module.wgsl_library(functions=["quarter"])) == ["quarter"]
    with pytest.raises(lw.CompileError, match="`inverse` cannot stand alone"):
        module.wgsl_library()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        *(
            ({"prefix": p}, "cannot be a prefix")
            for p in ("", "1a", "__a", "_", "a b", "a\n", None)
        ),
        ({"prefix": "s"}, "'step', which WGSL reserves"),
        ({"prefix": "smooths"}, "'smoothstep', which WGSL reserves"),
        ({"prefix": "l"}, "'loop', which WGSL reserves"),
        ({"functions": ["tepp"]}, "no function `tepp`; did you mean `tep`"),
        ({"functions": ["N"]}, "a kernel or a constant"),
        ({"functions": "tep"}, "must list one name or more"),
        ({"functions": []}, "must list one name or more"),
        ({"tile": 4}, "`Const` or type variable `tile`"),
    ],
)
def test_bad_arguments(arguments, message):
    module = compiled("N = 1\ndef tep():\n    pass\ndef oop():\n    pass")
    with pytest.raises(lw.ArgumentError, match=message):
        module.wgsl_library(**arguments)


def test_a_module_with_no_function():
    with pytest.raises(lw.ArgumentError, match="no function for a library"):
        compiled("N = 1").wgsl_library()


def test_a_programs_own_names_come_first(reference):
    module = compiled("""
        def wgsl_library(x: u32) -> u32:
            return x + 1
        def opaque_zero(x: f32) -> f32:
            return x * x + x
    """)
    assert module.wgsl_library(1) == 2
    text = lw.Module.wgsl_library(module)
    assert public(text) == ["wgsl_library", "opaque_zero"]
    assert "var<private> lw_opaque_zero_2: u32;" in text


def test_functions_that_have_no_source(browser):
    x = parameter(U64, "x")
    square, b = new_function("anything", [x], U64)
    b.emit("return", [b.op("mul", x, x)])
    text = wgsl_library([Export("square", square, "Squares.")], "ir_", WEBGPU, Options())
    assert "square(x: u64) -> u64\n//       Squares." in text
    browser.assert_accepts(text + "fn caller() -> vec2<u32> { return ir_square(vec2(3u, 0u)); }")

    bound, b = new_function("bound", [], U32)
    array = Access(Buffer("data", U32, (constant(I32, 4),), Space.STORAGE))
    b.emit("return", [b.load(array, Argument("k", "k", I32).leaf())])
    with pytest.raises(lw.CompileError, match=r"(?s)`data` needs a binding.*`k` is a kernel's"):
        wgsl_library([Export("bound", bound)], "ir_", WEBGPU, Options())
    with pytest.raises(lw.ArgumentError, match="not an identifier"):
        wgsl_library([Export("a.b", square)], "ir_", WEBGPU, Options())
    with pytest.raises(lw.ArgumentError, match="so would another function"):
        wgsl_library([Export("a", square)] * 2, "ir_", WEBGPU, Options())

"""What the passes achieve together, as a reader of the WGSL sees it."""

import re
from pathlib import Path
from textwrap import indent

import pytest

import lanewise as lw
from lanewise.lowering.legalise.flatten import MAX_DEPTH
from lanewise.lowering.optimise.constants import reciprocal
from support.programs import build, function

EXAMPLES = Path(__file__).parents[2] / "examples"


def checks_left(compiled):
    return len(compiled._view("webgpu", {}).data["checks"])


def accesses(wgsl, array):
    return len(re.findall(rf"\b{array}\[", wgsl))


def divides(wgsl):
    return bool(re.search(r" [/%] ", re.sub("//.*", "", wgsl)))


@pytest.mark.parametrize(
    "body",
    [
        "out[i] = x[i] + x[n - 1] + x[-1]",
        "out[i] = edges[i + 1] - edges[i] + edges[n]",
        "out[i] = x[i - 1] if i > 0 else 0",
        "out[i] = int(i == 0 or x[i - 1] > 0)",
        "if i + 1 < n and i >= 2:\n      out[i] = x[i + 1] + x[i - 2]",
        "if i + 1 >= n:\n      continue\n    out[i] = x[i + 1]",
        "for j in range(i, n):\n      out[i] += x[j]",
        "for j in range(cdiv(n, 8)):\n      out[i] += x[8 * j]",
        "for j in range(n // 8):\n      out[i] += x[8 * j + 7]",
        "for j in range(n - 1, -1, -1):\n      out[i] += x[j]",
        "out[i] = x[clamp(x[i], 0, n - 1)] + x[x[i] % n] + x[i // 2]",
        "out[i] = table[x[i] & 255] + table[u8(x[i])]",
        "j = x[i]\n    if 0 <= j < n:\n      out[i] = x[j]",
    ],
)
def test_the_dimensions_prove_these_indices(body):
    head = "@kernel\ndef f(x: i32[n], edges: i32[n + 1], table: i32[256], out: Out[i32[n]]):"
    f = build(f"{head}\n  for i in grid(n):\n    {body}").f
    assert checks_left(f) == 0
    assert "status" not in f.wgsl()


def test_only_the_data_dependent_index_is_checked():
    assert checks_left(lw.load(EXAMPLES / "daily_sums.lw").daily) == 1
    assert checks_left(lw.load(EXAMPLES / "blur.lw").blur) == 0


@pytest.mark.parametrize("name", ["bool", "u8", "i16", "f16", "u32", "f32", "u64", "i64"])
def test_element_wise_kernels_move_16_bytes_a_lane(name):
    source = f"@kernel\ndef f(x: {name}[h, w], y: InOut[{name}[h, w]]):\n  for r, c in grid(h, w):\n    y[r, c] *= x[r, c]"
    for compiled in (function("a * b", name, name, name), build(source).f):
        wgsl = compiled.wgsl()
        arrays = re.findall(r"var<storage, \w+> (\w+): array<(\w+)", wgsl)
        assert {element for _, element in arrays} == {"vec4"}
        assert sum(accesses(wgsl, array) for array, _ in arrays) == 3


def test_a_lane_that_owns_a_word_stores_without_atomics():
    assert "atomic" not in lw.load(EXAMPLES / "blur.lw").blur.wgsl()


@pytest.mark.parametrize(
    "expression", ["a // 86_400_000_000_000", "a % 7", "cdiv(a, 10)", "trunc_rem(a, 3)"]
)
@pytest.mark.parametrize("name", ["u64", "i64"])
def test_division_by_a_constant_only_multiplies(expression, name):
    assert not divides(function(expression, name, name).wgsl())
    assert divides(function(expression, name, name, optimize=False).wgsl())


def test_a_reciprocal_is_exact_at_the_worst_numerators():
    found = 0
    for divisor in (*range(3, 2000), 10**18, 2**63 - 1):
        for bits in (63, 64):
            if divisor.bit_count() > 1 and (magic := reciprocal(divisor, bits)):
                found += 1
                last = (2**bits - 1) // divisor * divisor
                for n in (last - 1, last, 2**bits - 1):
                    assert n * magic[0] >> 64 + magic[1] == n // divisor
            else:
                assert bits == 64 or divisor.bit_count() == 1
    assert found > 3000


def test_long_chains_of_exits_are_flattened():
    guards = "".join(f"  if a == {k}:\n    return {k * k}\n" for k in range(100))
    wgsl = build(f"def f(a: int) -> int:\n{guards}  return -1").f.wgsl()
    assert wgsl.count("return ") == 1
    chain = "".join(f"  elif a == {k}:\n    a = {k * k}\n" for k in range(100))
    wgsl = build(f"def f(a: int) -> int:\n  if a < 0:\n    a = 1\n{chain}  return a").f.wgsl()
    assert max(len(re.findall("else if", part)) for part in re.split(r"\n    if", wgsl)) < MAX_DEPTH


def lane(body, params="x: u32[n], out: Out[u32[n]]"):
    return f"@kernel\ndef f({params}):\n  for i in grid(n):\n{indent(body, '    ')}"


def group(body, params="x: f32[n], out: InOut[f32[n]]"):
    head = f"@kernel(workgroup=64)\ndef f({params}):\n  tile = shared(f32, 256)\n"
    return f"{head}  for g in groups(cdiv(n, 256)):\n    t = local_id()\n{indent(body, '    ')}"


def test_a_function_is_inlined_only_where_that_proves_something():
    helpers = "def at(x: u32[m], k: int) -> u32:\n  if k < 0:\n    return 0\n  return x[k]\n"
    helpers += "def mix(a: u32) -> u32:\n  return (a ^ a >> 7) * 5 + 1\n"
    f = build(helpers + lane("out[i] = mix(at(x, i - 1))")).f
    assert checks_left(f) == 0 and "fn mix(" in f.wgsl() and "fn at(" not in f.wgsl()


def test_work_that_fits_32_bits_is_narrowed():
    source = lane("a = u64(x[i])\nout[i] = u32((a >> 4) // ((a & 255) + 1) + min(a, 9) % 7)")
    assert "u64" not in build(source).f.wgsl() and "u64" in build(source, optimize=False).f.wgsl()


def test_a_divisor_known_not_to_be_zero_is_not_guarded():
    assert "select" not in build(lane("out[i] = x[i] // ((x[i] & 15) + 1)")).f.wgsl()
    assert "select" in build(lane("out[i] = x[i] // (x[i] & 15)")).f.wgsl()


@pytest.mark.parametrize("name", ["u32", "i64"])
def test_division_by_a_scalar_only_multiplies(name):
    source = f"def g(a: {name}, b: {name}) -> {name}:\n  return a // b + a % b\n"
    source += lane("out[i] = g(x[i], d)", f"x: {name}[n], d: {name}, out: Out[{name}[n]]")
    assert not divides(build(source).f.wgsl()) and divides(build(source, optimize=False).f.wgsl())


@pytest.mark.parametrize(
    "body",
    [
        "if g * 256 + t < n:\n  out[g * 256 + t] = 1",
        "if (g + 1) * 256 <= n:\n  for k in range(4):\n    out[g * 256 + t * 4 + k] = tile[k * 64 + t]",
        "for i in range(g * 256 + t, min(g * 256 + 256, n), 64):\n  out[i] = x[min(g * 256, n - 1)]",
    ],
)
def test_tiles_prove_their_indices(body):
    assert checks_left(build(group(body)).f) == 0


def test_a_group_moves_16_bytes_a_lane():
    body = "i = g * 256 + t * 4\nfor k in range(4):\n  tile[t * 4 + k] = x[i + k] if i + k < n else 0\nbarrier()\n"
    body += "if i + 4 <= n:\n  for k in range(4):\n    out[i + k] = tile[252 - t * 4 + k]"
    wgsl = build(group(body)).f.wgsl()
    assert wgsl.count("array<vec4<f32>") == 3 and accesses(wgsl, "x") == accesses(wgsl, "out") == 1


@pytest.mark.parametrize(("name", "width"), [("u8", 16), ("i16", 8), ("f32", 4), ("u64", 2)])
def test_rows_of_any_element_move_whole(name, width):
    source = lane(
        f"for k in unroll(range({width})):\n  out[i, k] = x[i, {width - 1} - k]",
        f"x: {name}[n, {width}], out: Out[{name}[n, {width}]]",
    )
    wgsl = build(source).f.wgsl()
    assert accesses(wgsl, "x") == accesses(wgsl, "out") == 1 and "atomic" not in wgsl


def test_neighbours_in_a_stencil_share_their_loads():
    wgsl = lw.load(EXAMPLES / "blur.lw").blur.wgsl()
    in_one_row = re.search(r"^( +)if \(in_one_row\) \{$(.*?)^\1\}", wgsl, re.M | re.S)[2]
    assert len(re.findall(r"\w_load\(", in_one_row)) == 18


def test_an_array_that_a_loop_only_reads_needs_no_fence():
    body = "tile[t] = out[t]\nbarrier()\n{}[t] = tile[63 - t]"
    params = "other: InOut[f32[n]], out: InOut[f32[n]]"
    assert "storageBarrier" not in build(group(body.format("other"), params)).f.wgsl()
    assert "storageBarrier" in build(group(body.format("out"), params)).f.wgsl()


def test_only_what_needs_it_is_zeroed_or_fenced():
    filled = build(
        group("tile[t] = 1\nbarrier()\nout[0] = tile[63 - t]\nbarrier()\nbarrier()")
    ).f.wgsl()
    assert (filled.count("storageBarrier"), filled.count("workgroupBarrier")) == (1, 3)
    assert (
        build(group("tile[t] = 1\nbarrier()\nout[0] = tile[64 - t]"))
        .f.wgsl()
        .count("workgroupBarrier")
        == 2
    )


@pytest.mark.parametrize(("count", "index"), [("cdiv(n, 8)", "8 * j + 1"), ("n // 8", "8 * j + 8")])
def test_a_check_stays_one_past_the_last_tile(count, index):
    assert checks_left(build(lane(f"for j in range({count}):\n  out[i] += x[{index}]")).f) == 1


def test_a_functions_result_keeps_its_range():
    source = """
        def slot(key: u32) -> u32:
            if key == 0:
                return LAST
            return (key ^ key >> 7) & 255

        @kernel
        def f(table: u32[256], keys: u32[n], out: Out[u32[n]]):
            for i in grid(n):
                out[i] = table[slot(keys[i])]
    """
    assert checks_left(build(source.replace("LAST", "255")).f) == 0
    assert checks_left(build(source.replace("LAST", "256")).f) == 1

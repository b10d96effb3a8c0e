"""Any name, any number of parameters and any constant gives WGSL that every compiler takes."""

import numpy as np
import pytest

import lanewise as lw
from lanewise.emit.wgsl import spelling
from lanewise.emit.wgsl.names import identifier
from support.programs import build

# What WGSL, naga or Tint predeclare, what the emitter invents, and what drivers' languages keep.
WORDS = """
    immediate push_constant function private workgroup uniform storage handle pixel_local read write
    read_write array atomic ptr bool f16 f32 f64 i32 i64 u32 u64 vec2 vec3 vec4 vec2u vec3f vec4i vec2h
    mat2x2 mat4x4f sampler sampler_comparison texture_2d texture_external texture_storage_2d rgba8unorm
    acceleration_structure ray_query RayDesc RayIntersection task_payload binding_array
    input_attachment subgroup_matrix_left texel_buffer coop_mat8x8 i8 u8 bitcast select all any dot
    cross step mix length clamp sign modf frexp ldexp arrayLength countOneBits firstLeadingBit
    workgroupBarrier storageBarrier workgroupUniformLoad atomicAdd atomicCompareExchangeWeak
    subgroupAdd quadBroadcast textureLoad pack4xU8 dpdx compute vertex builtin group binding location
    workgroup_size workgroup_id num_workgroups local_invocation_index subgroups off old_value exchanged
    params Params Pair Triple status zero launch lane index value arguments u64_add main gl_Position
    gl_ naga_div naga_mod tint_symbol _e1 _group_0_binding_1_cs _0 _1 __ a__b x_ type_1 global_1 local_1
    RAY_FLAG_NONE RAY_FLAG_SKIP_AABBS RAY_QUERY_INTERSECTION_NONE RAY_QUERY_INTERSECTION_TRIANGLE
    float int uint uvec2 half sample buffer input output cbuffer kernel device constant thread metal
"""
KEYWORDS = (
    "alias const const_assert diagnostic enable fn let loop override requires struct true var"
)
RESERVED = "NULL Self common filter get mod new ref self set shared target type wgsl"
# These programs need `kernel`, `u32` and `u64` to keep their meanings.
NAMES = sorted({*f"{WORDS} {KEYWORDS} {RESERVED}".split()} - {"kernel", "u32", "u64"})


def each(template, separator="\n"):
    return separator.join(template.format(name) for name in NAMES)


def program(definitions, parameters, body):
    """Ends in code that needs a struct, immediates, an atomic, 64 bits and a bounds check."""
    return f"""{definitions}
def both(a: u32) -> tuple[u32, u64]:
    return a, u64(a) + 1
def work(a: u32{parameters}) -> u32:
{body}
    return both(a)[0] + u32(both(a)[1] >> 32)
@kernel
def run(given: u32, out: Out[u32[1]]):
    for i in grid(1):
        atomic_add(out[given - 1], work(given{", given" * parameters.count(":")}))
"""


ROLES = {
    "function": program(
        each("def {}(a: u32) -> u32:\n    return a + 1"), "", each("    a = {}(a)")
    ),
    "parameter": program("", each(", {}: u32", ""), each("    a += {}")),
    "variable": program("", "", each("    {0} = a\n    {0} += 1\n    a = {0}")),
    "constant": program(each("{}: u32 = 1"), "", each("    a += {}")),
    "table": program(each("{}: u32[2] = [1, 1]"), "", each("    a += {}[a & 1]")),
    "array": program(
        "", "", each("    {0} = local(u32, 2)\n    {0}[a & 1] = 1\n    a += {0}[a & 1]")
    ),
}


@pytest.mark.spread
@pytest.mark.parametrize("role", ROLES)
def test_any_name_in_any_role(adapter, role):
    assert build(ROLES[role], optimize=False).run(1)[0] == 1 + len(NAMES)


@pytest.mark.parametrize("role", ROLES)
def test_any_name_in_any_role_in_chromium(browser, role):
    browser.assert_accepts(build(ROLES[role], optimize=False).run.wgsl())


@pytest.mark.parametrize("name", ["immediate", "main", "params", "workgroup", "gl_x", "step"])
@pytest.mark.parametrize("role", ["kernel", "array", "scalar"])
def test_the_names_of_a_kernel(adapter, role, name):
    f, x, k = (name if role == own else own[0] for own in ("kernel", "array", "scalar"))
    source = f"@kernel\ndef {f}({k}: u32, {x}: Out[u32[1]]):\n  for i in grid(1):\n    {x}[i] = {k}"
    assert getattr(build(source), f)(7).tolist() == [7]


def test_no_name_can_hide_a_function_that_the_emitter_calls():
    for name in (*spelling.FUNCTIONS.values(), *spelling.ON_POINTERS.values()):
        assert identifier(name) != name


@pytest.mark.spread
@pytest.mark.parametrize(("count", "optimize"), [(255, False), (260, False), (520, True)])
def test_many_parameters(arithmetic_device, count, optimize):
    types = [("u32", "u64", "bool")[k % 3] for k in range(count)]
    source = (
        f"def g({', '.join(f'p{k}: {type_}' for k, type_ in enumerate(types))}) -> u64:\n"
        f"    return {' ^ '.join(f'u64(p{k})' for k in range(count))}\n"
        "def f(a: u32) -> u64:\n"
        f"    return g({', '.join(f'{type_}(a + {k})' for k, type_ in enumerate(types))})\n"
    )
    expected = np.bitwise_xor.reduce([1 if t == "bool" else 5 + k for k, t in enumerate(types)])
    assert build(source, optimize=optimize).f(np.array([5], "u4")).tolist() == [expected]


def test_loops_too_deep_for_a_browser_are_refused(browser):
    def nest(depth):
        loops = "".join(f"{' ' * k} for i{k} in range(n):\n" for k in range(depth))
        return build(f"def f(n: int) -> int:\n s = 0\n{loops}{' ' * depth} s += 1\n return s").f

    browser.assert_accepts(nest(30).wgsl())
    with pytest.raises(lw.CapabilityError, match="browsers refuse"):
        nest(40).wgsl()


def test_the_least_i64(device, modes):
    source = """
        LO: i64 = -2**63
        ENDS: i64[2] = [-2**63, 2**63 - 1]
        def f(a: i64) -> tuple[i64, i64, i64]:
            return a ^ LO, ENDS[a & 1], (vec2[i64](LO, -2**63) + a).y
    """
    for mode in modes():
        results = build(source, int64=mode).f(np.array([0, 1]))
        least = [-(2**63), 1 - 2**63]
        assert [r.tolist() for r in results] == [least, [-(2**63), 2**63 - 1], least]

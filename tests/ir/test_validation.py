"""Capability errors say what was needed, what the target has, and the way out."""

import pytest

import lanewise as lw
from support.programs import build


def message(source, **options):
    with pytest.raises(lw.CapabilityError) as caught:
        build(source, **options).f.wgsl()
    return str(caught.value)


def groups(workgroup, shared, body):
    return f"""
        @kernel(workgroup={workgroup})
        def f(out: Out[u64[n]]):
            tile = shared(u64, {shared})
            for g in groups(n):
                out[g] = {body}
    """


def test_shared_memory():
    assert "@compute" in build(groups(256, 2048, "tile[0]")).f.wgsl()
    assert message(groups(256, 2049, "tile[0]")) == (
        "<string>:3:12: error[E502]: this loop needs 16,400 bytes of shared memory, and webgpu "
        "allows 16,384\n"
        "  3 |     tile = shared(u64, 2049)\n"
        "    |            ^^^^^^^^^^^^^^^^^\n"
        "  fix: make the shared arrays smaller (an element takes 4 bytes or more), or use a device "
        "that has it (`lanewise devices` lists them)"
    )


def test_workgroup_size():
    assert "a workgroup of 512 lanes, and webgpu allows 256" in message(groups((32, 16), 1, "1"))


def test_features():
    assert "`subgroup_sum` needs subgroups, which webgpu lacks" in message(
        groups(8, 1, "subgroup_sum(g)")
    )
    assert 'use int64="emulate"' in message(groups(8, 1, "1"), int64="native")
    assert "using the result of a 64-bit `atomic_add`" in message(
        groups(8, 1, "atomic_add(tile[0], 1)")
    )


def test_hidden_bindings_are_counted():
    arrays = ", ".join(f"x{k}: i32[n]" for k in range(7))
    total = " + ".join(f"x{k}[i]" for k in range(7))
    source = (
        f"@kernel\ndef f({arrays}, out: Out[i32[n]]):\n  for i in grid(n):\n    out[%s] = {total}"
    )
    assert "@binding(8)" in build(source % "i").f.wgsl()
    needed = "needs 9 storage buffers (one for faults and `print` among them), and webgpu allows 8"
    assert needed in message(source % "x0[i]")


def test_a_live_adapter_has_its_own_limits(adapter):
    f = build(groups(1, adapter.target.max_shared_bytes // 8 + 1, "tile[0]")).f
    with pytest.raises(lw.CapabilityError, match=f"allows {adapter.target.max_shared_bytes:,}"):
        f(n=1)
    assert build(groups(1, adapter.target.max_shared_bytes // 8, "tile[0]")).f(n=1) == 0

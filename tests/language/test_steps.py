"""Serial loops and branches around parallel loops."""

import re

import numpy as np
import pytest

import lanewise as lw
from lanewise import ir, ops, testing
from support import stepping
from support.programs import build, refusal


@pytest.fixture
def m():
    return build(stepping.SOURCE)


@pytest.mark.spread
def test_each_pattern_gives_numpys_answer(device, m):
    stepping.check_answers(m)


def test_wgpus_public_interface_and_uniform_params(own_gpu, m):
    with lw.device(own_gpu):
        np.testing.assert_array_equal(m.counted(0, 1200, 1, n=5), stepping.counted(0, 1200, 1, 5))


@pytest.mark.spread
def test_results_start_as_zeros_once_for_the_call(device):
    m = build("""
        @kernel
        def f(steps: int, filled: Out[u32[n]], added: Out[u32[n]], early: Out[u32[n]]):
            for step in range(steps):
                if step > 0:
                    for i in grid(n):
                        filled[i] = u32(step)
                for i in grid(n):
                    added[i] += 1 + filled[i]
                    if i == step:
                        early[i] = 7
    """)
    for steps, filled, added in [(0, 0, 0), (1, 0, 1), (3, 2, 6)]:
        outputs = [lw.to_device(np.full(9, 99, np.uint32)) for _ in range(3)]
        m.f(steps, *outputs)
        early = [7] * steps + [0] * (9 - steps)
        assert [x.numpy().tolist() for x in outputs] == [[filled] * 9, [added] * 9, early]


def test_a_fault_in_a_later_step_names_its_index(device, m):
    x = np.arange(1, dtype=np.int32)
    assert m.shifted(x + 4, 3).tolist() == [12]
    with pytest.raises(lw.BoundsError, match=r"index 3 is out of bounds for `x` with shape \(1,\)"):
        m.shifted(x, 8)
    with pytest.raises(lw.BoundsError, match=r"index 3 .* of the grid, with step = 3"):
        m.shifted.check(x, 8)


def test_a_call_that_the_host_refuses_changes_nothing(runtime, m):
    out = lw.to_device(np.array([5], np.int32))
    with pytest.raises(lw.KernelError, match="too many steps"):
        m.shifted(np.zeros(1, np.int32), 60, out)
    with pytest.raises(lw.CapabilityError, match="4,294,967,296 indices"):
        m.grown(2, 0, out)
    with pytest.raises(lw.KernelError, match="step of a range cannot be zero"):
        m.counted(0, 1, 0, n=1)
    assert out.numpy().tolist() == [5]


def test_a_fixed_extent_is_refused_only_if_its_loop_runs(runtime):
    m = build("""
        @kernel
        def f(steps: int, bits: int, out: InOut[i32[1]]):
            for i in grid(1):
                out[0] += 1
            for _ in range(steps):
                for i in grid(1 << bits):
                    atomic_add(out[0], 1)
    """)
    m.f(0, 40, out := lw.to_device(np.zeros(1, np.int32)))
    with pytest.raises(lw.ArgumentError, match="1 << bits"):
        m.f(1, 40, out)
    assert out.numpy().tolist() == [1]


def test_lines_come_in_the_order_of_the_steps(runtime, m, capsys):
    assert m.talk(2).tolist() == [21]
    lines = ["step 0 0.0", "sum 10 0", "step 1 0.5", "sum 21 1", "done"]
    assert capsys.readouterr().out.splitlines() == lines
    with pytest.raises(lw.KernelError, match="enough"):
        m.talk(9)
    assert capsys.readouterr().out.splitlines()[-1] == "step 3 1.5"


def test_repeated_calls_follow_their_scalars(runtime):
    m = build("""
        @kernel
        def f(x: InOut[i64[n]], by: i64, add: i64, steps: int):
            for step in range(steps):
                shift = add * step
                for i in grid(n):
                    x[i] = (x[i] + shift + 1000) // by
    """)
    x, expected = lw.to_device(np.arange(5)), np.arange(5)
    for by, add, steps in [(3, 1, 2), (7, 1, 2), (7, 50, 2), (7, 50, 4), (3, 1, 2)]:
        m.f(x, by, add, steps)
        for step in range(steps):
            expected = (expected + add * step + 1000) // by
        np.testing.assert_array_equal(x, expected)
    m.f(x, lw.to_device(np.array([1])), 0, lw.to_device(np.array([2], np.int32)))
    np.testing.assert_array_equal(x, expected + 2000)


@pytest.mark.spread
def test_many_steps_go_in_short_submissions_and_compile_once(adapter):
    m = build("""
        @kernel
        def f(steps: int, out: Out[u32[n]]):
            for step in range(steps):
                for i in grid(n):
                    out[i] += u32(step)
    """)
    m.f(1, n=3)
    before = adapter.stats()
    with adapter.profile() as timings:
        assert m.f(20_000, n=2).tolist() == [sum(range(20_000))] * 2
    after = adapter.stats()
    assert after.pipeline_misses == before.pipeline_misses
    assert after.dispatches - before.dispatches == 20_000
    most = 400 if adapter.target.splits_grids else 100
    assert 20_000 // 256 <= after.submissions - before.submissions < most
    assert [timing.name for timing in timings] == ["f"]


def test_heavy_steps_are_submitted_one_by_one(adapter):
    m = build("""
        @kernel
        def f(trips: int, out: Out[u32[n]]):
            for _ in range(20):
                for i in grid(n):
                    for k in range(trips):
                        out[i] += 1
                        if k == 1:
                            break
    """)
    before = adapter.stats().submissions
    assert m.f(2**30, n=64).tolist() == [40] * 64
    assert adapter.stats().submissions - before >= 20


def test_an_interrupt_stops_between_launches(adapter, m, monkeypatch):
    u = lw.to_device(start := np.linspace(0, 1, 9, dtype=np.float32))

    def interrupt():
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(adapter.session().queue, "submit", interrupt)
        with pytest.raises(KeyboardInterrupt) as caught:
            m.heat(u, 0.1, 1000)
    assert "only some of its steps" in caught.value.__notes__[0]
    np.testing.assert_array_equal(u, stepping.heat(start, 0.1, 128))


def test_a_fused_function_keeps_every_step(runtime, m):
    @lw.fuse
    def run(x, steps):
        u = x * 2
        m.heat(u, 0.25, steps)
        return u + 1, ops.sum(m.counted(0, steps, 1, n=4) * 2)

    x = np.arange(12, dtype=np.float32)
    for steps in (3, 3, 0, 5):
        u, total = run(lw.to_device(x), steps)
        np.testing.assert_array_equal(u, stepping.heat(x * 2, 0.25, steps) + 1)
        assert int(total) == stepping.counted(0, steps, 1, 4).sum() * 2


def test_the_checker_orders_launches_but_not_lanes(m):
    x = np.arange(16, dtype=np.int32)[::-1].copy()
    m.bitonic.check(x)
    assert x.tolist() == list(range(16))
    racy = build("""
        @kernel
        def f(x: InOut[i32[n]]):
            for gap in range(2):
                for i in grid(n - gap):
                    x[i] = x[i + gap]
    """)
    with pytest.raises(lw.RaceError, match="with gap = 1"):
        racy.f.check(x)


def test_drawn_cases_end(reference, m):
    steps = []

    def expected(u, dt, steps_):
        steps.append(steps_)
        return stepping.heat(u, dt, steps_) if len(u) else u

    small = testing.between(0, 0.25)
    testing.assert_parity(
        m.heat,
        lambda u, dt, steps: expected(u, dt, steps),
        examples=5,
        given={"u": small, "dt": small},
    )
    assert 1 < max(steps) < 10


def test_a_decorated_kernel(reference):
    @lw.kernel
    def doubled(x: "lw.InOut[lw.i32[n]]", times: int):  # noqa: F821
        for _ in range(times):
            for i in lw.grid(len(x)):
                x[i] *= 2

    doubled(x := np.array([1, 3], np.int32), 4)
    assert x.tolist() == [16, 48]


def test_the_text_round_trips_and_runs(reference, m):
    for name in ("heat", "total", "jumps"):
        for stage in ("frontend", "lowered"):
            text = m[name].ir(stage)
            assert str(ir.parse(text)) == text
    kernels = [name for name in m if isinstance(m[name], lw.Kernel)]
    module = ir.Module(ir.parse(m[name].ir())[name] for name in kernels)
    stepping.check_answers(lw.compile(module, passes=[ir.Rewriter()]))
    assert re.findall(r'"label": ?(\d+)', m.heat.explain()) == ["1", "2"]


def test_what_constants_decide_needs_no_launches(reference):
    m = build("""
        @kernel
        def f(x: InOut[i32[n]], first: Const[bool], second: Const[bool]):
            if first:
                for k in unroll(range(2)):
                    for i in grid(n):
                        x[i] = x[i] * 10 + k
            if second:
                for i in grid(n):
                    x[i] += 5

        @kernel
        def g(x: InOut[i32[n]], by: i32):
            if 1 > 2:
                twice = by * 2
                for i in grid(twice):
                    x[i] += twice
    """)
    for first, second, expected in [(True, True, 106), (False, True, 6), (False, False, 1)]:
        m.f(x := np.ones(1, np.int32), first, second)
        assert x.tolist() == [expected]
        assert "launch" not in m.f.ir(first=first, second=second)
    lw.compile(m.g.ir()).g(x, 1)
    assert x.tolist() == [1]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("while x[0] > 1:\n  for i in grid(n):\n    x[i] = 0", "between calls in Python"),
        ("for k in range(3):\n  for i in grid(n):\n    break", "cannot stop a parallel loop"),
        ("for k in range(3):\n  for i in grid(n):\n    k += 1", "belongs outside this parallel"),
        ("for k in range(3):\n  for i in grid(n):\n    pass\n  x, y = y, x", "pair[step % 2]"),
        ("for k in range(3):\n  s = scratch(i32, n)\n  for i in grid(n):\n    pass", "serial loop"),
        ("while True:\n  for i in grid(n):\n    return", "never ends"),
        ("for k in range(3):\n  for i in grid(n):\n    v = i\n  print(v)", "`v`"),
        (
            "for i in grid(n):\n  for k in range(3):\n    for j in grid(n):\n      pass",
            "stand here",
        ),
    ],
)
def test_advice(body, message):
    lines = "".join(f"  {line}\n" for line in body.splitlines())
    assert message in str(refusal(f"@kernel\ndef f(x: InOut[i32[n]], y: InOut[i32[n]]):\n{lines}"))


def test_complex_arithmetic_between_steps(device):
    turn = lw.compile("""
@kernel
def turn(x: InOut[f32[n]], s: f32):
    for _ in range(2):
        s = (complex(s, 1) * conj(complex(2, s))).imag
        for i in grid(n):
            x[i] += s
""").turn
    turn(x := np.zeros(2, "f4"), 3.0)
    assert x.tolist() == [(2 - 9) + (2 - 49)] * 2

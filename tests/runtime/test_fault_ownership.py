"""A fault belongs to its call, and to whatever was computed from that call."""

import asyncio
import gc
import itertools
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import lanewise as lw
from lanewise import ops
from lanewise.runtime import faults
from support.processes import python
from support.programs import build

SOURCE = """
@kernel
def pick(x: i32[n], at: int, out: Out[i32[1]]):
    for _ in grid(1):
        out[0] = x[at]

@kernel
def bump(x: InOut[i32[n]], at: int):
    for _ in grid(1):
        x[at] += 1

@kernel
def pair(x: i32[n], at: int, a: Out[i32[1]], b: Out[i32[1]]):
    for _ in grid(1):
        a[0], b[0] = x[at], x[0]

@kernel
def head(x: i32[n], count: int, out: Out[i32[n]]):
    for i in grid(count):
        out[i] = x[i]

@kernel
def announce(x: i32[n], at: int, out: Out[i32[1]]):
    for _ in grid(1):
        print("at", at)
        out[0] = x[at]

def positive(a: i32) -> i32:
    assert a >= 0
    return a + 1

def widen(a: i64) -> i64:
    return a
"""


@pytest.fixture
def m():
    return build(SOURCE)


@pytest.fixture
def x(runtime):
    yield lw.to_device(np.int32([10, 11, 12]))
    runtime.wait()  # each fault has been raised, so none is left


def raises(index):
    """In the message's first line, and not among the notes."""
    return pytest.raises(lw.BoundsError, match=rf"\A.* index {index} is")


def in_thread(function, *args):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *args).result()


@pytest.mark.parametrize("order", [1, -1])
def test_a_second_fault_is_not_dropped(x, order):
    a, b = ops.take(x, [7]), ops.take(x, [1, 99])
    for index, result in [(7, a), (99, b)][::order]:
        with raises(index):
            result.numpy()
    assert b.numpy().tolist() == [11, 0]


def test_each_of_many_calls_has_its_own_fault(x, m, runtime):
    count = 2200 if runtime.backend == "vulkan" and runtime.batch_size > 1 else 40
    results = {k: m.pick(x, k if k % 3 else 1) for k in range(3, count)}
    for k, result in reversed(results.items()):
        if k % 3:
            with raises(k):
                result.numpy()
        else:
            assert result.numpy() == 11


def test_whatever_is_computed_from_a_faulty_result_raises(x, m):
    fused = lw.fuse(lambda a: a * 2 + 1)
    ways = [
        lambda a: a + 1,
        lambda a: x + a,
        lambda a: a.copy(),
        lambda a: a.sum(),
        m.widen,
        fused,
        lw.fuse(lambda a: a.copy().reshape(1, 1)),
        lambda a: m.head(x, a.copy()),
    ]
    for way in ways * 2:  # the second time takes the short way
        bad = m.pick(x, 5)
        with raises(5):
            way(bad).numpy()
        with raises(5):
            bad.numpy()
        assert np.array_equal(way(bad).numpy(), way(lw.zeros(1, "i32")).numpy())


def test_every_way_of_reading_raises_once(x, m):
    reads = [np.asarray, int, float, bool, round, "{:d}".format, lw.Array.item, m.widen.check]
    reads += [lambda a: a.reshape(1).read(0, 1), lambda a: lw.to_device(a, "reference").numpy()]
    reads += [lambda a: m.widen(a, out=np.empty((), "i8"))]
    for read in reads:
        bad = m.pick(x, 5).reshape(())
        with raises(5):
            read(bad)
        assert bad.numpy() == 0


def test_numpy_cannot_swallow_the_fault_of_an_index(x, m):
    with raises(5):
        np.arange(3)[m.pick(x, 5).reshape(())]
    with raises(6):
        "abc"[m.pick(x, 6).reshape(())]
    m.pick(x, 7)
    assert np.arange(3)[x.argmax()] == 2
    with raises(7):
        x.numpy()


def test_each_output_of_a_faulty_call_raises(x, m):
    a, b = m.pair(x, 5)
    for result in (a, b):
        with raises(5):
            result.numpy()
    assert b.numpy() == 10


def test_views_share_a_fault_even_if_made_before_it(x, m):
    for view in (x.reshape(3, 1), x.view("u4"), lw.fuse(lambda a: a.reshape(1, 3))(x)):
        before = x.copy()
        m.bump(x, 3)
        m.bump(x, 0)
        assert in_thread(before.numpy)[1] == 11
        with raises(3):
            in_thread(view.numpy)
    assert x.numpy().tolist() == [13, 11, 12]


def test_arrays_in_one_wgpu_buffer_share_a_fault(own_gpu, m):
    buffer = own_gpu.create_buffer(size=32, usage="STORAGE|COPY_SRC|COPY_DST")
    a, b = (lw.from_wgpu(buffer, 8, "i32", own_gpu) for _ in range(2))
    m.bump(a, 8)
    with raises(8):
        b.numpy()


def test_an_array_that_is_overwritten_whole_is_sound_again(x, m, runtime):
    fused = lw.fuse(lambda out: m.pick(x, 1, out))
    for overwrite in [lambda out: m.pick(x, 1, out), fused, lambda out: out.write([11])] * 2:
        out = m.pick(x, 5)
        overwrite(out)
        assert in_thread(out.numpy) == 11
        with raises(5):
            runtime.wait()
    m.bump(x, 3)
    x.write([1], 2)
    with raises(3):
        in_thread(x.numpy)


def test_a_sound_result_does_not_raise_for_another(x, m):
    bad, good = m.pick(x, 5), m.pick(x, 2)
    assert good.numpy() == 12 and m.positive([1]) == 2
    with raises(5):
        bad.numpy()


def test_a_fault_that_no_array_carries_comes_at_its_callers_next_read(x, m):
    m.pick(x, 5)
    m.pick(x, 6)
    assert in_thread(x.numpy)[0] == 10
    with raises(5) as caught:
        x.numpy()
    assert "index 6 " in caught.value.__notes__[0]
    assert x.numpy()[0] == 10


def test_a_wait_raises_the_first_fault_and_later_results_keep_theirs(x, m, runtime):
    a, b = m.pick(x, 5), m.pick(x, 6)
    in_thread(runtime.wait)
    with raises(5) as caught:
        runtime.wait()
    assert "index 6 " in caught.value.__notes__[0]
    runtime.wait()
    assert a.numpy() == 0
    with raises(6):
        b.numpy()


def test_replays_of_a_graph_have_their_own_faults(x, m):
    fused = lw.fuse(lambda x, at, out: ops.add(ops.take(x, at), 1, out=out))
    at, out, results = lw.zeros(1, "i32"), lw.zeros(1, "i32"), []
    for index in (0, 5, 1, 6, 2):
        at.write([index])
        fused(x, at, out)
        results.append(out.copy())
    assert [result.item() for result in results[::2]] == [11, 12, 13]
    for index, result in ((6, results[3]), (5, results[1])):
        with raises(index):
            result.numpy()


def test_a_fault_in_any_chunk_stays_with_the_result(x, m, runtime, monkeypatch):
    monkeypatch.setattr(runtime, "target", replace(runtime.target, max_binding_bytes=4096))
    for position in (0, 1500, 2999):
        data = np.ones(3000, "i4")
        data[position] = -1
        result = m.positive(lw.to_device(data))
        host = np.zeros(3000, "i8")
        with pytest.raises(lw.KernelError, match="a >= 0"):
            m.widen(result, out=host)
        assert not host.any()
        m.positive(lw.to_device(data), out=result)
        with pytest.raises(lw.KernelError, match="a >= 0"):
            in_thread(result.numpy)


def test_printing_and_faults_share_the_buffer(x, m, capsys):
    a, b = m.announce(x, 5), m.announce(x, 6)
    for index, result in ((6, b), (5, a)):
        with raises(index):
            result.numpy()
    assert capsys.readouterr().out == "at 5\nat 6\n"


@pytest.mark.parametrize("indices", [(1, 5), (5, 1), (5, 6, 2)])
@pytest.mark.parametrize("launched_by_tasks", [False, True])
def test_a_fault_goes_to_the_task_that_reads_its_result(x, m, indices, launched_by_tasks):
    async def read(at, result):
        result = m.pick(x, at) if result is None else result
        await asyncio.sleep(0)
        return await result.numpy_async()

    async def main():
        results = [None if launched_by_tasks else m.pick(x, at) for at in indices]
        return await asyncio.gather(*map(read, indices, results), return_exceptions=True)

    for at, outcome in zip(indices, in_thread(asyncio.run, main()), strict=True):
        assert outcome == 10 + at if at < 3 else f"index {at} " in str(outcome)


def test_tasks_that_await_one_result_together_both_raise(adapter, m, monkeypatch):
    bad, hurry = m.pick(lw.zeros(3, "i32"), 5), adapter.read
    monkeypatch.setattr(adapter, "read", lambda *a, **k: itertools.chain([0], hurry(*a, **k)))

    async def main():
        return await asyncio.gather(bad.numpy_async(), bad.numpy_async(), return_exceptions=True)

    assert [type(outcome) for outcome in in_thread(asyncio.run, main())] == [lw.BoundsError] * 2


def test_a_task_is_spared_the_fault_of_a_result_that_another_dropped(x, m, runtime):
    async def careless(turn):
        m.pick(x, 5)
        await turn.wait()
        with raises(5):
            await x.numpy_async()

    async def careful(turn):
        try:
            assert (await x.numpy_async())[0] == 10
            runtime.wait()
        finally:
            turn.set()

    async def main():
        turn = asyncio.Event()
        await asyncio.gather(careless(turn), careful(turn))

    in_thread(asyncio.run, main())


def records_alive():
    gc.collect()
    return sum(type(each) in (faults.Origin, faults.Fault) for each in gc.get_objects())


def test_a_long_run_of_faults_is_raised_once_and_takes_bounded_memory(x, m, runtime, monkeypatch):
    monkeypatch.setattr(faults, "_MOST_UNSETTLED", 16)
    monkeypatch.setattr(faults, "_MOST_UNRAISED", 16)
    monkeypatch.setattr(runtime.ledger, "_prune_at", 16)
    total, before = lw.zeros(1, "i32"), records_alive()
    for k in range(200):
        m.bump(total, 1 + k)
        total += m.pick(x, 3)
        m.pick(x, 4)
    assert records_alive() - before < 60 and len(runtime.ledger._unraised) < 60
    with raises(1):
        total.numpy()
    assert total.numpy() == 0


def test_the_faults_of_every_thread_are_shown_at_exit():
    code = f"""
from threading import Thread
pick, x = lw.compile({SOURCE!r}).pick, lw.zeros(3, "i32")
kept = pick(x, 5)
Thread(target=pick, args=(x, 6)).start()
"""
    errors = python(code).stderr
    assert "index 5 " in errors and "index 6 " in errors

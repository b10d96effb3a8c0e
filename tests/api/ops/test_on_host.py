"""Random draws, files and text are numpy's own, moved to and from the device."""

import pickle

import numpy as np
import pytest

import lanewise as lw
from lanewise import ops
from support.numpy_calls import check


@pytest.mark.parametrize(
    "line",
    [
        "r = np.random.default_rng(0); r.normal(v, w), r.random(out=w), r.spawn(2)[1].random(2)",
        "r = np.random.default_rng(0); a = [1, 2, 3]; r.shuffle(a); r.shuffle(m, 1); a",
        "np.random.seed(1); np.random.shuffle(m); np.random.choice(i, 3, p=w / w.sum())",
        "np.random.RandomState(2).rand(2), np.random.Generator(np.random.Philox(1)).random(2)",
        "np.vectorize(lambda x, y: x if x > 0 else y)(v, w), np.array2string(m), str(k), f'{f}'",
    ],
)
def test_each_line(line, reference):
    check(line, waits=True)


def test_files_round_trip(reference, tmp_path):
    x = ops.arange(6.0).reshape(2, 3)[:, ::-1]
    ops.save(tmp_path / "x.npy", x)
    ops.savetxt(tmp_path / "x.txt", x)
    ops.savez(tmp_path / "x.npz", out=x)
    for found in (ops.load(tmp_path / "x.npy"), ops.loadtxt(tmp_path / "x.txt")):
        assert isinstance(found, lw.Array) and found.tolist() == [[2, 1, 0], [5, 4, 3]]
    with ops.load(tmp_path / "x.npz") as archive:
        assert archive["out"].tolist() == x.tolist() == [[2, 1, 0], [5, 4, 3]]
    assert ops.loadtxt(["a b"], str).tolist() == ["a", "b"]


def test_a_fused_function_draws_at_each_call(reference):
    rng, twin = ops.random.default_rng(5), np.random.default_rng(5)
    noisy = lw.fuse(lambda x: x + rng.random(2) + rng.random())
    for _ in range(3):
        assert noisy(ops.zeros(2)).tolist() == (twin.random(2) + twin.random()).tolist()
    assert pickle.loads(pickle.dumps(rng)).random() == twin.random()


def test_python_numbers_need_no_device(reference):
    before = reference.stats()
    found = ops.sqrt(2), ops.exp(-0.5), ops.maximum(1, 2), ops.log(0)
    assert reference.stats() == before
    assert found == (np.sqrt(2), np.exp(-0.5), 2, -np.inf) and type(found[2]) is np.int64

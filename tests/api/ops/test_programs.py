"""Whole numpy programs run unchanged, and go to the host only where they need a number."""

import io

import numpy
import pytest

import lanewise as lw
from lanewise import ops


def heat_with_adaptive_steps(np):
    x = np.linspace(0, 1, 12)
    dx, u = x[1] - x[0], np.exp(-20 * (x - 0.5) ** 2) / np.sqrt(2 * np.pi)
    t, times, peak = 0.0, [], u[6]
    total = peak
    for _ in range(4):
        dt = 0.1 * dx**2 / np.max(u)
        u[1:-1] += dt / dx**2 * u[1:-1] * (u[2:] - 2 * u[1:-1] + u[:-2])
        u[0] = u[-1] = 0
        t += dt
        total += u[6]
        times.append(t)
    return u, np.array(times), peak, total


def mandelbrot(np):
    c = np.linspace(-2, 0.5, 9) + np.linspace(-1, 1, 7)[:, None] * 1j
    z, steps = np.zeros_like(c), np.zeros(c.shape, int)
    for n in range(4):
        inside = abs(z) < 2
        steps[inside] = n
        z[inside] = z[inside] ** 2 + c[inside]
    return z, steps


def k_means(np):
    rng = np.random.default_rng(0)
    points = np.vstack([rng.normal(centre, 0.5, (10, 2)) for centre in (0, 3, 6)])
    centres = points[rng.choice(len(points), 3, replace=False)]
    for _ in range(2):
        labels = np.linalg.norm(points[:, np.newaxis] - centres, axis=2).argmin(axis=1)
        centres = np.array([points[labels == k].mean(axis=0) for k in range(3)])
    return centres, labels


def principal_components(np):
    np.random.seed(3)
    data = np.random.randn(20, 3) * [3, 1, 2]
    values, vectors = np.linalg.eig(np.cov(data.T))
    order = np.argsort(values)[::-1]
    return values[order].real, abs(data @ vectors[:, order[:2]])


def training(np):
    np.random.seed(0)
    x = np.random.randn(16, 3).astype(np.float32)
    y = (x[:, 0] * x[:, 1] > 0).astype(int)
    first, second, losses = np.random.randn(3, 5), np.random.randn(5, 2), []
    for _ in range(2):
        batch = np.random.permutation(16)[:8]
        hidden = np.maximum(0, x[batch].dot(first))
        p = np.exp(hidden @ second)
        p /= p.sum(axis=1, keepdims=True)
        losses.append(-np.log(p[range(8), y[batch]]).mean())
        p[range(8), y[batch]] -= 1
        back = p @ second.T
        back[hidden <= 0] = 0
        for weights, slope in zip((first, second), (x[batch].T @ back, hidden.T @ p), strict=True):
            weights -= 0.1 * slope
    return first, second, np.array(losses)


def shortest_paths(np):
    lengths = np.loadtxt(io.StringIO("0 4 1 inf\n4 0 2 1\n1 2 0 7\ninf 1 7 0"))
    distances, done = np.r_[0, np.full(3, np.inf)], set()
    while len(done) < 4:
        nearest = np.argmin(np.where(np.isin(np.arange(4), list(done)), np.inf, distances))
        done.add(nearest)
        distances = np.minimum(distances, distances[nearest] + lengths[nearest])
    return (distances,)


DOWNLOADS = {
    heat_with_adaptive_steps: 0,
    mandelbrot: 12,
    k_means: 6,
    principal_components: 3,  # `eig` asks whether it has converged
    training: 0,
    shortest_paths: 12,
}


@pytest.mark.parametrize("program", DOWNLOADS)
def test_each_program(program, reference):
    check(program)


@pytest.mark.spread
def test_on_an_adapter(adapter):
    check(heat_with_adaptive_steps)


def check(program):
    before = lw.device().stats().downloads
    found = program(ops)
    assert lw.device().stats().downloads - before <= DOWNLOADS[program]
    for got, expected in zip(found, program(numpy), strict=True):
        assert isinstance(got, lw.Array)
        numpy.testing.assert_allclose(got.numpy(), expected, 1e-9, 1e-12, strict=True)

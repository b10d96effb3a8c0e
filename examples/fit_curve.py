"""Fits a damped wave to noisy samples, by gradient descent with momentum."""

import numpy as np

import lanewise as lw
from lanewise import ops

TRUTH = np.array([2.0, 0.5, 3.0, 0.7])  # height, decay, frequency, phase


def wave(xp, p, t):
    return p[0] * xp.exp(-p[1] * t) * xp.cos(p[2] * t + p[3])


def loss(p, t, y):
    return ops.mean((wave(ops, p, t) - y) ** 2)


@lw.fuse
def step(p, velocity, t, y):
    value, gradient = lw.value_and_grad(loss)(p, t, y)
    velocity[...] = 0.8 * velocity - 0.3 * gradient
    p += velocity
    return value


def numpy_fit(p, t, y):
    """By the Gauss-Newton method, with a tiny imaginary step for each derivative."""
    for _ in range(20):
        slopes = [wave(np, p + 1e-20j * unit, t).imag / 1e-20 for unit in np.eye(len(p))]
        p = p + np.linalg.lstsq(np.transpose(slopes), y - wave(np, p, t))[0]
    return p


def main(steps=120):
    t = np.linspace(0, 4, 500)
    y = wave(np, TRUTH, t) + np.random.default_rng(0).normal(0, 0.05, t.size)
    p, velocity = ops.asarray([1.0, 1.0, 2.5, 0.0], "float32"), lw.zeros(4)
    samples = [ops.asarray(each, "float32") for each in (t, y)]

    losses = [step(p, velocity, *samples) for _ in range(steps)]

    np.testing.assert_allclose(p, numpy_fit(TRUTH, t, y), atol=1e-3)
    print(f"The loss fell from {losses[0]:.4f} to {losses[-1]:.4f}, at {p.numpy().round(3)}.")
    print("To three places, the fit equals numpy's.")


if __name__ == "__main__":
    main()

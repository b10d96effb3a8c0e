"""Drops jelly and clay, and draws four moments into material_points.png, or the file named.

Needs Pillow.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

import lanewise as lw

CELLS, SIDE = 48, 240


def numpy_step(m, p):
    dx, dt = 1 / CELLS, m.COURANT / CELLS
    u, s, vh = np.linalg.svd(p["F"] + dt * p["C"] @ p["F"])
    s = s.clip(1 - p["limit"][:, None], 1 + p["limit"][:, None])[:, None]
    p["F"], volume = u * s @ vh, s.prod(2, keepdims=True)
    stress = u * (2 * m.MU * (s - 1) * s + m.LAMBDA * (volume - 1) * volume) @ u.mT
    affine = dx * p["C"] - 4 * m.COURANT * stress

    at = p["x"][:, None] * CELLS
    nodes = (at - 0.5).astype(int) + list(np.ndindex(3, 3))
    way, index = nodes - at, (nodes[..., 0], nodes[..., 1])
    weight = np.where(abs(way) < 0.5, 0.75 - way**2, 0.5 * (1.5 - abs(way)) ** 2).prod(2)[..., None]
    momentum, mass = np.zeros((CELLS, CELLS, 2)), np.full((CELLS, CELLS, 1), 1e-30)
    np.add.at(momentum, index, weight * (p["v"][:, None] + way @ affine.mT))
    np.add.at(mass, index, weight)

    v, position = momentum / mass - [0, dt * m.GRAVITY], np.dstack(np.indices((CELLS, CELLS)))
    v[(position < 3) & (v < 0) | (position > CELLS - 4) & (v > 0)] = 0
    shares = weight * v[index]
    p["v"], p["C"] = shares.sum(1), 4 * CELLS * shares.mT @ way
    p["x"] += dt * p["v"]


def picture(particles):
    image = np.full((SIDE, SIDE, 3), (17, 47, 65), np.uint8)
    x, y = (particles["x"] * SIDE).astype(int).T
    for i, j in np.ndindex(2, 2):
        image[-y - i, x + j] = np.where(particles["limit"][:, None] > 0.1, (237, 85, 59), 235)
    return image


def main(path="material_points.png", steps=250):
    m = lw.load(Path(__file__).with_suffix(".lw"))
    block = np.dstack(np.mgrid[:28, :28]).reshape(-1, 2) / (2 * CELLS)
    particles = np.zeros(2 * len(block), m.Particle.dtype)
    particles["x"] = np.concatenate([block + np.array([0.2, 0.1]), block + np.array([0.4, 0.55])])
    particles["F"], particles["limit"] = np.eye(2), np.repeat([0.9, 0.01], len(block))

    frames = [picture(particles)]
    for _ in range(3):
        m.simulate(particles, CELLS, int(steps))
        frames.append(picture(particles))

    # Rounding errors grow in a collision, so the check covers only a few steps from here.
    expected = particles.copy()
    for _ in range(5):
        numpy_step(m, expected)
    m.simulate(particles, CELLS, 5)
    for field, tolerance in {"x": 1e-6, "v": 1e-3, "F": 1e-4}.items():
        np.testing.assert_allclose(particles[field], expected[field], atol=tolerance)
    Image.fromarray(np.hstack(frames)).save(path)
    print(f"Wrote {path}. To within rounding, the state after five more steps equals numpy's.")


if __name__ == "__main__":
    main(*sys.argv[1:3])

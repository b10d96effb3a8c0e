"""Traces light among spheres into path_tracer.png, or the file named. Needs Pillow."""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

import lanewise as lw

SCENE = [  # centre, radius, colour, glow and polish
    ((0, -100, 0), 100, (0.7, 0.7, 0.65), 0, 0),
    ((0, 1, 1), 1, (0.9, 0.9, 0.9), 0, 1),
    ((-1.7, 0.68, 0), 0.7, (0.85, 0.2, 0.15), 0, 0),
    ((1.6, 0.58, -0.2), 0.6, (0.95, 0.7, 0.3), 0, 0.8),
    ((-0.4, 0.29, -1.2), 0.3, (0.2, 0.45, 0.9), 0, 0),
    ((-5, 8, -3), 4, (1, 0.9, 0.75), 5, 0),
]


def unit(v):
    return v / np.linalg.norm(v, axis=-1, keepdims=True)


def numpy_pixel_row(m, spheres, samples, y, h, w):
    x, light = np.arange(w), np.zeros((w, 3))
    state = (y * w + x).astype(np.uint32) * 0x9E3779B9

    def uniform(lanes):
        own = state[lanes] = state[lanes] * 747796405 + 2891336453
        word = (own >> (own >> 28) + 4 ^ own) * 277803737
        return ((word >> 22 ^ word) >> 8) / 2**24

    for _ in range(samples):
        aim = np.c_[x + uniform(x) - w / 2, h / 2 - y - uniform(x), np.full(w, 1.5 * h)]
        lanes, origin, ray, tint = x, np.tile([0, 1, -5], (w, 1)), unit(aim), np.ones((w, 3))
        for _ in range(m.BOUNCES):
            way = spheres["centre"] - origin[:, None]
            middle = np.vecdot(way, ray[:, None])
            square = middle**2 - np.vecdot(way, way) + spheres["radius"] ** 2
            t = middle - np.sqrt(abs(square))
            t[(square <= 0) | (t <= m.NEAR)] = np.inf
            hits = t.min(1) < np.inf
            light[lanes[~hits]] += tint[~hits] * m.SKY
            lanes, origin, ray, tint, t = (each[hits] for each in (lanes, origin, ray, tint, t))
            sphere, origin = spheres[t.argmin(1)], origin + t.min(1)[:, None] * ray
            tint *= sphere["colour"]
            light[lanes] += tint * sphere["glow"][:, None]
            z, turn = 2 * uniform(lanes) - 1, np.exp(2j * np.pi * uniform(lanes))
            scatter = np.c_[np.sqrt(1 - z * z) * turn.real, np.sqrt(1 - z * z) * turn.imag, z]
            normal, polish = unit(origin - sphere["centre"]), sphere["polish"][:, None]
            mirrored = ray - 2 * np.vecdot(ray, normal)[:, None] * normal
            ray = unit((normal + 0.999 * scatter) * (1 - polish) + mirrored * polish)
    return light / samples


def main(path="path_tracer.png", samples=64, height=240):
    m = lw.load(Path(__file__).with_suffix(".lw"))
    spheres, samples, h = np.array(SCENE, m.Sphere.dtype), int(samples), int(height)

    image = m.render(spheres, samples, h=h, w=h * 3 // 2)

    rows = range(h // 12, h, h // 6)
    expected = [numpy_pixel_row(m, spheres, samples, y, *image.shape[:2]) for y in rows]
    # Rounding can tip a ray past an edge, and the pixel's later rays then draw other numbers.
    share = np.isclose(image[rows], expected, atol=1e-3).all(2).mean()
    assert share > 0.95, share
    Image.fromarray((255 * image.clip(0, 1) ** (1 / 2.2)).astype(np.uint8)).save(path)
    print(f"Wrote {path}. In {share:.1%} of the pixels checked, the colour equals numpy's.")


if __name__ == "__main__":
    main(*sys.argv[1:4])

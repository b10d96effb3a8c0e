"""Traces light among spheres into path_tracer.png, or the file named. Needs Pillow."""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

import lanewise as lw

FAR = 1e6
SCENE = [  # centre, radius, colour, glow and polish
    ((0, -100, 0), 100, (0.45, 0.45, 0.4), 0, 0),
    ((0, 1, 1), 1, (0.9, 0.9, 0.9), 0, 1),
    ((-1.7, 0.68, 0), 0.7, (0.85, 0.2, 0.15), 0, 0),
    ((1.6, 0.58, -0.2), 0.6, (0.95, 0.7, 0.3), 0, 0.8),
    ((-0.4, 0.29, -1.2), 0.3, (0.2, 0.45, 0.9), 0, 0),
    ((-6, 9, -4), 6, (1, 0.9, 0.75), 2.5, 0),
]


def unit(v):
    return v / np.linalg.norm(v, axis=-1, keepdims=True)


def scramble(x):
    state = x * 747796405 + 2891336453
    word = (state >> (state >> 28) + 4 ^ state) * 277803737
    return word >> 22 ^ word


def in_square(bits):
    return np.c_[bits >> 16, bits & 0xFFFF] / 65536


def numpy_colours(m, spheres, samples, pixels, h, w):
    bits = scramble((pixels[:, None] * samples + np.arange(samples)).astype(np.uint32).ravel())
    y, x = np.divmod(pixels.repeat(samples), w)
    ray = unit(np.c_[np.c_[x - w / 2, h / 2 - y] + in_square(bits), np.full(len(x), 1.5 * h)])
    origin, tint, light = np.array([[0, 1, -5]]), np.ones_like(ray), np.zeros_like(ray)
    for _ in range(m.BOUNCES):
        way = spheres["centre"] - origin[:, None]
        middle = np.vecdot(way, ray[:, None])
        square = middle**2 - np.vecdot(way, way) + spheres["radius"] ** 2
        t = middle - np.sqrt(abs(square))
        t[(square <= 0) | (t <= m.NEAR)] = FAR
        sphere, nearest, bits = spheres[t.argmin(1)], t.min(1, keepdims=True), scramble(bits)
        light += tint * m.SKY * (nearest == FAR)
        tint *= sphere["colour"] * (nearest < FAR)
        light += tint * sphere["glow"][:, None]

        origin, (z, turn) = origin + nearest * ray, 2 * in_square(bits).T - 1
        around = np.sqrt(1 - z * z) * np.exp(1j * np.pi * turn)
        normal, polish = unit(origin - sphere["centre"]), sphere["polish"][:, None]
        mirrored = ray - 2 * np.vecdot(ray, normal)[:, None] * normal
        matte = normal + 0.999 * np.c_[around.real, around.imag, z]
        ray = unit(matte * (1 - polish) + mirrored * polish)
    return light.reshape(-1, samples, 3).mean(1)


def main(path="path_tracer.png", samples=32, height=240):
    m = lw.load(Path(__file__).with_suffix(".lw"))
    spheres, samples, h = np.array(SCENE, m.Sphere.dtype), int(samples), int(height)

    image = m.render(spheres, samples, h=h, w=h * 3 // 2)

    pixels = np.random.default_rng(0).integers(image.size // 3, size=1000)
    expected = numpy_colours(m, spheres, samples, pixels, *image.shape[:2])
    # Rounding can tip a ray past an edge.
    share = np.isclose(image.reshape(-1, 3)[pixels], expected, atol=1e-3).all(1).mean()
    assert share > 0.98, share
    Image.fromarray((255 * image.clip(0, 1) ** (1 / 2.2)).astype(np.uint8)).save(path)
    print(f"Wrote {path}. In {share:.1%} of the pixels checked, the colour equals numpy's.")


if __name__ == "__main__":
    main(*sys.argv[1:4])

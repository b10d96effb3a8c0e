"""Draws the Mandelbrot set into mandelbrot.png, or the file named. Needs Pillow."""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

import lanewise as lw

HEIGHT, WIDTH, LIMIT = 400, 600, 100


def numpy_picture(left, top, pixel, fraction):
    cx, cy = np.meshgrid(left + np.arange(WIDTH) * pixel, top - np.arange(HEIGHT) * pixel)
    x, y, steps, inside = cx, cy, np.zeros_like(cx), np.ones(cx.shape, bool)
    for _ in range(LIMIT):
        inside &= x * x + y * y <= 4 << 2 * fraction
        steps += inside
        x, y = (x * x - y * y >> fraction) + cx, (2 * x * y >> fraction) + cy
    colours = np.stack([steps * 9, steps * 4, 60 + steps], -1).clip(0, 255)
    return np.where(inside[..., None], 0, colours)


def main(path="mandelbrot.png"):
    module = lw.load(Path(__file__).with_suffix(".lw"))
    view = -9 * module.ONE // 4, 11 * module.ONE // 10, 11 * module.ONE // (5 * HEIGHT)

    image = module.draw(*view, LIMIT, h=HEIGHT, w=WIDTH)

    np.testing.assert_array_equal(image, numpy_picture(*view, module.FRACTION))
    Image.fromarray(image).save(path)
    print(f"Wrote {path}; every pixel equals numpy's.")


if __name__ == "__main__":
    main(*sys.argv[1:2])

"""Draws one view of the Mandelbrot set in f64 and in f32, side by side. Needs Pillow."""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

import lanewise as lw

HEIGHT, WIDTH, LIMIT = 160, 240, 400
# A branch point. The whole view is 2e-12 wide, and f32's step here is 6e-8.
VIEW = -0.10109636384562, 0.95628651080914, 1e-14


def numpy_steps(centre_x, centre_y, pixel):
    columns, rows = np.arange(WIDTH) - WIDTH // 2, np.arange(HEIGHT) - HEIGHT // 2
    cx, cy = np.meshgrid(centre_x + pixel * columns, centre_y - pixel * rows)
    x, y, steps, inside = cx, cy, np.zeros(cx.shape, int), np.ones(cx.shape, bool)
    with np.errstate(all="ignore"):
        for _ in range(LIMIT):
            inside &= x * x + y * y <= 4
            steps += inside
            x, y = x * x - y * y + cx, 2 * x * y + cy
    return steps


def main(path="deep_zoom.png"):
    escape_times = lw.load(Path(__file__).with_suffix(".lw")).escape_times

    double, single = (escape_times(*VIEW, LIMIT, h=HEIGHT, w=WIDTH, T=t) for t in ("f64", "f32"))

    np.testing.assert_array_equal(double, numpy_steps(*VIEW))
    phase = np.hstack([double, single])[..., None] / 6 + [0, 0.7, 1.4]
    Image.fromarray(np.uint8(127.5 + 127.5 * np.cos(phase))).save(path)
    shades = [len(np.unique(steps)) for steps in (double, single)]
    print(f"Wrote {path}. f64 draws {shades[0]} shades and equals numpy's; f32 draws {shades[1]}.")


if __name__ == "__main__":
    main(*sys.argv[1:2])

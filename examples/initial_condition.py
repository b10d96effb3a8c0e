"""Finds the flick that makes a flat string take a chosen shape, through all its time steps.

It plots the loss and the shapes into initial_condition.png, or the file named. Needs Pillow.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import lanewise as lw
from lanewise import ops

MODULE = lw.load(Path(__file__).with_suffix(".lw"))
PLACES = np.linspace(0, 1, 64)
GOAL = np.exp(-(((PLACES - 0.3) / 0.08) ** 2)) - 0.6 * np.exp(-(((PLACES - 0.7) / 0.1) ** 2))
WIDTH, HEIGHT, MARGIN = 420, 280, 40


def final_shape(flick, steps):
    height, speed = ops.zeros_like(flick), flick.copy()
    speed[0] = speed[-1] = 0
    MODULE.swing(height, speed, steps)
    return height


def loss(flick, goal, steps):
    return ops.sum((final_shape(flick, steps) - goal) ** 2)


def numpy_loss(flick, steps):
    height, speed = np.zeros_like(flick), np.pad(flick[1:-1], 1)
    for _ in range(steps):
        slopes = np.diff(height)
        speed[1:-1] += MODULE.DT * np.diff(slopes + MODULE.STIFFENING * slopes**3)
        height += MODULE.DT * speed
    return ((height - GOAL) ** 2).sum()


def panel(title, curves, label):
    picture = Image.new("RGB", (WIDTH, HEIGHT), "white")
    pen, every = ImageDraw.Draw(picture), np.concatenate(list(curves.values()))
    pen.text((MARGIN, 14), title, "black")
    pen.rectangle((MARGIN, MARGIN, WIDTH - 10, HEIGHT - 20), outline="gray")
    ends = every.min(), every.max()
    for value, y in zip(ends, (HEIGHT - 20, MARGIN), strict=True):
        pen.text((MARGIN - 3, y), label(value), "black", anchor="rm")
    for colour, values in curves.items():
        xs = np.linspace(MARGIN, WIDTH - 10, len(values))
        pen.line(
            list(zip(xs, np.interp(values, ends, (HEIGHT - 20, MARGIN)), strict=True)), colour, 2
        )
    return np.asarray(picture)


def main(path="initial_condition.png", steps=20, rounds=60):
    with_gradient = lw.fuse(lw.value_and_grad(loss))
    flick, velocity, goal = lw.zeros(len(GOAL)), 0, ops.asarray(GOAL, "float32")
    losses = []
    for _ in range(rounds):
        value, gradient = with_gradient(flick, goal, steps)
        velocity = 0.7 * velocity - 2 / steps**2 * gradient
        flick = flick + velocity
        losses.append(value)
    losses = ops.stack(losses).numpy()

    # A tiny imaginary step gives numpy each slope, with no cancellation.
    halfway = flick / 2
    moved = halfway.numpy() + 1e-20j * np.eye(len(GOAL))
    expected = np.array([numpy_loss(each, steps).imag / 1e-20 for each in moved])
    got = with_gradient(halfway, goal, steps)[1]
    np.testing.assert_allclose(got, expected, atol=1e-4 * abs(expected).max())

    shapes = {"silver": GOAL, "crimson": final_shape(flick, steps).numpy(), "teal": flick.numpy()}
    panels = [
        panel(
            f"Loss over {rounds} rounds", {"crimson": np.log10(losses)}, lambda y: f"{10**y:.2g}"
        ),
        panel("Goal (grey), final shape (red) and flick (teal)", shapes, "{:.1f}".format),
    ]
    Image.fromarray(np.hstack(panels)).save(path)
    print(f"Wrote {path}; the loss fell from {losses[0]:.3g} to {losses[-1]:.3g}.")
    print("The gradient equals numpy's.")


if __name__ == "__main__":
    main(*sys.argv[1:2])

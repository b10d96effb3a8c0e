"""Blurs an image whose rows are not a whole number of words."""

from pathlib import Path

import numpy as np

import lanewise as lw


def main():
    blur = lw.load(Path(__file__).with_suffix(".lw")).blur
    image = np.random.default_rng(0).integers(0, 256, (601, 803), np.uint8)

    blurred = blur(image)

    windows = np.lib.stride_tricks.sliding_window_view(np.pad(image, 1, "edge"), (3, 3))
    np.testing.assert_array_equal(blurred, windows.sum((2, 3)) // 9)
    print(f"Blurred {image.shape[1]} x {image.shape[0]} pixels; every one equals numpy's.")


if __name__ == "__main__":
    main()

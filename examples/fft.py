"""Finds the tone that is hidden in each of 64 noisy signals, with a fast Fourier transform."""

from pathlib import Path

import numpy as np

import lanewise as lw

fourier = lw.load(Path(__file__).with_suffix(".lw"))


def main():
    rng, n = np.random.default_rng(0), fourier.LENGTH
    tones = rng.integers(0, n, 64)
    noise = rng.normal(0, 3, (64, n)) + 1j * rng.normal(0, 3, (64, n))
    signals = (np.exp(2j * np.pi * np.outer(tones, np.arange(n)) / n) + noise).astype(np.complex64)

    twiddles = fourier.twiddle(lw.to_device(np.arange(n, dtype=np.int32)))
    spectra = fourier.fft(lw.to_device(signals), twiddles)
    found = abs(spectra).argmax(axis=1).numpy()

    np.testing.assert_allclose(spectra.numpy(), np.fft.fft(signals.astype(complex)), atol=1e-3)
    np.testing.assert_array_equal(found, tones)
    print(f"Found all {len(found)} tones. To within rounding, each spectrum equals numpy's.")


if __name__ == "__main__":
    main()

"""A continuous wavelet transform and its gradient, for `tapdbg train --function cwt=wavelets.py:cwt`."""

from functools import cache

import numpy as np

PERIODS = np.geomspace(6, 24, 5)  # In samples; one scale for each.
OMEGA = 6.0  # The Morlet wavelet's oscillation, in radians for each deviation of its envelope.


@cache
def spectra(length: int) -> np.ndarray:
    """The Fourier transform of the wavelet at each scale, with room enough that a convolution does not wrap around.

    The wavelets are scaled so that a sine wave of a scale's period has its own amplitude there.
    """
    offsets = np.roll(np.arange(-length, length), length)
    scales = PERIODS[:, None] * OMEGA / (2 * np.pi)
    t = offsets / scales
    return np.fft.fft(np.sqrt(2 / np.pi) / scales * np.exp(1j * OMEGA * t - t * t / 2))


def convolve(signals: np.ndarray) -> np.ndarray:
    """Each scale's wavelet convolved with [batch, 1 or scales, time], which is taken as 0 beyond its ends."""
    length = signals.shape[-1]
    return np.fft.ifft(np.fft.fft(signals, 2 * length) * spectra(length))[..., :length]


def cwt(signals: np.ndarray) -> np.ndarray:
    """The scalogram [batch, time, scales] of signals [batch, time, 1]: the magnitude of their Morlet transform."""
    return np.abs(convolve(signals.swapaxes(1, 2))).swapaxes(1, 2)


def cwt_grad(signals: np.ndarray, upstream: np.ndarray) -> np.ndarray:
    """The gradient of sum(upstream * cwt(signals)) for the signals."""
    coefficients = convolve(signals.swapaxes(1, 2))
    phases = coefficients / np.maximum(np.abs(coefficients), 1e-30)
    # A Morlet wavelet reversed in time is its own conjugate, so the convolution is its own adjoint.
    return convolve(upstream.swapaxes(1, 2) * phases).real.sum(axis=1)[..., None]

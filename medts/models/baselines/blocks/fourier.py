"""Real Fourier transforms along the last axis, in at least float32. Autocast does not cast complex tensors."""

import torch
from torch import Tensor


def compute_rfft(x: Tensor) -> Tensor:
    """Return the one-sided spectrum [..., time // 2 + 1] of `x` [..., time]."""
    return torch.fft.rfft(x.to(torch.promote_types(x.dtype, torch.float32)))


def compute_irfft(spectrum: Tensor, length: int) -> Tensor:
    """Return the signal [..., `length`] of the one-sided `spectrum`. Missing bins are treated as zero.

    The imaginary parts of the DC and Nyquist bins are set to zero, because cuFFT's result is undefined otherwise.
    """
    bin_indices = torch.arange(spectrum.shape[-1], device=spectrum.device)
    interior_mask = 2 * bin_indices % length != 0
    return torch.fft.irfft(torch.complex(spectrum.real, spectrum.imag * interior_mask), length)

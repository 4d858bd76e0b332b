"""Convolutions with "same" padding as matrix products, whose gradients are then matrix products too."""

from functools import lru_cache

import torch
from torch import Tensor

from medts.models.taps import Taps, as_rows, from_rows

POINTS = (0, 1, -1, 2, -2, 1 / 2, -1 / 2)
TILE = len(POINTS) + 1


def _evaluation(coefficients: int) -> Tensor:
    """The matrix from a polynomial's coefficients to its values at the points, and at infinity."""
    powers = torch.vander(torch.tensor(POINTS, dtype=torch.double), coefficients, increasing=True)
    return torch.cat((powers, torch.eye(coefficients, dtype=torch.double)[-1:]))


@lru_cache(64)
def _transforms(batch: int, length: int, outputs: int, kernel: int) -> tuple[Taps, Taps, Taps]:
    """Those of the input, the weight and the result."""
    advance = TILE - kernel + 1
    steps = torch.arange(0, length, advance)[:, None] + torch.arange(TILE)
    interpolation = _evaluation(TILE).inverse().round(decimals=14)  # so that its zeros are zero
    return (
        Taps.of(steps - kernel // 2, interpolation.T[:, None], batch, length),
        Taps.of(torch.arange(kernel)[None], _evaluation(kernel)[:, None], outputs, kernel),
        Taps.of(steps[:, :advance], _evaluation(advance)[:, None], batch, length).transposed(),
    )


def by_tiles(image: Tensor, weight: Tensor) -> Tensor:
    """Winograd's method (Lavin and Gray 2016, "Fast Algorithms for Convolutional Neural Networks").

    Tiles and kernels are taken as polynomials, and multiplied at eight points: 8 products where a kernel of 3 needs
    18, and one of 5 needs 20. In float32 the result is right to about one part in a million.
    """
    batch, channels, _, length = image.shape
    of_input, of_weight, to_result = _transforms(batch, length, len(weight), weight.shape[-1])
    tiles = of_input(as_rows(image)).view(TILE, -1, channels)
    kernels = of_weight(as_rows(weight)).view(TILE, -1, channels)
    return from_rows(to_result((tiles @ kernels.mT).flatten(0, 1)), batch)


@lru_cache(64)
def _patches(batch: int, length: int, kernel: int, stride: int, dilation: int) -> Taps:
    steps = torch.arange(0, length, stride)[:, None] + dilation * (torch.arange(kernel) - kernel // 2)
    return Taps.of(steps.view(-1, 1), torch.ones(1, 1), batch, length)


def by_patches(image: Tensor, weight: Tensor, stride: int, dilation: int) -> Tensor:
    """Lay out the steps under the kernel as one row for each result."""
    kernels = as_rows(weight).view(len(weight), -1)
    patches = _patches(len(image), image.shape[-1], weight.shape[-1], stride, dilation)(as_rows(image))
    return from_rows(patches.view(-1, kernels.shape[1]) @ kernels.T, len(image))

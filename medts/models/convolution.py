"""1D convolutions, implemented as 2D convolutions on channels-last images of height 1.

CPUs and GPUs are fastest in this layout. In this package, an `image` has the shape [batch, channels, 1, time].
"""

from functools import lru_cache

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from medts.models import products
from medts.models.taps import Taps, as_rows, from_rows

IS_COMPUTE_BOUND = torch.backends.cpu.get_cpu_capability() == "AVX2"
"""Without AVX-512 or bfloat16, a wide convolution is faster as matrix products, despite the extra memory traffic."""
MIN_MATMUL_CHANNELS = 48
"""Input channels from which training uses matrix products. It is lower because torch's weight gradient is slow."""
MIN_MATMUL_CHANNELS_IN_INFERENCE = 256
MIN_MATMUL_TIME_STEPS = 512
"""Time steps per batch. Below this count, the weight transform costs more than it saves."""


def convert_to_image(x: Tensor) -> Tensor:
    """Convert `x` [batch, channels, time] to [batch, channels, 1, time] in channels-last memory format."""
    return x[:, :, None].to(memory_format=torch.channels_last)


def _is_eager_on_cpu(image: Tensor) -> bool:
    """Return whether the custom CPU kernels may run on `image`. Compilers and exporters must trace torch's layers."""
    return image.is_cpu and not torch.compiler.is_compiling()


@lru_cache(32)
def _build_interpolation_matrix(batch_size: int, input_length: int, output_length: int) -> Taps:
    """Return the sparse matrix that interpolates `batch_size` windows from `input_length` to `output_length` steps."""
    output_centres = torch.arange(output_length, dtype=torch.double)[:, None] + 0.5
    input_positions = (output_centres * input_length / output_length - 0.5).clamp(0, input_length - 1)
    neighbour_indices = input_positions.long() + torch.arange(2)
    weights = 1 - (neighbour_indices - input_positions).abs()
    return Taps.of(neighbour_indices, weights, batch_size, input_length)


def interpolate_time(image: Tensor, length: int, training: bool) -> Tensor:
    """Resize the time axis of `image` to `length` by linear interpolation, with `align_corners=False`.

    If `training` on a CPU, a sparse matrix product replaces `F.interpolate`, whose backward pass is slow there.
    """
    if training and _is_eager_on_cpu(image):
        matrix = _build_interpolation_matrix(len(image), image.shape[-1], length)
        return from_rows(matrix(as_rows(image)), len(image))
    promoted_image = image.to(torch.promote_types(image.dtype, torch.float32))
    return F.interpolate(promoted_image, (1, length), mode="bilinear").to(image.dtype)


class _MatmulConv2d(nn.Conv2d):
    """A `Conv2d` that runs as matrix products on the CPUs and input sizes for which those are faster."""

    def forward(self, image: Tensor) -> Tensor:
        is_low_precision = image.itemsize < 4 or torch.is_autocast_enabled("cpu")
        can_use_matmul = IS_COMPUTE_BOUND and _is_eager_on_cpu(image) and not is_low_precision
        if can_use_matmul and len(image) * image.shape[-1] >= MIN_MATMUL_TIME_STEPS:
            supports_winograd = self.stride == self.dilation == (1, 1) and self.kernel_size[1] in (3, 5)
            if supports_winograd and (self.training or self.in_channels >= MIN_MATMUL_CHANNELS_IN_INFERENCE):
                return self._add_bias(products.by_tiles(image, self.weight))
            if self.training:
                return self._add_bias(products.by_patches(image, self.weight, self.stride[1], self.dilation[1]))
        return super().forward(image)

    def _add_bias(self, image: Tensor) -> Tensor:
        return image if self.bias is None else image + self.bias[:, None, None]


def build_convolution(
    in_channels: int, out_channels: int, kernel_size: int, stride: int = 1, dilation: int = 1, bias: bool = True
) -> nn.Conv2d:
    """Build a convolution over time from `in_channels` to `out_channels`, with "same" padding.

    `kernel_size`, `stride` and `dilation` are in time steps. `bias` adds a learned bias.
    """
    padding = dilation * (kernel_size - 1) // 2
    layer_class = _MatmulConv2d if in_channels >= MIN_MATMUL_CHANNELS else nn.Conv2d
    layer = layer_class(
        in_channels, out_channels, (1, kernel_size), (1, stride), (0, padding), (1, dilation), bias=bias
    )
    layer.weight = nn.Parameter(layer.weight.detach().to(memory_format=torch.channels_last))
    return layer


def build_conv_norm(
    in_channels: int, out_channels: int, kernel_size: int, stride: int = 1, dilation: int = 1
) -> nn.Sequential:
    """Build a convolution without bias from `in_channels` to `out_channels`, followed by batch norm.

    `kernel_size`, `stride` and `dilation` are in time steps.
    """
    convolution = build_convolution(in_channels, out_channels, kernel_size, stride, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(out_channels))


def build_conv_norm_relu(
    in_channels: int, out_channels: int, kernel_size: int, stride: int = 1, dilation: int = 1
) -> nn.Sequential:
    """Build a convolution without bias from `in_channels` to `out_channels`, followed by batch norm and ReLU.

    `kernel_size`, `stride` and `dilation` are in time steps.
    """
    return build_conv_norm(in_channels, out_channels, kernel_size, stride, dilation).append(nn.ReLU(inplace=True))


class ResidualBlock(nn.Module):
    """ResNet's basic block: two convolutions and a shortcut. `stride` applies to the first convolution."""

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: int = 3, stride: int = 1, dilation: int = 1
    ) -> None:
        super().__init__()
        self.first = build_conv_norm_relu(in_channels, out_channels, kernel_size, stride, dilation)
        self.second = build_conv_norm(out_channels, out_channels, kernel_size, dilation=dilation)
        preserves_shape = in_channels == out_channels and stride == 1
        self.shortcut = nn.Identity() if preserves_shape else build_conv_norm(in_channels, out_channels, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x)).add_(self.shortcut(x)).relu_()

"""A small residual U-Net delineator designed for medts. Its output does not depend on the input's length."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from medts.models.convolution import (
    ResidualBlock,
    build_conv_norm,
    build_conv_norm_relu,
    build_convolution,
    convert_to_image,
)
from medts.models.taps import as_rows, from_rows

STEM_STRIDE = 4
"""Samples per time step of the highest-resolution feature map. The head outputs separate logits for each sample."""
RMS_BLOCK_SAMPLES = 32
RMS_KERNEL_BLOCKS = 21
"""Two moving averages of this length form a triangular window of 41 blocks, which is about 5 s at 250 Hz."""


def normalise_local_rms(x: Tensor) -> Tensor:
    """Divide `x` [batch, channels, time] by its moving RMS, so that distant samples do not affect the scale.

    The length of `x` must be a multiple of `RMS_BLOCK_SAMPLES`.
    """
    with torch.autocast(x.device.type, enabled=False):
        power = F.avg_pool1d(x.square(), RMS_BLOCK_SAMPLES)
        for _ in range(2):
            power = F.avg_pool1d(
                power, RMS_KERNEL_BLOCKS, stride=1, padding=RMS_KERNEL_BLOCKS // 2, count_include_pad=False
            )
        return x * F.interpolate(power + 1e-20, scale_factor=RMS_BLOCK_SAMPLES, mode="linear").rsqrt()


def compress_amplitude(x: Tensor) -> Tensor:
    """Apply a signed logarithm to the RMS-normalised `x`, which amplifies P and T waves relative to QRS complexes."""
    return x.sign() * (8 * x.abs()).log1p() / 2


def _upsample_subpixel(image: Tensor, factor: int) -> Tensor:
    """Reshape `image` [batch, `factor` × c, 1, t] to [batch, c, 1, `factor` × t], without a copy if channels-last."""
    batch_size, channel_count = image.shape[:2]
    return from_rows(as_rows(image).reshape(-1, channel_count // factor), batch_size)


class CompactEncoder(nn.Module):
    """Map [batch, channels, time] to one feature map per entry of `widths`, each at half the previous resolution.

    The last stage has one more block per entry of `dilations`. These extend the receptive field to several beats on
    each side.
    """

    def __init__(self, channel_count: int, widths: Sequence[int], dilations: Sequence[int]) -> None:
        super().__init__()
        self.widths = tuple(widths)
        stem = nn.Sequential(
            build_conv_norm_relu(channel_count, widths[0], kernel_size=4 * STEM_STRIDE - 3, stride=STEM_STRIDE),
            ResidualBlock(widths[0], widths[0], kernel_size=5),
        )
        stages = [stem]
        for in_channels, out_channels in pairwise(widths):
            stages.append(nn.Sequential(ResidualBlock(in_channels, out_channels, kernel_size=5, stride=2)))
        for dilation in dilations:
            stages[-1].append(ResidualBlock(widths[-1], widths[-1], dilation=dilation))
        self.stages = nn.ModuleList(stages)

    def forward(self, x: Tensor) -> list[Tensor]:
        image = convert_to_image(x)
        feature_maps = []
        for stage in self.stages:
            image = stage(image)
            feature_maps.append(image)
        return feature_maps


class CompactDelineator(nn.Module):
    """Map high-pass-filtered signals [batch, channels, time], in any unit, to logits [batch, classes, time].

    `widths` and `dilations` configure `CompactEncoder`. `dropout` is the channel dropout rate in every residual block.
    `compressed` adds the output of `compress_amplitude` as further input channels.
    """

    def __init__(
        self,
        channels: int,
        samples: int,
        classes: int,
        *,
        widths: Sequence[int] = (32, 48, 64, 96),
        dilations: Sequence[int] = (2, 6),
        dropout: float = 0.0,
        compressed: bool = False,
    ) -> None:
        super().__init__()
        self.compressed = compressed
        self.stride = STEM_STRIDE * 2 ** (len(widths) - 1)
        self.encoder = CompactEncoder(2 * channels if compressed else channels, widths, dilations)
        decoder_widths = list(pairwise(reversed(widths)))
        # `lifts` are the 1×1 convolutions before each upsampling; `merges` follow the addition of the skip connection.
        self.lifts = nn.ModuleList(
            build_conv_norm(in_channels, 2 * out_channels, kernel_size=1)
            for in_channels, out_channels in decoder_widths
        )
        self.merges = nn.ModuleList(ResidualBlock(width, width, kernel_size=5) for _, width in decoder_widths)
        self.head = build_convolution(widths[0], STEM_STRIDE * classes, kernel_size=3)
        if dropout:
            residual_blocks = [module for module in self.modules() if isinstance(module, ResidualBlock)]
            for block in residual_blocks:
                block.first.append(nn.Dropout2d(dropout))

    def forward(self, x: Tensor) -> Tensor:
        sample_count = x.shape[-1]
        padding = -sample_count % max(self.stride, RMS_BLOCK_SAMPLES)
        x = normalise_local_rms(F.pad(x, (0, padding)))
        if self.compressed:
            x = torch.cat((x, compress_amplitude(x)), 1)
        *skip_maps, feature_map = self.encoder(x)
        for projection, block, skip_map in zip(self.lifts, self.merges, skip_maps[::-1], strict=True):
            feature_map = block(skip_map + _upsample_subpixel(projection(feature_map), 2))
        return _upsample_subpixel(self.head(feature_map), STEM_STRIDE)[:, :, 0, :sample_count]

"""A reference implementation of R-U-Net: float32, eager mode and torch's 1D layers.

The tests compare `RUNet` with it, and the benchmarks use it as their baseline. Both state dicts have the same order.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def _build_conv_norm(in_channels: int, out_channels: int, kernel_size: int = 3, stride: int = 1) -> list[nn.Module]:
    convolution = nn.Conv1d(in_channels, out_channels, kernel_size, stride, padding=kernel_size // 2, bias=False)
    return [convolution, nn.BatchNorm1d(out_channels)]


class ReferenceResidualBlock(nn.Module):
    """ResNet's basic block. Its stride is the ratio of `out_channels` to `in_channels`."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        stride = out_channels // in_channels
        self.main = nn.Sequential(
            *_build_conv_norm(in_channels, out_channels, stride=stride),
            nn.ReLU(inplace=True),
            *_build_conv_norm(out_channels, out_channels),
        )
        self.shortcut = nn.Sequential()
        if stride > 1:
            self.shortcut.extend(_build_conv_norm(in_channels, out_channels, kernel_size=1, stride=stride))

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.main(x) + self.shortcut(x), inplace=True)


class ReferenceRUNet(nn.Module):
    """Map windows [batch, 1, time] to logits [batch, `class_count`, time]."""

    def __init__(self, class_count: int) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            *_build_conv_norm(1, 64, kernel_size=7, stride=2),
            nn.ReLU(inplace=True),
            nn.MaxPool1d(kernel_size=3, stride=2, padding=1),
        )
        self.down = nn.ModuleList(
            nn.Sequential(ReferenceResidualBlock(in_channels, width), ReferenceResidualBlock(width, width))
            for in_channels, width in pairwise((64, 64, 128, 256, 512))
        )
        self.up = nn.ModuleList(
            nn.Sequential(
                *_build_conv_norm(3 * width, width),
                nn.ReLU(inplace=True),
                *_build_conv_norm(width, width),
                nn.ReLU(inplace=True),
            )
            for width in (256, 128, 64)
        )
        self.head = nn.Sequential(nn.Dropout(0.1), nn.Conv1d(64, class_count, kernel_size=1))

    def forward(self, x: Tensor) -> Tensor:
        feature_maps = [self.stem(x)]
        for stage in self.down:
            feature_maps.append(stage(feature_maps[-1]))
        decoded = feature_maps.pop()
        for block in self.up:
            skip_map = feature_maps.pop()
            decoded = F.interpolate(decoded, skip_map.shape[-1], mode="linear")
            decoded = block(torch.cat((decoded, skip_map), 1))
        return F.interpolate(self.head(decoded), x.shape[-1], mode="linear")

"""A small residual classifier designed for medts. It is the recommended first model for a new dataset."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from medts.models.convolution import ResidualBlock, build_conv_norm_relu, convert_to_image


class CompactClassifier(nn.Module):
    """Map windows [batch, channels, time] to logits [batch, classes], with one strided block per entry of `widths`.

    All channels are divided by the window's RMS, which preserves their relative amplitudes. The logarithm of that RMS
    is an additional input channel. `dropout` is the rate before the final linear layer.
    """

    def __init__(
        self, channels: int, samples: int, classes: int, *, widths: Sequence[int] = (48, 64, 96), dropout: float = 0.2
    ) -> None:
        super().__init__()
        self.stem = build_conv_norm_relu(channels + 1, widths[0], kernel_size=7, stride=2)
        self.blocks = nn.Sequential()
        for in_channels, out_channels in pairwise((widths[0], *widths)):
            self.blocks.append(ResidualBlock(in_channels, out_channels, kernel_size=5, stride=2))
        self.head = nn.Sequential(nn.Dropout(dropout), nn.Linear(2 * widths[-1], classes))

    def features(self, x: Tensor) -> Tensor:
        """Return the head's input for windows `x`: the mean and maximum over time, [batch, 2 × widths[-1]]."""
        x = x - x.mean(-1, keepdim=True)
        rms = (x.square().mean((1, 2), keepdim=True) + 1e-20).sqrt()
        x = torch.cat((x / rms, rms.log().expand(-1, -1, x.shape[-1])), 1)
        feature_map = self.blocks(self.stem(convert_to_image(x)))[:, :, 0]
        return torch.cat((feature_map.mean(-1), feature_map.amax(-1)), 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.features(x))

"""Embeddings that convert samples to tokens."""

import torch
from torch import Tensor, nn

from medts.models.baselines.blocks.config import EncoderConfig
from medts.models.dropout import Dropout


def add_positional_encoding(x: Tensor) -> Tensor:
    """Add fixed sinusoids to `x` [..., tokens, width].

    At token t, feature 2i receives sin(t / 10000^(2i / width)), and feature 2i + 1 the cosine of that angle.
    """
    token_count, width = x.shape[-2:]
    frequencies = 10000 ** (-torch.arange(0, width, 2, device=x.device) / width)
    angles = torch.arange(token_count, device=x.device)[:, None] * frequencies
    return x + torch.stack((angles.sin(), angles.cos()), -1).flatten(1)[:, :width]


def pad_edge(x: Tensor, padding: int, dim: int = -1) -> Tensor:
    """Extend axis `dim` of `x` with `padding` copies of its last element."""
    last_element = x.narrow(dim, -1, 1)
    return torch.cat([x] + [last_element] * padding, dim)


class TimeStepEmbedding(nn.Module):
    """Map [batch, channels, time] to one token per time step, by a convolution of size 3 with circular padding."""

    def __init__(self, config: EncoderConfig, channel_count: int, *, use_positions: bool = True) -> None:
        super().__init__()
        self.use_positions = use_positions
        self.project = nn.Conv1d(channel_count, config.width, 3, padding=1, padding_mode="circular", bias=False)
        nn.init.kaiming_normal_(self.project.weight)
        self.dropout = Dropout(config.dropout)

    def forward(self, x: Tensor) -> Tensor:
        tokens = self.project(x).mT.contiguous()
        if self.use_positions:
            tokens = add_positional_encoding(tokens)
        return self.dropout(tokens)


class PatchProjection(nn.Module):
    """Map [batch, channels, time] to one token per patch of all channels, after edge padding by `patch_size`."""

    def __init__(self, channel_count: int, sample_count: int, patch_size: int, width: int, *, bias: bool) -> None:
        super().__init__()
        self.patch_size = patch_size
        self.token_count = sample_count // patch_size + 1
        self.linear = nn.Linear(channel_count * patch_size, width, bias=bias)

    def forward(self, x: Tensor) -> Tensor:
        patches = pad_edge(x, self.patch_size).unfold(2, self.patch_size, self.patch_size)
        return self.linear(patches.transpose(1, 2).flatten(2))

"""Crossformer (Zhang and Yan 2023, "Crossformer: Transformer Utilizing Cross-Dimension Dependency for Multivariate
Time Series Forecasting"). Its tokens are [batch, channels, segments, width]."""

import math

import torch
from torch import Tensor, nn

from medts.models.baselines.blocks.attention import Attention
from medts.models.baselines.blocks.config import EncoderConfig, require_positive
from medts.models.baselines.blocks.embedding import add_positional_encoding, pad_edge
from medts.models.baselines.blocks.encoder import EncoderLayer, build_head


class RouterAttention(nn.Module):
    """Mix the channels of [batch × segments, channels, width] through one learned router token per segment.

    The router attends to the channels, and the channels then attend to the router.
    """

    def __init__(self, config: EncoderConfig, segment_count: int) -> None:
        super().__init__()
        self.routers = nn.Parameter(torch.randn(segment_count, 1, config.width))
        self.collect = Attention(config)
        self.distribute = Attention(config)

    def forward(self, x: Tensor) -> Tensor:
        batch_size = len(x) // len(self.routers)
        routers = self.routers.repeat(batch_size, 1, 1)
        return self.distribute(x, self.collect(routers, x))


class SegmentMerging(nn.Module):
    """Merge adjacent segments in pairs. If the segment count is odd, the last segment is paired with itself."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(2 * width)
        self.project = nn.Linear(2 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        segment_pairs = pad_edge(x, x.shape[2] % 2, dim=2).unflatten(2, (-1, 2)).flatten(3)
        return self.project(self.norm(segment_pairs))


class TwoStageLayer(nn.Module):
    """Attention over the segments of each channel, then over the channels of each segment."""

    def __init__(self, config: EncoderConfig, segment_count: int) -> None:
        super().__init__()
        self.over_time = EncoderLayer(config, Attention(config), hidden_dropout=False)
        self.over_channels = EncoderLayer(config, RouterAttention(config, segment_count), hidden_dropout=False)

    def forward(self, x: Tensor) -> Tensor:
        for layer in (self.over_time, self.over_channels):
            # Each layer mixes axis 2. The second transpose restores the order of the channel and segment axes.
            x = layer(x.flatten(0, 1)).view(x.shape).transpose(1, 2)
        return x


class Crossformer(nn.Module):
    """A stack of `TwoStageLayer` that halves the segment count between layers.

    As in the benchmark, a segment has a single router, so all channels receive the same message. The query and key
    projections of an attention over one token have a zero gradient. The head uses only the last scale, with no GELU.
    """

    def __init__(
        self,
        channels: int,
        samples: int,
        classes: int,
        *,
        width: int = 128,
        hidden: int = 256,
        layers: int = 6,
        heads: int = 8,
        dropout: float = 0.1,
        segment: int = 12,
    ) -> None:
        super().__init__()
        config = EncoderConfig(width, hidden, layers, dropout, heads)
        require_positive(segment=segment)
        self.segment_length = segment
        segment_count = math.ceil(samples / segment)
        self.embed = nn.Linear(segment, width, bias=False)
        self.position = nn.Parameter(torch.randn(channels, segment_count, width))
        self.encode = nn.Sequential(nn.LayerNorm(width), TwoStageLayer(config, segment_count))
        for _ in range(layers - 1):
            segment_count = math.ceil(segment_count / 2)
            self.encode.extend([SegmentMerging(width), TwoStageLayer(config, segment_count)])
        self.head = build_head(config, channels * segment_count, classes, gelu=False)

    def forward(self, x: Tensor) -> Tensor:
        segments = pad_edge(x, -x.shape[-1] % self.segment_length).unflatten(2, (-1, self.segment_length))
        tokens = add_positional_encoding(self.embed(segments)) + self.position
        return self.head(self.encode(tokens))

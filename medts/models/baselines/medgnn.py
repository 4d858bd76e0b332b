"""MedGNN (Fan et al. 2025, "Towards Multi-resolution Spatiotemporal Graph Learning for Medical Time Series
Classification")."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn

from medts.models.baselines.blocks.attention import StreamAttention
from medts.models.baselines.blocks.augmentation import TokenAugmentation
from medts.models.baselines.blocks.config import EncoderConfig, require_positive
from medts.models.baselines.blocks.embedding import PatchProjection
from medts.models.baselines.blocks.encoder import build_encoder
from medts.models.baselines.blocks.fourier import compute_irfft, compute_rfft


class FrequencyEmbedding(nn.Module):
    """Map [..., length] to [..., width] by a complex linear layer between their spectra, initialised as real."""

    def __init__(self, length: int, width: int) -> None:
        super().__init__()
        self.width = width
        self.real = nn.Linear(length // 2 + 1, width // 2 + 1)
        self.imaginary = nn.Linear(length // 2 + 1, width // 2 + 1)
        nn.init.zeros_(self.imaginary.weight)
        nn.init.zeros_(self.imaginary.bias)

    def forward(self, x: Tensor) -> Tensor:
        weight = torch.complex(self.real.weight, self.imaginary.weight)
        bias = torch.complex(self.real.bias, self.imaginary.bias)
        return compute_irfft(compute_rfft(x) @ weight.T + bias, self.width)


class NodeEmbedding(nn.Module):
    """A learned vector of length `node_size` per channel, plus a gated projection of that channel's token."""

    def __init__(self, channel_count: int, width: int, node_size: int) -> None:
        super().__init__()
        self.table = nn.Parameter(torch.randn(channel_count, node_size))
        self.gate = nn.Linear(width + node_size, 1)
        self.shift = nn.Linear(width, node_size)

    def forward(self, x: Tensor) -> Tensor:
        static_embedding = self.table.expand(len(x), -1, -1)
        gate = self.gate(torch.cat((x, static_embedding), -1)).tanh().relu()
        return static_embedding + gate * self.shift(x)


class GraphConvolution(nn.Module):
    """A two-hop convolution over a directed graph of the channels, which is inferred for each window."""

    def __init__(self, channel_count: int, width: int, node_size: int) -> None:
        super().__init__()
        self.sources = NodeEmbedding(channel_count, width, node_size)
        self.targets = NodeEmbedding(channel_count, width, node_size)
        self.out = nn.Linear(3 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        incoming_weights = (self.sources(x) @ self.targets(x).mT).relu().softmax(-1).mT
        one_hop = incoming_weights @ x
        two_hop = incoming_weights @ one_hop
        return self.out(torch.cat((x, one_hop, two_hop), -1)).relu()


class DifferenceEmbedding(nn.Module):
    """Downsample [batch, channels, time] by `resolution`, and embed the first differences.

    `forward` returns the downsampled signal [batch, steps, channels], that signal delayed by one step, and the tokens
    of their difference [batch, steps, width].
    """

    def __init__(self, channel_count: int, sample_count: int, resolution: int, width: int) -> None:
        super().__init__()
        self.coarsen = PatchProjection(channel_count, sample_count, resolution, channel_count, bias=True)
        self.embed = nn.Linear(channel_count, width)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        downsampled = self.coarsen(x)
        delayed = torch.cat((downsampled[:, :1], downsampled[:, :-1]), 1)
        return downsampled, delayed, self.embed(downsampled - delayed)


class BranchFusion(nn.Module):
    """Compute one token per channel: the frequency branch plus the difference branch with its differencing inverted."""

    def __init__(self, channel_count: int, step_count: int, width: int, augmentations: Sequence[str]) -> None:
        super().__init__()
        self.frequency = FrequencyEmbedding(step_count, width)
        self.augment = TokenAugmentation(augmentations)
        self.restore = nn.Linear(width, channel_count)
        self.embed = nn.Linear(step_count, width)

    def forward(self, downsampled: Tensor, delayed: Tensor, difference_tokens: Tensor) -> Tensor:
        frequency_tokens = self.augment(self.frequency(downsampled.mT))
        reconstructed = self.restore(difference_tokens) + delayed
        return frequency_tokens + self.embed(reconstructed.mT)


class MedGNN(nn.Module):
    """At each resolution: attention over differences in time, attention over channels, then a graph convolution.

    As in the authors' code, resolutions share their norms and feed-forward blocks but do not interact before the final
    mean, and neither encoder has a positional encoding or a final norm. The defaults are the authors' settings for
    APAVA, the only ones that they publish for a split by subject.
    """

    def __init__(
        self,
        channels: int,
        samples: int,
        classes: int,
        *,
        width: int = 256,
        hidden: int = 512,
        layers: int = 4,
        heads: int = 8,
        dropout: float = 0.1,
        resolutions: Sequence[int] = (2, 4, 6, 8),
        node_size: int = 10,
        augmentations: Sequence[str] = ("none", "drop 0.35"),
    ) -> None:
        super().__init__()
        config = EncoderConfig(width, hidden, layers, dropout, heads)
        require_positive(resolutions=resolutions, node_size=node_size)
        embeddings = [DifferenceEmbedding(channels, samples, resolution, width) for resolution in resolutions]
        self.step_counts = [embedding.coarsen.token_count for embedding in embeddings]
        self.differences = nn.ModuleList(embeddings)
        self.fusions = nn.ModuleList(
            BranchFusion(channels, step_count, width, augmentations) for step_count in self.step_counts
        )
        build_time_attention = partial(StreamAttention, stream_lengths=self.step_counts)
        build_channel_attention = partial(StreamAttention, stream_lengths=[channels] * len(resolutions))
        self.over_time = build_encoder(config, build_time_attention, final_norm=False)
        self.over_channels = build_encoder(config, build_channel_attention, final_norm=False)
        self.graphs = nn.ModuleList(GraphConvolution(channels, width, node_size) for _ in resolutions)
        self.head = nn.Linear(channels * width, classes)

    def forward(self, x: Tensor) -> Tensor:
        # Each of these sequences has one tensor per resolution.
        downsampled, delayed, difference_tokens = zip(*(embedding(x) for embedding in self.differences), strict=True)
        difference_tokens = self.over_time(torch.cat(difference_tokens, 1)).split(self.step_counts, 1)
        fusion_inputs = zip(downsampled, delayed, difference_tokens, strict=True)
        channel_tokens = [fusion(*inputs) for fusion, inputs in zip(self.fusions, fusion_inputs, strict=True)]
        node_features = self.over_channels(torch.cat(channel_tokens, 1)).chunk(len(self.graphs), 1)
        graph_outputs = [graph(features) for graph, features in zip(self.graphs, node_features, strict=True)]
        return self.head(torch.stack(graph_outputs).mean(0).flatten(1))

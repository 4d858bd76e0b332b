"""Medformer (Wang et al. 2024, "Medformer: A Multi-Granularity Patching Transformer for Medical Time-Series
Classification")."""

import math
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn

from medts.models.baselines.blocks.attention import Attention, StreamAttention
from medts.models.baselines.blocks.augmentation import TokenAugmentation
from medts.models.baselines.blocks.config import EncoderConfig, require_positive
from medts.models.baselines.blocks.embedding import PatchProjection, add_positional_encoding
from medts.models.baselines.blocks.encoder import build_encoder, build_head


def get_default_options(channel_count: int, sample_count: int) -> tuple[list[int], list[str]]:
    """Return the default `patches` and `augmentations` for windows of `channel_count` × `sample_count`.

    They are those of the benchmark's dataset with that shape. Other shapes use five patch sizes, each twice the last.
    """
    match channel_count, sample_count:
        case 16, 256:  # APAVA
            return [2] * 3 + [4] * 3 + [16] * 4 + [32] * 5, ["none", "drop 0.35"]
        case 19, 256:  # ADFTD
            return [2, 4, 8, 8] + [16] * 4 + [32] * 8, ["drop 0.5"]
        case 15, 300:  # PTB
            return [2, 4, 8, 8] + [16] * 3 + [32] * 5, ["none", "drop 0.5"]
        case 12, 250:  # PTB-XL
            return [2, 4, 8, 8] + [16] * 4 + [32] * 8, ["jitter 0.2", "scale 0.2", "drop 0.5"]
    min_patch_size = max(2, math.ceil(sample_count / 150))  # No stream is longer than the benchmark's longest.
    return [min_patch_size * 2**octave for octave in range(5)], ["none", "drop 0.35"]


class GranularityAttention(nn.Module):
    """Attention within each stream, then across the streams' routers. A router is the last token of its stream."""

    def __init__(self, config: EncoderConfig, stream_lengths: Sequence[int]) -> None:
        super().__init__()
        self.within = StreamAttention(config, stream_lengths)
        self.across = Attention(config)

    def forward(self, x: Tensor) -> Tensor:
        split_streams = [stream.split((stream.shape[1] - 1, 1), 1) for stream in self.within.attend_per_stream(x)]
        patch_tokens, routers = zip(*split_streams, strict=True)
        updated_routers = self.across(torch.cat(routers, 1)).split(1, 1)
        output_chunks = []
        for tokens, router in zip(patch_tokens, updated_routers, strict=True):
            output_chunks += [tokens, router]
        return torch.cat(output_chunks, 1)


class StreamEmbedding(nn.Module):
    """Map [batch, channels, time] to one stream of augmented tokens, with one token per `patch_size` samples."""

    def __init__(
        self, channel_count: int, sample_count: int, patch_size: int, width: int, augmentations: Sequence[str]
    ) -> None:
        super().__init__()
        self.project = PatchProjection(channel_count, sample_count, patch_size, width, bias=False)
        nn.init.kaiming_normal_(self.project.linear.weight)
        self.augment = TokenAugmentation(augmentations)
        self.marker = nn.Parameter(torch.randn(width))  # The granularity embedding, which identifies the stream.

    def forward(self, x: Tensor) -> Tensor:
        return add_positional_encoding(self.augment(self.project(x)) + self.marker)


class Medformer(nn.Module):
    """One token stream per entry of `patches`, including duplicates. Streams interact through one router token each.

    As in the benchmark, the router is the stream's last patch, which contains only padding if the patch size divides
    `samples`, and augmentation operates on tokens. The published scores also depend on weight averaging, which is a
    training option.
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
        patches: Sequence[int] | None = None,
        augmentations: Sequence[str] | None = None,
    ) -> None:
        super().__init__()
        config = EncoderConfig(width, hidden, layers, dropout, heads)
        default_patches, default_augmentations = get_default_options(channels, samples)
        patches = default_patches if patches is None else patches
        augmentations = default_augmentations if augmentations is None else augmentations
        require_positive(patches=patches)
        embeddings = [StreamEmbedding(channels, samples, patch_size, width, augmentations) for patch_size in patches]
        stream_lengths = [embedding.project.token_count for embedding in embeddings]
        self.streams = nn.ModuleList(embeddings)
        self.encode = build_encoder(config, partial(GranularityAttention, stream_lengths=stream_lengths))
        self.head = build_head(config, sum(stream_lengths), classes)

    def forward(self, x: Tensor) -> Tensor:
        tokens = torch.cat([embedding(x) for embedding in self.streams], 1)
        return self.head(self.encode(tokens))

"""Informer (Zhou et al. 2021, "Informer: Beyond Efficient Transformer for Long Sequence Time-Series Forecasting")."""

import math
from functools import partial

import torch
from torch import Tensor, nn

from medts.models.baselines.blocks.attention import AttentionProjections, compute_attention
from medts.models.baselines.blocks.config import EncoderConfig, require_positive
from medts.models.baselines.blocks.embedding import TimeStepEmbedding
from medts.models.baselines.blocks.encoder import build_encoder, build_head


class SparseAttention(AttentionProjections):
    """ProbSparse attention: only the `query_count` queries with the least uniform attention attend to the keys.

    The other queries output the mean of the values.
    """

    probes: Tensor  # [tokens, query_count]: indices of the keys that score each query in evaluation mode.

    def __init__(self, config: EncoderConfig, token_count: int, query_count: int) -> None:
        super().__init__(config)
        self.register_buffer("probes", torch.randint(token_count, (token_count, query_count)))

    @torch.no_grad()
    def select_queries(self, query: Tensor, key: Tensor) -> Tensor:
        """Score each `query` on a random subset of `key`, and return the top indices [batch, heads, query_count]."""
        token_count, query_count = self.probes.shape
        key_indices = torch.randint_like(self.probes, token_count) if self.training else self.probes
        query, key = query.transpose(1, 2), key.transpose(1, 2)  # Restore the memory order, with contiguous tokens.
        dot_products = torch.stack(
            [(query * key.index_select(1, indices)).sum(-1, dtype=torch.float32) for indices in key_indices.T]
        )
        sparsity_scores = dot_products.amax(0) - dot_products.sum(0) / token_count
        return sparsity_scores.mT.topk(query_count).indices

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.project_qkv(x, x)
        query_indices = self.select_queries(query, key)[..., None].expand(-1, -1, -1, query.shape[-1])
        mean_value = value.mean(2, keepdim=True).expand_as(value)
        attended = compute_attention(query.gather(2, query_indices), key, value)
        output = mean_value.scatter(2, query_indices, attended)
        return self.out(output.reshape(x.shape))  # The benchmark reshapes without transposing heads and tokens.


class Informer(nn.Module):
    """A Transformer in which `factor` × ⌈ln `samples`⌉ queries attend, selected by the same number of random keys.

    As in the benchmark, the attention output [heads, time, head_width] is reshaped to [time, width] without a
    transpose, which permutes heads and time steps, and there are no distilling convolutions. The benchmark also
    resamples the keys in evaluation mode. Here each layer uses saved key indices, so predictions are deterministic.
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
        factor: int = 1,
    ) -> None:
        super().__init__()
        config = EncoderConfig(width, hidden, layers, dropout, heads)
        require_positive(factor=factor)
        query_count = min(samples, max(1, factor * math.ceil(math.log(samples))))
        self.embed = TimeStepEmbedding(config, channels)
        self.encode = build_encoder(config, partial(SparseAttention, token_count=samples, query_count=query_count))
        self.head = build_head(config, samples, classes)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.encode(self.embed(x)))

"""Multi-head attention."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from medts.models.baselines.blocks.config import EncoderConfig
from medts.models.dropout import drop

MAX_CHUNK_WEIGHTS = 2**20
MAX_SAVED_WEIGHTS = 2**26
"""Attention weights that a layer saves for the backward pass, at nine bytes each. Above this, it recomputes them."""


def compute_attention(q: Tensor, k: Tensor, v: Tensor, dropout: float = 0.0) -> Tensor:
    """Return `dropout`(softmax(`q` `k`ᵀ / √head_width)) `v`. All tensors are [batch, heads, tokens, head_width].

    On a CPU, torch's fused kernel has no dropout and a slow backward pass in bfloat16. Those cases are computed
    explicitly, in chunks of windows or queries whose attention weights fit in the CPU cache.
    """
    if not (q.is_cpu and (dropout or (q.requires_grad and q.dtype == torch.bfloat16))):
        return F.scaled_dot_product_attention(q, k, v, dropout_p=dropout)
    q = q * q.shape[-1] ** -0.5
    weights_per_window = q.shape[1] * q.shape[2] * k.shape[2]
    windows_per_chunk = MAX_CHUNK_WEIGHTS // weights_per_window
    if windows_per_chunk and len(q) * weights_per_window <= MAX_SAVED_WEIGHTS:
        chunks = zip(*(tensor.split(windows_per_chunk) for tensor in (q, k, v)), strict=True)
        return torch.cat([_attend_chunk(q_chunk, k_chunk, v_chunk, dropout) for q_chunk, k_chunk, v_chunk in chunks])
    flattened_qkv = [tensor.flatten(0, 1).contiguous() for tensor in (q, k, v)]
    return _ChunkedAttention.apply(*flattened_qkv, dropout).unflatten(0, q.shape[:2])


def _attend_chunk(q: Tensor, k: Tensor, v: Tensor, dropout: float) -> Tensor:
    return drop((q @ k.mT).softmax(-1), dropout) @ v


def _iter_chunks(q: Tensor, k: Tensor) -> Iterator[tuple[slice, slice]]:
    """Slices of the heads and of their queries."""
    rows = max(1, MAX_CHUNK_WEIGHTS // k.shape[1])
    heads = max(1, rows // q.shape[1])
    for head, row in product(range(0, len(q), heads), range(0, q.shape[1], rows)):
        yield slice(head, head + heads), slice(row, row + rows)


class _ChunkedAttention(torch.autograd.Function):
    """`_attend_chunk` of [heads, tokens, size]. The backward pass computes the weights again, so memory stays linear.

    No chunk may leave anything behind, as a checkpoint of each would: glibc puts those small blocks where the weights
    were, and then takes fresh memory for the next chunk.
    """

    @staticmethod
    @torch.amp.custom_fwd(device_type="cpu")
    def forward(ctx: Any, q: Tensor, k: Tensor, v: Tensor, dropout: float) -> Tensor:
        ctx.save_for_backward(q, k, v)
        ctx.dropout, ctx.random_state = dropout, torch.get_rng_state()
        mixed = v.new_empty(*q.shape[:2], v.shape[2])
        for heads, rows in _iter_chunks(q, k):
            mixed[heads, rows] = _attend_chunk(q[heads, rows], k[heads], v[heads], dropout)
        return mixed

    @staticmethod
    @torch.amp.custom_bwd(device_type="cpu")
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        q, k, _ = inputs = [tensor.detach() for tensor in ctx.saved_tensors]
        totals = [torch.zeros_like(tensor, dtype=torch.promote_types(tensor.dtype, torch.float32)) for tensor in inputs]
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            torch.set_rng_state(ctx.random_state)
            for heads, rows in _iter_chunks(q, k):
                indices = [(heads, rows), (heads,), (heads,)]
                query, key, value = (
                    tensor[index].requires_grad_() for tensor, index in zip(inputs, indices, strict=True)
                )
                mixed = _attend_chunk(query, key, value, ctx.dropout)
                chunk_gradients = torch.autograd.grad(mixed, (query, key, value), gradient[heads, rows])
                for total, index, chunk_gradient in zip(totals, indices, chunk_gradients, strict=True):
                    total[index] += chunk_gradient
        return *totals, None


def split_heads(x: Tensor, head_count: int) -> Tensor:
    """Reshape `x` [batch, tokens, width] to [batch, `head_count`, tokens, head_width]."""
    return x.unflatten(-1, (head_count, -1)).transpose(1, 2)


class AttentionProjections(nn.Module):
    """The base class of token mixers that have query, key, value and output projections."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        self.config = config
        self.query = nn.Linear(config.width, config.width)
        self.key = nn.Linear(config.width, config.width)
        self.value = nn.Linear(config.width, config.width)
        self.out = nn.Linear(config.width, config.width)

    def project_qkv(self, x: Tensor, context: Tensor) -> list[Tensor]:
        """Return the queries of `x` and the keys and values of `context`, each [batch, heads, tokens, head_width]."""
        projections = self.query(x), self.key(context), self.value(context)
        return [split_heads(projection, self.config.heads) for projection in projections]


class Attention(AttentionProjections):
    """Cross-attention from `x` to `context`, or self-attention if `context` is None."""

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        query, key, value = self.project_qkv(x, x if context is None else context)
        dropout = self.config.dropout if self.training else 0.0
        return self.out(compute_attention(query, key, value, dropout).transpose(1, 2).flatten(2))


class StreamAttention(nn.Module):
    """Self-attention with separate weights within each of several concatenated token sequences, called streams."""

    def __init__(self, config: EncoderConfig, stream_lengths: Sequence[int]) -> None:
        super().__init__()
        self.stream_lengths = list(stream_lengths)
        self.streams = nn.ModuleList(Attention(config) for _ in stream_lengths)

    def attend_per_stream(self, x: Tensor) -> list[Tensor]:
        """Split `x` into its streams, and return the self-attention output of each."""
        stream_tokens = x.split(self.stream_lengths, 1)
        return [attention(tokens) for attention, tokens in zip(self.streams, stream_tokens, strict=True)]

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat(self.attend_per_stream(x), 1)

"""Test-time training (TTT) token mixers, which map [batch, tokens, width] to the same shape.

For each window, a mixer takes gradient steps on a linear map (the fast weights) to reconstruct `value - key` from
`key`. It then applies the updated map to the queries.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

NORM_EPS = 1e-6


def _standardise_features(x: Tensor) -> tuple[Tensor, Tensor]:
    """Return `x` standardised over its last axis, and the inverse standard deviation, in at least float32."""
    x = x.to(torch.promote_types(x.dtype, torch.float32))
    centred = x - x.mean(-1, keepdim=True)
    inverse_std = torch.rsqrt(centred.square().mean(-1, keepdim=True) + NORM_EPS)
    return centred * inverse_std, inverse_std


class TttMixer(nn.Module):
    """The mixers' base class: projections, initial fast weights, and the inner loss's layer norm and learning rate."""

    def __init__(self, width: int, head_count: int) -> None:
        super().__init__()
        self.head_count = head_count
        self.head_width = width // head_count
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.out = nn.Linear(width, width, bias=False)
        self.weight = nn.Parameter(0.02 * torch.randn(head_count, self.head_width, self.head_width))
        self.bias = nn.Parameter(torch.zeros(head_count, 1, self.head_width))
        self.norm_gain = nn.Parameter(torch.ones(head_count, 1, self.head_width))
        self.norm_bias = nn.Parameter(torch.zeros(head_count, 1, self.head_width))
        self.rate = nn.Linear(width, head_count)  # Outputs the logit of each head's inner learning rate.
        nn.init.normal_(self.rate.weight, std=0.02)
        nn.init.zeros_(self.rate.bias)

    def project_qkv(self, x: Tensor) -> tuple[Tensor, ...]:
        """Project `x` [batch, tokens, width] to queries, keys and values, each [batch, heads, tokens, head_width]."""
        qkv = self.qkv(x).unflatten(-1, (3, self.head_count, self.head_width))
        return qkv.permute(2, 0, 3, 1, 4).contiguous().unbind()

    def compute_inner_gradient(self, prediction: Tensor, target: Tensor) -> Tensor:
        """Return the closed-form gradient of ½‖LayerNorm(`prediction`) − `target`‖² with respect to `prediction`."""
        standardised, inverse_std = _standardise_features(prediction)
        # Backpropagate through the gain, then through the standardisation.
        error = (standardised * self.norm_gain + self.norm_bias - target) * self.norm_gain
        gradient = error - error.mean(-1, keepdim=True) - standardised * (error * standardised).mean(-1, keepdim=True)
        return (gradient * inverse_std).to(target.dtype)

    def compute_output(self, query: Tensor, prediction: Tensor) -> Tensor:
        """Return `query` + LayerNorm(`prediction`), with the heads concatenated to [batch, tokens, width]."""
        standardised, _ = _standardise_features(prediction)
        output = query + standardised * self.norm_gain + self.norm_bias
        return output.to(query.dtype).transpose(1, 2).flatten(2)


class Clsa(TttMixer):
    """Closed-loop self-alignment: one gradient step on the inner loss, summed over all tokens of a window."""

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.project_qkv(x)
        gradient = self.compute_inner_gradient(key @ self.weight + self.bias, value - key)
        learning_rate = (self.rate(x.mean(1)).sigmoid() / self.head_width)[..., None, None]
        weight = self.weight - learning_rate * (key.mT @ gradient)
        bias = self.bias - learning_rate * gradient.sum(2, keepdim=True)
        return self.out(self.compute_output(query, query @ weight + bias))


class VanillaTtt(TttMixer):
    """TTT-Linear (Sun et al. 2024, "Learning to (Learn at Test Time)"): causal updates in mini-batches of tokens."""

    MINI_BATCH_SIZE = 16

    def __init__(self, width: int, head_count: int) -> None:
        super().__init__(width, head_count)
        self.position_offset = nn.Parameter(torch.zeros(self.MINI_BATCH_SIZE))
        self.norm = nn.LayerNorm(width, eps=NORM_EPS)

    def apply_rotary_encoding(self, x: Tensor) -> Tensor:
        """Rotate adjacent feature pairs of `x` [batch, heads, tokens, head_width] by position in the mini-batch."""
        positions = torch.arange(x.shape[2], device=x.device) % self.MINI_BATCH_SIZE
        exponents = torch.arange(0, self.head_width, 2, device=x.device) / self.head_width
        angles = positions[:, None] / 10000**exponents
        even, odd = x[..., 0::2], x[..., 1::2]
        cos, sin = angles.cos(), angles.sin()
        return torch.stack((even * cos - odd * sin, even * sin + odd * cos), -1).flatten(-2).to(x.dtype)

    def forward(self, x: Tensor) -> Tensor:
        queries, keys, values = self.project_qkv(x)
        queries = self.apply_rotary_encoding(queries)
        keys = self.apply_rotary_encoding(keys)
        learning_rates = (self.rate(x).sigmoid() / self.head_width).mT[..., None]
        # Token i of a mini-batch, counted from 1, scales its accumulated gradient by 1 / i plus a learned offset.
        token_counts = torch.arange(1, self.MINI_BATCH_SIZE + 1, device=x.device)
        position_scales = F.relu(1 / token_counts + self.position_offset)[:, None]

        weight: Tensor = self.weight
        bias: Tensor = self.bias
        predictions = []
        mini_batches = [tensor.split(self.MINI_BATCH_SIZE, 2) for tensor in (queries, keys, values, learning_rates)]
        for query, key, value, learning_rate in zip(*mini_batches, strict=True):
            update = learning_rate * self.compute_inner_gradient(key @ weight + bias, value - key)
            scales = position_scales[: key.shape[2]]
            # The dual form applies each token's fast weights without materialising them. The 1 is the bias term.
            predictions.append(query @ weight + bias - scales * ((query @ key.mT + 1).tril() @ update))
            weight = weight - scales[-1] * (key.mT @ update)
            bias = bias - scales[-1] * update.sum(2, keepdim=True)
        return self.out(self.norm(self.compute_output(queries, torch.cat(predictions, 2))))

"""A reference implementation of MedTS-TTT: float32, eager mode and each step as its authors describe it.

The tests compare `MedTsTtt` with it, and the benchmarks use it as their baseline. Parameter names are those of the
authors' checkpoints.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

NORM_EPS = 1e-6
PATCH_SIZE = 8
MAX_TOKEN_COUNT = 256


class ReferenceClsa(nn.Module):
    """Closed-loop self-alignment: one gradient step on the fast weights `W` and `b` per window."""

    def __init__(self, width: int, head_count: int) -> None:
        super().__init__()
        self.head_count = head_count
        self.head_width = width // head_count
        self.q_proj = nn.Linear(width, width, bias=False)
        self.k_proj = nn.Linear(width, width, bias=False)
        self.v_proj = nn.Linear(width, width, bias=False)
        self.o_proj = nn.Linear(width, width, bias=False)
        self.W = nn.Parameter(0.02 * torch.randn(1, head_count, self.head_width, self.head_width))
        self.b = nn.Parameter(torch.zeros(1, head_count, 1, self.head_width))
        self.ln_b = nn.Parameter(torch.zeros(1, head_count, 1, self.head_width))
        self.ln_w = nn.Parameter(torch.ones(1, head_count, 1, self.head_width))
        self.lr_w = nn.Parameter(0.02 * torch.randn(head_count, width))
        self.lr_b = nn.Parameter(torch.zeros(head_count))

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = (
            projection(x).unflatten(-1, (self.head_count, -1)).transpose(1, 2)
            for projection in (self.q_proj, self.k_proj, self.v_proj)
        )
        # The gradient of ½‖LayerNorm(prediction) − (value − key)‖² with respect to `prediction`.
        prediction = key @ self.W + self.b
        std = (prediction.var(-1, keepdim=True, correction=0) + NORM_EPS).sqrt()
        standardised = (prediction - prediction.mean(-1, keepdim=True)) / std
        error = (self.ln_w * standardised + self.ln_b - (value - key)) * self.ln_w
        gradient = error - error.mean(-1, keepdim=True) - standardised * (error * standardised).mean(-1, keepdim=True)
        gradient = gradient / std

        learning_rate = (torch.sigmoid(F.linear(x.mean(1), self.lr_w, self.lr_b)) / self.head_width)[..., None, None]
        updated_weight = self.W - learning_rate * (key.mT @ gradient)
        prediction = query @ updated_weight + self.b - learning_rate * gradient.sum(2, keepdim=True)
        output = query + F.layer_norm(prediction, (self.head_width,), eps=NORM_EPS) * self.ln_w + self.ln_b
        return self.o_proj(output.transpose(1, 2).flatten(2))


class ReferenceGatedLayer(nn.Module):
    """One layer of the gated convolutional backbone, with CLSA as its mixer."""

    def __init__(self, width: int, head_count: int) -> None:
        super().__init__()
        self.norm = nn.RMSNorm(width, eps=NORM_EPS)
        self.norm_Gate = nn.RMSNorm(2 * width, eps=NORM_EPS)
        self.in_proj = nn.Linear(width, 4 * width, bias=False)
        self.out_proj = nn.Linear(2 * width, width, bias=False)
        self.conv = nn.Conv1d(2 * width, 2 * width, kernel_size=4, padding=3, groups=2 * width)
        self.ttt = ReferenceClsa(2 * width, head_count)

    def forward(self, x: Tensor) -> Tensor:
        hidden, gate = self.in_proj(self.norm(x)).chunk(2, -1)
        hidden = F.silu(self.conv(hidden.mT)[..., : x.shape[1]].mT)
        return x + self.out_proj(self.norm_Gate(F.silu(gate) * self.ttt(hidden)))


class ReferenceMedTsTtt(nn.Module):
    """Map windows [batch, channels, time] to logits [batch, classes]. The options are those of `MedTsTtt`."""

    def __init__(self, channels: int, classes: int, width: int = 128, layers: int = 6, heads: int = 8) -> None:
        super().__init__()
        self.temporal_conv = nn.Conv2d(1, width, (1, 25), padding=(0, 12))
        self.spatial_conv = nn.Conv2d(width, width, (channels, 1), bias=False)
        self.norm = nn.LayerNorm(width, eps=NORM_EPS)
        self.proj = nn.Conv1d(width, width, PATCH_SIZE, stride=PATCH_SIZE, bias=False)
        self.pos_embed = nn.Parameter(torch.zeros(1, MAX_TOKEN_COUNT, width))
        self.layers = nn.Sequential(*(ReferenceGatedLayer(width, heads) for _ in range(layers)))
        self.classification_head = nn.Linear(width, classes)

    def forward(self, x: Tensor) -> Tensor:
        x = (x - x.mean(-1, keepdim=True)) / (x.std(-1, keepdim=True) + NORM_EPS)
        x = F.pad(x, (0, -x.shape[-1] % PATCH_SIZE))
        x = self.spatial_conv(self.temporal_conv(x[:, None]))[:, :, 0]
        tokens = self.proj(F.gelu(self.norm(x.mT)).mT).mT
        encoded_tokens = self.layers(tokens + self.pos_embed[:, : tokens.shape[1]])
        return self.classification_head(encoded_tokens.mean(1))

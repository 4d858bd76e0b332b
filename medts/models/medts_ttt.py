"""MedTS-TTT ("MedTS-TTT: Test-Time Training for Medical Time Series Classification").

The default is the authors' released model, without its unused parameters and its limit of 256 tokens. The options
select the stem that the paper describes, and the paper's three ablations.
"""

import math
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from medts.errors import ConfigError
from medts.models.ttt import NORM_EPS, Clsa, VanillaTtt

TEMPORAL_KERNEL_SIZE = 25
MIXERS = {"clsa": Clsa, "vanilla": VanillaTtt, "none": nn.Identity}


class Tokenizer(nn.Module):
    """Map [batch, channels, time] to [batch, tokens, width]: a temporal and a spatial convolution, then patching.

    `use_paper_stem` inserts a GELU between the convolutions and removes the layer norm after them.
    """

    def __init__(
        self, channel_count: int, sample_count: int, width: int, patch_size: int, use_paper_stem: bool
    ) -> None:
        super().__init__()
        self.patch_size = patch_size
        self.use_paper_stem = use_paper_stem
        self.temporal = nn.Conv1d(1, width, TEMPORAL_KERNEL_SIZE, padding="same")
        init_bound = 1 / math.sqrt(128 * width)  # The authors allocate 128 channels, regardless of `channel_count`.
        self.spatial = nn.Parameter(torch.empty(width, width, channel_count).uniform_(-init_bound, init_bound))
        self.norm = nn.Identity() if use_paper_stem else nn.LayerNorm(width, eps=NORM_EPS)
        self.project = nn.Linear(patch_size * width, width, bias=False)
        self.position = nn.Parameter(torch.zeros(math.ceil(sample_count / patch_size), width))

    def apply_released_stem(self, x: Tensor) -> Tensor:
        """Map `x` to [batch, time, width] with one fused convolution, since no activation separates the two."""
        with torch.autocast(x.device.type, enabled=False):
            weight = torch.einsum("ofc,fk->ock", self.spatial, self.temporal.weight[:, 0])
            bias = self.spatial.sum(2) @ self.temporal.get_parameter("bias")
        image = x[:, :, None].contiguous(memory_format=torch.channels_last)
        return F.conv2d(image, weight[:, :, None], bias, padding=(0, TEMPORAL_KERNEL_SIZE // 2))[:, :, 0].mT

    def apply_paper_stem(self, x: Tensor) -> Tensor:
        """Map `x` to [batch, time, width] with the temporal convolution, a GELU and the spatial convolution."""
        padding = TEMPORAL_KERNEL_SIZE // 2
        x = F.pad(x, (padding, padding)).unfold(2, TEMPORAL_KERNEL_SIZE, 1).transpose(1, 2)
        x = F.gelu(F.linear(x, self.temporal.weight[:, 0], self.temporal.bias))  # [batch, time, channels, width]
        return F.linear(x.flatten(2), self.spatial.mT.flatten(1))

    def forward(self, x: Tensor) -> Tensor:
        x = (x - x.mean(-1, keepdim=True)) / (x.std(-1, keepdim=True) + NORM_EPS)
        x = F.pad(x, (0, -x.shape[-1] % self.patch_size))
        apply_stem = self.apply_paper_stem if self.use_paper_stem else self.apply_released_stem
        x = F.gelu(self.norm(apply_stem(x)))
        patches = x.unflatten(1, (-1, self.patch_size)).flatten(2)
        return self.project(patches) + self.position


class GatedLayer(nn.Module):
    """One layer of the gated convolutional backbone. `mixer` operates on 2 × `width` features."""

    KERNEL_SIZE = 4

    def __init__(self, width: int, mixer: nn.Module) -> None:
        super().__init__()
        self.norm = nn.RMSNorm(width, eps=NORM_EPS)
        self.expand = nn.Linear(width, 4 * width, bias=False)
        # `taps` and `tap_bias` are the weight and bias of the depthwise convolution.
        init_bound = 1 / math.sqrt(self.KERNEL_SIZE)
        self.taps = nn.Parameter(torch.empty(self.KERNEL_SIZE, 2 * width).uniform_(-init_bound, init_bound))
        self.tap_bias = nn.Parameter(torch.empty(2 * width).uniform_(-init_bound, init_bound))
        self.mixer = mixer
        self.gate_norm = nn.RMSNorm(2 * width, eps=NORM_EPS)
        self.reduce = nn.Linear(2 * width, width, bias=False)

    def convolve_tokens(self, x: Tensor) -> Tensor:
        """Apply the causal depthwise convolution to `x` [batch, tokens, features], preserving its memory layout."""
        image = F.pad(x, (0, 0, self.KERNEL_SIZE - 1, 0)).mT[:, :, None]
        return F.conv2d(image, self.taps.T[:, None, None], self.tap_bias, groups=image.shape[1])[:, :, 0].mT

    def forward(self, x: Tensor) -> Tensor:
        hidden, gate = self.expand(self.norm(x)).chunk(2, -1)
        hidden = self.mixer(F.silu(self.convolve_tokens(hidden)))
        return x + self.reduce(self.gate_norm((F.silu(gate) * hidden).to(x.dtype)))


class FeedForwardLayer(nn.Module):
    """One layer of the ablation without gating: `mixer`, then a Transformer's feed-forward block, both pre-norm."""

    def __init__(self, width: int, mixer: nn.Module) -> None:
        super().__init__()
        self.mix = nn.Sequential(nn.RMSNorm(width, eps=NORM_EPS), mixer)
        self.feed = nn.Sequential(
            nn.RMSNorm(width, eps=NORM_EPS), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.mix(x)
        return x + self.feed(x)


class MedTsTtt(nn.Module):
    """Map windows [batch, channels, time] to logits [batch, classes]. `docs/models.md` describes the options."""

    def __init__(
        self,
        channels: int,
        samples: int,
        classes: int,
        *,
        width: int = 128,
        layers: int = 6,
        heads: int = 8,
        patch: int = 8,
        mixer: Literal["clsa", "vanilla", "none"] = "clsa",
        gated: bool = True,
        stem: Literal["released", "paper"] = "released",
    ) -> None:
        super().__init__()
        layer_class = GatedLayer if gated else FeedForwardLayer
        mixer_width = 2 * width if gated else width
        if mixer_width % (2 * heads):
            raise ConfigError(
                f"width must be a multiple of {heads if gated else 2 * heads}, so that each of {heads} heads has an "
                f"even number of features, found {width}"
            )
        self.tokenizer = Tokenizer(channels, samples, width, patch, use_paper_stem=stem == "paper")
        self.layers = nn.Sequential(*(layer_class(width, MIXERS[mixer](mixer_width, heads)) for _ in range(layers)))
        self.head = nn.Linear(width, classes)

    def features(self, x: Tensor) -> Tensor:
        """Return the head's input for windows `x`: the mean over tokens, [batch, width]."""
        return self.layers(self.tokenizer(x)).mean(1)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.features(x))

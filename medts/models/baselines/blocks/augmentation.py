"""Medformer's augmentation, which operates on embedded tokens instead of the signal."""

import re
from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from medts.errors import ConfigError
from medts.models.dropout import drop


def jitter_tokens(x: Tensor, std: float) -> Tensor:
    """Add N(0, `std`²) noise to each element of `x`."""
    return x + std * torch.randn_like(x)


def scale_tokens(x: Tensor, std: float) -> Tensor:
    """Multiply each token of `x` by a factor sampled from N(1, `std`²)."""
    return x * (1 + std * torch.randn_like(x[..., :1]))


def _parse_augmentation(spec: str) -> Callable[[Tensor], Tensor]:
    """Return the transform for `spec`, such as "none", "drop 0.35" or "jitter 0.2"."""
    if spec == "none":
        return nn.Identity()
    if match := re.fullmatch(r"drop ?(0?\.\d+|0)", spec):
        return partial(drop, rate=float(match[1]))
    if match := re.fullmatch(r"(jitter|scale) ?(\d*\.?\d+)", spec):
        transform = jitter_tokens if match[1] == "jitter" else scale_tokens
        return partial(transform, std=float(match[2]))
    raise ConfigError(
        f"unknown augmentation {spec!r}; expected 'none', 'drop' with a rate below 1, or 'jitter' or 'scale' with a "
        "standard deviation, such as 'drop 0.35' or 'jitter 0.2'"
    )


class TokenAugmentation(nn.Module):
    """In training mode, sample one of the augmentations in `specs` per call, and apply it to the entire batch."""

    def __init__(self, specs: Sequence[str]) -> None:
        super().__init__()
        self.transforms = [_parse_augmentation(spec) for spec in specs or ["none"]]

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return x
        transform_index = torch.randint(len(self.transforms), (1,), device=x.device)
        if x.is_cpu:
            return self.transforms[int(transform_index)](x)
        # A CUDA graph cannot branch, so apply every transform and select one result.
        return torch.stack([transform(x) for transform in self.transforms]).index_select(0, transform_index)[0]

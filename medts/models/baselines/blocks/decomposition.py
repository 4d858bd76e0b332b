"""The encoder of Autoformer and FEDformer, whose layers use detrending instead of layer norm."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from medts.errors import ConfigError
from medts.models.baselines.blocks.config import EncoderConfig
from medts.models.baselines.blocks.encoder import build_feed_forward
from medts.models.dropout import Dropout


def remove_trend(x: Tensor, kernel_size: int) -> Tensor:
    """Subtract from `x` its moving average over `kernel_size` tokens, with edge padding at both ends."""
    left_padding = x[:, :1].expand(-1, kernel_size // 2, -1)
    right_padding = x[:, -1:].expand(-1, kernel_size // 2, -1)
    padded = torch.cat((left_padding, x, right_padding), 1)
    image = padded[:, None].permute(0, 3, 1, 2)  # Pooling is fastest in channels-last memory format.
    return x - F.avg_pool2d(image, (1, kernel_size), stride=1).squeeze(2).mT


class DecompositionLayer(nn.Module):
    """`mixer`, then a feed-forward block, each followed by a residual addition and `remove_trend`."""

    def __init__(self, config: EncoderConfig, mixer: nn.Module, kernel_size: int) -> None:
        super().__init__()
        self.mixer = mixer
        self.kernel_size = kernel_size
        self.dropout = Dropout(config.dropout)
        self.feed = build_feed_forward(config, bias=False)

    def forward(self, x: Tensor, *shared_modules: nn.Module) -> Tensor:
        x = remove_trend(x + self.dropout(self.mixer(x, *shared_modules)), self.kernel_size)
        return remove_trend(x + self.feed(x), self.kernel_size)


class DecompositionEncoder(nn.Module):
    """A stack of `DecompositionLayer` that discards the trends.

    `forward` passes `shared_modules` to every layer's mixer as arguments, so the state dict contains them only once.
    """

    def __init__(
        self, config: EncoderConfig, build_mixer: Callable[[EncoderConfig], nn.Module], moving_average: int
    ) -> None:
        super().__init__()
        if moving_average < 3 or moving_average % 2 == 0:
            raise ConfigError(f"moving_average must be odd and at least 3, found {moving_average}")
        self.layers = nn.ModuleList(
            DecompositionLayer(config, build_mixer(config), moving_average) for _ in range(config.layers)
        )
        self.norm = nn.LayerNorm(config.width)

    def forward(self, x: Tensor, *shared_modules: nn.Module) -> Tensor:
        x = x.to(self.norm.weight.dtype)  # Keep the residual path in full precision under autocast.
        for layer in self.layers:
            x = layer(x, *shared_modules)
        x = self.norm(x)
        return x - x.mean(1, keepdim=True)

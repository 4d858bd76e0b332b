"""A post-norm Transformer encoder with a configurable token mixer, and the benchmark's classification head."""

from collections.abc import Callable

from torch import Tensor, nn

from medts.models.baselines.blocks.config import EncoderConfig
from medts.models.dropout import Dropout


def build_feed_forward(config: EncoderConfig, *, bias: bool = True, hidden_dropout: bool = True) -> nn.Sequential:
    """Build a feed-forward block with the widths and dropout rate of `config`.

    `bias` applies to both linear layers. `hidden_dropout` enables the dropout between them.
    """
    return nn.Sequential(
        nn.Linear(config.width, config.hidden, bias=bias),
        nn.GELU(),
        Dropout(config.dropout if hidden_dropout else 0.0),
        nn.Linear(config.hidden, config.width, bias=bias),
        Dropout(config.dropout),
    )


class EncoderLayer(nn.Module):
    """`mixer`, then a feed-forward block, each followed by a residual addition and a layer norm."""

    def __init__(self, config: EncoderConfig, mixer: nn.Module, *, hidden_dropout: bool = True) -> None:
        super().__init__()
        self.mixer = mixer
        self.dropout = Dropout(config.dropout)
        self.mixer_norm = nn.LayerNorm(config.width)
        self.feed = build_feed_forward(config, hidden_dropout=hidden_dropout)
        self.feed_norm = nn.LayerNorm(config.width)

    def forward(self, x: Tensor) -> Tensor:
        x = self.mixer_norm(x + self.dropout(self.mixer(x)))
        return self.feed_norm(x + self.feed(x))


def build_encoder(
    config: EncoderConfig, build_mixer: Callable[[EncoderConfig], nn.Module], *, final_norm: bool = True
) -> nn.Sequential:
    """Stack `config.layers` layers, each with a new mixer from `build_mixer`, then a layer norm if `final_norm`."""
    encoder = nn.Sequential(*(EncoderLayer(config, build_mixer(config)) for _ in range(config.layers)))
    if final_norm:
        encoder.append(nn.LayerNorm(config.width))
    return encoder


def build_head(config: EncoderConfig, token_count: int, class_count: int, *, gelu: bool = True) -> nn.Sequential:
    """Build a linear head from `token_count` × `config.width` features to `class_count` logits, without pooling.

    It starts with a GELU if `gelu`.
    """
    return nn.Sequential(
        nn.GELU() if gelu else nn.Identity(),
        Dropout(config.dropout),
        nn.Flatten(),
        nn.Linear(token_count * config.width, class_count),
    )

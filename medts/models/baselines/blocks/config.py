"""The options that all baselines have in common, and their validation."""

from collections.abc import Sequence
from dataclasses import dataclass

from medts.errors import ConfigError


def require_positive(**options: int | Sequence[int]) -> None:
    """Raise `ConfigError` unless each of `options` is a positive integer or a non-empty sequence of them."""
    for name, value in options.items():
        if isinstance(value, Sequence):
            if min(value, default=0) < 1:
                raise ConfigError(f"{name} must list one or more numbers of at least 1, found {list(value)}")
        elif value < 1:
            raise ConfigError(f"{name} must be at least 1, found {value}")


@dataclass(frozen=True)
class EncoderConfig:
    """The hyperparameters of a baseline's encoder. The fields are named after the model options."""

    width: int  # Features per token.
    hidden: int  # Features inside the feed-forward block.
    layers: int
    dropout: float
    heads: int = 1

    def __post_init__(self) -> None:
        require_positive(width=self.width, hidden=self.hidden, layers=self.layers, heads=self.heads)
        if self.width % self.heads:
            raise ConfigError(f"width must be a multiple of heads, found {self.width} and {self.heads}")
        if not 0 <= self.dropout < 1:
            raise ConfigError(f"dropout must be at least 0 and below 1, found {self.dropout}")

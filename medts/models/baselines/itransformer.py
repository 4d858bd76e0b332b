"""iTransformer (Liu et al. 2024, "iTransformer: Inverted Transformers Are Effective for Time Series Forecasting")."""

from torch import Tensor, nn

from medts.models.baselines.blocks.attention import Attention
from medts.models.baselines.blocks.config import EncoderConfig
from medts.models.baselines.blocks.encoder import build_encoder, build_head
from medts.models.dropout import Dropout


class ITransformer(nn.Module):
    """Self-attention over one token per channel. With no positional encoding, only the head distinguishes channels."""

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
    ) -> None:
        super().__init__()
        config = EncoderConfig(width, hidden, layers, dropout, heads)
        self.embed = nn.Sequential(nn.Linear(samples, width), Dropout(dropout))
        self.encode = build_encoder(config, Attention)
        self.head = build_head(config, channels, classes)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.encode(self.embed(x)))

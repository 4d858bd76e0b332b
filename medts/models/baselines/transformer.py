"""Transformer (Vaswani et al. 2017, "Attention Is All You Need")."""

from torch import Tensor, nn

from medts.models.baselines.blocks.attention import Attention
from medts.models.baselines.blocks.config import EncoderConfig
from medts.models.baselines.blocks.embedding import TimeStepEmbedding
from medts.models.baselines.blocks.encoder import build_encoder, build_head


class Transformer(nn.Module):
    """Full self-attention over one token per time step. The embedding uses circular padding."""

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
        self.embed = TimeStepEmbedding(config, channels)
        self.encode = build_encoder(config, Attention)
        self.head = build_head(config, samples, classes)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.encode(self.embed(x)))

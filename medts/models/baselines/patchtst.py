"""PatchTST (Nie et al. 2023, "A Time Series is Worth 64 Words: Long-term Forecasting with Transformers")."""

from torch import Tensor, nn
from torch.nn import functional as F

from medts.models.baselines.blocks.attention import Attention
from medts.models.baselines.blocks.config import EncoderConfig, require_positive
from medts.models.baselines.blocks.embedding import add_positional_encoding, pad_edge
from medts.models.baselines.blocks.encoder import build_encoder, build_head
from medts.models.dropout import Dropout


class PatchTST(nn.Module):
    """One encoder, applied separately to the overlapping patches of each channel. Only the head combines channels.

    As in the benchmark, each channel is standardised a second time, the encoder has layer norms where the paper has
    batch norms, and the head has no GELU.
    """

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
        patch: int = 16,
        stride: int = 8,
    ) -> None:
        super().__init__()
        config = EncoderConfig(width, hidden, layers, dropout, heads)
        require_positive(patch=patch, stride=stride)
        self.patch_size = patch
        self.stride = stride
        self.padding = max(stride, patch - samples)
        patch_count = (samples + self.padding - patch) // stride + 1
        self.embed = nn.Linear(patch, width, bias=False)
        self.dropout = Dropout(dropout)
        self.encode = build_encoder(config, Attention)
        self.head = build_head(config, channels * patch_count, classes, gelu=False)

    def forward(self, x: Tensor) -> Tensor:
        x = F.layer_norm(x, x.shape[-1:])
        patches = pad_edge(x, self.padding).unfold(2, self.patch_size, self.stride)
        tokens = self.dropout(add_positional_encoding(self.embed(patches.flatten(0, 1))))
        return self.head(self.encode(tokens).unflatten(0, x.shape[:2]))

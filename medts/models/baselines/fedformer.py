"""FEDformer (Zhou et al. 2022, "FEDformer: Frequency Enhanced Decomposed Transformer for Long-term Series
Forecasting")."""

import torch
from torch import Tensor, nn

from medts.models.baselines.blocks.config import EncoderConfig, require_positive
from medts.models.baselines.blocks.decomposition import DecompositionEncoder
from medts.models.baselines.blocks.embedding import TimeStepEmbedding
from medts.models.baselines.blocks.encoder import build_head
from medts.models.baselines.blocks.fourier import compute_irfft, compute_rfft


class FourierFilter(nn.Module):
    """Filter [batch, width, time]: each head multiplies each of `mode_count` random bins by a complex matrix."""

    bins: Tensor

    def __init__(self, config: EncoderConfig, token_count: int, mode_count: int) -> None:
        super().__init__()
        self.head_count = config.heads
        head_width = config.width // config.heads
        random_bins = torch.randperm(max(1, token_count // 2))[:mode_count]
        self.register_buffer("bins", random_bins.sort().values)
        weight_shape = (config.heads, len(self.bins), head_width, head_width, 2)  # The last axis is (real, imaginary).
        self.weight = nn.Parameter(torch.rand(weight_shape) / config.width**2)

    def forward(self, x: Tensor) -> Tensor:
        selected_modes = compute_rfft(x).index_select(-1, self.bins).unflatten(1, (self.head_count, -1))
        filtered_modes = torch.einsum("bhim,hmio->bhom", selected_modes, torch.view_as_complex(self.weight))
        return compute_irfft(filtered_modes.flatten(1, 2), x.shape[-1])


class FourierMixer(nn.Module):
    """One layer's input and output projections for the `FourierFilter` that all layers share."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        self.query = nn.Linear(config.width, config.width)
        self.out = nn.Linear(config.width, config.width)

    def forward(self, x: Tensor, fourier_filter: FourierFilter) -> Tensor:
        filtered = fourier_filter(self.query(x).mT)
        return self.out(filtered.reshape(x.shape))  # The benchmark reshapes without transposing back.


class FEDformer(nn.Module):
    """Mix time steps through `modes` random frequency bins, and remove the trend after every block.

    As in the benchmark, the m-th selected bin is written to bin m instead of its original index, and all layers share
    one filter. The filter's output [width, time] is reshaped to [time, width] without a transpose, which permutes
    features and time steps. Unlike in the benchmark, the selected bins are saved with the weights.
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
        modes: int = 32,
        moving_average: int = 25,
    ) -> None:
        super().__init__()
        config = EncoderConfig(width, hidden, layers, dropout, heads)
        require_positive(modes=modes)
        self.embed = TimeStepEmbedding(config, channels)
        self.fourier = FourierFilter(config, samples, modes)
        self.encode = DecompositionEncoder(config, FourierMixer, moving_average)
        self.head = build_head(config, samples, classes)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.encode(self.embed(x), self.fourier))

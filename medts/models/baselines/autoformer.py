"""Autoformer (Wu et al. 2021, "Autoformer: Decomposition Transformers with Auto-Correlation for Long-Term Series
Forecasting")."""

import math
from functools import partial

import torch
from torch import Tensor, nn

from medts.models.baselines.blocks.attention import AttentionProjections
from medts.models.baselines.blocks.config import EncoderConfig, require_positive
from medts.models.baselines.blocks.decomposition import DecompositionEncoder
from medts.models.baselines.blocks.embedding import TimeStepEmbedding
from medts.models.baselines.blocks.encoder import build_head
from medts.models.baselines.blocks.fourier import compute_irfft, compute_rfft


class AutoCorrelation(AttentionProjections):
    """A weighted sum of the values, circularly shifted by the `lag_count` lags of highest query-key correlation."""

    def __init__(self, config: EncoderConfig, lag_count: int) -> None:
        super().__init__(config)
        self.lag_count = lag_count

    def forward(self, x: Tensor) -> Tensor:
        token_count = x.shape[1]
        query_spectrum = compute_rfft(self.query(x).mT)
        key_spectrum = compute_rfft(self.key(x).mT)
        value_spectrum = compute_rfft(self.value(x).mT)
        correlation = compute_irfft((query_spectrum * key_spectrum.conj()).mean(1), token_count)  # [batch, lags]
        lag_scores = correlation.mean(0).expand_as(correlation) if self.training else correlation
        top_lags = lag_scores.topk(self.lag_count).indices
        lag_weights = torch.zeros_like(correlation).scatter(1, top_lags, correlation.gather(1, top_lags).softmax(1))
        output_spectrum = value_spectrum * compute_rfft(lag_weights).conj()[:, None]
        return self.out(compute_irfft(output_spectrum, token_count).mT)


class Autoformer(nn.Module):
    """Mix time steps at the ⌊`factor` × ln `samples`⌋ most correlated lags, and remove the trend after every block.

    As in the benchmark, there is no positional encoding, and the correlation is unscaled and averaged over all
    features, so there are no heads. Training selects lags by the batch's mean correlation, and evaluation per window.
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
        dropout: float = 0.1,
        factor: int = 1,
        moving_average: int = 25,
    ) -> None:
        super().__init__()
        config = EncoderConfig(width, hidden, layers, dropout)
        require_positive(factor=factor)
        lag_count = min(samples, max(1, int(factor * math.log(samples))))
        self.embed = TimeStepEmbedding(config, channels, use_positions=False)
        self.encode = DecompositionEncoder(config, partial(AutoCorrelation, lag_count=lag_count), moving_average)
        self.head = build_head(config, samples, classes)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.encode(self.embed(x)))

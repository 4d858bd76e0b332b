"""Fixed weighted sums of a map's time steps, which a CPU takes in one pass, forwards or backwards."""

from typing import Any, NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional as F


def as_rows(image: Tensor) -> Tensor:
    """[batch, channels, 1, time] -> [batch × time, channels]. Free with channels last, as is the way back."""
    return image.permute(0, 2, 3, 1).flatten(0, 2)


def from_rows(rows: Tensor, batch: int) -> Tensor:
    return rows.view(batch, 1, -1, rows.shape[1]).permute(0, 3, 1, 2)


class _Sparse(NamedTuple):
    """A matrix in compressed rows. `embedding_bag` multiplies by it faster than `torch.sparse`, and in bfloat16 too."""

    columns: Tensor
    starts: Tensor
    values: Tensor

    @classmethod
    def of(cls, rows: Tensor, columns: Tensor, values: Tensor, height: int) -> Self:
        rows, order = rows.sort(stable=True)
        return cls(columns[order], torch.searchsorted(rows, torch.arange(height)), values[order])

    def times(self, rows: Tensor) -> Tensor:
        weights = self.values.to(rows.dtype)
        return F.embedding_bag(self.columns, rows.contiguous(), self.starts, mode="sum", per_sample_weights=weights)


class Taps(NamedTuple):
    """A sparse matrix to call on rows, with its transpose."""

    matrix: _Sparse
    transpose: _Sparse

    @classmethod
    def of(cls, steps: Tensor, weights: Tensor, batch: int, length: int) -> Self:
        """Sum these `steps` of each window with these `weights`, which both broadcast to [groups, sums, taps].

        The result's rows run over groups, then windows, then sums. Steps beyond a window's ends count as zero.
        """
        first_rows = length * torch.arange(batch)[:, None, None]
        steps, weights, first_rows = torch.broadcast_tensors(steps.unsqueeze(-3), weights.unsqueeze(-3), first_rows)
        used = (weights != 0) & (steps >= 0) & (steps < length)
        rows, taps = used.flatten(0, -2).nonzero().T
        columns, values = (tensor.flatten(0, -2)[rows, taps] for tensor in (first_rows + steps, weights))
        height = steps.shape[:-1].numel()
        return cls(_Sparse.of(rows, columns, values, height), _Sparse.of(columns, rows, values, batch * length))

    def transposed(self) -> "Taps":
        return Taps(self.transpose, self.matrix)

    def __call__(self, rows: Tensor) -> Tensor:
        return _Product.apply(rows, self)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, taps: Taps) -> Tensor:
        ctx.taps = taps
        return taps.matrix.times(rows.detach())

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.taps.transposed()(gradient), None

"""Dropout that is cheap on a CPU, where torch spends most of its time on drawing one random number per element."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

LEVELS = 2**16


def drop(x: Tensor, rate: float) -> Tensor:
    """Training-mode dropout. On a CPU one 64-bit draw decides four elements, so `rate` is rounded down to 1/65536."""
    if not x.is_cpu or torch.compiler.is_compiling():
        return F.dropout(x, rate)
    if not (dropped := int(rate * LEVELS)):
        return x
    bits = x.new_empty(-(-x.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
    in_the_layout_of_x = bits.view(torch.int16).as_strided(x.shape, torch.empty_like(x, device="meta").stride())
    keep_mask = in_the_layout_of_x >= dropped - LEVELS // 2
    return (x * keep_mask.view(torch.uint8)).mul_(LEVELS / (LEVELS - dropped))


class Dropout(nn.Dropout):
    def forward(self, x: Tensor) -> Tensor:
        return drop(x, self.p) if self.training else x

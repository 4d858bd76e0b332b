"""Moving averages of a network's weights, for teachers and for the saved model."""

from copy import deepcopy

import torch
from torch import Tensor, nn


def make_frozen_copy(network: nn.Module) -> nn.Module:
    """Return a deep copy of `network` in evaluation mode, with gradients disabled."""
    return deepcopy(network).requires_grad_(False).eval()


def _list_float_tensors(network: nn.Module) -> list[Tensor]:
    return [tensor for tensor in (*network.parameters(), *network.buffers()) if tensor.is_floating_point()]


class WeightAverage:
    """Maintains in `averaged_network` a moving average of the parameters and buffers of `source_network`.

    The tensor lists are cached, since traversing the modules costs as much as the update.
    """

    def __init__(self, averaged_network: nn.Module, source_network: nn.Module) -> None:
        self.averaged_tensors = _list_float_tensors(averaged_network)
        self.source_tensors = _list_float_tensors(source_network)

    @torch.no_grad()
    def update_weights(self, source_weight: float) -> None:
        """Interpolate each averaged tensor towards its source in place; a `source_weight` of 1 copies the source."""
        torch._foreach_lerp_(self.averaged_tensors, self.source_tensors, source_weight)

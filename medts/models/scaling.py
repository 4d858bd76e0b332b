"""Input z-scoring for networks that ignore amplitude, and access to the network inside that wrapper."""

import inspect
from collections.abc import Callable

import torch
from torch import Tensor, nn


def standardise_channels(x: Tensor) -> Tensor:
    """Z-score `x` [..., time] over time, with the population standard deviation. A constant channel becomes zero.

    The divisor has no epsilon, so the result does not depend on the unit of `x`.
    """
    x = x - x[..., :1]  # Subtracting only the mean would leave a rounding error in a constant channel.
    x = x - x.mean(-1, keepdim=True)
    std = x.square().mean(-1, keepdim=True).sqrt()
    return x / torch.where(std > 0, std, 1)


class StandardisedNetwork(nn.Module):
    """Apply `standardise_channels` to the input of `network`."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, x: Tensor) -> Tensor:
        return self.network(standardise_channels(x))


def is_network_class(candidate: object) -> bool:
    """Return whether `candidate` is a subclass of `nn.Module`."""
    return isinstance(candidate, type) and issubclass(candidate, nn.Module)


def unwrap_network(network: nn.Module) -> nn.Module:
    """Return `network` without its `StandardisedNetwork` wrapper, if it has one."""
    return network.network if isinstance(network, StandardisedNetwork) else network


def get_feature_extractor(network: nn.Module) -> Callable[[Tensor], Tensor] | None:
    """Return a function from windows to the input of the head of `network`, or None if it has no `features` method."""
    extract_features = getattr(unwrap_network(network), "features", None)
    if not inspect.ismethod(extract_features):
        return None
    if isinstance(network, StandardisedNetwork):
        return lambda x: extract_features(standardise_channels(x))
    return extract_features

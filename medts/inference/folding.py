"""Fold each batch norm into the preceding convolution, which saves a pass over each feature map."""

from copy import deepcopy

from torch import nn
from torch.nn.utils import fuse_conv_bn_eval


def fold_batch_norms(network: nn.Module) -> nn.Module:
    """Return a folded copy of `network`, which must be in evaluation mode. Outputs differ only by rounding."""
    network = deepcopy(network)
    for layers in [module for module in network.modules() if type(module) is nn.Sequential]:
        match list(layers):
            case [nn.Conv2d() as convolution, nn.BatchNorm2d(track_running_stats=True) as batch_norm, *_]:
                layers[0], layers[1] = fuse_conv_bn_eval(convolution, batch_norm), nn.Identity()
    return network

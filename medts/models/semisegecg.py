"""R-U-Net (Scharpf et al., "Decoder Design Matters for ECG Delineation") and the SemiSegECG networks that it extends.

An encoder maps [batch, channels, time] to a list of feature maps, the deepest last. A decoder maps that list to logits
at a reduced resolution. These networks interpolate to a target size, which shifts wave boundaries by an amount that
depends on the input length. Run them only at their training length.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from medts.models.convolution import (
    ResidualBlock,
    build_conv_norm_relu,
    build_convolution,
    convert_to_image,
    interpolate_time,
)
from medts.models.dropout import Dropout


class ResNet18(nn.Module):
    """The encoder of He et al. 2016, "Deep Residual Learning for Image Recognition", with 1D convolutions."""

    widths = (64, 128, 256, 512)

    def __init__(self, channel_count: int) -> None:
        super().__init__()
        self.stem = build_conv_norm_relu(channel_count, 64, kernel_size=7, stride=2)
        self.stem.append(nn.MaxPool2d(kernel_size=(1, 3), stride=(1, 2), padding=(0, 1)))
        self.stages = nn.ModuleList()
        for in_channels, out_channels in pairwise((64, *self.widths)):
            first_block = ResidualBlock(in_channels, out_channels, stride=out_channels // in_channels)
            self.stages.append(nn.Sequential(first_block, ResidualBlock(out_channels, out_channels)))
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                # Sampling directly into the channels-last weight takes ten times as long.
                contiguous_weight = nn.init.kaiming_normal_(torch.empty(layer.weight.shape), mode="fan_out")
                layer.weight.detach().copy_(contiguous_weight)

    def forward(self, x: Tensor) -> list[Tensor]:
        image = self.stem(convert_to_image(x))
        feature_maps = []
        for stage in self.stages:
            image = stage(image)
            feature_maps.append(image)
        return feature_maps


class VitTiny(nn.Module):
    """The encoder of Dosovitskiy et al. 2021, "An Image is Worth 16x16 Words", on patches of `PATCH_SIZE` samples."""

    widths = (192,)
    PATCH_SIZE = 25

    def __init__(self, channel_count: int, sample_count: int) -> None:
        super().__init__()
        width = self.widths[0]
        patch_width = channel_count * self.PATCH_SIZE
        patch_count = math.ceil(sample_count / self.PATCH_SIZE)
        self.embed = nn.Sequential(nn.LayerNorm(patch_width), nn.Linear(patch_width, width), nn.LayerNorm(width))
        self.class_token = nn.Parameter(torch.randn(1, 1, width))
        self.position = nn.Parameter(torch.randn(patch_count + 1, width))
        self.blocks = nn.Sequential()
        for _ in range(12):
            layer = nn.TransformerEncoderLayer(
                width,
                nhead=3,
                dim_feedforward=4 * width,
                dropout=0.0,
                activation="gelu",
                batch_first=True,
                norm_first=True,
            )
            self.blocks.append(layer)

    def forward(self, x: Tensor) -> list[Tensor]:
        x = F.pad(x, (0, -x.shape[-1] % self.PATCH_SIZE))
        patches = x.mT.unflatten(1, (-1, self.PATCH_SIZE)).flatten(2)
        tokens = torch.cat((self.class_token.expand(x.shape[0], -1, -1), self.embed(patches)), 1)
        patch_tokens = self.blocks(tokens + self.position)[:, 1:]
        return [convert_to_image(patch_tokens.mT)]


def _build_segmentation_head(width: int, class_count: int) -> nn.Sequential:
    return nn.Sequential(Dropout(0.1), build_convolution(width, class_count, kernel_size=1))


class FcnDecoder(nn.Module):
    """A fully convolutional decoder: one convolution per entry of `widths`, on the deepest feature map only."""

    def __init__(self, in_channels: int, widths: Sequence[int], class_count: int) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for input_width, output_width in pairwise((in_channels, *widths)):
            self.layers.append(build_conv_norm_relu(input_width, output_width, kernel_size=3))
        self.layers.append(_build_segmentation_head(widths[-1], class_count))

    def forward(self, feature_maps: list[Tensor]) -> Tensor:
        return self.layers(feature_maps[-1])


class UNetDecoder(nn.Module):
    """Upsample from the deepest feature map to the shallowest, concatenating each of them if `use_skips`."""

    def __init__(self, encoder_widths: Sequence[int], class_count: int, use_skips: bool) -> None:
        super().__init__()
        self.use_skips = use_skips
        self.steps = nn.ModuleList()
        for deeper_width, width in pairwise(reversed(encoder_widths)):
            in_channels = deeper_width + width if use_skips else deeper_width
            block = nn.Sequential(
                build_conv_norm_relu(in_channels, width, kernel_size=3),
                build_conv_norm_relu(width, width, kernel_size=3),
            )
            self.steps.append(block)
        self.classify = _build_segmentation_head(encoder_widths[0], class_count)

    def forward(self, feature_maps: list[Tensor]) -> Tensor:
        *skip_maps, x = feature_maps
        for block, skip_map in zip(self.steps, skip_maps[::-1], strict=True):
            x = interpolate_time(x, skip_map.shape[-1], self.training)
            if self.use_skips:
                x = torch.cat((x, skip_map), 1)
            x = block(x)
        return self.classify(x)


class EncoderDecoder(nn.Module):
    """Map windows [batch, channels, time] to float32 logits [batch, classes, time]."""

    def __init__(self, encoder: ResNet18 | VitTiny, decoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder
        self.decoder = decoder

    def forward(self, x: Tensor) -> Tensor:
        coarse_logits = self.decoder(self.encoder(x)).float().contiguous()
        return interpolate_time(coarse_logits, x.shape[-1], self.training)[:, :, 0]


class RUNet(EncoderDecoder):
    """ResNet-18 with a U-Net decoder. `skips=False` removes the skip connections."""

    def __init__(self, channels: int, samples: int, classes: int, *, skips: bool = True) -> None:
        super().__init__(ResNet18(channels), UNetDecoder(ResNet18.widths, classes, use_skips=skips))


class ResNet18Fcn(EncoderDecoder):
    """ResNet-18 with an FCN decoder."""

    def __init__(self, channels: int, samples: int, classes: int) -> None:
        super().__init__(ResNet18(channels), FcnDecoder(ResNet18.widths[-1], [128], classes))


class ResNet18WideFcn(EncoderDecoder):
    """ResNet-18 with an FCN decoder that has about as many parameters as the U-Net decoder.

    The paper specifies only that size. The two blocks of width 384 are an assumption.
    """

    def __init__(self, channels: int, samples: int, classes: int) -> None:
        super().__init__(ResNet18(channels), FcnDecoder(ResNet18.widths[-1], [384, 384], classes))


class VitTinyFcn(EncoderDecoder):
    """ViT-Tiny with an FCN decoder."""

    def __init__(self, channels: int, samples: int, classes: int) -> None:
        super().__init__(VitTiny(channels, samples), FcnDecoder(VitTiny.widths[-1], [128], classes))

"""VGG-16, ResNet-50 and DenseNet-121 for one input channel: a trunk, its mean, and one output."""

import torch
from torch import Tensor, nn


def _convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Conv2d:
    """Without a bias, which the batch norm after it would cancel."""
    return nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, bias=False)


def _activated(width: int) -> list[nn.Module]:
    return [nn.BatchNorm2d(width), nn.ReLU(inplace=True)]


def _stem() -> list[nn.Module]:
    return [_convolution(1, 64, 7, 2), *_activated(64), nn.MaxPool2d(3, 2, padding=1)]


def _classifier(trunk: list[nn.Module], width: int) -> nn.Sequential:
    network = nn.Sequential(*trunk, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 1))
    # With torch's default start, the signal dies out along VGG's thirteen layers.
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
    return network


def vgg16() -> nn.Sequential:
    """Simonyan and Zisserman's configuration D."""
    trunk: list[nn.Module] = []
    width = 1
    for outputs, depth in ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3)):
        for _ in range(depth):
            trunk += [nn.Conv2d(width, outputs, 3, padding=1), nn.ReLU(inplace=True)]
            width = outputs
        trunk.append(nn.MaxPool2d(2))
    return _classifier(trunk, width)


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, narrow: int, stride: int) -> None:
        super().__init__()
        outputs = 4 * narrow
        last_norm = nn.BatchNorm2d(outputs)
        nn.init.zeros_(last_norm.weight)  # each block starts as its shortcut, which trains sooner
        self.residual = nn.Sequential(
            _convolution(inputs, narrow, 1, stride),
            *_activated(narrow),
            _convolution(narrow, narrow, 3),
            *_activated(narrow),
            _convolution(narrow, outputs, 1),
            last_norm,
        )
        self.shortcut = nn.Sequential()
        if inputs != outputs:
            self.shortcut.extend(
                [_convolution(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs)]
            )

    def forward(self, features: Tensor) -> Tensor:
        return torch.relu(self.residual(features) + self.shortcut(features))


def resnet50() -> nn.Sequential:
    """He et al.'s original, which strides in a block's first convolution."""
    trunk, width = _stem(), 64
    for narrow, depth, stride in ((64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)):
        for index in range(depth):
            trunk.append(Bottleneck(width, narrow, 1 if index else stride))
            width = 4 * narrow
    return _classifier(trunk, width)


class DenseLayer(nn.Module):
    GROWTH = 32

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.new_features = nn.Sequential(
            *_activated(inputs),
            _convolution(inputs, 4 * self.GROWTH, 1),
            *_activated(4 * self.GROWTH),
            _convolution(4 * self.GROWTH, self.GROWTH, 3),
        )

    def forward(self, features: Tensor) -> Tensor:
        return torch.cat([features, self.new_features(features)], dim=1)


def densenet121() -> nn.Sequential:
    """Huang et al.'s DenseNet-BC with a growth rate of 32."""
    trunk, width = _stem(), 64
    for stage, depth in enumerate((6, 12, 24, 16)):
        if stage:
            trunk += [*_activated(width), _convolution(width, width // 2, 1), nn.AvgPool2d(2)]
            width //= 2
        for _ in range(depth):
            trunk.append(DenseLayer(width))
            width += DenseLayer.GROWTH
    return _classifier(trunk + _activated(width), width)

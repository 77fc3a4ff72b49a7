"""`scnn` and `mcnn` on the CPU, with their large layers run by the core."""

from typing import Any

import torch
from torch import Tensor, nn

from fastobs.nets.engine import Engine
from fastobs.nets.layers import Layers
from fastobs.nets.model import ScaledNetwork
from fastobs.nets.shallow import ShallowCnn


def _batch_norm(block: Any, sums: Tensor, squares: Tensor, count: int) -> Tensor:
    """(channels, 2): the scale and shift that a block's bias and batch norm come to.

    The sums are of the convolution's output without its bias, over `count` values a channel.
    """
    bias, norm = block[0].bias.detach(), block[1]
    if norm.training:
        mean = sums / count
        variance = (squares / count - mean.square()).clamp(min=0)
        with torch.no_grad():
            norm.running_mean.lerp_((mean + bias).float(), norm.momentum)
            norm.running_var.lerp_(variance.float() * (count / (count - 1)), norm.momentum)
            norm.num_batches_tracked += 1
    else:
        mean, variance = norm.running_mean.double() - bias, norm.running_var.double()
    scale = norm.weight * (variance + norm.eps).rsqrt()
    return torch.stack([scale, norm.bias - mean * scale], dim=1)


class FusedEngine(Engine):
    """The same model, gradients and Adam steps as `Engine`'s, to rounding, on the same module."""

    def __init__(self, network: ScaledNetwork, body: ShallowCnn) -> None:
        super().__init__(network)
        self.body, self.layers = body, Layers(body.slope)
        # The tensors left to torch are small, and its idle threads would spin on the core's cores.
        torch.set_num_threads(1)

    def forward(self, images: Tensor, optimizer: torch.optim.Adam | None = None) -> Tensor:
        body, layers = self.body, self.layers
        stack = layers.stack(self.network.scale(images).numpy())

        def values_in(features: Any, margin: int = 0) -> int:
            return len(images) * int(features.shape[2] - margin) * int(features.shape[3] - margin)

        # The first convolution's moments follow from the patches', with no pass over its output.
        convolution = body.first[0]
        assert isinstance(convolution, nn.Conv2d)
        taps = convolution.weight.flatten(1).double()
        sums, products = layers.patch_moments(stack)
        squares = (taps @ products * taps).sum(dim=1)
        affine = _batch_norm(body.first, taps @ sums, squares, values_in(stack, margin=1))
        filters = torch.cat([taps * affine[:, :1], affine[:, 1:]], dim=1)
        features = layers.first_block(stack, filters, body.dropout.p if body.training else 0)
        for block in body.later:
            features, moments = layers.convolve(features, block.get_parameter("0.weight"))
            affine = _batch_norm(block, moments[:, 0], moments[:, 1], values_in(features))
            features = layers.pool(features, affine)
        hidden = layers.dense(features, body.dense.weight, optimizer) + body.dense.bias
        logits: Tensor = body.head(hidden).flatten()
        return logits


def fastest_engine(network: ScaledNetwork) -> Engine:
    """Call it inside `torch_device`, which puts torch's thread count back."""
    if type(network.body) is ShallowCnn and network.mean.is_cpu:
        return FusedEngine(network, network.body)
    return Engine(network)

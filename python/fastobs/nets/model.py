"""A network with its input scaling, and its weights as NumPy arrays."""

import hashlib
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from fastobs.arrays import Array, Shape, format_shape
from fastobs.errors import InputError


class ScaledNetwork(nn.Module):
    """Maps unscaled images, with or without a channel axis, to logits of shape (count,)."""

    mean: Tensor
    sd: Tensor

    def __init__(self, body: nn.Module, shape: Shape, mean: float = 0.0, sd: float = 1.0) -> None:
        super().__init__()
        self.body, self.shape = body.float(), shape
        self.register_buffer("mean", torch.tensor(mean, dtype=torch.float32))
        self.register_buffer("sd", torch.tensor(sd, dtype=torch.float32))

    def scale(self, images: Tensor) -> Tensor:
        return (images.reshape(len(images), 1, *self.shape) - self.mean) / self.sd

    def forward(self, images: Tensor) -> Tensor:
        scaled = self.scale(images)
        try:
            logits: Tensor = self.body(scaled)
        except RuntimeError as error:  # how torch reports a wrong shape, or a lack of memory
            cause = str(error).partition("\n")[0]
            raise InputError(
                f"the network cannot take a batch of {format_shape(scaled.shape)} ({cause}); "
                "fit its layers to the images, or lower batch_size"
            ) from error
        if not isinstance(logits, Tensor) or logits.shape not in ((len(images),), (len(images), 1)):
            got = (
                format_shape(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
            )
            raise InputError(
                f"the network returned {got} for {len(images)} images; end it with one logit "
                "for each image"
            )
        return logits.flatten()


def as_arrays(tensors: Mapping[str, Tensor]) -> dict[str, Array]:
    """Copies on the host."""
    return {name: value.detach().to("cpu", copy=True).numpy() for name, value in tensors.items()}


def load_weights(network: nn.Module, weights: Mapping[str, Array]) -> None:
    expected = {name: tuple(value.shape) for name, value in network.state_dict().items()}
    found = {name: value.shape for name, value in weights.items()}
    if differing := sorted(expected.items() ^ found.items()):
        raise InputError(
            f"the saved weights do not fit this network, first at {differing[0][0]}; give a "
            "module with the layers that were trained"
        )
    network.load_state_dict({name: torch.as_tensor(value) for name, value in weights.items()})


def describe(module: nn.Module) -> str:
    """The class's name, and a hash of the layers and weights that tells modules apart."""
    digest = hashlib.sha256(repr(module).encode())
    for value in module.state_dict().values():
        if not nn.parameter.is_lazy(value):
            digest.update(value.float().cpu().numpy().tobytes())
    return f"{type(module).__name__} {digest.hexdigest()[:16]}"


def require_trainable(module: object) -> None:
    if not isinstance(module, nn.Module):
        raise InputError(f"expected an instance of torch.nn.Module, got {module!r:.60}")
    if not any(parameter.requires_grad for parameter in module.parameters()):
        raise InputError("the module has no trainable parameters; unfreeze some")

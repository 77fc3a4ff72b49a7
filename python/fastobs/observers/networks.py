"""Neural networks as observers. This module imports without torch; `nets` holds the rest."""

import copy
import math
from abc import abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from pydantic import Field, PrivateAttr, field_validator

from fastobs.arrays import Array, Shape, format_shape
from fastobs.compute import active_backend
from fastobs.errors import InputError, import_extra
from fastobs.images.sets import Images, as_pair
from fastobs.moments.training import Training
from fastobs.observers.base import Fitted, Observer

if TYPE_CHECKING:
    from torch import nn

    from fastobs.nets.dataset import PairDataset
    from fastobs.nets.model import ScaledNetwork


def _require_torch(purpose: str = "a network") -> None:
    import_extra("torch", "torch", purpose)


def torch_dataset(absent: Images, present: Images) -> "PairDataset":
    """A torch Dataset of (float32 image (1, *shape), label): absent ones, 0, then present, 1."""
    _require_torch("a torch Dataset")
    from fastobs.nets.dataset import PairDataset

    return PairDataset(*as_pair(absent, present))


class NetworkObserver(Observer):
    """A network trained on the cross-entropy; its score is the logit. A subclass gives `build`."""

    epochs: int = Field(100, ge=1, description="the most passes over the training images")
    patience: int = Field(
        5, ge=1, description="stop after this many epochs without a higher held-out AUC"
    )
    hold_out: float = Field(
        0.1,
        ge=0,
        le=0.5,
        description="the share held out when no validation set is given; 0 trains every epoch",
    )
    batch_size: int | None = Field(
        None, ge=4, description="by default a tenth of the images, from 16 to 128"
    )
    learning_rate: float = Field(1e-3, gt=0, description="Adam's step size")
    checkpoint: Path | None = Field(
        None, description="a file to write after each epoch, and to resume from"
    )

    # The shortest side that the layers take. None passes on images of any shape.
    least_side: ClassVar[int | None] = None
    _network: "ScaledNetwork | None" = PrivateAttr(default=None)

    @abstractmethod
    def build(self, shape: Shape) -> "nn.Module":
        """A new module from scaled images (count, 1, *shape) to one logit each."""

    def _input_shape(self, shape: Shape) -> Shape:
        if self.least_side is None:
            return shape
        if len(shape) == 1:
            if (side := math.isqrt(shape[0])) ** 2 != shape[0]:
                raise InputError(
                    f"{self.name} lays a view out as a square, and {shape[0]} channels make none; "
                    f"use a square number such as {max(side + 1, self.least_side) ** 2}"
                )
            shape = (side, side)
        if len(shape) != 2:
            raise InputError(
                f"{self.name} takes 2-D images, got {format_shape(shape)}; take one slice, or "
                "give your own module to the observer 'network'"
            )
        if min(shape) < (least := self.least_side):
            raise InputError(
                f"{self.name} needs at least {least} x {least} pixels, got {format_shape(shape)}; "
                f"use larger images, or a view of at least {least**2} channels"
            )
        return shape

    def recipe(self) -> dict[str, Any]:
        # Where a run kept its checkpoint is no part of the model.
        return {**super().recipe(), "checkpoint": None}

    def learn(self, training: Training) -> Fitted:
        shape = self._input_shape(training.image_shape)
        _require_torch()
        from fastobs.nets.training import Schedule, train_network

        schedule = Schedule(
            self.epochs, self.patience, self.batch_size, self.learning_rate, self.hold_out
        )
        # A run may resume with another limit, which changes none of the epochs before it.
        run = {**self.recipe(), "observer": self.name, "epochs": None, "patience": None}
        weights, details = train_network(
            self.build, shape, training, schedule, self.checkpoint, run
        )
        return Fitted(training.image_shape, {"weights": weights}, details)

    def restore(self, fitted: Fitted) -> Self:
        self._network = None
        return super().restore(fitted)

    @property
    def network(self) -> "ScaledNetwork":
        """The trained torch module, from unscaled images to logits; its layers are in `.body`."""
        if self._network is None:
            shape, weights = self.fitted.image_shape, self.fitted.state["weights"]
            _require_torch()
            from fastobs.nets.training import trained_network

            self._network = trained_network(self.build, self._input_shape(shape), weights)
        return self._network

    def score_block(self, block: Array) -> Array:
        network = self.network
        from fastobs.nets.training import score_block

        return score_block(network, block)


class _ShallowCnn(NetworkObserver):
    dropout: float = Field(
        0.75, ge=0, lt=1, description="the share dropped after the first block and the dense layer"
    )
    slope: float = Field(0.3, ge=0, le=1, description="of the leaky ReLU below zero")

    later_blocks: ClassVar[int]

    def build(self, shape: Shape) -> "nn.Module":
        from fastobs.nets.shallow import HIDDEN_UNITS, ShallowCnn, feature_count

        # The weights, Adam's two moments, and two best epochs; then every layer of a batch.
        weights = 5 * HIDDEN_UNITS * feature_count(shape, self.later_blocks)
        batch = (self.batch_size or 128) * math.prod(shape) * (32 + 28 * self.later_blocks)
        active_backend().require_memory(
            4 * (weights + batch),
            f"{self.name} on images of {format_shape(shape)}",
            "crop them, compress them with a view, or lower batch_size",
        )
        return ShallowCnn(shape, self.later_blocks, self.dropout, self.slope)


class SingleLayerCnn(_ShallowCnn):
    """Omer, Caucci and Kupinski's CNN with one convolutional block."""

    later_blocks, least_side = 0, 3


class MultiLayerCnn(_ShallowCnn):
    """Omer, Caucci and Kupinski's CNN with four convolutional blocks."""

    later_blocks, least_side = 3, 15


class _DeepCnn(NetworkObserver):
    learning_rate: float = Field(1e-4, gt=0, description="Adam's step size")

    least_side = 32
    trunk: ClassVar[str]

    def build(self, shape: Shape) -> "nn.Module":
        from fastobs.nets import trunks

        module: nn.Module = getattr(trunks, self.trunk)()
        return module


class Vgg16(_DeepCnn):
    """The trunk of VGG-16 with one output, trained from a random start."""

    trunk = "vgg16"


class ResNet50(_DeepCnn):
    """The trunk of ResNet-50 with one output, trained from a random start."""

    trunk = "resnet50"


class DenseNet121(_DeepCnn):
    """The trunk of DenseNet-121 with one output, trained from a random start."""

    trunk = "densenet121"


class OwnNetwork(NetworkObserver):
    """Your own torch module, from Python. A copy is trained, starting from its weights."""

    # In a saved model this is only the module's name and hash: a file holds no code.
    module: Any = Field(description="an nn.Module from (count, 1, *shape) to one logit each")

    _attached: Any = PrivateAttr(default=None)

    @field_validator("module")
    @classmethod
    def _check_module(cls, module: Any) -> Any:
        if not isinstance(module, str):
            _require_torch()
            from fastobs.nets.model import require_trainable

            require_trainable(module)
        return module

    def attach(self, module: "nn.Module") -> Self:
        """Give a loaded observer a module with the layers that were trained, for its weights."""
        self._attached, self._network = self._check_module(module), None
        _ = self.network  # a module that does not fit is refused now
        return self

    def recipe(self) -> dict[str, Any]:
        if isinstance(self.module, str):
            return super().recipe()
        from fastobs.nets.model import describe

        return {**super().recipe(), "module": describe(self.module)}

    def build(self, shape: Shape) -> "nn.Module":
        module = self.module if self._attached is None else self._attached
        if isinstance(module, str):
            raise InputError(
                f"the module {module!r:.60} is only a name, since files and commands hold no code; "
                "in Python, give module=YourModule(), or call .attach(YourModule()) after loading"
            )
        body: nn.Module = copy.deepcopy(module)
        return body

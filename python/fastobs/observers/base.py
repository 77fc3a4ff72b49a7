"""What every observer provides."""

import dataclasses
import io
from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import PrivateAttr

from fastobs.arrays import Array, Shape, format_shape
from fastobs.errors import InputError, located
from fastobs.files import PathLike, atomic_write
from fastobs.images.roi import Roi, crop
from fastobs.images.sets import Images, ImageSet, as_images, on_device
from fastobs.moments.summary import require_finite
from fastobs.moments.training import Training
from fastobs.observers.seen import SeenImages
from fastobs.progress import track
from fastobs.registry import OBSERVERS
from fastobs.settings import Settings


@dataclass(frozen=True)
class Fitted:
    """All that an observer learned, as plain data and NumPy arrays, so that it can be saved."""

    image_shape: Shape
    state: dict[str, Any]
    # For the user: the options that were chosen, how a solve was done. Plain data only.
    details: dict[str, Any] = field(default_factory=dict)
    # `fit` adds its own images to any others that `learn` used, and fills in the ROI.
    seen: SeenImages = field(default_factory=SeenImages)
    roi: Roi | None = None


class Observer(Settings):
    """A subclass declares its options as fields, and defines `learn` and `score_block`.

    One that knows its task defines `derive` in place of `learn`, and `needs_training` as False.
    """

    _fitted: Fitted | None = PrivateAttr(default=None)

    __eq__ = object.__eq__  # equal options do not make equal observers

    @property
    def name(self) -> str:
        """The name that `make_observer` knows it by."""
        return OBSERVERS.name_of(type(self)) or type(self).__name__

    @property
    def needs_training(self) -> bool:
        return True

    def learn(self, training: Training) -> Fitted:
        """Learn from checked images, on the active device."""
        if not self.needs_training:
            return self.derive()
        raise NotImplementedError(f"{type(self).__name__} does not define learn")

    def derive(self) -> Fitted:
        """Work out the observer from its options alone."""
        raise InputError(f"the observer {self.name} has not been trained; call fit first")

    @abstractmethod
    def score_block(self, block: Array) -> Array:
        """Score a block (count, pixels) on the active device; return (count,) on the host.

        An image with NaN or infinite pixels must not get a finite score.
        """

    @property
    def fitted(self) -> Fitted:
        if self._fitted is None:
            self._fitted = self.derive()
        return self._fitted

    def restore(self, fitted: Fitted) -> Self:
        """Take on what was learned. A subclass drops here whatever it built from the last fit."""
        self._fitted = fitted
        return self

    @property
    def details(self) -> dict[str, Any]:
        """The training sizes, the options that were chosen, and how."""
        return dict(self.fitted.details)

    def fit(
        self,
        absent: Images,
        present: Images,
        *,
        validation: tuple[Images, Images] | None = None,
        signal: ArrayLike | None = None,
        seed: int | None = None,
        device: str | None = None,
    ) -> Self:
        """Train on images of both classes, and return the observer.

        Open options are chosen on `validation`, an (absent, present) pair, or else on images held
        out of the training set. A known `signal` replaces the difference of the class means.
        """
        training = Training.of(absent, present, validation=validation, signal=signal, seed=seed)
        with on_device(device, training.absent.images, training.present.images):
            return self.fit_training(training)

    def fit_training(self, training: Training) -> Self:
        """`fit`, for a training set that several observers share."""
        roi = training.present.images.roi
        if not self.needs_training:
            # The images only tell it where to look.
            if roi or self._fitted is None or self._fitted.roi:
                self.restore(dataclasses.replace(self.learn(training), roi=roi))
            self.conform(training.absent.images)
            return self
        held_out = training.validation.samples if training.validation else []
        if held_out:
            taught = SeenImages.of(training.samples)
            for sample in held_out:
                taught.refuse_recipe(sample)
                taught.refuse_pixels(sample)
        fitted = self.learn(training)
        details = {
            "train_images": [len(sample) for sample in training.samples],
            "validation_images": [len(sample) for sample in held_out],
            "signal": "estimated" if training.signal is None else "given",
            **fitted.details,
        }
        seen = SeenImages.of(training.samples + held_out) + fitted.seen
        return self.restore(dataclasses.replace(fitted, details=details, seen=seen, roi=roi))

    def conform(self, images: ImageSet) -> ImageSet:
        """Cut the remembered ROI from whole images, and check the shape."""
        shape, roi = self.fitted.image_shape, self.fitted.roi
        if roi and images.image_shape != shape:
            corner = images.roi.corner if images.roi else 0
            with located("the observer's ROI"):
                images = crop(images, np.subtract(roi.center, corner).tolist(), roi.size)
        if images.image_shape != shape:
            raise InputError(
                f"the observer takes a stack of images of {format_shape(shape)}, got "
                f"{len(images):,} of {format_shape(images.image_shape)}; give it that shape"
            )
        return images

    def score_blocks(self, blocks: Iterable[Array], what: str = "images") -> Array:
        """Score an iterable of blocks, refusing NaN."""
        scores: list[Array] = []
        first = 0
        for block in blocks:
            scores.append(self.score_block(block))
            require_finite(scores[-1], block, first, what)
            first += len(block)
        return np.concatenate(scores, dtype=np.float64)

    def scores(self, images: Images, *, device: str | None = None) -> Array:
        """One float64 score for each image; higher means present."""
        source = as_images(images)
        with on_device(device, source), track("Scoring", None):
            return self.score_blocks(self.conform(source).blocks())

    def save(self, path: PathLike, *, force: bool = False) -> None:
        """Write the options, what was learned, and what it was learned from, as HDF5."""
        import h5py

        from fastobs.storage import write_contents

        if self.name == type(self).__name__ and self.name not in OBSERVERS:
            raise InputError(f"{self.name} could not be loaded again; give it an entry point first")
        fitted, buffer = self.fitted, io.BytesIO()
        contents = {
            **vars(fitted),
            "seen": vars(fitted.seen),
            "roi": fitted.roi and vars(fitted.roi),
        }
        with h5py.File(buffer, "w") as file:
            write_contents(
                file, "model", {"observer": self.name, "options": self.recipe(), **contents}
            )
            for name in ("template", "channels"):  # by name too, for other programs to read
                if name in fitted.state:
                    file[name] = fitted.state[name]
        with atomic_write(path, force=force) as partial:
            partial.write_bytes(buffer.getbuffer())

"""A training set: both classes, and the statistics that observers ask of them."""

import dataclasses
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastobs.arrays import Array, Shape, as_finite, format_shape
from fastobs.compute.draws import as_seed
from fastobs.errors import InputError
from fastobs.images.groups import groups_of
from fastobs.images.sets import Images, ImageSet, as_pair
from fastobs.moments.scatter import Moments, channel_moments, scatter_matrix, scatter_times
from fastobs.moments.summary import Sample


class ClassMoments(NamedTuple):
    """The moments of both classes."""

    absent: Moments
    present: Moments

    @property
    def difference(self) -> Array:
        return np.asarray(self.present.mean - self.absent.mean)

    @property
    def covariance(self) -> Array:
        """The mean of the two classes' covariances."""
        return np.asarray((self.absent.covariance + self.present.covariance) / 2)

    def merged(self, other: "ClassMoments") -> "ClassMoments":
        return ClassMoments(self.absent + other.absent, self.present + other.present)

    def through(self, matrix: Array) -> "ClassMoments":
        return ClassMoments(self.absent.through(matrix), self.present.through(matrix))


@dataclass(frozen=True)
class Training:
    """What an observer learns from. Several observers can share one, and with it each mean."""

    absent: Sample
    present: Sample
    seed: int
    signal: Array | None = None  # flat; stands in for the difference of the means
    validation: "Training | None" = None

    @classmethod
    def of(
        cls,
        absent: Images,
        present: Images,
        *,
        validation: tuple[Images, Images] | None = None,
        signal: ArrayLike | None = None,
        seed: int | None = None,
        role: str = "training",
    ) -> "Training":
        """Check users' input."""
        first, second = as_pair(absent, present, role)
        if len(first.image_shape) == 1 and not isinstance(absent, ImageSet):
            raise InputError(
                f"{role} images: expected a stack (count, rows, columns), got one image of "
                f"{len(first)} x {first.pixels}; if its rows are flattened images, reshape them"
            )
        seed, shape, held_out = as_seed(seed), first.image_shape, None
        if validation is not None:
            if not isinstance(validation, tuple | list) or len(validation) != 2:
                raise InputError("validation: expected a pair (absent, present)")
            held_out = cls.of(*validation, signal=None, seed=seed, role="validation")
            if held_out.image_shape != shape:
                raise InputError(
                    f"validation images are {format_shape(held_out.image_shape)} and training "
                    f"ones {format_shape(shape)}; crop them to one shape"
                )
        known = None if signal is None else as_finite(signal, "signal", shape).ravel()
        if known is not None and not known.any():
            raise InputError("signal: every pixel is 0; give the signal's image")
        return cls(
            Sample(first, f"absent {role} images"),
            Sample(second, f"present {role} images"),
            seed,
            known,
            held_out,
        )

    @property
    def samples(self) -> list[Sample]:
        return [self.absent, self.present]

    @property
    def image_shape(self) -> Shape:
        return self.absent.images.image_shape

    @property
    def pixels(self) -> int:
        return self.absent.images.pixels

    @property
    def count(self) -> int:
        """Images, of both classes."""
        return len(self.absent) + len(self.present)

    @property
    def difference(self) -> Array:
        """The known signal, else the difference of the class means; flat."""
        if self.signal is not None:
            return self.signal
        difference = self.present.summary.mean - self.absent.summary.mean
        if not difference.any():
            raise InputError(
                "the absent and present images have the same mean; check that they are not the "
                "same images, and that the ROI covers the signal"
            )
        return np.asarray(difference)

    @property
    def class_weights(self) -> list[float]:
        """What turns the classes' scatters into the mean of their covariances."""
        return [0.5 / (len(sample) - 1) for sample in self.samples]

    def cache(self) -> None:
        for sample in self.samples:
            sample.cache()

    def covariance(self, *, precise: bool = False) -> Array:
        """The mean of the two class covariances, on the device."""
        return scatter_matrix(self.samples, self.class_weights, precise=precise)

    def covariance_times(self, vectors: Array) -> Array:
        """vectors (k, pixels) times that matrix, without forming it."""
        absent, present = (scatter_times(sample, vectors) for sample in self.samples)
        return absent * self.class_weights[0] + present * self.class_weights[1]

    def channel_moments(self, channels: Array) -> ClassMoments:
        return ClassMoments(*(channel_moments(sample, channels) for sample in self.samples))

    def _fold_edges(self, fractions: Array) -> list[list[slice | Array]]:
        """For each class, its images between each two fractions of the set."""
        groups = groups_of(self.absent.images, self.present.images)
        if groups is None:
            edges = [np.floor(fractions * len(s) + 1e-9).astype(int) for s in self.samples]
            return [list(map(slice, row[:-1], row[1:])) for row in edges]
        # A group is placed by where it comes among its class's groups, and in one place for both.
        places: dict[object, float] = {}
        for labels in reversed(groups):
            names = list(dict.fromkeys(labels.tolist()))
            places |= {n: (i + 0.5) / len(names) for i, n in enumerate(names) if n not in places}
        folds = [
            np.searchsorted(fractions, [places[name] for name in labels.tolist()]) - 1
            for labels in groups
        ]
        return [[np.flatnonzero(row == i) for i in range(len(fractions) - 1)] for row in folds]

    def _parts(self, fractions: ArrayLike) -> list["Training"]:
        absent, present = (
            sample.split(row)
            for sample, row in zip(
                self.samples, self._fold_edges(np.asarray(fractions)), strict=True
            )
        )
        return [
            dataclasses.replace(self, absent=first, present=second, validation=None)
            for first, second in zip(absent, present, strict=True)
        ]

    @property
    def smaller_class(self) -> int:
        return min(len(self.absent), len(self.present))

    def folds(self, most: int) -> list["Training"]:
        """Up to `most` consecutive parts, each with two images of each class and whole groups."""
        for count in range(min(most, self.smaller_class // 2), 1, -1):
            parts = self._parts(np.linspace(0, 1, count + 1))
            if min(part.smaller_class for part in parts) >= 2:
                return parts
        return [self]

    def hold_out(self, fraction: float) -> tuple["Training", "Training"]:
        """Split off about the last `fraction` of each class, keeping groups whole."""
        share = max(fraction, 2 / self.smaller_class)
        for held in (share, 0.5):
            kept, rest = self._parts([0, max(0, 1 - held), 1])
            if min(kept.smaller_class, rest.smaller_class) >= 2:
                return kept, rest
        raise InputError(
            "choosing options on held-out images needs at least 4 images of each class, from at "
            f"least 2 scans, and there are {self.smaller_class}; set the open options"
        )

"""Where a study's images come from: a simulated task, or a user's files. Both are recipes."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from fastobs import roc
from fastobs.arrays import Array, Shape
from fastobs.errors import InputError
from fastobs.images.dataset import load_dataset
from fastobs.images.opening import open_images
from fastobs.images.roi import crop
from fastobs.images.sets import ImageSet, as_pair
from fastobs.images.simulated import simulate
from fastobs.moments.summary import Sample
from fastobs.observers.factory import make_observer
from fastobs.scans.victre import open_victre
from fastobs.settings import OneOrMore, Settings, digest_of
from fastobs.study.spec import MOST_PAIRS
from fastobs.study.splits import split_by_group
from fastobs.tasks.base import Task
from fastobs.tasks.loading import load_task, task_names
from fastobs.tasks.texture import TextureTask

Pair = tuple[ImageSet, ImageSet]


def derived_seed(seed: int, *purpose: object) -> int:
    """An independent seed for each purpose, short enough for JSON and spreadsheets."""
    return int(digest_of([seed, *purpose])[:12], 16)


class Split(NamedTuple):
    """One repeat's images, not yet read. A training size takes the first ones of `training`."""

    training: Pair
    validation: Pair
    test: Pair


class Source(ABC):
    name: str
    shape: Shape
    digest: str  # of all that decides the pixels
    task: Task | None = None

    @abstractmethod
    def split(self, seed: int, validation_pairs: int, test_pairs: int) -> Split: ...

    @abstractmethod
    def recipe(self) -> dict[str, Any]: ...

    def overlap(self, test_pairs: int) -> float:
        """The share of one repeat's variance that more repeats cannot average away."""
        return 0.0

    @cached_property
    def bound(self) -> tuple[str, float] | None:
        """The name and the AUC of the best observer that has a closed form."""
        with suppress(InputError):
            if isinstance(self.task, TextureTask):
                ideal: Any = make_observer("ideal", task=self.task)
                return "exact ideal", ideal.exact_auc
            if self.task and (snr2 := self.task.moments().snr2) > 0:
                return "exact Hotelling", roc.auc_from_snr(snr2**0.5)
        return None


class SimulatedSource(Source):
    """Every repeat draws fresh training, validation and test images."""

    task: Task

    def __init__(self, task: Task) -> None:
        self.task, self.name, self.shape, self.digest = task, task.name, task.shape, task.digest()

    def split(self, seed: int, validation_pairs: int, test_pairs: int) -> Split:
        parts = []
        for role, size in zip(Split._fields, (None, validation_pairs, test_pairs), strict=True):
            absent, present = simulate(self.task, MOST_PAIRS, derived_seed(seed, role))
            parts.append((absent[:size], present[:size]))
        return Split(*parts)

    def recipe(self) -> dict[str, Any]:
        return self.task.recipe()


@dataclass(frozen=True)
class Opened:
    absent: ImageSet
    present: ImageSet
    strata: Sequence[Array] | None = None  # for each class, each image's stratum


class ImageFiles(Settings):
    """An item of `tasks` that names a user's images."""

    name: str | None = None
    dataset: Path | None = None
    absent: Path | None = None
    present: Path | None = None
    victre: Path | None = None
    lesion: Literal["mass", "calcs"] = "mass"
    center: Annotated[tuple[int, ...], OneOrMore] | None = None
    size: Annotated[tuple[int, ...], OneOrMore] | None = None
    images_per_scan: int | None = Field(default=None, ge=1)

    @model_validator(mode="after")
    def _check_files(self) -> Self:
        ways = sum(map(bool, (self.dataset, self.victre, self.absent)))
        if bool(self.absent) != bool(self.present) or ways != 1:
            raise ValueError("give one of dataset, victre, or both absent and present")
        if self.victre and self.images_per_scan:
            raise ValueError("VICTRE's file names give the phantoms; leave out images_per_scan")
        return self

    def open(self) -> Opened:
        strata = None
        if self.absent and self.present:
            sets = open_images(self.absent), open_images(self.present)
        elif self.victre:
            found = open_victre(self.victre, self.lesion)
            sets, strata = (found.absent, found.present), found.strata
        else:
            sets = load_dataset(str(self.dataset))
        if self.images_per_scan:
            for images in sets:
                images.groups = np.arange(len(images)) // self.images_per_scan
        absent, present = (crop(images, self.center, self.size) for images in sets)
        return Opened(*as_pair(absent, present), strata)


_PATH_KEYS = ("dataset", "victre", "absent", "present")


class FileSource(Source):
    """Every repeat splits the same images anew. It holds paths, and opens them when asked."""

    def __init__(self, files: ImageFiles) -> None:
        self.files = files
        opened = self._opened
        self.name = files.name or Path(files.dataset or files.present or files.lesion).stem
        self.shape = opened.absent.image_shape
        self.pairs = min(len(opened.absent), len(opened.present))
        # The pixels themselves are hashed, as a file can change and keep its name, size and date.
        contents = [
            [Sample(images, f"images of {self.name}").summary.fingerprints, images.groups]
            for images in (opened.absent, opened.present)
        ]
        self.digest = digest_of([self.shape, contents, opened.strata])

    @cached_property
    def _opened(self) -> Opened:
        return self.files.open()

    def __getstate__(self) -> dict[str, Any]:
        """A worker opens the files itself."""
        return {name: value for name, value in vars(self).items() if name != "_opened"}

    def split(self, seed: int, validation_pairs: int, test_pairs: int) -> Split:
        opened = self._opened
        sets = opened.absent, opened.present
        # Without groups, image i of each class goes to one side: the two may share a background.
        groups = [np.arange(len(s)) if s.groups is None else s.groups for s in sets]
        test, validation, training = (
            (sets[0][absent], sets[1][present])
            for absent, present in split_by_group(
                groups, opened.strata, (test_pairs, validation_pairs), seed
            )
        )
        if min(map(len, test)) < test_pairs or min(map(len, validation)) < validation_pairs:
            raise InputError(
                f"{self.name} has {self.pairs:,} pairs, too few to hold out {test_pairs:,} for "
                f"testing and {validation_pairs:,} for validation; lower test_pairs"
            )
        return Split(training, validation, test)

    def recipe(self) -> dict[str, Any]:
        return {**self.files.recipe(), "pixels_sha256": self.digest}

    def overlap(self, test_pairs: int) -> float:
        """Nadeau and Bengio's correction for test sets that are drawn from the same images."""
        return test_pairs / max(self.pairs - test_pairs, 1)


def load_source(item: Any, changes: Mapping[str, Any], folder: Path) -> Source:
    """An item of `tasks`, with one point of the sweep applied."""
    if isinstance(item, Mapping) and item.keys() & _PATH_KEYS:
        options = {**item, **changes}
        options |= {key: folder / str(options[key]) for key in _PATH_KEYS if key in options}
        return FileSource(ImageFiles(**options))
    if isinstance(item, Mapping):
        item = {"name": item.get("base", "custom"), **item}
    elif isinstance(item, str | Path) and item not in task_names() and Path(item).suffix:
        item = folder / item
    return SimulatedSource(load_task(item, changes))

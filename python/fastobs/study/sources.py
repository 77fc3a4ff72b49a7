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
from fastobs.arrays import LABELS, Array, Shape
from fastobs.errors import InputError
from fastobs.images.dataset import load_dataset
from fastobs.images.groups import groups_of
from fastobs.images.opening import open_images
from fastobs.images.roi import crop
from fastobs.images.sets import ImageSet, as_pair
from fastobs.images.simulated import simulate
from fastobs.images.victre import open_victre
from fastobs.moments.summary import Sample
from fastobs.named import from_folder
from fastobs.observers.factory import make_observer
from fastobs.readers.stored import ReadOptions
from fastobs.settings import OneOrMore, Settings, digest_of
from fastobs.study.spec import MOST_PAIRS
from fastobs.study.splits import split_by_group
from fastobs.tasks.base import Task
from fastobs.tasks.loading import load_task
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
    """It pickles without its private attributes, so a worker gets names and opens them itself."""

    name: str
    shape: Shape
    digest: str  # of all that decides the pixels
    pairs: int | None  # how many there are, unless they are endless

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def _confirm(self, digest: str) -> None:
        if vars(self).setdefault("digest", digest) != digest:
            raise InputError(
                f"the files of {self.name} differ on a worker, or have changed since the study "
                "began; make them the same everywhere, and run it again"
            )

    @property
    def task(self) -> Task | None:
        return None

    @abstractmethod
    def _deal(self, seed: int, validation_pairs: int, test_pairs: int) -> Split:
        """A part may come out short."""

    def split(self, seed: int, validation_pairs: int, test_pairs: int) -> Split:
        split = self._deal(seed, validation_pairs, test_pairs)
        validation, test = (min(map(len, pair)) for pair in (split.validation, split.test))
        if validation < validation_pairs or test < test_pairs:
            raise InputError(
                f"{self.name} has {self.pairs:,} pairs, too few to hold out {test_pairs:,} for "
                f"testing and {validation_pairs:,} for validation; lower test_pairs"
            )
        return split

    @abstractmethod
    def recipe(self) -> dict[str, Any]: ...

    def overlap(self, test_pairs: int) -> float:
        """Nadeau and Bengio's term for test sets that are all drawn from the same images."""
        return test_pairs / max(self.pairs - test_pairs, 1) if self.pairs else 0.0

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
    """Every repeat draws fresh images; a user's own backgrounds are dealt out anew."""

    def __init__(self, item: Any, changes: Mapping[str, Any]) -> None:
        self.item, self.changes = item, changes
        self.name, self.shape, self.pairs = self.task.name, self.task.shape, self.task.finite_pairs

    @cached_property
    def _task(self) -> Task:
        task = load_task(self.item, self.changes)
        self._confirm(task.digest())
        return task

    @property
    def task(self) -> Task:
        return self._task

    def _deal(self, seed: int, validation_pairs: int, test_pairs: int) -> Split:
        task, sizes = self.task, [MOST_PAIRS, validation_pairs, test_pairs]
        seeds = [derived_seed(seed, role) for role in Split._fields]
        if self.pairs is not None:
            task, shares = task.dealt(seed, sizes[1:])
            seeds, sizes = [1, 2, 3], list(map(min, shares, sizes))
        pairs = (simulate(task, MOST_PAIRS, each) for each in seeds)
        return Split(*((a[:size], p[:size]) for (a, p), size in zip(pairs, sizes, strict=True)))

    def recipe(self) -> dict[str, Any]:
        return self.task.recipe()


@dataclass(frozen=True)
class Opened:
    absent: ImageSet
    present: ImageSet
    strata: Sequence[Array] | None = None  # for each class, each image's stratum


def _number_groups(absent: ImageSet, present: ImageSet) -> None:
    """Number groups as they first come, since their labels can depend on where the files lie."""
    if not (groups := groups_of(absent, present)):
        return
    numbers: dict[object, int] = {}
    for images, labels in zip((absent, present), groups, strict=True):
        images.groups = np.array([numbers.setdefault(key, len(numbers)) for key in labels.tolist()])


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
    read: ReadOptions = Field(default_factory=ReadOptions)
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
            read = self.read.options()
            sets = open_images(self.absent, **read), open_images(self.present, **read)
        elif self.victre:
            found = open_victre(self.victre, self.lesion)
            sets, strata = (found.absent, found.present), found.strata
        else:
            sets = load_dataset(str(self.dataset))
        if self.images_per_scan:
            for images in sets:
                images.groups = np.arange(len(images)) // self.images_per_scan
        _number_groups(*sets)
        absent, present = (crop(images, self.center, self.size) for images in sets)
        return Opened(*as_pair(absent, present), strata)


_PATH_KEYS = ("dataset", "victre", "absent", "present")


class FileSource(Source):
    """Every repeat splits the same images anew."""

    def __init__(self, files: ImageFiles) -> None:
        self.files = files
        self.name = files.name or Path(files.dataset or files.present or files.lesion).stem
        self.shape = self._opened.absent.image_shape
        self.pairs = min(len(self._opened.absent), len(self._opened.present))

    @cached_property
    def _opened(self) -> Opened:
        opened = self.files.open()
        # The pixels themselves are hashed, as a file can change and keep its name, size and date.
        contents = [
            [Sample(images, f"{label} images of {self.name}").summary.fingerprints, images.groups]
            for label, images in zip(LABELS, (opened.absent, opened.present), strict=True)
        ]
        self._confirm(digest_of([opened.absent.image_shape, contents, opened.strata]))
        return opened

    def _deal(self, seed: int, validation_pairs: int, test_pairs: int) -> Split:
        sets = self._opened.absent, self._opened.present
        # Without groups, image i of each class goes to one side: the two may share a background.
        groups = [np.arange(len(s)) if s.groups is None else s.groups for s in sets]
        parts = split_by_group(groups, self._opened.strata, (test_pairs, validation_pairs), seed)
        return Split(*((sets[0][absent], sets[1][present]) for absent, present in parts[::-1]))

    def recipe(self) -> dict[str, Any]:
        return {**self.files.recipe(), "digest": self.digest}


def load_source(item: Any, changes: Mapping[str, Any], folder: Path) -> Source:
    """An item of `tasks`, with one point of the sweep applied."""
    if isinstance(item, Mapping) and item.keys() & _PATH_KEYS:
        options = {**item, **changes}
        for key in options.keys() & _PATH_KEYS:
            options[key] = folder / Path(str(options[key])).expanduser()
        return FileSource(ImageFiles(**options))
    if isinstance(item, Mapping):
        item = {"name": item.get("base", "custom"), **item}
    item = str(item) if isinstance(item, Path) else item
    return SimulatedSource(from_folder(item, folder), from_folder(changes, folder))

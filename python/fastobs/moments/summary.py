"""One pass over a set: its mean, its fingerprints, and the check for NaN."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fastobs.arrays import Array, to_host
from fastobs.compute import active_backend
from fastobs.errors import InputError
from fastobs.images.sets import ImageSet
from fastobs.progress import track


def require_finite(results: Array, block: Array, first: int | range | Array, what: str) -> None:
    """Refuse results that are not finite. `first` is the block's first index, or all of them."""
    if np.isfinite(results).all():
        return
    bad = np.flatnonzero(~np.isfinite(to_host(block)).all(axis=1))
    if bad.size:
        index = first + bad[0] if isinstance(first, int) else first[bad[0]]
        raise InputError(
            f"{what}: image {index} (counted from 0) has NaN or infinite pixels; "
            "remove it or crop them away"
        )
    raise InputError(f"{what}: the pixel values overflow; scale them down or use float64")


@dataclass(frozen=True)
class Summary:
    total: Array  # of the images, flat
    fingerprints: Array

    @property
    def count(self) -> int:
        return len(self.fingerprints)

    @property
    def mean(self) -> Array:
        return self.total / self.count

    def __add__(self, other: "Summary") -> "Summary":
        fingerprints = np.concatenate([self.fingerprints, other.fingerprints])
        return Summary(self.total + other.total, fingerprints)


class Sample:
    """One class's images. Whichever pass comes first also checks and summarizes them."""

    def __init__(self, images: ImageSet, what: str = "images", summary: Summary | None = None):
        self.images, self.what, self.known_summary = images, what, summary
        self._numbers: range | Array = range(len(images))  # each image's index in the user's set
        self._parts: list[Sample] = []

    def split(self, selections: list[slice | Array]) -> list["Sample"]:
        """Divide all the images into parts. Passes over those then summarize the whole too."""
        self._parts = [Sample(self.images[which], self.what) for which in selections]
        for part, which in zip(self._parts, selections, strict=True):
            numbers = self._numbers
            part._numbers = numbers[which] if isinstance(which, slice) else np.take(numbers, which)
        return self._parts

    def __len__(self) -> int:
        return len(self.images)

    def blocks(self, at_least: int = 1) -> Iterator[Array]:
        """Yield blocks of finite images."""
        backend, summarizing = active_backend(), self.known_summary is None
        total, fingerprints, first = np.zeros(self.images.pixels), [], 0
        with track(f"Reading {self.what}", len(self)) as advance:
            for block in self.images.blocks(at_least):
                if summarizing:
                    sums, prints = backend.summarize(block)
                    require_finite(sums, block, self._numbers[first:], self.what)
                    total += sums
                    fingerprints.append(prints)
                yield block
                first += len(block)
                advance(len(block))
        if summarizing:
            self.known_summary = Summary(total, np.concatenate(fingerprints))

    @property
    def summary(self) -> Summary:
        known = [part.known_summary for part in self._parts if part.known_summary]
        if self.known_summary is None and known and len(known) == len(self._parts):
            merged = sum(known[1:], known[0])
            order = np.argsort(np.concatenate([part._numbers for part in self._parts]))
            self.known_summary = Summary(merged.total, merged.fingerprints[order])
        if self.known_summary is None:
            for _ in self.blocks():
                pass
        assert self.known_summary is not None
        return self.known_summary

    def cache(self) -> None:
        """Hold the images on the device if they easily fit, ahead of many passes."""
        self.images = self.images.cached()

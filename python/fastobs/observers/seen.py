"""What an observer was trained on, so that it is never tested on the same images."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastobs.arrays import Array
from fastobs.errors import InputError
from fastobs.moments.summary import Sample
from fastobs.tasks.own_images import OwnBackground


@dataclass(frozen=True)
class SeenImages:
    # Sorted, so that a look-up is a binary search.
    fingerprints: Array = field(default_factory=lambda: np.empty(0, np.uint64))
    # Of simulated sets: task, seed, label, first and stop.
    recipes: list[dict[str, Any]] = field(default_factory=list)

    @classmethod
    def of(cls, samples: list[Sample]) -> "SeenImages":
        recipes = [
            {**vars(origin), "task": origin.task.recipe(), "stop": origin.first + len(sample)}
            for sample in samples
            if (origin := sample.images.origin)
        ]
        return cls(np.sort(np.concatenate([s.summary.fingerprints for s in samples])), recipes)

    def __add__(self, other: "SeenImages") -> "SeenImages":
        merged = np.sort(np.concatenate([self.fingerprints, other.fingerprints]), kind="stable")
        return SeenImages(merged, self.recipes + other.recipes)

    def refuse_recipe(self, sample: Sample) -> None:
        """Refuse the same random draws, which even another task shares with the training set."""
        origin = sample.images.origin
        if not origin:
            return
        background = getattr(origin.task, "background", None)
        if isinstance(background, OwnBackground) and any(
            background.overlaps(origin.seed, seen["task"].get("background", {}), seen["seed"])
            for seen in self.recipes
            if seen["seed"] != origin.seed
        ):
            raise InputError(
                f"the {sample.what} have backgrounds that were dealt to the training images too; "
                "keep background.shares, groups and shuffle the same for both"
            )
        if any(
            (seen["seed"], seen["label"]) == (origin.seed, origin.label)
            and max(seen["first"], origin.first) < min(seen["stop"], origin.first + len(sample))
            for seen in self.recipes
        ):
            raise InputError(
                f"the {sample.what} were simulated with seed {origin.seed}, as were images seen "
                "in training; simulate them with another seed"
            )

    def refuse_pixels(self, sample: Sample) -> None:
        if not self.fingerprints.size:
            return
        prints = sample.summary.fingerprints
        places = np.searchsorted(self.fingerprints, prints).clip(max=self.fingerprints.size - 1)
        if (repeats := np.flatnonzero(self.fingerprints[places] == prints)).size:
            raise InputError(
                f"{repeats.size:,} of the {len(sample):,} {sample.what} were seen in training, "
                f"the first being image {repeats[0]}; use other images or another seed"
            )

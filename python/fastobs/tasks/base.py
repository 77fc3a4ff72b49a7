"""What every task provides."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field, field_validator

from fastobs.arrays import Array, Shape, format_shape
from fastobs.compute import Draws, active_backend, using
from fastobs.compute.draws import as_seed
from fastobs.errors import InputError
from fastobs.settings import OneOrMore, Settings, digest_of
from fastobs.tasks.exact import ExactMoments, NoClosedForm

MOST_PIXELS = 2**27
MOST_PAIRS = 10**12


def as_pair_count(pairs: int) -> int:
    if not isinstance(pairs, int | np.integer) or not 1 <= pairs <= MOST_PAIRS:
        raise InputError(f"pairs: expected a whole number from 1 to {MOST_PAIRS:,}, got {pairs!r}")
    return int(pairs)


class Part(Settings):
    """Settings that a TOML table picks by its `kind`."""

    kind: ClassVar[str]

    def recipe(self) -> dict[str, Any]:
        return {"kind": self.kind, **super().recipe()}

    def __getstate__(self) -> dict[Any, Any]:
        """A worker is sent the options, without the tables that were worked out from them."""
        options = {name: getattr(self, name) for name in type(self).model_fields}
        return {**super().__getstate__(), "__dict__": options}


class Task(Part):
    """Two classes of images. An image is a pure function of (task, seed, class, index)."""

    name: str = Field(default="custom", description="The task's name in results.")
    description: str = Field(default="", description="One line about it.")
    shape: Annotated[tuple[Annotated[int, Field(ge=1)], ...], OneOrMore] = Field(
        default=(64, 64), description="[rows, columns], or [slices, rows, columns]."
    )

    @field_validator("shape")
    @classmethod
    def _check_shape(cls, shape: Shape) -> Shape:
        if len(shape) not in (2, 3):
            raise ValueError(f"expected 2 or 3 sides, got {len(shape)}")
        if math.prod(shape) > MOST_PIXELS:
            raise ValueError(f"{format_shape(shape)} is over the limit of {MOST_PIXELS:,} pixels")
        return shape

    @property
    def pixels(self) -> int:
        return math.prod(self.shape)

    def digest(self) -> str:
        """A hash of all that decides the images."""
        return digest_of({**self.recipe(), "name": "", "description": ""})

    @abstractmethod
    def render(self, draws: Draws, *, noise: bool = True) -> Array:
        """Make a float32 block (count, pixels) on the active device."""

    def moments(self) -> ExactMoments:
        """The exact means and covariances, if they have a closed form."""
        raise NoClosedForm(f"the task {self.name!r} has no exact Hotelling observer; train 'ho'")

    def mean_signal(self) -> Array:
        """The exact difference of the class means."""
        return self.moments().difference

    @property
    def finite_pairs(self) -> int | None:
        """The pairs that all seeds together can make, if that is limited."""
        return None

    def dealt(self, seed: int, pairs: Sequence[int]) -> tuple["Task", list[int]]:
        """For a task with `finite_pairs`: itself, dealt out afresh, and the pairs of each seed.

        Seeds 2, 3, ... get at least `pairs` if there are enough, and seed 1 gets the rest.
        """
        raise NotImplementedError(f"{type(self).__name__} makes any number of images")

    def sample(
        self,
        pairs: int,
        seed: int | None = None,
        *,
        first: int = 0,
        noise: bool = True,
        device: str | None = None,
    ) -> tuple[Array, Array]:
        """Return absent and present images as two float32 arrays (pairs, *shape).

        They are the images `first` onwards of the seed's endless set; without a seed they are
        fresh. `fastobs.simulate` gives the same images without holding them, and records the seed.
        """
        pairs, seed = as_pair_count(pairs), as_seed(seed)
        if not isinstance(first, int | np.integer) or not 0 <= first <= MOST_PAIRS:
            raise InputError(f"first: expected a whole number from 0, got {first!r}")
        with using(device=device):
            active_backend().require_memory(
                8 * pairs * self.pixels, f"holding {pairs:,} pairs", "use fastobs.simulate"
            )
            absent, present = (
                self.render(Draws(seed, label, int(first), pairs), noise=noise) for label in (0, 1)
            )
        return absent.reshape(pairs, *self.shape), present.reshape(pairs, *self.shape)

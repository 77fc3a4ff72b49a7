"""One repeat's images of one source, made once for all the cells that share them."""

from functools import cached_property

from fastobs.arrays import Array, Shape
from fastobs.compute import active_backend
from fastobs.images.sets import ArrayImages, ImageSet
from fastobs.moments.training import Training
from fastobs.study.sources import Pair, Source

# The arrays of an earlier workbench, by role and class, with the device and shape that they have.
Spare = dict[tuple[str, int], tuple[tuple[str, Shape], Array]]


def _summarized(pair: Pair, role: str) -> Training:
    training = Training.of(*pair, seed=0, role=role)
    for sample in training.samples:
        _ = sample.summary  # now, so that it is summed the same way whoever comes first
    return training


class Workbench:
    """Nothing that it keeps changes a cell's numbers, so cells may come in any order.

    It writes simulated images over the arrays in `spare`, and leaves its own there: touching new
    memory takes longer than simulating them.
    """

    def __init__(
        self, source: Source, seed: int, validation_pairs: int, test_pairs: int, spare: Spare
    ) -> None:
        self.source, self._spare = source, spare
        self._split = source.split(seed, validation_pairs, test_pairs)
        self._pool: Pair | None = None
        self._trainings: dict[int, Training] = {}

    def _hold(self, images: ImageSet, role: str, label: int) -> ImageSet:
        form = active_backend().name, (len(images), *images.image_shape)
        old_form, array = self._spare.pop((role, label), (None, None))
        if images.origin and array is not None and old_form == form:
            rows, done = array.reshape(len(images), -1), 0
            for block in images.blocks():
                rows[done : (done := done + len(block))] = block
            held = ArrayImages(array).described_like(images)
        else:
            del array
            held = images.cached()
        if images.origin and isinstance(held, ArrayImages):
            self._spare[role, label] = form, held.array
        return held

    def _held(self, pair: Pair, role: str) -> Pair:
        return self._hold(pair[0], role, 0), self._hold(pair[1], role, 1)

    def training(self, pairs: int) -> Training:
        """The first pairs of the pool. Asking for the largest size first makes the pool once."""
        if self._pool is None or len(self._pool[0]) < pairs:
            self._pool, self._trainings = None, {}
            absent, present = self._split.training
            self._pool = self._held((absent[:pairs], present[:pairs]), "training")
        if pairs not in self._trainings:
            pair = self._pool[0][:pairs], self._pool[1][:pairs]
            self._trainings[pairs] = _summarized(pair, "training")
        return self._trainings[pairs]

    @cached_property
    def validation(self) -> Training:
        return _summarized(self._held(self._split.validation, "validation"), "validation")

    @cached_property
    def test(self) -> Pair:
        return self._held(self._split.test, "test")

"""Simulated sets: recipes that make their images as they are read."""

from fastobs.arrays import Array
from fastobs.compute import Draws
from fastobs.compute.draws import as_seed
from fastobs.files import PathLike
from fastobs.images.sets import ImageSet, Origin
from fastobs.tasks.base import Task, as_pair_count
from fastobs.tasks.loading import load_task


class SimulatedImages(ImageSet):
    origin: Origin

    def __init__(self, origin: Origin, count: int) -> None:
        self.origin, self._count, self.image_shape = origin, count, origin.task.shape

    def __len__(self) -> int:
        return self._count

    def read(self, start: int, stop: int) -> Array:
        origin, count = self.origin, max(min(stop, len(self)) - start, 0)
        draws = Draws(origin.seed, origin.label, origin.first + start, count)
        return origin.task.render(draws, noise=origin.noise).reshape(-1, *self.image_shape)


def simulate(
    task: Task | PathLike, pairs: int, seed: int | None = None, *, noise: bool = True
) -> tuple[SimulatedImages, SimulatedImages]:
    """Return absent and present sets that take no memory. The seed is in `.origin.seed`."""
    task, pairs, seed = load_task(task), as_pair_count(pairs), as_seed(seed)
    absent, present = (Origin(task, seed, label, noise=noise) for label in (0, 1))
    return SimulatedImages(absent, pairs), SimulatedImages(present, pairs)

"""Cells, and the blocks of one covariance, on Dask workers. They get recipes and paths."""

import functools
import operator
import threading
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fastobs.arrays import Array
from fastobs.compute import active_backend, using
from fastobs.errors import InputError, import_extra
from fastobs.files import PathLike
from fastobs.images.opening import open_images
from fastobs.images.roi import crop
from fastobs.images.sets import ImageSet, as_images
from fastobs.images.simulated import SimulatedImages
from fastobs.moments.scatter import Moments
from fastobs.progress import track
from fastobs.study.cells import Cell, Outcome, Worker, failure
from fastobs.version import __version__

# A scheduler's address, or a dask.distributed.Client.
Scheduler = Any

# Thread limits and torch's generator belong to the process, so its jobs take turns.
_turn = threading.Lock()
_process_worker = functools.cache(Worker)


@contextmanager
def _connected(scheduler: Scheduler) -> Iterator[Any]:
    distributed = import_extra("distributed", "dask", "a scheduler")
    if isinstance(scheduler, distributed.Client):
        yield scheduler
        return
    if not isinstance(scheduler, str) or not scheduler.strip():
        raise InputError(f"scheduler: expected an address or a Dask client, got {scheduler!r:.60}")
    try:
        client = distributed.Client(scheduler, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"no Dask scheduler answers at {scheduler} ({error}); check its address and TLS files"
        ) from error
    with client:
        yield client


@contextmanager
def _on_worker(version: str, device: str, threads: int | None) -> Iterator[None]:
    import distributed

    if version != __version__:
        raise InputError(f"a worker has fastobs {__version__}; install {version} there too")
    with _turn, using(device=device, threads=threads or distributed.get_worker().state.nthreads):
        yield


def _run_cell(cell: Cell, version: str, device: str, threads: int | None) -> Outcome:
    with _on_worker(version, device, threads):
        return _process_worker().run(cell)


def _release_images() -> None:
    _process_worker.cache_clear()


def run_on_cluster(
    cells: list[Cell], scheduler: Scheduler, threads: int | None
) -> Generator[tuple[Cell, Outcome]]:
    """Yield outcomes as they come. Dask runs a lost worker's cells again on another."""
    with _connected(scheduler) as client:
        as_completed = import_extra("distributed", "dask", "a scheduler").as_completed
        common = {"version": __version__, "device": active_backend().name, "threads": threads}
        futures = client.map(_run_cell, cells, pure=False, **common)
        waiting = dict(zip(futures, cells, strict=True))
        try:
            for future in as_completed(futures, loop=client.loop):
                if future.cancelled():
                    raise InputError(
                        "the Dask scheduler was lost or cancelled the study; run the same "
                        "command again to go on"
                    )
                try:
                    outcome = future.result()
                except Exception as error:  # such as a cell that killed every worker it met
                    outcome = failure(error)
                future.release()
                yield waiting.pop(future), outcome
        finally:
            for future in waiting:
                future.release()
        client.run(_release_images, on_error="ignore")


def _opened(images: SimulatedImages | Path, center: Any, size: Any, read: Any) -> ImageSet:
    return crop(open_images(images, **read) if isinstance(images, Path) else images, center, size)


def _block_moments(block: slice, recipe: tuple[Any, ...], *context: Any) -> Moments:
    with _on_worker(*context):
        return Moments.of(_opened(*recipe)[block])


def cluster_covariance(
    images: SimulatedImages | PathLike,
    scheduler: Scheduler,
    *,
    center: Sequence[int] | None = None,
    size: int | Sequence[int] | None = None,
    block_images: int = 10_000,
    threads: int | None = None,
    **read: Any,
) -> Array:
    """`fastobs.covariance` of a simulated set or of a file that the workers can read.

    Blocks add in a fixed tree, so the result does not depend on which worker takes which.
    Further keywords are those of `open_images`.
    """
    if not isinstance(images, SimulatedImages | str | Path):
        raise InputError(
            "workers take recipes and paths, not pixels; give a set from fastobs.simulate, "
            "or save the images and give the file"
        )
    if not isinstance(block_images, int) or block_images < 1:
        raise InputError(f"block_images: expected a whole number from 1, got {block_images!r}")
    source = images if isinstance(images, SimulatedImages) else Path(images).resolve()
    recipe = source, center, size, read
    count = len(as_images(_opened(*recipe), least=2))
    context = __version__, active_backend().name, threads
    with _connected(scheduler) as client, track("Summing the covariance", None):
        import dask

        delayed: Any = dask.delayed  # type: ignore[attr-defined]
        parts = [
            delayed(_block_moments)(slice(first, first + block_images), recipe, *context)
            for first in range(0, count, block_images)
        ]
        while len(parts) > 1:
            pairs = zip(parts[::2], parts[1::2], strict=False)
            parts = [delayed(operator.add)(*pair) for pair in pairs] + parts[len(parts) // 2 * 2 :]
        total: Moments = client.compute(parts[0]).result()
    return total.covariance

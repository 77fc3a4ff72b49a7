"""Clustered lumpy backgrounds and Poisson noise, against NumPy on as many threads."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from fastobs.compute import Draws, thread_count
from fastobs.compute.realistic import count_photons
from fastobs.tasks.clustered import ClusteredBackground
from fastobs.tasks.system import GaussianSystem
from harness import Baseline, compare

SIDE, IMAGES = 128, 200


def random_blobs(seed):
    """Each blob's x, y, and the cosine and sine of its angle."""
    random = np.random.default_rng(seed)
    counts = random.poisson(20, random.poisson(150 * ((SIDE + 48) / 128) ** 2))
    centres = random.uniform(-24.5, SIDE + 23.5, (len(counts), 2)).repeat(counts, axis=0)
    angles = random.uniform(0, np.pi, len(counts)).repeat(counts)
    places = random.normal(centres, 12)
    return np.column_stack([places, np.cos(angles), np.sin(angles)]).astype(np.float32)


def in_place(seed):
    """Float32, no temporaries, no trigonometry, and one outer sum for each quadratic form."""
    axis = np.arange(SIDE, dtype=np.float32)
    image, squared, scaled = np.zeros((3, SIDE, SIDE), np.float32)
    stretch = np.float32(np.sqrt(2.5**2 - 1))
    for x, y, cosine, sine in random_blobs(seed):
        dx, dy = axis - x, (axis - y)[:, None]
        np.add(dx * dx, dy * dy + np.float32(1e-20), out=squared)
        np.add(dx * (cosine * stretch), dy * (sine * stretch), out=scaled)
        scaled *= scaled
        scaled += squared
        scaled /= np.sqrt(squared, out=squared)
        np.sqrt(scaled, out=scaled)
        scaled *= np.float32(-2.1 / 5)
        image += np.exp(scaled, out=scaled)
    return image


def as_the_formula(seed):
    rows, columns = np.indices((SIDE, SIDE), np.float32)
    image = np.zeros((SIDE, SIDE), np.float32)
    for x, y, cosine, sine in random_blobs(seed):
        dx, dy = columns - x, rows - y
        angle = np.arctan2(dy, dx) - np.arctan2(sine, cosine)
        length = 10 / np.sqrt((2 * np.cos(angle)) ** 2 + (5 * np.sin(angle)) ** 2)
        image += np.exp(-2.1 * (dx * dx + dy * dy) ** 0.25 / length)
    return image


def rows():
    def render(count, **options):
        background = ClusteredBackground(**options)
        return background.render((SIDE, SIDE), GaussianSystem(), Draws(1, 0, 0, count))

    def check(ours, theirs):
        # The generators differ, so the pixels are checked against the sum of every blob.
        exact = render(20, exact=True)
        error = abs(ours[:20] - exact).max() / exact.std()
        assert error < 1e-3
        assert abs(np.mean(theirs) - ours.mean()) < 3 * ours.mean(axis=1).std()
        return f"largest error {error:.3%} of the sd"

    threads = thread_count()
    # Threads would queue for the GIL between such short calls, so one core's time is divided.
    yield compare(
        f"{IMAGES} clustered lumpy images, {SIDE} x {SIDE}",
        lambda: render(IMAGES),
        strong=Baseline("float32 NumPy in place", lambda: in_place(1), IMAGES / threads),
        plain=Baseline("the formula, blob by blob", lambda: as_the_formula(1), IMAGES),
        target=30,
        check=check,
        work=(IMAGES, "images"),
    )

    means = np.random.default_rng(0).uniform(2, 200, (2000, 4096)).astype(np.float32)

    def ours():
        counts = means.copy()
        count_photons(counts, 1.0, Draws(1, 0, 0, len(counts)))
        return counts

    def numpy_threads():
        streams = np.random.default_rng(1).spawn(threads)
        with ThreadPoolExecutor(threads) as pool:
            parts = pool.map(np.random.Generator.poisson, streams, np.array_split(means, threads))
            return np.concatenate(list(parts), dtype=np.float32)

    def same_variance(*results):
        assert all(abs(np.mean((each - means) ** 2 / means) - 1) < 0.01 for each in results)
        return ""

    yield compare(
        "Poisson noise on 2,000 images, 64 x 64",
        ours,
        strong=Baseline("Generator.poisson on threads", numpy_threads),
        target=2,
        check=same_variance,
        work=(means.size / 1e6, "million pixels"),
    )

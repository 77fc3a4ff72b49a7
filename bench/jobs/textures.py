"""Texture synthesis and the exact ideal observer, against batched scipy.fft."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import scipy.fft

import fastobs as fo
from fastobs import compute
from harness import Baseline, compare

PAIRS, CHUNK, SIDE = 5000, 50, 64


def in_chunks(count, work):
    """Chunks that fit the cache, one to a thread: faster than one batch with `workers`."""
    with ThreadPoolExecutor(compute.thread_count()) as pool:
        list(pool.map(work, (slice(start, start + CHUNK) for start in range(0, count, CHUNK))))


def scipy_synthesis(spectra):
    """Draws the half spectrum itself, so an image costs one inverse transform."""
    out = np.empty((2, PAIRS, SIDE, SIDE), np.float32)
    for label, spectrum in enumerate(spectra):
        halves = np.r_[1, np.full(SIDE // 2 - 1, 0.5), 1]
        gains = np.sqrt(spectrum[:, : SIDE // 2 + 1] * halves).repeat(2, axis=1).astype(np.float32)

        def work(rows, label=label, gains=gains):
            random = np.random.Generator(np.random.SFC64([label, rows.start]))
            values = random.standard_normal((CHUNK, *gains.shape), np.float32)
            values *= gains
            halves = values.view(np.complex64)
            out[label, rows] = scipy.fft.irfft2(halves, norm="ortho", overwrite_x=True)

        in_chunks(PAIRS, work)
    return out


def numpy_synthesis(spectra, pairs):
    random = np.random.default_rng(0)
    return [
        [
            np.fft.ifft2(np.fft.fft2(random.standard_normal((SIDE, SIDE))) * np.sqrt(spectrum)).real
            for _ in range(pairs)
        ]
        for spectrum in spectra
    ]


def scipy_ideal(images, spectra):
    weights = ((1 / spectra[0] - 1 / spectra[1]) / 2)[:, : SIDE // 2 + 1] / SIDE**2
    weights[:, 1:-1] *= 2
    weights, out = weights.repeat(2).astype(np.float32), np.empty(len(images))

    def work(rows):
        values = scipy.fft.rfft2(images[rows]).view(np.float32).reshape(CHUNK, -1)
        out[rows] = np.square(values, out=values) @ weights

    with compute.serial_blas():
        in_chunks(len(images), work)
    return out + np.log(spectra[0] / spectra[1]).sum() / 2


def numpy_ideal(images, spectra):
    weights = (1 / spectra[0] - 1 / spectra[1]) / 2
    return [(np.abs(np.fft.fft2(image, norm="ortho")) ** 2 * weights).sum() for image in images]


def rows():
    task = fo.load_task("texture-easy")
    spectra, ideal = task.spectra(), fo.make_observer("ideal", task=task)

    def as_detectable(ours, theirs):
        own, other = (fo.evaluate(ideal, *pair).auc for pair in (ours, theirs))
        assert abs(own - other) < 0.01
        return f"AUC {own:.3f} and {other:.3f}"

    def equal(ours, theirs):
        np.testing.assert_allclose(ours, theirs, atol=1e-3)
        return ""

    yield compare(
        "10,000 `texture-easy` images",
        lambda: task.sample(PAIRS, seed=1),
        strong=Baseline("scipy.fft", lambda: scipy_synthesis(spectra)),
        plain=Baseline("loop", lambda: numpy_synthesis(spectra, PAIRS // 10), 10),
        target=2,
        check=as_detectable,
        work=(2 * PAIRS, "images"),
    )
    images = np.concatenate(task.sample(PAIRS, seed=2))
    yield compare(
        "`ideal` on 10,000 textures",
        lambda: ideal.scores(images),
        strong=Baseline("scipy.fft", lambda: scipy_ideal(images, spectra)),
        plain=Baseline("loop", lambda: numpy_ideal(images[:1000], spectra), 10),
        target=2,
        check=equal,
        work=(len(images), "images"),
    )

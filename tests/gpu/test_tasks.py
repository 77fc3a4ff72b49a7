"""A seed gives the same images on the GPU, for every preset and each kind of part."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastobs as fo
from fastobs.tasks.loading import task_names

CURVE = [[0, 1], [0.25, 0.5], [0.75, 0]]
POOL = np.random.default_rng(0).integers(0, 900, (6, 40, 40), np.int16)
PARTS = {
    "flat": {"background": {"kind": "flat", "level": 50}},
    "power law": {"background": {"kind": "power-law", "sd": 30}},
    "odd volume": {"shape": [5, 9, 15], "background": {"kind": "power-law", "periodic": True}},
    "spectrum": {"background": {"kind": "spectrum", "curve": CURVE}},
    "own images": {"background": {"kind": "images", "images": POOL, "reuse": True}},
    "kernel": {"system": {"kind": "kernel", "kernel": np.ones((3, 5))}},
    "mtf": {"system": {"kind": "mtf", "curve": CURVE, "reach": 4}},
    "correlated": {"noise": {"kind": "correlated", "curve": CURVE, "sd": 5}},
    "moving": {"signal.jitter": 3, "signal.amplitude": [1, 2], "signal.angle": [0, 30]},
    "more places than 32 bits count": {"shape": [256, 256], "signal.jitter": 110},
    "processed": {"processing": {"function": np.tanh}, "noise.sd": 1, "system.height": 1},
}


def both(task):
    made = task.sample(2, seed=5, device="cuda")
    assert all(images.dtype == np.float32 for images in made)
    return np.stack([images.get() for images in made]), np.stack(task.sample(2, seed=5))


@pytest.mark.parametrize("name", task_names())
def test_presets(cupy, name):
    task = fo.load_task(name)
    if name.startswith("clustered"):
        # By default the CPU interpolates far from a blob. Fewer blobs suit the stand-in.
        task = fo.load_task(name, {"background.exact": True, "background.clusters": 4})
    ours, cpus = both(task)
    assert_allclose(ours, cpus, rtol=0, atol=1e-4 * cpus.std())


@pytest.mark.parametrize("changes", PARTS.values(), ids=PARTS)
def test_parts(cupy, changes):
    ours, cpus = both(fo.load_task("lumpy-ske", {"shape": [16, 16], "signal.sd": 2, **changes}))
    assert_allclose(ours, cpus, rtol=0, atol=1e-4 * cpus.std())


@pytest.mark.parametrize("dose", [0.05, 3])
def test_photon_counts(cupy, dose):
    noise = {"kind": "poisson-gaussian", "dose": dose, "sd": 1}
    ours, cpus = both(fo.load_task("lumpy-ske", {"background.level": 1, "noise": noise}))
    # A mean that differs by rounding can, rarely, tip a count.
    assert np.mean(np.abs(ours - cpus) > 1e-3) < 1e-3

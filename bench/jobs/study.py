"""The study `ae-channels`, against the same trainings by NumPy, scikit-learn and the recipe.

The baseline would take hours, so each of its steps is timed on a few images or epochs and scaled
by the study's own cells. In its favour, it trains each autoencoder once, with no search over the
number of channels, and its time leaves out convolutional LG, ho-bayes, scoring and the report.
It takes about four minutes.
"""

import tempfile
import time

import numpy as np
from sklearn.cross_decomposition import PLSRegression

import fastobs as fo
from harness import Row, best_time
from jobs.autoencoder import torch_recipe
from jobs.hotelling import float32_products
from jobs.synthesis import numpy_lumpy

PAIRS = 2500


def baseline_seconds(plan):
    absent, present = fo.load_task("lumpy-ske").sample(PAIRS, seed=1)
    images = np.concatenate([absent, present]).reshape(2 * PAIRS, -1)
    labels = np.repeat([0.0, 1.0], PAIRS)

    def seconds(run):
        return best_time(run, budget=0.4)[0]

    def recipe(epochs):
        return seconds(lambda: torch_recipe(absent, present, epochs))

    recipe(1)  # torch's first step is slow
    hotelling = seconds(lambda: float32_products(absent, present))
    product = seconds(lambda: images.T @ images)
    per_pair = {
        "cho-ae": (recipe(6) - recipe(1)) * 100 / PAIRS,
        "cho-pls": seconds(lambda: PLSRegression(20, scale=False).fit(images, labels)) / PAIRS,
        "ho": product / PAIRS,
        "ho-cmd": product / PAIRS,
    }
    total = sum(per_pair.get(cell.method.name, 0) * cell.train_pairs for cell in plan.cells)
    total += (hotelling - product) * sum(c.method.name in ("ho", "ho-cmd") for c in plan.cells)
    largest = {cell.images_key: cell.total_pairs + cell.test_pairs for cell in plan.cells[::-1]}
    return total + seconds(lambda: numpy_lumpy(250)) / 250 * sum(largest.values())


def rows():
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        result = fo.run_study("ae-channels", folder, seed=1)
        seconds = time.perf_counter() - start
    assert not result.failures
    yield Row(
        f"study `ae-channels`, {result.computed} cells and the report",
        seconds,
        strong=("NumPy, scikit-learn and the recipe, scaled", baseline_seconds(result.plan)),
        target=100,
    )

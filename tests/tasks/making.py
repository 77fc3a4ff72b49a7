"""Small tasks, and the comparison of their samples with their exact moments."""

import numpy as np

import fastobs as fo

SLANTED = {"kind": "kernel", "kernel": [[0, 1, 0], [1, 3, 2], [0, 0, 1]]}
MTF = {"kind": "mtf", "curve": [[0, 1], [0.25, 0.7], [0.5, 0.3], [1, 0.02]], "reach": 4}
NPS = {"kind": "correlated", "curve": [[0, 0.2], [0.2, 3], [0.5, 0.5]]}
SPOT = {"kind": "gaussian", "amplitude": 1, "sd": 1.5}
SMALL_CLUSTERS = {"kind": "clustered", "clusters": 500, "blobs": 4, "spread": 2, "alpha": 3}


def make(background="flat", signal=SPOT, noise=None, shape=(12, 15), **rest):
    if isinstance(background, str):
        background = {"kind": background}
    parts = {"background": background, "signal": signal, "noise": noise or {"sd": 1}}
    return fo.load_task({"shape": shape, **parts, **rest})


def assert_matches_theory(task, pairs):
    """Each class's mean and variance along many directions, within five standard errors."""
    moments, random = task.moments(), np.random.default_rng(0)
    units = np.eye(task.pixels)[[0, task.pixels // 2, -1]]
    chequered = (-1.0) ** np.indices(task.shape).sum(axis=0)
    named = [moments.template, moments.difference, np.ones(task.shape), chequered]
    directions = np.vstack(
        [units, np.reshape(named, (4, -1)), random.normal(size=(6, task.pixels))]
    )
    for label, images in enumerate(task.sample(pairs, seed=5)):
        outputs = (images - moments.mean(label)).reshape(pairs, -1) @ directions.T
        products = moments.class_covariance(label).times(directions.reshape(-1, *task.shape))
        variances = (products.reshape(directions.shape) * directions).sum(axis=1)
        np.testing.assert_array_less(abs(outputs.mean(axis=0)), 5 * np.sqrt(variances / pairs))
        squares = outputs**2
        np.testing.assert_array_less(
            abs(squares.mean(axis=0) - variances), 5 * squares.std(axis=0) / np.sqrt(pairs)
        )
        diagonal = moments.variance(label).ravel()[[0, task.pixels // 2, -1]]
        np.testing.assert_allclose(diagonal, variances[:3], rtol=2e-3)

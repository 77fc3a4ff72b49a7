"""The covariance matrix."""

import numpy as np
import torch

import fastobs as fo
from harness import Baseline, compare


def same_matrix(ours, theirs):
    error = np.abs(ours - np.asarray(theirs)).max() / np.abs(ours).max()
    assert error < 1e-5
    return f"error {error:.0e} of the largest entry"


def rows():
    images = fo.load_task("lumpy-ske").sample(10_000, seed=1)[0].reshape(10_000, -1) - 31768
    job, ours = "covariance, 10,000 x 4,096", lambda: fo.covariance(images)
    yield compare(
        job,
        ours,
        strong=Baseline("`np.cov`", lambda: np.cov(images, rowvar=False)),
        target=2,
        check=same_matrix,
        work=(10_000 * 4096**2 * 1e-9, "GFLOP"),
    )
    tensor = torch.from_numpy(images)
    yield compare(job, ours, strong=Baseline("`torch.cov`, float32", lambda: torch.cov(tensor.T)))

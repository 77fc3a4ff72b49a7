"""Partial least squares channels."""

import numpy as np
from ikpls.numpy import PLS

import fastobs as fo
from harness import Baseline, compare


def plain_pls(images, labels, count):
    """NIPALS, deflating the images; returns the regression weights."""
    residual, labels = images - images.mean(axis=0, dtype=np.float64), labels - labels.mean()
    weights, loadings, gains = [], [], []
    for _ in range(count):
        weights.append(residual.T @ labels)
        scores = residual @ weights[-1]
        loadings.append(residual.T @ scores / (scores @ scores))
        gains.append(labels @ scores / (scores @ scores))
        residual -= np.outer(scores, loadings[-1])
    return np.transpose(weights) @ np.linalg.solve(np.inner(loadings, weights), gains)


def same_direction(ours, theirs):
    template, theirs = ours.template.ravel(), theirs.ravel()
    cosine = template @ theirs / np.linalg.norm(template) / np.linalg.norm(theirs)
    assert cosine > 0.9999
    return ""


def rows():
    absent, present = fo.load_task("lumpy-ske").sample(5000, seed=1)
    images = np.concatenate([absent, present]).reshape(10_000, -1)
    labels = np.repeat(np.float32([0, 1]), 5000)

    def ikpls():
        model = PLS(algorithm=1, scale_X=False, scale_Y=False, dtype=np.float32)
        model.fit(images, labels, 20)
        return model.B[-1]

    yield compare(
        "`cho-pls`, 20 channels, 5,000 pairs",
        lambda: fo.make_observer("cho-pls", n_channels=20).fit(absent, present),
        strong=Baseline("ikpls, float32", ikpls),
        plain=Baseline("NIPALS", lambda: plain_pls(images, labels, 20)),
        target=2,
        check=same_direction,
        work=(21 * images.nbytes * 1e-9, "GB"),
    )

"""The Hotelling observer from 30,000 pairs."""

import numpy as np
import scipy.linalg

import fastobs as fo
from harness import Baseline, compare


def float32_products(absent, present):
    """Float32 X.T @ X on centred blocks, then a float64 Cholesky solve."""
    pixels = absent[0].size
    total, means = np.zeros((pixels, pixels)), []
    for images in (absent.reshape(-1, pixels), present.reshape(-1, pixels)):
        means.append(images.mean(axis=0, dtype=np.float64))
        for start in range(0, len(images), 15_000):
            centred = images[start : start + 15_000] - means[-1].astype(np.float32)
            total += centred.T @ centred
    total /= 2 * (len(absent) - 1)
    difference = means[1] - means[0]
    if pixels > 12_288:  # OpenBLAS's threaded Cholesky crashes here, so factor by halves
        half = pixels // 2
        first = scipy.linalg.cholesky(total[:half, :half], lower=True, check_finite=False)
        total[half:, :half] = below = scipy.linalg.solve_triangular(
            first, total[:half, half:], lower=True, check_finite=False
        ).T
        total[:half, :half] = first
        total[half:, half:] = scipy.linalg.cholesky(
            total[half:, half:] - below @ below.T, lower=True
        )
        factor = (total.T, False)
    else:
        factor = scipy.linalg.cho_factor(total.T, overwrite_a=True, check_finite=False)
    return scipy.linalg.cho_solve(factor, difference, check_finite=False)


def plain_hotelling(absent, present):
    absent, present = (images.reshape(len(images), -1) for images in (absent, present))
    covariance = (np.cov(absent, rowvar=False) + np.cov(present, rowvar=False)) / 2
    return np.linalg.solve(covariance, present.mean(0, np.float64) - absent.mean(0, np.float64))


def same_template(ours, theirs):
    error = np.linalg.norm(ours.template.ravel() - theirs) / np.linalg.norm(theirs)
    assert error < 1e-3
    return f"{ours.details['solver']}; template within {error:.0e}"


def row(side, target, plain=None):
    pair = fo.load_task("lumpy-ske", {"shape": [side, side]}).sample(30_000, seed=1)
    return compare(
        f"`ho`, 30,000 pairs of {side} x {side}",
        lambda: fo.make_observer("ho").fit(*pair),
        strong=Baseline("float32 `X.T @ X`, Cholesky", lambda: float32_products(*pair)),
        plain=plain and Baseline("`np.cov`, `solve`", lambda: plain(*pair)),
        target=target,
        check=same_template,
    )


def rows():
    yield row(64, 4, plain_hotelling)

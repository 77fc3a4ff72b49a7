"""The clustered kernel against the formula, and its moments against integrals."""

import math

import numpy as np
import pytest
import scipy.integrate
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st

import fastobs as fo
from fastobs.compute import Draws
from fastobs.tasks.clustered import ClusteredBackground
from fastobs.tasks.system import GaussianSystem
from gpu.fixtures import cupy, real_cupy, standin  # noqa: F401
from tasks.making import make


def render(shape, count=2, **options):
    block = ClusteredBackground(**options).render(shape, GaussianSystem(), Draws(7, 1, 0, count))
    return block.reshape(count, *shape)


def box_muller(first, second):
    radius = np.sqrt(-2 * np.log((first >> 1 | 1) / 2**31))
    angle = np.pi / 2 * second.astype(np.int32) / 2**31
    return radius * np.cos(angle) * np.where(second & 1, -1, 1), radius * np.sin(angle)


def by_the_formula(shape, clusters, blobs, spread, half_axes, alpha, beta):
    """The first image, from the generator's words alone, with L(φ) as the radius of an ellipse."""
    words = Draws(7, 1, 0, 1).words(4 * 4096 * 60)[0].reshape(60, 4096, 4)
    sides = np.add(shape, 4 * spread)[::-1]
    count = scipy.stats.poisson.ppf(words[0, 0, 0] / 2**32, clusters * sides.prod() / 128**2)
    rows, columns = np.indices(shape)
    image = np.zeros(shape)
    for own in words[1 : int(count) + 1]:
        middle = own[0, :2] / 2**32 * sides - 0.5 - 2 * spread
        short_x, short_y = box_muller(own[1, :1], own[1, 1:2])
        pairs = own[2:].reshape(-1, 2)[: int(scipy.stats.poisson.ppf(own[0, 2] / 2**32, blobs))]
        for x, y in middle + spread * np.transpose(box_muller(*pairs.T)):
            phi = np.arctan2(rows - y, columns - x) - np.arctan2(short_y, short_x) - np.pi / 2
            long, short = half_axes
            length = long * short / np.hypot(short * np.cos(phi), long * np.sin(phi))
            image += np.exp(-alpha * np.hypot(rows - y, columns - x) ** beta / length)
    return image


@pytest.mark.parametrize("beta", [0.5, 1.3])
@pytest.mark.usefixtures("isa")
def test_every_build_sums_the_formula(beta):
    options = {"clusters": 25, "blobs": 35, "spread": 6, "half_axes": (5, 2), "alpha": 2.1}
    expected = by_the_formula((45, 70), beta=beta, **options)
    exact, quick = (render((45, 70), 1, beta=beta, exact=e, **options)[0] for e in (True, False))
    np.testing.assert_allclose(exact, expected, atol=1e-4 * expected.std())
    np.testing.assert_allclose(quick, expected, atol=1e-3 * expected.std())


def test_the_standard_background_is_within_a_thousandth_of_its_sd():
    exact = render((128, 128), 4, exact=True)
    assert abs(render((128, 128), 4) - exact).max() < 5e-4 * exact.std()


@settings(max_examples=25)
@given(
    st.tuples(st.integers(1, 130), st.integers(20, 130)),
    st.floats(0.5, 12),
    st.floats(1, 6),
    st.floats(0.3, 5),
    st.sampled_from([0.2, 0.5, 0.7, 1, 2, 3]),
)
def test_any_blob_is_as_accurate(shape, short, elongation, alpha, beta):
    options = {"half_axes": (short, short * elongation), "alpha": alpha, "beta": beta, "blobs": 3}
    exact = render(shape, 3, exact=True, **options)
    assert abs(render(shape, 3, **options) - exact).max() <= 1e-3 * exact.std() + 1e-5 * exact.max()


@pytest.mark.parametrize("beta", [0.5, 1])
def test_the_gpu_sums_the_same_blobs(cupy, beta):  # noqa: F811
    options = {"clusters": 160, "blobs": 33, "spread": 3, "beta": beta, "exact": True}
    expected = render((33, 37), **options)
    with fo.using(device="cuda"):
        np.testing.assert_allclose(render((33, 37), **options).get(), expected, rtol=3e-5)


def test_no_clusters_make_an_empty_image():
    assert not render((20, 20), clusters=0).any()
    assert not render((20, 20), blobs=0).any()


def test_far_from_the_edges_the_moments_are_those_of_an_endless_field():
    """For β = 1 the integrals over the plane of a blob and of its square are 2πab/α² and a quarter
    of it. Two blobs of a cluster add the overlap of two round Gaussians' blurs."""
    options = {"half_axes": (3, 3), "alpha": 2.1, "beta": 1, "spread": 3, "blobs": 10}
    moments = make({"kind": "clustered", **options}, noise={"sd": 0}, shape=(61, 61)).moments()
    area, density = 2 * math.pi * 9 / 2.1**2, 150 / 128**2

    def paired(f):  # the blob's transform is area / (1 + (2πf·a/α)²)^(3/2)
        power = area**2 / (1 + (2 * math.pi * f * 3 / 2.1) ** 2) ** 3
        return 2 * math.pi * f * power * math.exp(-((2 * math.pi * f * 3) ** 2))

    variance = density * (10 * area / 4 + 100 * scipy.integrate.quad(paired, 0, 1)[0])
    assert moments.mean()[30, 30] == pytest.approx(density * 10 * area, rel=1e-3)
    assert moments.variance()[30, 30] == pytest.approx(variance, rel=2e-3)


def test_the_standard_background_has_its_exact_spectrum():
    task = make("clustered", noise={"sd": 0}, shape=(16, 16))
    moments = task.moments()
    images = (task.render(Draws(1, 0, 0, 3000)) - moments.mean().ravel()).astype(float)
    waves = scipy.fft.idctn(np.eye(256).reshape(-1, 16, 16), axes=(1, 2), norm="ortho")[::17]
    variances = (moments.absent_covariance.times(waves) * waves).sum(axis=(1, 2))
    outputs = images @ waves.reshape(16, -1).T / np.sqrt(variances)
    assert abs(outputs.mean(axis=0)).max() < 0.08
    np.testing.assert_allclose(outputs.var(axis=0), 1, atol=0.1)
    assert outputs.var(axis=0).mean() == pytest.approx(1, abs=0.025)

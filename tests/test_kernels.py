"""The linear kernels against float64 NumPy, over shapes, types, strides and threads."""

import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastobs as fo
from fastobs._core import linear
from fastobs.compute import solve
from fastobs.images.sets import as_images
from fastobs.moments.summary import Sample

pytestmark = pytest.mark.core

LAYOUTS = {
    "contiguous": lambda a: a,
    "reversed": lambda a: a[::-1].copy()[::-1],
    "every other image": lambda a: np.repeat(a, 2, axis=0)[::2],
    "every other pixel": lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    "fortran": np.asfortranarray,
    "unaligned": lambda a: np.frombuffer(b"\0" + a.tobytes(), a.dtype, offset=1).reshape(a.shape),
}


@st.composite
def stacks(draw):
    shape = draw(st.lists(st.integers(1, 17), min_size=1, max_size=2) | st.just([3, 4, 5]))
    dtype = draw(
        st.sampled_from(["f4", "f8", "i2", "u2", "u1", "i1", "i4", "u8", "f2", ">i2", ">f4"])
    )
    count = draw(st.integers(2, 70) | st.just(1100))
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    values = random.uniform(0, 120, (count, *shape)).astype(dtype)
    return LAYOUTS[draw(st.sampled_from(list(LAYOUTS)))](values)


def flat(images):
    return images.reshape(len(images), -1).astype(np.float64)


def assert_close(ours, expected, tolerance=2e-6):
    assert ours.shape == expected.shape
    assert np.abs(ours - expected).max() <= tolerance * np.abs(expected).max() + 1e-9


def fingerprints(images):
    return Sample(as_images(images)).summary.fingerprints


@given(stacks(), st.integers(1, 3))
def test_covariance(isa, images, threads):
    with fo.using(threads=threads):
        covariance = fo.covariance(images)
    assert_close(covariance, np.atleast_2d(np.cov(flat(images), rowvar=False)))
    assert np.array_equal(covariance, covariance.T)


@given(stacks(), st.integers(1, 13))
def test_projection(isa, images, k):
    channels = np.random.default_rng(k).uniform(-1, 2, (k, *images.shape[1:]))
    assert_close(fo.project(images, channels), flat(images) @ flat(channels).T)


@given(stacks(), st.integers(1, 4))
def test_covariance_times_vectors(isa, images, k):
    vectors = np.random.default_rng(k).normal(size=(k, *images.shape[1:]))
    expected = flat(vectors) @ np.atleast_2d(np.cov(flat(images), rowvar=False))
    assert_close(fo.covariance_times(images, vectors), expected.reshape(vectors.shape), 1e-5)


@given(stacks())
def test_fingerprints_follow_the_values_alone(isa, images):
    keys = fo.compute.active_backend().fingerprint_keys(images[0].size)
    pixels = np.pad(flat(images).astype(np.float32), [(0, 0), (0, images[0].size % 2)])
    keyed = (pixels.view(np.uint32) + keys).astype(np.uint64)
    assert np.array_equal(fingerprints(images), (keyed[:, ::2] * keyed[:, 1::2]).sum(axis=1))


def test_fingerprints_tell_apart_one_pixel_and_its_place():
    images = np.concatenate([np.eye(999), 2 * np.eye(999), np.zeros((1, 999))])
    assert len(set(fingerprints(images))) == len(images)
    assert fingerprints(-images[-1:]) == fingerprints(images[-1:])


@pytest.mark.parametrize("offset", [0, -31768, 3e6])
def test_an_offset_costs_no_digits(isa, offset):
    images = np.random.default_rng(0).normal(offset, 2, (700, 25, 20)).astype(np.float32)
    exact, vector = np.cov(flat(images), rowvar=False), np.linspace(-1, 1, 500)
    assert_close(fo.covariance(images), exact, 1e-5)
    assert_close(fo.covariance_times(images, vector), exact @ vector)
    assert_close(fo.project(images, vector), flat(images) @ vector)


def test_results_are_the_same_to_the_bit_on_any_number_of_threads(isa):
    task, results = fo.load_task("lumpy-sks", {"shape": [23, 31]}), []
    for threads in (1, 2, 5):
        with fo.using(threads=threads):
            images = task.sample(3000, seed=1)[1]
            products = fo.covariance_times(images, images[:2]), fo.project(images, images[:7])
            results.append([images, fo.covariance(images), *products])
    for other in results[1:]:
        assert all(map(np.array_equal, results[0], other))


def test_images_longer_than_a_cache_span(isa):
    images = np.random.default_rng(0).normal(size=(70, 9001)).astype(np.float32)
    assert_close(fo.project(images, images[:6]), flat(images) @ flat(images[:6]).T)


@given(stacks(), st.lists(st.floats(0, 1), max_size=4))
def test_moments_merge(images, cuts):
    parts = [
        part for part in np.split(images, sorted(int(c * len(images)) for c in cuts)) if len(part)
    ]
    merged = functools.reduce(lambda a, b: a + b, map(fo.Moments.of, parts))
    assert merged.count == len(images)
    assert_close(merged.mean, flat(images).mean(axis=0))
    assert_close(merged.covariance, np.atleast_2d(np.cov(flat(images), rowvar=False)))


def test_tiled_cholesky(monkeypatch):
    monkeypatch.setattr(solve, "TILE", 16)
    matrix = np.cov(np.random.default_rng(0).normal(size=(53, 200)))
    factor = matrix.copy()
    assert solve.cholesky_in_place(factor)
    assert_close(np.tril(factor), np.linalg.cholesky(matrix), 1e-12)
    assert not solve.cholesky_in_place(matrix - 0.5 * np.eye(53))


def test_the_core_refuses_arrays_that_do_not_fit():
    images, channels, outputs = np.zeros((4, 6), np.float32), np.zeros((2, 6)), np.zeros((4, 2))
    for arguments in [
        (images[:, ::2], channels[:, :3].copy(), outputs),
        (images.astype(np.int64), channels, outputs),
        (images, channels[:, :5], outputs),
        (images, channels, outputs[:3]),
    ]:
        with pytest.raises(ValueError, match="expected"):
            linear.project(*arguments, 1)


@pytest.mark.parametrize(("dtype", "scale"), [("f4", 1e-24), ("f4", 1e24), ("f8", 1e100)])
def test_the_covariance_of_extreme_values(dtype, scale):
    images = (np.random.default_rng(0).normal(3, 1, (50, 4, 5)) * scale).astype(dtype)
    assert_close(fo.covariance(images) / scale**2, np.cov(flat(images) / scale, rowvar=False))

"""Texture tasks and the Hartley transform."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastobs as fo
from fastobs.compute.fourier import diagonal_quadratic, hartley


def texture(shape, absent=0.4, present=0.6, **more):
    lengths = {"absent_length": absent, "present_length": present}
    return fo.load_task({"kind": "texture", "shape": shape, **lengths, **more})


def numpy_hartley(images):
    spectra = np.fft.fftn(images.astype(float), axes=range(1, images.ndim), norm="ortho")
    return (spectra.real - spectra.imag).reshape(len(images), -1)


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("shape", [(16, 16), (64, 64), (16, 128), (256, 32)])
def test_the_kernels_agree_with_numpy(shape):
    random = np.random.default_rng(0)
    images = random.standard_normal((6, *shape), np.float32)[::2]
    block, expected = images.reshape(3, -1), numpy_hartley(images)
    np.testing.assert_allclose(hartley(block, shape), expected, atol=5e-6)
    form = random.standard_normal((3, block.shape[1]))
    x = expected - form[0]
    sums = diagonal_quadratic(block, form, shape)
    np.testing.assert_allclose(sums, x**2 @ form[1] + x @ form[2], atol=1e-3)


@given(st.lists(st.integers(1, 9), min_size=1, max_size=3), st.sampled_from(["f4", "f8", "i2"]))
def test_any_shape_and_type_transforms(shape, dtype):
    images = (np.random.default_rng(0).standard_normal((2, *shape)) * 9).astype(dtype)
    found = hartley(images.reshape(2, -1), tuple(shape))
    np.testing.assert_allclose(found, numpy_hartley(images), atol=1e-4)


@pytest.mark.parametrize("shape", [(16, 16), (15, 12), (12, 12, 12)])
def test_images_have_the_gaussian_kernel_as_covariance(shape):
    task = texture(shape, 0.4, 1.0, noise_sd=0.5)
    for images, length in zip(task.sample(1500, seed=1), (0.4, 1.0), strict=True):
        assert abs(images.mean()) < 0.02
        for lag in [(0, 0), (0, 1), (1, 0), (1, -1), (2, 0), (0, 5)]:
            expected = np.exp(-np.dot(lag, lag) / (2 * length**2)) + 0.25 * (lag == (0, 0))
            found = (images * np.roll(images, lag, (-2, -1))).mean()
            assert found == pytest.approx(expected, abs=0.015)


@pytest.mark.usefixtures("isa")
def test_a_seed_keeps_its_meaning():
    absent, present = fo.load_task("texture-easy").sample(3, seed=1)
    found = [absent[0, 0, 0], absent[2, 63, 17], present[1, 20, 40]]
    np.testing.assert_allclose(found, [2.403981, -0.149548, 0.393552], atol=1e-5)


@pytest.mark.parametrize("shape", [(32, 16), (10, 12)])
def test_an_image_depends_only_on_its_index(shape, monkeypatch):
    task = texture(shape)
    with fo.using(threads=1):
        whole = task.sample(1200, seed=3)[1]
    with fo.using(threads=3):
        np.testing.assert_array_equal(task.sample(1100, seed=3, first=100)[1], whole[100:])
    monkeypatch.setattr("fastobs.compute.fourier._in_core", lambda *_: False)
    np.testing.assert_allclose(task.sample(5, seed=3)[1], whole[:5], atol=1e-5)


def test_a_kernel_that_wraps_round_is_refused():
    with pytest.raises(fo.InputError, match=r"present_length: 12 .* not positive definite"):
        texture((64, 64), present=12)


def test_a_spectrum_that_underflows_is_drawn_but_has_no_ideal_observer_without_noise():
    task = texture((64, 64), present=4)
    assert task.sample(100, seed=1)[1].var() == pytest.approx(1, abs=0.1)
    with pytest.raises(fo.InputError, match="noise_sd"):
        fo.make_observer("ideal", task=task).scores(np.zeros((1, 64, 64)))
    noisy = task.replace(noise_sd=1e-4)
    assert fo.evaluate(fo.make_observer("ideal", task=noisy), *noisy.sample(20, seed=1)).auc == 1


@pytest.mark.parametrize("lengths", [(1.6, 1.597), (0, 0.3)])
def test_scores_are_sound_at_the_ends_of_the_range(lengths):
    task = texture((32, 32), *lengths)
    ideal = fo.make_observer("ideal", task=task)
    result = fo.evaluate(ideal, *fo.simulate(task, 2000, seed=1))
    assert result.auc == pytest.approx(ideal.exact_auc, abs=3.5 * result.se + 1e-4)

import numpy as np
import pytest

import fastobs as fo
from fastobs.channels.svd import singular_channels
from tasks.making import SLANTED, SPOT, make

OFF_CENTRE = {**SPOT, "sd": [1, 2], "center": [4.2, 8], "angle": 30}


def assert_singular(channels, gram, signal):
    np.testing.assert_allclose(channels @ channels.T, np.eye(len(channels)), atol=1e-10)
    values = (channels @ gram * channels).sum(axis=1)
    np.testing.assert_allclose(channels @ gram, values[:, None] * channels, atol=1e-4 * gram.max())
    weights = channels @ signal.ravel()
    assert (np.diff(weights) < 1e-8).all()
    np.testing.assert_allclose(weights @ channels, signal.ravel(), atol=1e-6)


@pytest.mark.parametrize("width", [0.5, 1.5])
def test_they_are_the_gaussian_systems_singular_vectors(width):
    task = make(signal=OFF_CENTRE, system={"width": width})
    channels, how = singular_channels(task.system.blur(2), task.mean_signal(), 180)
    pixels = np.indices(task.shape).reshape(2, -1)
    apart = np.square(pixels[:, None] - pixels[:, :, None]).sum(axis=0)
    assert_singular(channels, np.exp(-apart / (4 * width**2)), task.mean_signal())
    assert how == "exact"


def test_a_slanted_response_is_taken_with_wrap_around():
    task = make(signal=OFF_CENTRE, system=SLANTED)
    channels, how = singular_channels(task.system.blur(2), task.mean_signal(), 180)
    units = np.eye(180).reshape(180, 12, 15)
    system = sum(
        weight * np.roll(units, shift, (1, 2))
        for shift, weight in np.ndenumerate(SLANTED["kernel"])
    ).reshape(180, 180)
    assert_singular(channels, system.T @ system, task.mean_signal())
    assert "wrap-around" in how


def test_cho_svd_is_efficient_and_is_saved(tmp_path):
    cho = fo.make_observer("cho-svd", task="lumpy-ske").fit(
        *fo.simulate("lumpy-ske", 3000, 1), seed=1
    )
    assert fo.efficiency(cho, "lumpy-ske") > 0.85
    cho.save(tmp_path / "svd.h5")
    np.testing.assert_array_equal(fo.load_observer(tmp_path / "svd.h5").template, cho.template)


def test_it_takes_an_roi_and_a_volume():
    task = make(shape=(6, 12, 12))
    sets = [fo.crop(images, (3, 6, 6), (4, 8, 8)) for images in fo.simulate(task, 50, 1)]
    assert fo.make_observer("cho-svd", task=task, n_channels=3).fit(*sets).channels.shape == (
        3,
        4,
        8,
        8,
    )


def test_it_needs_the_task_that_made_the_images():
    with pytest.raises(fo.InputError, match="'task' is required"):
        fo.make_observer("cho-svd")
    with pytest.raises(fo.InputError, match="no imaging system"):
        fo.make_observer("cho-svd", task="texture-easy")
    with pytest.raises(fo.InputError, match="expected 12 x 15 like these images"):
        fo.make_observer("cho-svd", task="lumpy-ske").fit(*make().sample(9, 1))

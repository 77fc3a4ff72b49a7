import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastobs as fo
from fastobs.compute import Draws
from fastobs.compute.draws import BACKGROUND, poisson_thresholds

SKE, SKS = fo.load_task("lumpy-ske"), fo.load_task("lumpy-sks")


def test_exact_moments_match_the_check_values():
    moments, signal = SKE.moments(), SKE.mean_signal()
    assert (signal.sum(), signal.max()) == pytest.approx((376.991, 7.14802), rel=2e-6)
    assert moments.mean()[[32, 0], [32, 0]] == pytest.approx([15.0328, 4.19731], rel=4e-6)
    assert moments.variance()[[32, 0], [32, 0]] == pytest.approx([699.134, 487.269], rel=2e-6)
    assert moments.snr_of(signal) ** 2 == pytest.approx(0.059092, abs=1e-6)
    assert fo.roc.auc_from_snr(np.linalg.norm(signal) / 20) == pytest.approx(0.90889, abs=1e-5)
    assert signal[31, 36] > 10 * signal[36, 31]


@pytest.mark.parametrize(
    ("task", "snr2", "auc"), [(SKE, 1.741981, 0.82466), (SKS, 0.929957, 0.75235)]
)
def test_the_exact_hotelling_observer(task, snr2, auc):
    assert task.moments().snr2 == pytest.approx(snr2, abs=1e-6)
    result = fo.evaluate(
        fo.make_observer("ho-exact", task=task), *fo.simulate(task, 20_000, seed=1)
    )
    assert result.auc == pytest.approx(auc, abs=3 * result.se)
    assert result.snr == pytest.approx(math.sqrt(snr2), abs=0.035)
    assert result.efficiency == pytest.approx(1)


@pytest.mark.parametrize("shape", [[7, 12], [3, 4, 6]])
def test_images_have_the_exact_mean_and_covariance(shape):
    changes = {"shape": shape, "background.width": 2, "signal.sd": [*[1] * (len(shape) - 1), 3]}
    task = fo.load_task("lumpy-sks", {**changes, "signal.amplitude": 2})
    moments, count = task.moments(), 100_000
    for label, images in enumerate(task.sample(count, seed=2)):
        spread = np.sqrt(moments.variance(label))
        assert (
            np.abs((images.mean(0, float) - moments.mean(label)) / spread).max() < 4.5 / count**0.5
        )
        error = (fo.covariance(images) - moments.covariance(label)) / np.outer(spread, spread)
        assert np.abs(error).max() < 7 / count**0.5
    pooled = (moments.covariance(0) + moments.covariance(1)) / 2
    assert pooled @ moments.template.ravel() == pytest.approx(moments.difference.ravel())


def test_sks_plants_four_shapes_equally_often():
    present = fo.load_task(SKS, {"background.mean_count": 0}).sample(4000, seed=1, noise=False)[1]
    _, first, counts = np.unique(
        present[:, 28:36, 28:36], axis=0, return_index=True, return_counts=True
    )
    assert counts == pytest.approx([1000] * 4, abs=90)
    y, x = np.indices((64, 64)) - 31.5
    angles = [
        math.degrees(math.atan2(np.sum(-2 * x * y * s), np.sum((x * x - y * y) * s))) / 2
        for s in present[first]
    ]
    assert sorted(np.round(angles) % 180) == [0, 45, 90, 135]


@pytest.mark.core
@given(
    st.lists(st.integers(1, 70), min_size=2, max_size=2) | st.just([5, 6, 19]), st.floats(0.5, 9)
)
def test_backgrounds_are_sums_of_gaussians(isa, shape, width):
    task = fo.load_task(SKE, {"shape": shape, "background.width": width, "signal.sd": 1})
    words = Draws(9, 0, 0, 3).branch(BACKGROUND).words(4 * 40).reshape(3, 40, 4)
    variance = width**2 + 0.25
    for image, own in zip(task.sample(3, seed=9, noise=False)[0], words, strict=True):
        count = np.searchsorted(poisson_thresholds(5), own[0, 0], side="right")
        centres = ((own[1 : count + 1, len(shape) - 1 :: -1] >> 8) | 1) / 2**24 * shape - 0.5
        squared = np.square(np.moveaxis(np.indices(shape), 0, -1)[..., None, :] - centres).sum(-1)
        height = 40 * (width**2 / variance) ** (len(shape) / 2)
        assert np.abs(image - height * np.exp(-squared / (2 * variance)).sum(-1)).max() < 1e-3


def test_an_image_does_not_depend_on_the_set_that_it_is_in():
    whole = SKS.sample(300, seed=4)
    for label in (0, 1):
        assert np.array_equal(SKS.sample(7, seed=4)[label], whole[label][:7])
        assert np.array_equal(SKS.sample(5, seed=4, first=290)[label], whole[label][290:295])
        lazy = fo.simulate(SKS, 300, seed=4)[label]
        assert np.array_equal(lazy[[8, 9, 200, 3]].to_array(), whole[label][[8, 9, 200, 3]])


def test_a_sweep_of_one_part_leaves_the_other_draws_alone():
    def noise(task):
        return task.sample(4, seed=5)[1] - task.sample(4, seed=5, noise=False)[1]

    changed = fo.load_task(SKS, {"background.mean_count": 9, "signal.amplitude": 1, "noise.sd": 10})
    assert noise(SKS) == pytest.approx(2 * noise(changed), abs=1e-3)


def test_without_a_seed_every_set_is_fresh():
    assert not np.array_equal(SKE.sample(1)[0], SKE.sample(1)[0])
    absent, _ = fo.simulate(SKE, 2)
    assert np.array_equal(absent.to_array(), SKE.sample(2, seed=absent.origin.seed)[0])

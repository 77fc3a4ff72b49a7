"""The ideal observer on lumpy backgrounds."""

import itertools
import math

import numpy as np
import pytest
from scipy.special import logsumexp

import fastobs as fo
from fastobs import compute

TASK = fo.load_task("lumpy-ske")


@pytest.fixture(scope="module")
def images():
    return np.concatenate(TASK.sample(6, seed=1))


def log_likelihood(task, residual, count, nodes):
    """That of `count` lumps, times its prior and up to a constant, by Gauss-Legendre quadrature."""
    amplitude, variance = task.background.imaged_lump(task.shape, task.system)
    points, weights = np.polynomial.legendre.leggauss(nodes)
    along = [
        np.exp(-((np.arange(n) - (points[:, None] + 1) * n / 2 + 0.5) ** 2) / (2 * variance))
        for n in task.shape
    ]
    lumps = amplitude * np.kron(*along) / task.noise.sd
    priors = np.log(task.background.mean_count * np.kron(weights, weights) / 4)
    alone = priors + lumps @ residual - np.square(lumps).sum(axis=1) / 2
    grids = np.ix_(*[range(len(lumps))] * count)
    logs = sum(alone[grid] for grid in grids)
    logs -= sum((lumps @ lumps.T)[pair] for pair in itertools.combinations(grids, 2))
    return logsumexp(logs) - math.lgamma(count + 1) - residual @ residual / 2


def integrated(task, image, nodes):
    """The log likelihood ratio, with `nodes` to an axis for 0, 1, 2, ... lumps."""
    absent, *present = (
        logsumexp([log_likelihood(task, residual, *term) for term in enumerate(nodes)])
        for residual in ((image - own).ravel() / task.noise.sd for own in (0, *task.signals))
    )
    return logsumexp(present) - math.log(len(present)) - absent


@pytest.mark.parametrize(
    ("sd", "mean_count", "nodes", "angles"),
    [(8, 0.02, [1, 80, 24], [0]), (30, 0.2, [1, 40, 20, 8], [0, 90]), (99, 0.1, [1, 9, 9, 6], [0])],
)
def test_it_matches_direct_integration(sd, mean_count, nodes, angles):
    changes = {"shape": [7, 6], "noise.sd": sd, "signal.angle": angles, "signal.sd": [0.7, 2]}
    changes |= {"background.width": 2, "background.mean_count": mean_count}
    task = fo.load_task(TASK, {**changes, "signal.amplitude": sd / 50})
    source = fo.load_task(task, {"background.mean_count": 0.3})
    pool, clean = (source.sample(40, seed=2, noise=noise)[0] for noise in (True, False))
    # Two with no lump and two with a central one: more than the integral covers are unlikely.
    order = np.argsort(clean.sum(axis=(1, 2)))
    chosen = pool[order[[0, 1, -4, -3]]] + np.multiply.outer([0, 1, 0, 1], task.signals[0])
    found = fo.make_observer("ideal", task=task, steps=150_000).scores(chosen)
    expected = [integrated(task, image, nodes) for image in chosen]
    np.testing.assert_allclose(found, expected, atol=0.02)


@pytest.mark.parametrize("name", ["lumpy-ske", "lumpy-sks"])
def test_it_beats_hotelling_and_stays_under_the_known_background(name):
    task = fo.load_task(name)
    pair, (absent, present) = task.sample(250, seed=3), task.sample(250, seed=3, noise=False)
    blank = fo.load_task(task, {"signal.amplitude": 0}).sample(250, seed=3, noise=False)[1]
    assert not np.array_equal(blank, present)
    signals = task.signals.reshape(len(task.signals), -1) / task.noise.sd**2
    energies = (signals * task.signals.reshape(signals.shape)).sum(axis=1)
    known = [
        logsumexp((images - background).reshape(250, -1) @ signals.T - energies / 2, axis=1)
        for images, background in zip(pair, (absent, blank), strict=True)
    ]
    ideal = fo.evaluate(fo.make_observer("ideal", task=task, steps=2000), *pair)
    hotelling = fo.evaluate(fo.make_observer("ho-exact", task=task), *pair)
    assert hotelling.auc + 0.025 < ideal.auc < fo.roc.auc(*known).auc
    # A true likelihood ratio Λ makes 1/(1 + Λ) average a half over both classes.
    scores = np.concatenate([ideal.absent_scores, ideal.present_scores])
    assert np.mean(1 / (1 + np.exp(scores))) == pytest.approx(0.5, abs=0.035)


def test_default_chains_agree_with_much_longer_ones(images):
    report = fo.make_observer("ideal", task=TASK).diagnose(images)
    assert report.converged.all()
    assert report.r_hat.max() < 1.1
    for steps in (2 * int(report.steps.max()), 40_000):
        longer = fo.make_observer("ideal", task=TASK, steps=steps, chain_seed=steps).scores(images)
        assert np.sqrt(np.mean((longer - report.scores) ** 2)) < 0.1


def test_the_diagnostic_flags_short_chains(images):
    report = fo.make_observer("ideal", task=TASK, steps=64).diagnose(images)
    assert report.converged.mean() < 0.3
    assert np.median(report.r_hat) > 1.1


def test_a_score_depends_only_on_the_image_and_the_options(images, tmp_path):
    ideal = fo.make_observer("ideal", task=TASK)
    scores = ideal.scores(images)
    ideal.save(tmp_path / "ideal.h5")
    with fo.using(threads=3):
        loaded = fo.load_observer(tmp_path / "ideal.h5")
        np.testing.assert_array_equal(loaded.scores(images[:2:-1]), scores[:2:-1])
    with fo.using(threads=1):
        assert ideal.scores(images[4:5])[0] == scores[4]
    assert (ideal.replace(chain_seed=1).scores(images[:2]) != scores[:2]).all()


def test_instruction_sets_agree_within_the_error(isa, images):
    ideal = fo.make_observer("ideal", task=TASK)
    scores = ideal.scores(images[:4])
    compute.set_instruction_set(compute.instruction_sets()[-1])
    np.testing.assert_allclose(scores, ideal.scores(images[:4]), atol=0.25)


def test_without_lumps_it_is_the_matched_filter_at_any_level():
    task = fo.load_task(TASK, {"background.mean_count": 0, "background.level": 3})
    images, signal = task.sample(3, seed=1)[1], task.signals[0]
    expected = ((images - 120 - signal / 2) * signal).sum(axis=(1, 2)) / 400
    found = fo.make_observer("ideal", task=task).scores(images)
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_simulated_images_tell_their_task(images):
    ideal = fo.make_observer("ideal", steps=200).fit(*fo.simulate(TASK, 2, seed=9))
    np.testing.assert_array_equal(ideal.scores(images), ideal.replace(task=TASK).scores(images))
    assert ideal.exact_auc is None


def test_chains_that_never_agree_give_no_score(images, monkeypatch):
    monkeypatch.setattr("fastobs.observers.chain._FIRST_SWEEPS", 2)
    monkeypatch.setattr("fastobs.observers.chain._GROWTH", (2,))
    with pytest.raises(fo.InputError, match="uncertain by"):
        fo.make_observer("ideal", task=TASK).scores(images)


@pytest.mark.parametrize(("value", "message"), [(np.nan, "image 1"), (1e36, "overflow")])
def test_bad_pixels_are_refused(value, message, images):
    spoiled = images[:2].copy()
    spoiled[1, 3, 3] = value
    with pytest.raises(fo.InputError, match=message):
        fo.make_observer("ideal", task=TASK).scores(spoiled)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"background": {"kind": "flat"}}, "background is 'flat'"),
        ({"noise": {"kind": "poisson"}}, "white Gaussian noise"),
        ({"noise.sd": 0}, "sd above 0"),
        ({"noise.sd": 0.01}, "as strong as the noise"),
        ({"background.mean_count": 1000}, "more than 200 lumps"),
        ({"shape": [8, 8, 8], "signal.sd": 1}, "not 2-D"),
    ],
)
def test_other_tasks_are_refused_by_name(changes, message, images):
    with pytest.raises(fo.InputError, match=f"'lumpy-ske'.*{message}"):
        fo.make_observer("ideal", task=fo.load_task(TASK, changes)).scores(images)

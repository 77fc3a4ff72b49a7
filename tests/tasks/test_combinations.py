"""Every part, in some combination: sample statistics, purity and recipes."""

import numpy as np
import pytest

import fastobs as fo
from fastobs.tasks.exact import NoClosedForm
from tasks.making import MTF, NPS, SLANTED, SMALL_CLUSTERS, SPOT, assert_matches_theory, make

DISK = {"kind": "disk", "amplitude": 2, "radius": 2.5}
LUMPS = {"kind": "lumpy", "width": 2, "level": 3}
RANDOM = {
    "amplitude": {"low": 1, "high": 5},
    "size": [0.7, 1.2],
    "angle": [0, 60],
    "jitter": [1, 2],
}
STRIPES = np.outer(np.hanning(9), np.ones(8)) + 0.1

COMBINATIONS = {
    "flat": lambda: make("flat", DISK, NPS),
    "photons": lambda: make({"kind": "flat", "level": 4}, DISK, {"kind": "poisson", "dose": 3}),
    "read-out": lambda: make(LUMPS, DISK, {"kind": "poisson-gaussian", "sd": 1}),
    "lumpy-kernel": lambda: make(LUMPS, system=SLANTED),
    "lumpy-mtf": lambda: make(LUMPS, noise={"sd": 0.1}, system=MTF, shape=(8, 9)),
    "power-law": lambda: make({"kind": "power-law", "sd": 3}, DISK, system={"width": 0.7}),
    "periodic": lambda: make({"kind": "power-law", "periodic": True, "knee": 0.1}, system=SLANTED),
    "spectrum": lambda: make({"kind": "spectrum", "power": STRIPES}, noise={"sd": 0.1}),
    "clustered": lambda: make(SMALL_CLUSTERS, noise={"sd": 0.02}),
    "clustered-blurred": lambda: make(SMALL_CLUSTERS, noise={"sd": 0.02}, system={"width": 0.5}),
    "clustered-kernel": lambda: make(SMALL_CLUSTERS, noise={"kind": "poisson"}, system=SLANTED),
    "random-signal": lambda: make("flat", {**SPOT, "sd": [1, 2], **RANDOM}, {"sd": 0.3}),
    "random-photons": lambda: make(LUMPS, {**DISK, **RANDOM}, {"kind": "poisson"}),
    "mass": lambda: make("lumpy", {"kind": "mass", "amplitude": [1, 3], "radius": 2}),
    "calcifications": lambda: make(
        signal={"kind": "calcifications", "amplitude": 5, "count": 3, "spread": 4, "angle": [0, 90]}
    ),
    "array": lambda: make(signal={"kind": "array", "array": STRIPES, "center": [[5, 5], [6, 8]]}),
    "lumpy-volume": lambda: make(LUMPS, {**DISK, "jitter": 1}, shape=(5, 6, 7)),
    "lumpy-volume-kernel": lambda: make(LUMPS, DISK, system=SLANTED, shape=(5, 6, 7)),
    "field-volume": lambda: make("power-law", DISK, NPS, shape=(5, 6, 7)),
}
each_combination = pytest.mark.parametrize("name", COMBINATIONS)


@each_combination
def test_samples_have_the_exact_moments(name):
    assert_matches_theory(COMBINATIONS[name](), 4000)


@each_combination
def test_the_template_solves_the_mean_covariance(name):
    moments = COMBINATIONS[name]().moments()
    product = moments.class_covariance(0.5).times(moments.template[None])[0]
    np.testing.assert_allclose(product, moments.difference, atol=1e-5 * moments.difference.max())
    assert moments.efficiency(moments.template) == pytest.approx(1, abs=1e-6)


@each_combination
def test_an_image_owes_nothing_to_its_block_or_the_threads(name, monkeypatch):
    task = COMBINATIONS[name]()
    whole = np.array(task.sample(23, seed=3))
    monkeypatch.setattr(type(fo.compute.active_backend()), "block_pixels", 5 * task.pixels)
    again = fo.load_task(task.recipe())
    with fo.using(threads=3):
        np.testing.assert_array_equal(again.sample(16, seed=3, first=7), whole[:, 7:])
    np.testing.assert_array_equal(again.sample(1, seed=3, first=4), whole[:, 4:5])
    assert again.digest() == task.digest()


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("photons", [8.3333, 6.6667, 5.3333]),
        ("power-law", [-0.1556, -3.4267, -1.9925]),
        ("clustered", [3.819, 3.9182, 3.9479]),
        ("random-signal", [0.6015, 0.1686, 0.808]),
        ("mass", [3.5693, 1.5494, 2.9757]),
        ("calcifications", [0.6951, -1.4602, 0.0697]),
    ],
)
def test_a_stored_seed_keeps_its_meaning(name, pixels):
    """A change here needs a new GENERATOR_VERSION."""
    assert COMBINATIONS[name]().sample(2, 1)[1][1, 6, 6:9] == pytest.approx(pixels, abs=3e-4)


def test_a_sweep_of_one_part_leaves_the_others_draws_alone():
    task = COMBINATIONS["power-law"]()
    noise = np.subtract(task.sample(3, 1), task.sample(3, 1, noise=False))
    other = fo.load_task(task, {"background": {"kind": "flat"}, "signal.amplitude": 0})
    np.testing.assert_allclose(other.sample(3, 1), noise, atol=1e-5)


def test_a_data_set_keeps_its_arrays_and_makes_its_images_again(tmp_path):
    task = make({"kind": "spectrum", "power": STRIPES}, {**DISK, **RANDOM}, NPS, system=MTF)
    fo.save_dataset(tmp_path / "a.h5", *fo.simulate(task, 3, seed=1))
    present = fo.load_dataset(tmp_path / "a.h5")[1]
    assert present.origin.task.digest() == task.digest()
    np.testing.assert_array_equal(present.origin.task.sample(3, 1)[1], present.to_array())


def test_a_known_signal_in_white_noise_has_the_matched_filters_snr():
    task = make(signal=DISK, noise={"sd": 2})
    assert task.moments().snr2 == pytest.approx(np.square(task.mean_signal()).sum() / 4)


def test_many_shifts_solve_as_the_dense_matrix_does():
    moments = make("lumpy", {**SPOT, "jitter": 5, "size": [1, 1.1, 1.2, 1.3, 1.4]}).moments()
    matrix = (moments.covariance(0) + moments.covariance(1)) / 2
    expected = np.linalg.solve(matrix, moments.difference.ravel())
    np.testing.assert_allclose(moments.template.ravel(), expected, atol=1e-6 * expected.max())


def test_ho_cmd_uses_the_photon_noise_of_both_classes():
    task = COMBINATIONS["read-out"]()
    expected = 1 + task.moments().mean(0) + task.mean_signal() / 2
    np.testing.assert_allclose(task.noise_covariance().diagonal(), expected)
    assert fo.efficiency(fo.make_observer("ho-cmd").fit(*fo.simulate(task, 500, 1)), task) > 0.97


@pytest.mark.parametrize("name", ["clustered-mass", "clustered-calcs"])
def test_the_stand_ins_are_neither_easy_nor_hopeless(name):
    assert 0.8 < fo.roc.auc_from_snr(fo.load_task(name).moments().snr2 ** 0.5) < 0.92


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"noise": {"sd": 0}}, "singular"),
        ({"signal": {**SPOT, "jitter": 100}, "shape": (256, 256)}, "too many to list"),
        ({"background": "clustered", "shape": (2000, 2000)}, "too large to work out"),
        ({"processing": np.sqrt}, "after the processing function sqrt"),
    ],
)
def test_ho_exact_says_why_there_is_none(parts, message):
    with pytest.raises(NoClosedForm, match=message):
        _ = fo.make_observer("ho-exact", task=make(**parts)).template


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"background": "clustered", "shape": (4, 4, 4)}, "background: clustered images have two"),
        ({"background": {"kind": "clustered", "clusters": 1e9}}, "over the limit"),
        ({"background": "clusterd"}, "did you mean 'clustered'"),
        ({"background": "spectrum"}, "either curve or power"),
        ({"background": {"kind": "spectrum", "power": -STRIPES}}, "negative"),
        ({"noise": {"kind": "correlated", "power": [[0, 1], [1, 1]]}}, "noise: power: expected"),
        ({"noise": {**NPS, "pixel_size": 100}}, "set pixel_size"),
        ({"system": {"kind": "kernel", "kernel": np.ones((2, 3))}}, "no middle pixel"),
        ({"system": {"kind": "kernel", "kernel": np.ones((3, 3, 3))}}, "system: kernel: expected"),
        ({"signal": {**SPOT, "jitter": 7}}, "signal: jitter: the signal would leave"),
        ({"signal": {**SPOT, "center": [3, 30]}}, "not inside"),
        ({"signal": {**SPOT, "size": [1, -1]}}, "size: expected 0.001 to 1000"),
        ({"signal": {**SPOT, "size": {"low": 1, "hi": 2}}}, "did you mean 'high'"),
        ({"signal": {**SPOT, "angle": [float("nan")]}}, "angle: expected"),
        ({"signal": {**SPOT, "angle": [0] * 999, "size": [1] * 999}}, "combinations"),
        ({"signal": {**DISK, "radius": [1, 2, 3]}}, "radius: expected 1 or 2"),
        ({"signal": {"kind": "calcifications", "amplitude": 1, "spread": 1}}, "do not fit apart"),
        ({"signal": {"kind": "array", "array": [1, 2]}}, "2 axes"),
    ],
)
def test_nonsense_is_refused_by_name(parts, message):
    with pytest.raises(fo.InputError, match=message):
        make(**parts)


def test_a_negative_poisson_mean_is_an_error():
    task = make(signal={**SPOT, "amplitude": -1}, noise={"kind": "poisson"})
    for use in (lambda: task.sample(2, 1), task.moments, task.noise_covariance):
        with pytest.raises(fo.InputError, match="Poisson noise needs a mean of 0 or more"):
            use()
    with pytest.raises(fo.InputError, match="raise its level to 12 "):
        make({"kind": "power-law", "sd": 2, "level": 5}, noise={"kind": "poisson"})

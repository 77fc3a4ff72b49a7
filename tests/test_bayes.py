"""ho-bayes, judged by the true efficiency of its templates."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import multivariate_normal

import fastobs as fo
from fastobs.bayes.cosines import bands, filtered_variances, to_images, to_spectra
from fastobs.bayes.features import posterior_mean, weigh
from fastobs.bayes.noise import fit_whitener
from fastobs.bayes.remainder import shrink_remainder
from fastobs.errors import InputError
from gpu.fixtures import cupy, real_cupy, standin  # noqa: F401

SHAPE = (29, 29)
ROWS, COLUMNS = np.indices(SHAPE)


def distance(center, shape=SHAPE):
    return np.sqrt(sum((axis - c) ** 2 for axis, c in zip(np.indices(shape), center, strict=True)))


def gaussian(center=(11, 17), sd=2.0, shape=SHAPE):
    return np.exp(-(distance(center, shape) ** 2) / (2 * sd**2))


def noisy(signal, counts=(100, 100), snr=2.0, sd=1.0, seed=0):
    """Independent pixels of this sd, and the signal scaled to a Hotelling SNR."""
    random = np.random.default_rng(seed)
    absent, present = (random.standard_normal((n, *signal.shape)) * sd for n in counts)
    return absent, present + signal * snr / np.linalg.norm(signal / sd)


def fit(*images, **options):
    return fo.make_observer("ho-bayes").fit(*images, **options)


def efficiency(template, signal, sd=1.0):
    cosine = np.vdot(template, signal) / np.linalg.norm(template * sd) / np.linalg.norm(signal / sd)
    return cosine * abs(cosine)


def test_250_pairs_of_lumpy_come_close_to_the_exact_observer():
    task = fo.load_task("lumpy-ske")
    observers = [fit(*task.sample(250, seed=seed)) for seed in range(3)]
    assert np.median([task.moments().efficiency(o.template) for o in observers]) > 0.93
    assert np.median([efficiency(o.signal, task.mean_signal()) for o in observers]) > 0.9
    assert np.median([o.signal.max() for o in observers]) == pytest.approx(7.148, rel=0.3)


@pytest.mark.parametrize(
    ("signal", "kind", "least"),
    [
        (1.0 * (distance((9, 18)) < 3.5), "spot", 0.9),
        (np.exp(-((distance((12.3, 15.6)) - 6) ** 2) / 2), "radial profile", 0.9),
        (sum(gaussian(c, 0.8) for c in [(5, 7), (20, 22), (9, 21), (23, 6)]), "spot", 0.88),
        (gaussian((14, 14), 4) * np.sin(0.9 * ROWS + 0.03 * (COLUMNS - 14) ** 2), None, 0.7),
        (np.cos(1.1 * COLUMNS + 0.7 * ROWS), None, 0.55),
    ],
    ids=["disk", "ring", "specks", "irregular", "grating"],
)
def test_finds_signals_of_any_shape(signal, kind, least):
    observer = fit(*noisy(signal, snr=3))
    assert efficiency(observer.template, signal) > least  # the mean difference itself gives 0.35
    assert observer.details["signal_found"]
    assert kind in [None, *(feature["kind"] for feature in observer.details["features"])]


def test_details_give_the_place_and_size_and_survive_saving(tmp_path):
    observer = fit(*noisy(gaussian((9.4, 18.7)), snr=8))
    (spot,) = json.loads(json.dumps(observer.details))["features"]
    assert spot["center"] == pytest.approx([9.4, 18.7], abs=0.2)
    assert spot["radii"] == pytest.approx([2 * 2**0.5] * 2, rel=0.1)
    assert spot["edge"] == pytest.approx(2, abs=0.3)
    observer.save(tmp_path / "model.h5")
    loaded = fo.load_observer(tmp_path / "model.h5")
    assert loaded.details == observer.details
    np.testing.assert_array_equal(loaded.signal, observer.signal)


@pytest.mark.parametrize("seed", range(3))
def test_says_so_when_there_is_no_signal(seed):
    observer = fit(*noisy(gaussian(), snr=0, seed=seed))
    assert not observer.details["signal_found"]
    assert np.isfinite(observer.template).all()
    assert observer.template.any()


@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (1, 40), (19, 45), (8, 12, 14)])
def test_any_shape(shape):
    signal = gaussian([0.4 * (side - 1) for side in shape], 1.5, shape)
    assert efficiency(fit(*noisy(signal, snr=3)).template, signal) > 0.9


@pytest.mark.parametrize("counts", [(5, 5), (4, 200), (200, 6)])
def test_few_images_and_unequal_classes(counts):
    assert efficiency(fit(*noisy(gaussian(), counts, snr=8)).template, gaussian()) > 0.8


def test_is_deterministic_and_ignores_scale_and_offset():
    images = noisy(gaussian())
    template = fit(*images, seed=1).template
    np.testing.assert_array_equal(fit(*images, seed=2).template, template)
    for scale, offset in [(1e-20, 0), (1e10, 0), (3, 1e7)]:
        changed = fit(*(scale * stack + offset for stack in images)).template
        np.testing.assert_allclose(changed * scale, template, atol=1e-3 * template.max())


def test_mean_removed_images():
    images = (stack - stack.mean(axis=(1, 2), keepdims=True) for stack in noisy(gaussian()))
    assert efficiency(fit(*images).template, gaussian()) > 0.9


def test_masked_images():
    mask = distance((14, 14)) < 13
    template = fit(*(stack * mask for stack in noisy(gaussian()))).template
    assert efficiency(template * mask, gaussian()) > 0.9


def test_noise_that_varies_across_the_image():
    sd, signal = 1.15**COLUMNS, gaussian((14, 14), 4)
    observer = fit(*noisy(signal, sd=sd, snr=3))
    assert observer.details["noise_maps"]
    assert efficiency(observer.template, signal, sd) > 0.8 > 0.6 > efficiency(signal, signal, sd)


def test_a_pattern_of_random_amplitude_is_not_taken_for_signal():
    rib = np.exp(-((ROWS - 0.5 * COLUMNS - 4) ** 2) / 3)
    random = np.random.default_rng(1)
    observer = fit(*(s + 9 * random.normal(size=(100, 1, 1)) * rib for s in noisy(gaussian())))
    template = observer.template
    assert observer.details["noise_patterns"] == 1
    best = gaussian() - rib * np.vdot(rib, gaussian()) / np.vdot(rib, rib)
    variance = np.vdot(template, template) + 81 * np.vdot(template, rib) ** 2
    assert np.vdot(template, gaussian()) ** 2 / variance > 0.75 * np.vdot(best, best)


def test_classes_that_share_their_backgrounds_give_the_signal_exactly():
    signal = np.random.default_rng(1).standard_normal(SHAPE) / 20
    absent, _ = noisy(signal)
    assert efficiency(fit(absent, absent + signal).template, signal) > 0.93


def test_a_known_signal_needs_no_search():
    signal = np.random.default_rng(1).standard_normal(SHAPE)
    observer = fit(*noisy(signal, snr=0), signal=signal)
    assert "features" not in observer.details
    assert efficiency(observer.template, signal) > 0.95
    np.testing.assert_allclose(observer.signal, signal, atol=1e-4)


def test_local_channels_repair_the_model_of_a_smooth_background():
    changes = {"shape": [40, 40], "noise.sd": 1, "background.width": 4.5, "signal.sd": 3}
    task = fo.load_task("lumpy-ske", changes)
    observer = fit(
        *task.sample(150, seed=1), validation=task.sample(300, seed=2), signal=task.mean_signal()
    )
    assert observer.details["correction"]["kind"] == "local channels"
    assert task.moments().efficiency(observer.template) > 0.8


def test_approaches_ho_where_the_models_of_signal_and_noise_are_both_wrong():
    random = np.random.default_rng(0)
    mixing, signal = np.eye(64) + random.normal(0, 0.08, (64, 64)), random.normal(0, 0.3, 64)
    absent, present = random.standard_normal((2, 20_000, 64)) @ mixing
    observer = fit(absent.reshape(-1, 8, 8), (present + signal).reshape(-1, 8, 8))
    assert observer.details["correction"]["weight"] > 0.9
    assert efficiency(mixing @ observer.template.ravel(), np.linalg.solve(mixing.T, signal)) > 0.98


def test_streams_simulated_sets_and_runs_on_the_gpu(cupy):  # noqa: F811
    task = fo.load_task("lumpy-ske", {"shape": [16, 16], "signal.amplitude": 0.6})
    expected = fit(*task.sample(40, seed=1)).template
    for device in ("cpu", "cuda"):
        template = fit(*fo.simulate(task, 40, seed=1), device=device).template
        np.testing.assert_allclose(template, expected, atol=1e-2 * expected.max())


def test_refuses_images_without_noise_or_with_nan():
    absent, present = noisy(gaussian())
    with pytest.raises(InputError, match="do not vary"):
        fit(0 * absent, 0 * present + gaussian())
    present[7, 3, 3] = np.nan
    with pytest.raises(InputError, match=r"image 7 .* NaN"):
        fit(absent, present, signal=gaussian())


def test_refuses_a_search_that_would_not_fit_in_memory(monkeypatch):
    monkeypatch.setattr("fastobs.compute.cpu.available_memory", lambda: 10**8)
    with pytest.raises(InputError, match=r"finding the signal needs .* smaller ROI"):
        fit(*np.zeros((2, 2, 256, 256)))


@given(st.lists(st.integers(1, 9), min_size=1, max_size=3).map(tuple))
@settings(max_examples=15)
def test_bands_sum_to_one_and_their_variances_are_exact(shape):
    filters = bands(shape, [1 / 16, 1 / 4])
    np.testing.assert_allclose(filters.sum(axis=0), 1)
    units = np.eye(np.prod(shape)).reshape(-1, *shape)
    direct = [np.square(to_images(units * band)).sum(axis=0) for band in filters]
    np.testing.assert_allclose(filtered_variances(filters), direct, atol=1e-8)


def test_the_whitener_has_its_transpose_and_its_inverse():
    random = np.random.default_rng(0)
    rows = random.standard_normal((200, *SHAPE)) * (1 + COLUMNS / 7)
    rows += 30 * random.standard_normal((200, 1, 1)) * gaussian()
    whitener, white = fit_whitener(rows.astype(np.float32))
    assert whitener.local
    assert whitener.patterns
    assert white.var() == pytest.approx(1, abs=0.1)
    image, spectrum = random.standard_normal((2, 1, *SHAPE))
    forward = np.vdot(whitener(image), spectrum)
    assert forward == pytest.approx(np.vdot(image, whitener.transposed(spectrum)))
    np.testing.assert_allclose(whitener.undo(whitener(image)[0]), image[0], atol=1e-3)


def test_evidence_and_posterior_match_the_dense_gaussian_formulas():
    random = np.random.default_rng(0)
    rows = random.standard_normal((3, 20))
    data = 2 * rows.sum(axis=0) + random.standard_normal(20)
    feature = weigh(rows, data, 1.5)
    prior = feature.rows.T @ feature.rows

    def evidence(scale):
        return multivariate_normal.logpdf(data, cov=np.eye(20) + scale * prior)

    assert feature.evidence == pytest.approx(evidence(1) - evidence(0) - 1.5)
    assert evidence(1) > max(evidence(0.6), evidence(1.6))
    expected = prior @ np.linalg.solve(np.eye(20) + prior, data)
    np.testing.assert_allclose(posterior_mean([feature], data), expected)


def test_the_remainder_stops_noise_and_passes_strong_data():
    noise = to_spectra(np.random.default_rng(0).standard_normal((9, *SHAPE)))
    assert np.median([np.square(shrink_remainder(one)).sum() for one in noise]) < 0.2
    np.testing.assert_allclose(shrink_remainder(100 * noise[0]), 100 * noise[0], atol=1)

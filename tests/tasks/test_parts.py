"""Each part against a formula or another program."""

import math

import numpy as np
import pytest
import scipy.signal
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

import fastobs as fo
from fastobs.tasks.stationary import StationaryCovariance
from tasks.making import SLANTED, SPOT, make


def signal_image(shape=(41, 41), system=None, **signal):
    return make(signal={"amplitude": 1, **signal}, shape=shape, system=system or {}).mean_signal()


def centroid(image):
    return np.array([(axis * image).sum() for axis in np.indices(image.shape)]) / image.sum()


@given(st.floats(0.2, 9), st.floats(18, 22), st.sampled_from([0, 0.3, 1.5]))
def test_a_disk_keeps_its_area_and_place(radius, row, width):
    image = signal_image(kind="disk", radius=radius, center=[row, 20], system={"width": width})
    if width != 0.3:  # samples of so sharp an image need not add up to its integral
        assert image.sum() == pytest.approx(math.pi * radius**2, rel=0.01)
    assert image.min() > -1e-12
    np.testing.assert_allclose(centroid(image), [row, 20], atol=0.02 if width > 1 else 0.5)


def test_a_blurred_disk_is_a_noncentral_chi_square():
    image = signal_image(kind="disk", radius=4, system={"width": 0.8, "height": 3})
    squared = np.square(np.indices((41, 41)) - 20).sum(axis=0)
    np.testing.assert_allclose(image, 3 * scipy.stats.ncx2.cdf(25, 2, squared / 0.64), atol=0.01)


def test_a_ball_and_a_dome_have_their_volumes():
    assert signal_image((13, 13, 13), kind="disk", radius=[2, 3, 4]).sum() == pytest.approx(
        32 * math.pi, rel=0.005
    )
    dome = signal_image(kind="disk", radius=6, exponent=0.5)
    assert dome.sum() == pytest.approx(2 / 3 * math.pi * 36, rel=0.002)


@pytest.mark.parametrize(
    "signal",
    [
        {"kind": "gaussian", "sd": [1, 3]},
        {"kind": "mass", "radius": 5},
        {"kind": "calcifications"},
        {"kind": "array", "array": np.arange(15.0).reshape(3, 5)},
    ],
)
def test_angles_turn_anticlockwise_and_sizes_scale(signal):
    image = signal_image(**signal)
    np.testing.assert_allclose(signal_image(**signal, angle=90), np.rot90(image), atol=0.01)
    assert signal_image(**signal, size=1.3).sum() == pytest.approx(1.69 * image.sum(), rel=0.03)


def test_calcifications_are_separate_specks_fixed_by_their_layout():
    image = signal_image(kind="calcifications", count=6, radius=1.2, spread=15)
    assert scipy.ndimage.label(image > 0.5)[1] == 6
    assert image.sum() == pytest.approx(6 * math.pi * 1.44, rel=0.005)
    other = signal_image(kind="calcifications", count=6, radius=1.2, spread=15, layout=1)
    assert abs(other - image).max() > 0.9


def test_a_mass_is_a_dome_with_spicules():
    core = signal_image((81, 81), kind="mass", radius=12, spicules=0, lobes=0)
    np.testing.assert_allclose(
        core, signal_image((81, 81), kind="disk", radius=12, exponent=0.5), atol=0.02
    )
    mass = signal_image((81, 81), kind="mass", radius=12, spicules=5, lobes=0, width=0.1)
    beyond = np.hypot(*np.indices((81, 81)) - 40) > 14
    assert scipy.ndimage.label((mass > 0.1) & beyond, np.ones((3, 3)))[1] == 5
    volume = signal_image((25, 25, 25), kind="mass", radius=4)
    assert volume.max() == pytest.approx(1, abs=0.02)
    assert volume[:7].max() > 0.02


@pytest.mark.parametrize("sides", [(3, 4), (12, 15), (2, 2)])
def test_an_array_lands_on_the_pixels_and_a_kernel_is_a_convolution(sides):
    array = np.random.default_rng(0).normal(size=sides)
    placed = np.pad(
        array, [((n - m) // 2, (n - m + 1) // 2) for n, m in zip((12, 15), sides, strict=True)]
    )
    np.testing.assert_array_equal(signal_image((12, 15), kind="array", array=array), placed)
    blurred = signal_image((12, 15), SLANTED, kind="array", array=array)
    expected = scipy.signal.convolve2d(placed, SLANTED["kernel"], "same")
    np.testing.assert_allclose(blurred, expected, atol=1e-12)


def test_a_measured_gaussian_mtf_is_the_gaussian_system():
    per_mm = np.linspace(0, 10, 400)
    curve = np.column_stack([per_mm, 100 * np.exp(-2 * (np.pi * 0.06 * per_mm) ** 2)])
    measured = {"kind": "mtf", "curve": curve, "pixel_size": 0.1, "height": 2}
    tasks = [make("lumpy", system=system) for system in (measured, {"width": 0.6, "height": 2})]
    np.testing.assert_allclose(tasks[0].sample(5, 1), tasks[1].sample(5, 1), atol=2e-3)
    assert tasks[0].moments().snr2 == pytest.approx(tasks[1].moments().snr2, rel=1e-3)


def test_a_curve_is_read_from_a_spreadsheet_beside_the_task_file(tmp_path):
    (tmp_path / "mtf.csv").write_text("\ufeffMy detector\n\nFrequency;MTF\n0;1\n0,5;0,25\n")
    (tmp_path / "t.toml").write_text(
        'base = "lumpy-ske"\n[system]\nkind = "mtf"\ncurve = "mtf.csv"'
    )
    assert fo.load_task(tmp_path / "t.toml").system.curve.tolist() == [[0, 1], [0.5, 0.25]]


def test_each_choice_of_a_random_signal_is_equally_likely():
    signal = {**SPOT, "sd": [1, 2], "amplitude": [1, 2], "angle": [0, 90], "jitter": [1, 0]}
    task = make(signal=signal)
    planted = task.sample(2400, 1, noise=False)[1]
    errors = abs(planted[:, None] - task.signals).max(axis=(2, 3))
    assert errors.min(axis=1).max() < 1e-6
    assert len(task.signals) == 12
    assert scipy.stats.chisquare(np.bincount(errors.argmin(axis=1), minlength=12)).pvalue > 1e-3


def test_a_range_is_the_middles_of_equal_steps():
    task = make(signal={**SPOT, "amplitude": {"low": 0, "high": 8, "steps": 4}})
    assert task.signal.amplitude == (1, 3, 5, 7)


def periodogram(images):
    return np.square(abs(np.fft.fft2(images, norm="ortho"))).mean(axis=0)


@pytest.mark.parametrize("shape", [(16, 20), (15, 9)])
def test_a_power_law_has_its_slope_and_sd(shape):
    background = {"kind": "power-law", "beta": 2.5, "sd": 3, "periodic": True}
    images = make(background, shape=shape).sample(3000, 1, noise=False)[0]
    lengths = np.hypot(*np.meshgrid(*map(np.fft.fftfreq, shape), indexing="ij")).ravel()[1:]
    expected = lengths**-2.5 * 9 * math.prod(shape) / (lengths**-2.5).sum()
    np.testing.assert_allclose(periodogram(images).ravel()[1:], expected, rtol=0.12)


def test_opposite_edges_of_a_field_are_not_neighbours():
    images = make("power-law", shape=(16, 16)).sample(500, 1, noise=False)[0]
    assert (images[:, 0] - images[:, -1]).var() > 10 * (images[:, 0] - images[:, 1]).var()


def test_noise_has_the_given_nps_in_physical_units():
    lengths = np.hypot(*np.meshgrid(*[np.fft.fftfreq(16, 0.5)] * 2))
    curve = [[0, 1], [0.4, 8], [1.5, 0.5]]
    expected = np.interp(lengths, *np.transpose(curve))
    for given_as in ({"curve": curve}, {"power": np.fft.fftshift(expected)}):
        noise = {"kind": "correlated", "pixel_size": 0.5, "periodic": True, **given_as}
        images = make(noise=noise, shape=(16, 16)).sample(3000, 1)[0]
        np.testing.assert_allclose(0.25 * periodogram(images), expected, rtol=0.12)


def test_the_preconditioner_is_the_diagonal_in_the_cosine_basis():
    covariance = make("power-law").background.field((5, 6))
    assert isinstance(covariance, StationaryCovariance)
    basis = scipy.fft.idctn(np.eye(30).reshape(30, 5, 6), axes=(1, 2), norm="ortho")
    expected = (covariance.times(basis) * basis).sum(axis=(1, 2))
    np.testing.assert_allclose(covariance.cosine_diagonal().ravel(), expected)


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("mean", [0.05, 2, 9.99, 10, 13.5, 80, 3333.3, 4e6])
def test_counts_follow_poissons_law(mean):
    task = make({"kind": "flat", "level": mean}, noise={"kind": "poisson"}, shape=(50, 51))
    counts = task.sample(100, 2)[0].ravel()
    assert (counts == counts.round()).all()
    law = scipy.stats.poisson(float(np.float32(mean)))
    edges = np.unique(law.ppf(scipy.stats.norm.cdf(np.linspace(-3.7, 3.7, 60))))
    found = np.bincount(np.searchsorted(edges, counts), minlength=len(edges) + 1)
    expected = np.diff([0, *law.cdf(edges), 1]) * len(counts)
    assert scipy.stats.chisquare(found, expected).pvalue > 1e-3
    assert abs(np.corrcoef(counts[1:], counts[:-1])[0, 1]) < 0.01


@pytest.mark.parametrize(("level", "dose"), [(0, 1), (1e3, 1e7), (1e-3, 1e4)])
def test_dose_scales_the_variance_and_not_the_mean(level, dose):
    task = make({"kind": "flat", "level": level}, noise={"kind": "poisson", "dose": dose})
    images = task.sample(500, 1)[0].astype(float)
    assert images.mean() == pytest.approx(level, abs=0.02 * math.sqrt(level / dose))
    assert images.var() == pytest.approx(level / dose, rel=0.03)


def test_naming_a_kind_loses_no_option():
    late = fo.load_task("lumpy-ske", {"noise.dose": 4, "noise.kind": "poisson"})
    assert late.noise.dose == 4
    assert fo.load_task("lumpy-ske", {"noise.dose": 4, "noise": "poisson"}) == late
    own = {"background": {"mean_count": 20}, "signal": {"sd": 2, "amplitude": 1}}
    task = fo.load_task({**own, "noise": "poisson"}, {"background.kind": "lumpy"})
    assert (task.background.mean_count, task.noise.kind) == (20, "poisson")

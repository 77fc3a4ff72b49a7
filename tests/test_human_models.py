import math

import numpy as np
import pytest

import fastobs as fo


def white_pair(shape, count=200, seed=0, contrast=0.3):
    absent, present = np.random.default_rng(seed).standard_normal((2, count, *shape))
    return absent, present + contrast * disk(shape)


def disk(shape):
    squared = sum(
        (axis - (n - 1) / 2) ** 2 for axis, n in zip(np.indices(shape), shape, strict=True)
    )
    return (squared <= 9).astype(float)


def channels(name, shape, **options):
    return fo.make_observer(name, **options).fit(*white_pair(shape, 60)).channels


def gain(channel, fy, fx):
    """The response to a cosine that peaks at the image's centre."""
    y, x = (
        axis - (n - 1) / 2 for axis, n in zip(np.indices(channel.shape), channel.shape, strict=True)
    )
    return np.sum(channel * np.cos(2 * np.pi * (fy * y + fx * x)))


@pytest.mark.parametrize(
    ("options", "first_sd", "spacing", "q", "count"),
    [
        ({}, 0.007, 1.4, 1.67, 10),
        ({"convention": "lcd-ct"}, 0.005, 1.4, 1.67, 10),
        ({"bank": "sparse"}, 0.03, 2, 2, 3),
        ({"bank": "sparse", "convention": "lcd-ct"}, 0.015, 2, 2, 3),
    ],
)
def test_dog_channels_have_their_frequency_response(options, first_sd, spacing, q, count):
    bank, f = channels("cho-dog", (64, 45), **options), math.hypot(1 / 64, 1 / 45)
    sds = first_sd * spacing ** np.arange(count)
    expected = np.exp(-(f**2) / (2 * (q * sds) ** 2)) - np.exp(-(f**2) / (2 * sds**2))
    assert [gain(channel, 1 / 64, 1 / 45) for channel in bank] == pytest.approx(expected, abs=1e-12)


def test_square_rings_pass_one_octave_each():
    bank = channels("cho-square", (64, 64))
    for cycles in range(20):
        expected = [2**ring <= cycles < 2 ** (ring + 1) for ring in range(4)]
        assert [gain(c, 0, cycles / 64) for c in bank] == pytest.approx(
            np.array(expected, float), abs=1e-12
        )


def test_a_ring_that_a_small_roi_cannot_hold_is_left_out():
    assert len(channels("cho-square", (29, 29))) == 3


@pytest.mark.parametrize(("convention", "count", "top"), [("iqmodelo", 40, 4), ("lcd-ct", 16, 8)])
def test_gabor_bands_span_an_octave_at_half_height(convention, count, top):
    bank = channels("cho-gabor", (65, 65), convention=convention)
    finest = bank[count * 3 // 4]
    assert len(bank) == count
    for edge in (0.5 / top, 1 / top):
        assert gain(finest, 0, edge) / gain(finest, 0, 0.75 / top) == pytest.approx(0.5, abs=1e-3)


def test_eye_filter_scales_a_cosine_by_its_squared_gain():
    signal = np.cos(2 * np.pi * 5 / 40 * np.arange(40)) * np.ones((30, 1))
    observer = fo.make_observer("npwe", pixel_size=0.2, viewing_distance=400)
    rho = 5 / 40 / math.degrees(0.2 / 400)
    template = observer.fit(*white_pair((30, 40), 3), signal=signal).template
    assert template == pytest.approx(signal * (rho**1.3 * math.exp(-0.04 * rho**2)) ** 2, abs=1e-5)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("npw", {"score_noise": 3}),
        ("cho-square", {"score_noise": 3}),
        ("cho-square", {"channel_noise": 3}),
    ],
)
def test_internal_noise_of_three_times_the_variance_halves_the_snr(name, options, tmp_path):
    train, test = (white_pair((16, 16), 4000, seed, contrast=0.6) for seed in (1, 2))
    quiet = fo.evaluate(fo.make_observer(name).fit(*train), *test)
    noisy = fo.make_observer(name, **options).fit(*train, seed=3)
    assert fo.evaluate(noisy, *test).snr == pytest.approx(quiet.snr / 2, rel=0.05)
    noisy.save(tmp_path / "model.h5")
    again = fo.load_observer(tmp_path / "model.h5").scores(test[0][5:9])
    assert again == pytest.approx(noisy.scores(test[0])[5:9])


def test_volumes_take_round_or_slice_wise_channels():
    options = {"n_channels": 3, "width": 5}
    round_ones = channels("cho-lg", (9, 9, 9), **options)
    assert round_ones == pytest.approx(round_ones.transpose(0, 3, 1, 2))
    stacked = channels("cho-lg", (4, 9, 11), volume="slices", **options).reshape(3, 4, 4, 9, 11)
    for index in range(4):
        assert stacked[:, index, index] == pytest.approx(fo.laguerre_gauss((9, 11), 3, 5))
        assert not np.delete(stacked[:, index], index, axis=1).any()

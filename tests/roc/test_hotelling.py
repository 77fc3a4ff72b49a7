import math

import numpy as np
import pytest
from scipy import stats

from fastobs import InputError, roc


def test_channel_outputs_give_the_pooled_d2_whatever_their_units():
    random = np.random.default_rng(0)
    absent, present = random.normal(size=(30, 4)), random.normal(0.7, size=(20, 4))
    gap = present.mean(0) - absent.mean(0)
    d2 = gap @ np.linalg.solve((29 * np.cov(absent.T) + 19 * np.cov(present.T)) / 48, gap)
    units = np.array([1e-9, 1, 1e3, 1e9])
    result = roc.cho_interval(absent * units, present * units)
    assert result.d2 == pytest.approx(d2)
    assert result.snr2 == pytest.approx(d2 * 43 / 48 - 4 * (1 / 30 + 1 / 20))


def test_the_limits_invert_the_noncentral_f():
    m, n, p, d2 = 40, 60, 5, 2.0
    result = roc.cho_interval_from_d2(d2, m, n, p, level=0.9)
    statistic = d2 * m * n * (m + n - p - 1) / (p * (m + n) * (m + n - 2))
    chances = stats.ncf.cdf(statistic, p, m + n - p - 1, np.square(result.snr_ci) * m * n / (m + n))
    assert chances == pytest.approx([0.95, 0.05])
    assert result.ci == pytest.approx(stats.norm.cdf(np.divide(result.snr_ci, math.sqrt(2))))


def test_the_limits_are_continuous_where_the_approximation_starts():
    below, above = (roc.cho_interval_from_d2(d2, 100, 100, 5) for d2 in (2.04e7, 2.05e7))
    assert np.divide(below.snr_ci, below.snr) == pytest.approx(np.divide(above.snr_ci, above.snr))


def test_without_a_signal_the_estimate_averages_zero():
    samples = np.random.default_rng(1).normal(size=(400, 2, 20, 5))
    results = [roc.cho_interval(*sample) for sample in samples]
    assert np.mean([each.snr2 for each in results]) == pytest.approx(0, abs=0.05)
    assert all(each.snr == 0 and each.auc == 0.5 for each in results if each.negative)
    assert np.mean([each.snr_ci[0] == 0 for each in results]) == pytest.approx(0.975, abs=0.02)


def test_unusable_outputs_are_refused():
    outputs = np.random.default_rng(0).normal(size=(2, 20, 3))
    with pytest.raises(InputError, match="linearly dependent"):
        roc.cho_interval(*outputs[..., [0, 1, 1]])
    with pytest.raises(InputError, match="7 or more"):
        roc.cho_interval(*outputs[:, :3])


@pytest.mark.parametrize("channels", [None, 5])
def test_the_planned_size_gives_the_wanted_width(channels):
    n = roc.sample_size(0.85, 0.02, channels=channels)
    widths = []
    for absent, present in np.random.default_rng(0).normal(size=(30, 2, n, 5)):
        present[:, 0] += roc.d_prime(0.85)
        result = (
            roc.cho_interval(absent, present) if channels else roc.auc(absent[:, 0], present[:, 0])
        )
        widths.append(np.ptp(result.ci))
    assert np.mean(widths) == pytest.approx(0.04, rel=0.02)
    with pytest.raises(InputError, match="wider"):
        roc.sample_size(0.85, 1e-7, channels=channels)

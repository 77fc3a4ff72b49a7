import math

import numpy as np
import pytest

from fastobs.scans.contrasts import Measured, between, difference, dose_saving

SCANS = np.eye(8)


def measured(snr, scan, margin=0.05):
    return Measured(snr, snr - margin, snr + margin, SCANS[scan])


def curve(doses, equal):
    """SNR² in proportion to the dose, and 4 at the dose `equal`."""
    return {dose: measured(2 * math.sqrt(dose / equal), i + 1) for i, dose in enumerate(doses)}


def test_independent_margins_add_in_squares():
    gap = difference(measured(2, 0, 0.3), measured(1, 1, 0.4), 0.95)
    assert (gap.snr, *gap.ci) == pytest.approx((1, 0.5, 1.5))
    assert (gap.paired, gap.verdict, gap.repeats_to_settle(10, 0.95)) == (False, "higher", None)


def test_paired_margins_follow_the_correlation():
    first, other = np.linalg.qr(np.random.default_rng(0).normal(size=(5000, 2)))[0].T
    second = 0.8 * first + 0.6 * other
    gap = difference(Measured(1, 0, 2, first), Measured(1, 0, 2, second), 0.95)
    assert (gap.paired, gap.ci[1]) == (True, pytest.approx(math.sqrt(2 - 2 * 0.8), rel=1e-3))


def test_the_repeats_are_those_of_a_z_test_with_a_power_of_80_percent():
    # With 10 scans the standard error is 0.5 / 1.96, and n = ((z + 0.8416)·sd / difference)².
    gap = difference(measured(1.2, 0, 0.3), measured(1, 1, 0.4), 0.95)
    assert gap.repeats_to_settle(10, 0.95) == math.ceil(10 * (2.8016 * 0.5 / 1.96 / 0.2) ** 2)


def test_snr_squared_is_linear_between_doses():
    assert between(measured(1, 0), measured(3, 1), 0.375).value == pytest.approx(2)


def test_a_saving_within_the_doses():
    saving = dose_saving(measured(2, 0), 100, curve([25, 50, 100], equal=60), 0.95)
    assert (saving.dose, saving.saving, saving.remark) == (
        pytest.approx(60),
        pytest.approx(0.4),
        "",
    )
    # The dose goes as SNR², so its relative margin is twice the SNR's.
    assert saving.ci == pytest.approx((0.4 - 0.038, 0.4 + 0.038), abs=0.004)


@pytest.mark.parametrize(
    ("equal", "limits", "remark"),
    [(10, (0.75, None), "already better"), (300, (None, 0.0), "not reached")],
)
def test_nothing_is_extrapolated(equal, limits, remark):
    saving = dose_saving(measured(2, 0), 100, curve([25, 50, 100], equal), 0.95)
    assert (saving.dose, saving.saving, saving.ci) == (None, None, limits)
    assert remark in saving.remark


def test_an_interval_that_runs_past_the_doses_is_open():
    saving = dose_saving(measured(2, 0, margin=1.5), 100, curve([25, 100], 60), 0.95)
    assert (saving.saving, saving.ci) == (pytest.approx(0.4), (None, None))

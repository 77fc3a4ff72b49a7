import dataclasses
import json
import math
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from fastobs import InputError, roc

continuous = st.lists(st.floats(-1e300, 1e300), min_size=2, max_size=40)
ratings = st.lists(st.integers(0, 3), min_size=2, max_size=60)
scores = continuous | ratings


def successes(absent, present):
    absent, present = np.asarray(absent)[:, None], np.asarray(present)
    return (present > absent) + (present == absent) / 2


def delong_variance(success):
    return sum(success.mean(axis).var(ddof=1) / success.shape[1 - axis] for axis in (0, 1))


def normal(n, shift=1.0, seed=0):
    absent, present = np.random.default_rng(seed).normal(size=(2, n))
    return absent, present + shift


@given(scores, scores)
def test_auc_and_variance_match_the_sum_over_pairs(absent, present):
    result, success = roc.auc(absent, present), successes(absent, present)
    assert result.auc == pytest.approx(success.mean(), abs=1e-14)
    assert result.se**2 == pytest.approx(delong_variance(success), abs=1e-14)
    assert 0 <= result.ci[0] <= result.auc <= result.ci[1] <= 1
    assert result.ci[0] < result.ci[1]
    assert roc.auc(present, absent).auc == pytest.approx(1 - result.auc)


@pytest.mark.parametrize(("size", "digits"), [(5_000_000, 0), (200_000, 5), (200_000, 15)])
def test_many_scores_with_ties_and_an_auc_under_a_half(size, digits):
    absent, present = (each.round(digits) for each in normal(size, shift=-1))
    values = np.unique(np.concatenate([absent, present]))
    m, n = (
        np.diff(np.sort(each).searchsorted(values, "right"), prepend=0)
        for each in (absent, present)
    )
    beaten, beating = (m.cumsum() - m / 2) / size, 1 - (n.cumsum() - n / 2) / size
    auc = n @ beaten / size
    variance = (n @ (beaten - auc) ** 2 + m @ (beating - auc) ** 2) / size / (size - 1)
    result = roc.auc(absent, present)
    assert (result.auc, result.se) == pytest.approx((auc, math.sqrt(variance)), rel=1e-10)
    assert result.auc < 0.27


def test_the_default_interval_is_symmetric_in_the_logit():
    result = roc.auc(*normal(30), level=0.9)
    margin = stats.norm.ppf(0.95) * result.se / (result.auc * (1 - result.auc))
    low, middle, high = stats.logistic.ppf([result.ci[0], result.auc, result.ci[1]])
    assert (middle - low, high - middle) == pytest.approx((margin, margin))
    assert json.loads(json.dumps(dataclasses.asdict(result)))["ci"] == list(result.ci)


def test_separate_classes_get_the_distribution_free_bound():
    low, high = np.arange(20), np.arange(30) + 100
    bound = 0.025 ** (1 / 20)
    assert roc.auc(low, high).ci == pytest.approx((bound, 1))
    assert roc.auc(high, low).ci == pytest.approx((0, 1 - bound))
    assert roc.auc(low, high, clusters=(low // 4, high // 3)).ci[0] == pytest.approx(0.025**0.2)


def test_copies_within_a_cluster_add_no_information():
    absent, present = normal(15)
    labels = np.repeat(np.arange(15), 4)
    copied = roc.auc(absent.repeat(4), present.repeat(4), clusters=(labels, labels + 15))
    plain = roc.auc(absent, present)
    assert (copied.auc, copied.se) == pytest.approx((plain.auc, plain.se))
    assert copied.ci[0] < plain.ci[0]


def test_clusters_with_both_classes_give_obuchowskis_variance():
    absent, present = normal(24)
    labels = [f"scan {index % 8}" for index in range(24)]
    success = successes(absent, present)
    by_cluster = sum((success.mean(axis) - success.mean()).reshape(3, 8).sum(0) for axis in (0, 1))
    result = roc.auc(absent, present, clusters=(labels, labels))
    assert result.se**2 == pytest.approx(8 / 7 * np.sum(by_cluster**2) / 24**2)


@pytest.mark.parametrize(("per_cluster", "shared_sd"), [(5, 0), (50, 0.65)])
def test_intervals_cover_at_an_auc_of_095(per_cluster, shared_sd):
    random = np.random.default_rng(3)
    labels = np.repeat(np.arange(10), per_cluster)
    shift = roc.d_prime(0.95) * math.hypot(1, shared_sd)
    hits = 0
    for _ in range(1500):
        absent, present = (
            random.normal(size=(2, labels.size)) + random.normal(0, shared_sd, 10)[labels]
        )
        low, high = roc.auc(
            absent, present + shift, clusters=(labels, labels) if shared_sd else None
        ).ci
        hits += low <= 0.95 <= high
    assert 0.93 <= hits / 1500 <= 0.97


@pytest.mark.parametrize(
    ("absent", "options", "message"),
    [
        ([1, math.nan], {}, r"nan at index \[1\]"),
        ([1, math.inf], {}, "inf at index"),
        ([1], {}, "2 or more absent"),
        (["a", "b"], {}, "real numbers"),
        (np.ones((2, 2)), {}, "one score for each"),
        (np.ma.masked_equal([1, 2, 3], 2), {}, "masked"),
        ([1, 2], {"level": 95}, "between 0 and 1"),
        ([1, 2], {"interval": "walt"}, "did you mean 'wald'"),
        ([1, 2], {"clusters": ([1, 1], [1, 2])}, "one cluster"),
        ([1, 2], {"clusters": ([1], [1, 2])}, "one label"),
        ([1, 2], {"clusters": ([1, None], [1, 2])}, "missing"),
    ],
)
def test_mistakes_are_named(absent, options, message):
    with pytest.raises(InputError, match=message):
        roc.auc(absent, [2, 3], **options)


def test_auc_does_not_import_scipy():
    code = "import sys, fastobs; fastobs.roc.auc([1, 3], [2, 4]); print('scipy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_snr_and_d_prime():
    assert roc.snr([0, 2], [3, 7]) == pytest.approx(4 / math.sqrt(5))
    assert roc.snr([0, 2e300], [3e300, 7e300]) == pytest.approx(4 / math.sqrt(5))
    assert (roc.snr([1, 1], [1, 1]), roc.snr([1, 1], [0, 0])) == (0, -math.inf)
    assert roc.d_prime(stats.norm.cdf(1)) == pytest.approx(math.sqrt(2))
    assert roc.auc_from_snr(roc.d_prime(0.3)) == pytest.approx(0.3)


@given(scores, scores)
def test_the_curve_counts_scores_at_or_above_each_threshold(absent, present):
    curve = roc.curve(absent, present)
    np.testing.assert_allclose(curve.fpf, np.mean(absent >= curve.thresholds[:, None], 1))
    assert np.trapezoid(curve.tpf, curve.fpf) == pytest.approx(successes(absent, present).mean())


@given(scores, scores, st.floats(0.01, 0.99))
def test_partial_areas_add_up_to_the_whole(absent, present, cut):
    whole = roc.auc(absent, present)
    full = roc.partial_auc(absent, present, (0, 1))
    assert (full.auc, full.standardized, full.se) == pytest.approx((whole.auc, whole.auc, whole.se))
    parts = [roc.partial_auc(absent, present, span) for span in ((0, cut), (cut, 1))]
    assert parts[0].auc + parts[1].auc == pytest.approx(whole.auc)


def test_partial_area_and_sensitivity_by_hand():
    absent, present = [1, 1, 2, 3], [2, 3, 3, 4]  # (0, .25), (.25, .75), (.5, 1)
    assert roc.partial_auc(absent, present, (0.125, 0.5)).auc == pytest.approx(0.078125 + 0.21875)
    assert roc.partial_auc([1, 1], [1, 1], (0.1, 0.3)).standardized == pytest.approx(0.5)
    between = roc.sensitivity_at(absent, present, 0.875)
    assert (between.sensitivity, between.threshold) == (0.5, 4)
    assert roc.sensitivity_at(np.arange(10), [8.5, 8.7, 0], 0.9).sensitivity == pytest.approx(2 / 3)
    with pytest.raises(InputError, match="rising"):
        roc.partial_auc(absent, present, (1, 0.8))


@given(scores, scores, st.floats(0.001, 0.999))
def test_a_sensitivity_lies_inside_its_interval(absent, present, specificity):
    result = roc.sensitivity_at(absent, present, specificity)
    assert 0 <= result.ci[0] <= result.sensitivity <= result.ci[1] <= 1
    assert result.ci[0] < result.ci[1]


def test_a_sensitivitys_interval_has_the_binormal_width():
    n, fpf = 100_000, 0.1
    tpf = stats.norm.cdf(1 + stats.norm.ppf(fpf))
    slope = stats.norm.pdf(stats.norm.ppf(tpf)) / stats.norm.pdf(stats.norm.ppf(fpf))
    se = math.sqrt((tpf * (1 - tpf) + slope**2 * fpf * (1 - fpf)) / n)
    assert np.ptp(roc.sensitivity_at(*normal(n), 1 - fpf).ci) == pytest.approx(3.92 * se, rel=0.1)


def test_comparisons_match_delongs_sums():
    first = normal(40)
    second = tuple(each + noise for each, noise in zip(first, normal(40, 0, seed=1), strict=True))
    one, other = successes(*first), successes(*second)
    paired, unpaired = (roc.compare(first, second, paired=each) for each in (True, False))
    assert paired.difference == unpaired.difference == pytest.approx(one.mean() - other.mean())
    assert paired.se**2 == pytest.approx(delong_variance(one - other))
    assert unpaired.se**2 == pytest.approx(delong_variance(one) + delong_variance(other))
    assert paired.p == pytest.approx(2 * stats.norm.sf(abs(paired.difference) / paired.se))
    assert paired.ci == pytest.approx(stats.norm.interval(0.95, paired.difference, paired.se))


def test_an_observer_does_not_differ_from_itself():
    same = roc.compare(normal(40), normal(40), paired=True)
    assert (same.difference, same.p) == (0, 1)
    assert same.ci[0] < 0 < same.ci[1]
    with pytest.raises(InputError, match="same cases"):
        roc.compare(normal(40), normal(41), paired=True)


def test_the_bootstrap_agrees_with_scipys_and_records_its_seed():
    absent, present = (np.exp(each) for each in normal(40))

    def gap(absent, present, axis=-1):
        return present.mean(axis) - absent.mean(axis)

    ours = roc.bootstrap(absent, present, gap, resamples=4000, seed=1)
    theirs = stats.bootstrap((absent, present), gap, random_state=1)
    assert ours.se == pytest.approx(theirs.standard_error, rel=0.05)
    assert ours.ci == pytest.approx(tuple(theirs.confidence_interval), abs=0.3 * ours.se)
    fresh = roc.bootstrap(absent, present, resamples=100)
    assert fresh == roc.bootstrap(absent, present, resamples=100, seed=fresh.seed)
    assert roc.bootstrap([1, 2], [3, 4], resamples=100).ci is None


@pytest.mark.parametrize("offset", [0, 20])
def test_the_bootstrap_draws_whole_clusters(offset):
    absent, present = (each.repeat(9) for each in normal(20))
    clusters = np.arange(180) // 9, np.arange(180) // 9 + offset
    drawn = roc.bootstrap(absent, present, seed=1, resamples=500, clusters=clusters)
    assert drawn.se == pytest.approx(roc.auc(absent, present, clusters=clusters).se, rel=0.15)

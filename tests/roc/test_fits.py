import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

from fastobs import InputError, roc

MODELS = ["binormal", "proper"]


def binormal(n, a, b, seed=0):
    absent, present = np.random.default_rng(seed).normal(size=(2, n))
    return absent, (present + a) / b


def test_the_fit_is_the_maximum_that_a_general_optimizer_finds():
    absent, present = binormal(20, 1.2, 0.7)
    absent, present = absent.round(1), present.round(1)
    values = np.unique([absent, present])

    def cost(unknowns):
        cuts = np.r_[-np.inf, np.cumsum(np.r_[unknowns[2], unknowns[3:] ** 2]), np.inf]
        chances = np.diff(stats.norm.cdf([cuts, unknowns[1] * cuts - unknowns[0]])).clip(1e-99)
        return -np.log(np.take_along_axis(chances, values.searchsorted([absent, present]), 1)).sum()

    best = optimize.minimize(
        cost, np.r_[1, 1, -2, np.full(values.size - 2, 0.4)], method="SLSQP", tol=1e-10
    )
    fit = roc.fit(absent, present)
    assert (fit.a, fit.b) == pytest.approx(best.x[:2], abs=1e-3)


@pytest.mark.parametrize(("a", "b"), [(1.3, 1), (1.5, 0.5), (2, 2), (-1, 0.8)])
def test_continuous_scores_give_back_their_parameters(a, b):
    absent, present = binormal(5000, a, b)
    fit = roc.fit(absent, present)
    assert abs(fit.a - a) < 3 * fit.a_se < 0.2
    assert abs(fit.b - b) < 3 * fit.b_se < 0.2
    assert abs(fit.auc - stats.norm.cdf(a / math.hypot(1, b))) < 3 * fit.se
    assert fit.se == pytest.approx(roc.auc(absent, present).se, rel=0.06)
    assert roc.fit(np.exp(absent), np.exp(present)) == fit


@pytest.mark.parametrize(("a", "b"), [(1.0, 0.5), (2.0, 2.0)])
def test_the_proper_fit_describes_likelihood_ratios(a, b):
    ratios = [each**2 - (b * each - a) ** 2 for each in binormal(5000, a, b)]
    fit = roc.fit(*ratios, "proper")
    assert abs(fit.c - (b - 1) / (b + 1)) < 3 * fit.c_se < 0.1
    assert fit.auc == pytest.approx(roc.auc(*ratios).auc, abs=0.003)
    curve = fit.curve()
    assert np.trapezoid(curve.tpf, curve.fpf) == pytest.approx(fit.auc, abs=1e-4)
    assert (curve.tpf >= curve.fpf - 1e-12).all()


@pytest.mark.parametrize("model", MODELS)
def test_copies_within_clusters_do_not_shrink_the_error(model):
    absent, present = binormal(200, 1.5, 1)
    labels = np.arange(800) // 4
    copied = roc.fit(absent.repeat(4), present.repeat(4), model, clusters=(labels, labels + 200))
    plain = roc.fit(absent, present, model)
    assert copied.auc == pytest.approx(plain.auc, abs=1e-6)
    assert copied.se == pytest.approx(plain.se, rel=0.1)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    ("absent", "present", "auc", "note"),
    [
        ([1, 2, 3], [4, 5, 6], 1, "perfect"),
        ([1, 2, 3], [3, 5, 6], 1, "perfect"),
        ([2, 2, 2], [2, 2, 2], 0.5, "two operating points"),
        ([0, 0, 1], [0, 1, 1], 2 / 3, "two operating points"),
    ],
)
def test_degenerate_data_has_a_stated_outcome(model, absent, present, auc, note):
    fit = roc.fit(absent, present, model)
    assert (fit.degenerate, fit.a, fit.auc) == (True, None, pytest.approx(auc))
    assert note in fit.note
    with pytest.raises(InputError, match="no fitted curve"):
        fit.curve()


def test_scores_under_chance_are_not_flipped():
    assert roc.fit([4, 5, 6], [1, 2, 3]).auc == 0
    assert "step" in roc.fit([2, 3, 4], [1, 5, 6]).note
    fit = roc.fit(*binormal(100, -1, 1), "proper")
    assert fit.auc == pytest.approx(0.5, abs=0.01)
    assert fit.ci[0] < 0.3
    assert "no better than chance" in fit.note


@settings(max_examples=30)
@given(*[st.lists(st.integers(0, 6), min_size=2, max_size=25)] * 2, st.sampled_from(MODELS))
def test_any_ratings_give_a_finite_answer(absent, present, model):
    fit = roc.fit(absent, present, model)
    assert 0 <= fit.ci[0] <= fit.auc <= fit.ci[1] <= 1
    assert math.isfinite(fit.se)
    assert fit.degenerate == (fit.a is None)

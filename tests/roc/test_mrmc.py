import itertools

import numpy as np
import pytest
from scipy import stats

from fastobs import InputError, roc


def draw(treatments=2, readers=3, cases=16, seed=0):
    random = np.random.default_rng(seed)
    scores = random.normal(size=(treatments, readers, cases)) + random.normal(size=cases)
    return np.round(scores + random.normal(size=(treatments, 1, cases)) + np.arange(cases) % 2)


def as_ratings(scores, keep=None, cluster=None):
    """Odd cases are present. `keep(treatment, reader, case)` says which readings took place."""
    t, r, c = np.indices(scores.shape).reshape(3, -1)
    clusters = None if cluster is None else cluster[c]
    ratings = roc.Ratings(c % 2, scores.ravel(), treatment=t, reader=r, case=c, cluster=clusters)
    return ratings if keep is None else ratings.take(np.flatnonzero(keep(t, r, c)))


def aucs(scores, cases):
    gaps = scores[..., None, cases[cases % 2 == 1]] - scores[..., cases[cases % 2 == 0], None]
    return np.heaviside(gaps, 0.5).mean((-2, -1))


@pytest.mark.parametrize(
    "cluster", [None, np.array([0, 0, 0, 1, 1, 2, 2, 2, 2, 3, 4, 4, 5, 5, 5, 6])]
)
def test_three_treatments_match_a_literal_jackknife_and_anova(cluster):
    scores, units = draw(treatments=3), np.arange(16) if cluster is None else cluster
    left_out = [aucs(scores, np.flatnonzero(units != unit)).ravel() for unit in np.unique(units)]
    covariance = np.cov(left_out, rowvar=False, bias=True) * (len(left_out) - 1)
    treatment, reader = (np.equal.outer(each, each) for each in np.indices((3, 3)).reshape(2, -1))
    shared = covariance[treatment & ~reader].mean() - covariance[~treatment & ~reader].mean()
    table = aucs(scores, np.arange(16))
    interaction = table - table.mean(0) - table.mean(1, keepdims=True) + table.mean()
    denominator = np.sum(interaction**2) / 4 + 3 * shared

    result = roc.mrmc(as_ratings(scores, cluster=cluster))
    assert shared > 0
    assert pytest.approx(3 * table.mean(1).var(ddof=1) / denominator) == result.F
    assert result.p == pytest.approx(stats.f.sf(result.F, 2, result.df2))
    assert [each.variance for each in result.differences] == pytest.approx(
        [2 * denominator / 3] * 3
    )


def test_one_fixed_reader_gives_delongs_paired_test():
    scores = draw(readers=1, cases=40)
    result = roc.mrmc(as_ratings(scores), fixed="readers", covariance="delong")
    paired = roc.compare(*[(each[0, ::2], each[0, 1::2]) for each in scores], paired=True)
    assert (result.p, *result.differences[0].ci) == pytest.approx((paired.p, *paired.ci))
    with pytest.raises(InputError, match="single reader"):
        roc.mrmc(as_ratings(scores))


DESIGNS = {
    "split-plot": lambda t, r, c: r // 2 == c // 6,
    "readers nested in treatments": lambda t, r, c: r // 2 == t,
    "cases nested in treatments": lambda t, r, c: c // 6 == t,
    "incomplete, with 1 of 96": lambda t, r, c: t + r + c > 0,
}


@pytest.mark.parametrize("name", DESIGNS)
def test_other_designs_are_refused_by_name_and_left_to_u_statistics(name):
    scores, keep = draw(readers=4, cases=12), DESIGNS[name]
    with pytest.raises(InputError, match=name):
        roc.mrmc(as_ratings(scores, keep))

    terms = []  # treatment, reader, absent case, present case, success, weight
    for t, r in np.ndindex(2, 4):
        read = [[c for c in range(truth, 12, 2) if keep(t, r, c)] for truth in (0, 1)]
        pairs = list(itertools.product(*read))
        terms += [
            (t, r, i, j, np.heaviside(scores[t, r, j] - scores[t, r, i], 0.5), 1 / len(pairs))
            for i, j in pairs
        ]
    t, r, i, j, success, weight = np.transpose(terms)
    apart = np.outer(weight, weight) * np.all([np.not_equal.outer(x, x) for x in (r, i, j)], 0)

    def covariance(one, other):
        means = [np.average(success, weights=weight * (t == each)) for each in (one, other)]
        weights = apart * np.outer(t == one, t == other)
        return means[0] * means[1] - np.average(np.outer(success, success), weights=weights)

    result = roc.mrmc(as_ratings(scores, keep), method="u-statistic")
    assert result.treatments[0].variance == pytest.approx(covariance(0, 0))
    expected = covariance(0, 0) + covariance(1, 1) - 2 * covariance(0, 1)
    assert result.differences[0].variance == pytest.approx(expected)


def test_a_negative_variance_gives_no_p_value():
    results = (
        roc.mrmc(as_ratings(draw(readers=2, cases=6, seed=s)), method="u-statistic")
        for s in range(99)
    )
    result = next(each for each in results if each.differences[0].variance < -1e-6)
    assert (result.p, result.F, result.differences[0].ci) == (None, None, None)
    assert "negative" in result.note


def test_identical_treatments_and_a_single_one_are_not_tested():
    twice = roc.mrmc(as_ratings(draw(treatments=1).repeat(2, axis=0)))
    assert twice.p is None
    assert "zero" in twice.note
    once = roc.mrmc(as_ratings(draw(treatments=1)))
    assert (once.p, once.differences) == (None, ())
    assert once.treatments[0] == twice.treatments[0]


@pytest.mark.parametrize("options", [{"method": "u-statistic"}, {"covariance": "unbiased"}])
def test_methods_without_clusters_say_so(options):
    with pytest.raises(InputError, match="cannot handle clustered cases"):
        roc.mrmc(as_ratings(draw(), cluster=np.arange(16) // 4), **options)

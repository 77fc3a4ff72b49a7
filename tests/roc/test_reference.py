"""The answers of pROC, MRMCaov, iMRMC and PROPROC."""

import json

import pytest

from fastobs import roc

FIT_TOLERANCES = {"a": 1e-4, "b": 1e-4, "auc": 1e-5, "c": 1e-3, "d_a": 1e-3}


@pytest.fixture(scope="module")
def expected(reference):
    return json.loads((reference / "roc" / "expected.json").read_text())


@pytest.fixture(scope="module")
def vandyke(reference):
    return roc.read_ratings(reference / "roc" / "vandyke.csv")


def exactly(value):
    return pytest.approx(value, abs=1e-9, rel=0)


def test_hanley_and_mcneil(cli, reference, expected):
    path, answers = reference / "roc" / "hanley_mcneil_1982.csv", expected["hanley_mcneil_1982"]
    result = cli.json("roc", path, "--interval", "wald")
    assert result["auc"] == exactly(answers["empirical_pROC"]["auc"])
    assert result["se"] ** 2 == exactly(answers["empirical_pROC"]["delong_var"])
    assert result["ci"] == exactly(answers["empirical_pROC"]["delong_ci95"])
    for model in ("binormal", "proper"):
        fit = cli.json("roc", path, "--fit", model)
        assert fit["empirical"]["auc"] == result["auc"]
        for name, value in answers[f"{model}_MRMCaov"].items():
            assert fit[name] == pytest.approx(value, abs=FIT_TOLERANCES[name])


@pytest.mark.parametrize("reading", range(10))
def test_each_of_van_dykes_readings(vandyke, expected, reading):
    answers = expected["vandyke"]["per_reader"][reading]
    one = vandyke.select("reader", answers["reader"]).select("treatment", answers["treatment"])
    scores = one.scores()
    assert roc.auc(scores.absent, scores.present).auc == exactly(answers["empirical_auc"])
    for model, program in (("binormal", "binormal_MRMCaov"), ("proper", "proper_PROPROC")):
        fit = roc.fit(scores.absent, scores.present, model)
        assert fit.degenerate == answers["degenerate"]
        for name in ["auc"] if fit.degenerate else answers[program]:
            value = answers[program][name]
            assert getattr(fit, name) == pytest.approx(value, abs=FIT_TOLERANCES[name])


@pytest.mark.parametrize("covariance", [None, "DeLong", "unbiased"])
def test_obuchowski_rockette(cli, reference, expected, covariance):
    options = ["--covariance", covariance] if covariance else []
    result = cli.json("mrmc", reference / "roc" / "vandyke.csv", *options)
    answers = expected["vandyke"]["obuchowski_rockette_MRMCaov"][covariance or "jackknife"]
    for name, value in answers.items():
        assert result[name.removesuffix("95")] == exactly(value)


def test_fixed_readers_and_fixed_cases(vandyke, expected):
    readers, cases = (roc.mrmc(vandyke, fixed=factor) for factor in ("readers", "cases"))
    for result, name in ((readers, "fixed_readers"), (cases, "fixed_cases")):
        assert result.p == pytest.approx(expected["vandyke"][name]["p"], abs=5e-9)
        assert result.differences[0].ci == pytest.approx(
            expected["vandyke"][name]["ci95"], abs=5e-9
        )
    assert readers.chi2 == pytest.approx(expected["vandyke"]["fixed_readers"]["chi2"], abs=5e-7)
    answers = expected["vandyke"]["fixed_cases"]
    assert (cases.F, cases.df2) == exactly((answers["F"], answers["ddf"]))


def test_u_statistics(vandyke, expected):
    result = roc.mrmc(vandyke, method="u-statistic")
    (first, second), (difference,) = result.treatments, result.differences
    assert {
        "AUCA": first.auc,
        "varAUCA": first.variance,
        "AUCB": second.auc,
        "varAUCB": second.variance,
        "varAUCAminusAUCB": difference.variance,
        "dfBDG": difference.df,
    } == exactly(expected["vandyke"]["u_statistic_iMRMC"])

"""A study gives the numbers that the same calls would give by hand, and refuses mistakes."""

import csv
import json

import h5py
import numpy as np
import pytest
from scipy import stats

import fastobs as fo
from fastobs.report.study import run_study
from fastobs.study.plan import plan_study
from fastobs.study.spec import study_descriptions, study_names
from fastobs.study.statistics import at_least_test_error, over_repeats

TASK = {"name": "small", "base": "lumpy-ske", "shape": [12, 12], "noise.sd": 10}
STUDY = {
    "seed": 5,
    "tasks": TASK,
    "observers": ["npw", {"name": "cho-pls", "grid": {"n_channels": [2, 4]}}, "ho-exact"],
    "train_pairs": [40, 200],
    "test_pairs": 150,
    "repeats": 3,
    "fit": "none",
    "show": [],
}


def by_hand(folder, role, pairs, repeat=0):
    seeds = json.loads((folder / "record.json").read_text())["repeat_seeds"][repeat]
    return fo.load_task(TASK).sample(pairs, seeds[role])


def pick(rows, **wanted):
    return [row for row in rows if wanted.items() <= row.items()]


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return run_study({**STUDY, "fit": "binormal"}, tmp_path_factory.mktemp("study"))


def test_a_cell_can_be_made_again_from_the_record(result):
    folder = result.store.path
    cho = fo.make_observer("cho-pls", n_channels=4).fit(*by_hand(folder, "training", 40, 2))
    expected = fo.evaluate(cho, *by_hand(folder, "test", 150, 2), task=TASK, fit="binormal")
    [row] = pick(result.rows, train_pairs=40, repeat=2, **{"observer.n_channels": 4})
    assert (row["auc"], row["se"]) == (expected.auc, expected.se)
    assert row["efficiency"] == pytest.approx(expected.efficiency)
    assert row["fitted_auc"] == pytest.approx(expected.fit.auc)
    np.testing.assert_allclose(result.scores(row)[1], expected.present_scores, rtol=1e-6)
    with h5py.File(folder / row["cell"]) as file:
        np.testing.assert_array_equal(file["absent_scores"], result.scores(row)[0])


def test_the_table_has_the_fixed_columns_and_every_cell(result):
    with (result.store.path / "results.csv").open() as file:
        header, *rows = csv.reader(file)
    assert header[:6] == ["task", "observer", "train_pairs", "repeat", "auc", "se"]
    assert len(rows) == 3 * (3 * 2 + 1)
    assert [float(row[4]) for row in rows] == [row["auc"] for row in result.rows]
    assert len({row[4] for row in rows if row[1] == "ho-exact"}) == 3  # fresh test images


def test_comparisons_are_paired_t_tests(result):
    place = {"train_pairs": 200, "observer.n_channels": 4}
    ours = [row["auc"] for row in pick(result.rows, **place)]
    theirs = [row["auc"] for row in pick(result.rows, observer="npw", train_pairs=200)]
    [found], expected = pick(result.comparisons, **place), stats.ttest_rel(ours, theirs)
    assert (found["minus"], found["basis"]) == ("npw", "3 repeats")
    assert found["p"] == pytest.approx(expected.pvalue)
    assert (found["ci_low"], found["ci_high"]) == pytest.approx(expected.confidence_interval())


def test_one_repeat_is_compared_on_the_test_images_and_says_so(tmp_path):
    result = run_study({**STUDY, "repeats": 1, "train_pairs": 40}, tmp_path)
    expected = fo.roc.compare(*map(result.scores, result.rows[1::-1]), paired=True)
    assert result.comparisons[0]["p"] == expected.p
    assert result.comparisons[0]["basis"] == result.summary[0]["basis"] == "test set only"
    assert "leaves out the luck of training" in result.report.read_text()


def test_intervals_over_repeats_hold_their_coverage():
    draws = np.random.default_rng(0).normal(0.7, np.hypot(0.01, 0.02), (1500, 3))
    limits = np.array([at_least_test_error(over_repeats(row), [0.01] * 3).ci for row in draws])
    assert 0.94 < np.mean((limits[:, 0] < 0.7) & (limits[:, 1] > 0.7)) < 0.98


def test_the_papers_protocol_the_signals_source_and_dropped_channels(tmp_path):
    cho = {"name": "cho-lg", "n_channels": 3, "width": 6, "drop_channels": True}
    observers = [cho, {"name": "npw", "validation_pairs": 0, "grid": {"signal": [200, "task"]}}]
    changes = {"observers": observers, "validation_pairs": 60, "train_pairs": 40, "repeats": 1}
    result = run_study({**STUDY, **changes}, tmp_path)
    sizes = [(row["validation_pairs"], row["total_pairs"]) for row in result.rows]
    assert sizes == [(60, 100), (0, 200), (0, 40)]
    training, test = by_hand(tmp_path, "training", 40), by_hand(tmp_path, "test", 150)
    two = fo.make_observer("cho-lg", n_channels=2, width=6)
    two.fit(*training, validation=by_hand(tmp_path, "validation", 60))
    without = result.saved(result.plan.grids[0].points[0].cells[0])["aucs_without"]
    assert without[2] == pytest.approx(fo.evaluate(two, *test).auc)
    estimated = fo.make_observer("npw").fit(*by_hand(tmp_path, "training", 200))
    assert result.rows[1]["auc"] == pytest.approx(fo.evaluate(estimated, *test).auc)
    task = fo.load_task(TASK)
    assert result.rows[2]["exact_snr"] == pytest.approx(task.moments().snr_of(task.mean_signal()))


def test_exact_sweeps_are_crossed_and_linked_and_make_no_images(tmp_path, monkeypatch):
    monkeypatch.setattr(type(fo.load_task("lumpy-ske")), "render", None)
    study = {
        "tasks": "lumpy-ske",
        "observers": "ho-exact",
        "test_pairs": 0,
        "sweep": {"signal": {"amplitude": [0.2, 0.4]}},
        "linked": {"system.width": [0.5, 2], "noise.sd": [20, 5]},
        "show": [],
    }
    rows = run_study(study, tmp_path).rows
    names = ("task.system.width", "task.noise.sd", "task.signal.amplitude")
    points = [tuple(row[name] for name in names) for row in rows]
    assert points == [(0.5, 20, 0.2), (0.5, 20, 0.4), (2, 5, 0.2), (2, 5, 0.4)]
    assert rows[0]["auc"] == pytest.approx(0.82466, abs=1e-5)
    assert rows[1]["snr"] ** 2 == pytest.approx(4 * 1.741981)


def test_views_get_the_task_and_a_seed_that_follows_the_repeat(tmp_path):
    study = {
        "seed": 1,
        "tasks": "texture-easy",
        "observers": {"name": ["fkt+ideal", "r+ideal"], "n_channels": 4},
        "test_pairs": 0,
        "show": [],
    }
    first, second = (run_study(study, tmp_path / name).summary for name in "ab")
    assert first == second
    assert (first[0]["auc"], first[0]["bound"]) == pytest.approx((0.5426, 0.9609), abs=1e-4)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"repeat": 2}, "unknown key 'repeat'; did you mean 'repeats'"),
        ({"observers": ["cho-plz"]}, "did you mean 'cho-pls'"),
        ({"observers": []}, "no observers"),
        ({"observers": {"name": "cho-pls", "n_channels": [2, 3]}}, "write grid.n_channels"),
        ({"observers": {"name": "cho-pls", "grid": {"n_channels": 3}}}, "expected a list"),
        ({"observers": {"name": "npw", "signal": "true"}}, 'expected "estimated"'),
        ({"observers": {"name": "npw", "drop_channels": True}}, "has no channels"),
        ({"observers": {"label": "mine"}}, "'name' is required"),
        ({"observers": ["npw", "npw"]}, "npw comes twice"),
        ({"tasks": [TASK, TASK]}, "small comes twice"),
        ({"tasks": "lumpy"}, "unknown task"),
        ({"train_pairs": []}, "give train_pairs"),
        ({"train_pairs": [1]}, "train_pairs: expected greater than or equal to 2"),
        ({"test_pairs": 1}, "at least 2"),
        ({"test_pairs": 0, "observers": "scnn"}, "scnn has no exact AUC"),
        ({"sweep": {"noise.sigma": [1]}}, "tasks at noise.sigma=1"),
        ({"linked": {"noise.sd": [1, 2], "system.width": [1]}}, "need one length"),
        ({"sweep": {"train_pairs": [5]}}, "move it out of this table"),
        ({"baseline": "npv"}, "did you mean 'npw'"),
        ({"x": "compresion"}, "did you mean 'compression'"),
        ({"views": "ftk"}, "unknown channel set"),
        ({"experiment": [{}, {"show": "all"}]}, "experiment 2: show"),
        ({"sweep": {name: list(range(999)) for name in "abcdefg"}}, "over 100,000"),
        ({"seed": -1}, "seed: expected"),
    ],
)
def test_a_mistake_is_refused_before_any_work(tmp_path, changes, message):
    with pytest.raises(fo.InputError, match=message):
        run_study({**STUDY, **changes}, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", study_names())
def test_built_in_studies_plan(name):
    assert plan_study(name).cells
    assert 10 < len(study_descriptions()[name]) < 100


def test_init_then_a_dry_run(cli, tmp_path):
    cli.ok("study", "init")
    assert "--force" in cli.error("study", "init")
    plan = cli.json("study", "run", "study.toml", "--dry-run", "-o", "out")
    assert plan["cells"] == 3 * 4 * 2 * 3
    assert plan["memory"] == pytest.approx(2 * 4000 * 4096 * 4, rel=0.02)
    assert "72 cells, 0 saved" in cli.ok("study", "run", "study.toml", "--dry-run")
    assert not (tmp_path / "out").exists()
    assert "--output" in cli.error("study", "run", "study.toml")
    assert "did you mean 'quick'" in cli.error("study", "run", "quik", "-o", "out")

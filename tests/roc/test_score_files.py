from pathlib import Path

import numpy as np
import pytest

from fastobs import InputError, roc

ABSENT, PRESENT = [0.5, 2.0, 1.0], [1.5, 3.0]


def read(tmp_path, text, **options):
    (tmp_path / "scores").write_text(text)
    return roc.read_ratings(tmp_path / "scores", **options)


def study(readers=3):
    treatment, reader, case = np.indices((2, readers, 20)).reshape(3, -1)
    score = np.random.default_rng(0).normal(size=case.size) + case % 2
    names = np.array(["CT", "=MR, fast"])[treatment]
    return roc.Ratings(case % 2, score, reader=reader, treatment=names, case=case)


@pytest.mark.parametrize("suffix", [".csv", ".TSV", ".lroc", ".imrmc"])
def test_scores_survive_every_format(tmp_path, suffix):
    absent, present = np.random.default_rng(0).normal(size=(2, 9))
    path = tmp_path / f"scores{suffix}"
    roc.write_scores(path, absent, present)
    scores = roc.read_scores(path)
    np.testing.assert_array_equal([scores.absent, scores.present], [absent, present])
    with pytest.raises(InputError, match="exists"):
        roc.write_scores(path, absent, present)


@pytest.mark.parametrize(
    "text",
    [
        "Rating;Truth\n0,5;Absent\n1,5;PRESENT\n2;absent\n1;absent\n3;present\n",
        "truth,score\n0.0,.5\n0,2\n0,1\n1.0,1.5\n1,3\n",
        "A title\nLarge\n0,5\n2\n\n1\n*\n1,5\n3\n*\n",
        "\nA title\nLarge\n0.5\n2\n1\n*\n1.5\n3\n*\n\x1a",
        "\nLarge\n0.5\n2\n1\n*\n1.5\n3\n*\n",
        "truth,score\nsignal_absent,.5\nSignal-Absent,2\nsignal absent,1\n"
        "signal_present,1.5\nsignal_present,3\n",
        '"readerID","caseID","modalityID","score"\n'
        + "".join(
            f"truth,{case},truth,{int(case > 2)}\nr,{case},m,{score}\n"
            for case, score in enumerate(ABSENT + PRESENT)
        ),
        "A title\nSMALL\n-0.5\n-2\n-1\n*\n-1.5\n-3\n*",
        "N0: 3\nBEGIN DATA:\n-1,a,0,0\n-1,b,0,0\n-1,c,0,0\n-1,d,0,1\ntruth, e, truth, 1\n"
        "r,a,m,0.5\nr,b,m,2\nr,c,m,1\nr,d,m,1.5\nr,e,m,3\n",
    ],
)
def test_formats_are_told_by_their_content(tmp_path, text):
    scores = read(tmp_path, text).scores()
    assert (scores.absent.tolist(), scores.present.tolist()) == (ABSENT, PRESENT)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("truth,score\n0,1\n1,\n", "row 3: score is missing"),
        ("truth,score\n2,1\n0,1\n1,2\n", "row 2: '2' is a third truth value"),
        ("truth,score\n1,1\n2,2\n", "--present-value"),
        ("truth,score\n1,1\n1,2\n", "other class"),
        ("case,truth,score\na,0,1\nb,1,2\na,0,1\n", "row 4: a duplicate of case 'a'"),
        ("reader,case,truth,score\n1,a,0,1\n2,a,1,2\n", "row 3: case 'a' had another truth"),
        ("patient,truth,score\nAb,0,1\nab,1,2\n", "row 3: cluster 'ab' looks like 'Ab'"),
        ("reader,truth,score\n1,0,1\n2,1,2\n", "cannot be pooled"),
        ("observer,truth,score\nho,0,1\nnpw,1,2\n", "cannot be pooled"),
        ("reader,case,truth,score\n1,C1,0,1\n2,c1,0,2\n", "row 3: case 'c1' looks like 'C1'"),
        ("title\n1\n2\n*\n3\n*\n", "row 2: expected LABROC's keyword"),
        ("title\nLarge\n1\n*\n3\n", "incomplete"),
        ("title\nLarge\n1\nx\n*\n3\n*\n", "row 4: score 'x'"),
        ("title\nBEGIN DATA:\ntruth,a,truth,0\nr,b,m,1\n", "row 4: case 'b' has no truth"),
        ("BEGIN DATA:\n-1,a,0,0\n-1,a,0,1\n", "row 3: a duplicate truth"),
        ("BEGIN DATA:\n-1,a,0,2\n", "row 2: 2 is a third truth"),
    ],
)
def test_faults_name_their_row(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text).scores()


def test_the_command_reports_every_measure(cli):
    absent, present = np.random.default_rng(0).normal(size=(2, 40)) + np.array([[0], [1]])
    roc.write_scores("a.csv", absent, present)
    options = ["--partial", "0,0.3", "--specificity", 0.8, "--bootstrap", 100, "--half-width", 0.05]
    result = cli.json("roc", "a.csv", *options, "--curve", "curve.csv", "-o", "a.lroc")
    assert result["ci"] == list(roc.auc(absent, present).ci) == cli.json("roc", "a.lroc")["ci"]
    assert result["partial"]["auc"] == roc.partial_auc(absent, present, (0, 0.3)).auc
    assert result["needed_per_class"] > 40
    assert cli.json("roc", "a.csv", *options, "--seed", result["bootstrap"]["seed"]) == result
    fpf, tpf = np.loadtxt("curve.csv", delimiter=",", skiprows=1, usecols=(0, 1)).T
    assert np.trapezoid(tpf, fpf) == pytest.approx(result["auc"])
    assert "exists" in cli.error("roc", "a.csv", "-o", "a.csv")
    assert "no score format" in cli.error("roc", "a.csv", "-o", "a.xlsx")
    assert "d_a" in cli.ok("roc", "a.csv", "--fit", "proper")


def test_columns_by_option_and_clusters_by_name(cli):
    rows = [f"{i // 4};{'ill' if i % 2 else 'well'};{i * 7 % 11};{i * 5 % 13}" for i in range(24)]
    Path("a.csv").write_text("\n".join(["Patient;state;old;new", *rows]))
    options = ["--truth-column", "state", "--present-value", "ill", "--score-column", "old"]
    index = np.arange(24)
    old, new = ((each[::2], each[1::2]) for each in (index * 7 % 11, index * 5 % 13))
    clusters = index[::2] // 4, index[1::2] // 4
    result = cli.json("roc", "a.csv", *options)
    assert (result["n_clusters"], result["se"]) == (6, roc.auc(*old, clusters=clusters).se)
    both = cli.json("roc", "a.csv", *options, "--score-column", "new")
    assert both["p"] == roc.compare(old, new, paired=True, clusters=clusters).p
    assert "lose the clusters" in cli.error("roc", "a.csv", *options, "-o", "a.lroc")


def test_comparisons_pair_cases_by_name(cli):
    ratings = study(readers=1)
    roc.write_ratings("both.csv", ratings)
    roc.write_ratings("a.csv", ratings.take(np.arange(20)))
    roc.write_ratings("b.csv", ratings.take(np.arange(39, 19, -1)))
    roc.write_ratings("c.csv", ratings.take(np.arange(21, 40)))
    expected = roc.compare(*[(s[::2], s[1::2]) for s in ratings.score.reshape(2, 20)], paired=True)
    assert cli.json("roc", "both.csv")["p"] == expected.p
    assert cli.json("roc", "a.csv", "b.csv", "--paired")["p"] == expected.p
    assert "difference" in cli.ok("roc", "a.csv", "c.csv", "--unpaired")
    assert "--unpaired" in cli.error("roc", "a.csv", "b.csv")
    assert "case '0' is in only one" in cli.error("roc", "a.csv", "c.csv", "--paired")


def test_a_study_gives_one_answer_in_both_formats(cli):
    roc.write_ratings("study.csv", study())
    result = cli.json("mrmc", "study.csv", "-o", "study.imrmc")
    assert result["F"] == roc.mrmc(study()).F
    assert cli.json("mrmc", "study.imrmc") == result
    assert "CT - =MR, fast" in cli.ok("mrmc", "study.csv", "--method", "u-statistic")
    assert "--reader" in cli.error("roc", "study.csv")

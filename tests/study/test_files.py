"""Studies of a user's images."""

import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastobs as fo
from fastobs.report.study import run_study
from fastobs.study.splits import split_by_group

labels = st.lists(st.integers(0, 30), min_size=1, max_size=80).map(np.array)


@given(labels, labels, st.integers(0, 20), st.integers(0, 20), st.integers(0, 99))
def test_a_split_keeps_groups_whole(absent, present, test, validation, seed):
    parts = split_by_group([absent, present], None, [test, validation], seed)
    groups = [set(absent[first]) | set(present[second]) for first, second in parts]
    assert sum(map(len, groups)) == len(set.union(*groups))
    assert [len(side) for side in parts[0]] == [min(test, len(absent)), min(test, len(present))]
    assert all(len(side) == len(set(side)) for part in parts for side in part)


def test_a_split_keeps_the_strata_in_proportion():
    strata = np.repeat(["dense", "fatty"], [100, 300])
    test, rest = split_by_group([np.arange(400), np.arange(400) + 400], [strata] * 2, [40], 3)
    for indices in (*test, rest[0][:40], rest[1][:40]):
        assert abs((strata[indices] == "dense").sum() - 10) <= 1


@pytest.fixture
def study(tmp_path):
    """Each scan gives five nearly equal images, and there is no signal."""
    random = np.random.default_rng(0)
    for name in ("absent", "present"):
        scans = random.normal(size=(40, 24, 24)).repeat(5, axis=0)
        np.save(tmp_path / f"{name}.npy", scans + 0.1 * random.normal(size=scans.shape))
    (tmp_path / "study.toml").write_text(
        """
        seed = 1
        observers = "npw"
        train_pairs = 100
        test_pairs = 100
        repeats = 4
        fit = "none"
        show = []
        [tasks]
        absent = "absent.npy"
        present = "present.npy"
        size = 20
        images_per_scan = 5
        """
    )
    return tmp_path / "study.toml"


def test_scans_do_not_leak_across_the_split(study, tmp_path):
    result = run_study(study, tmp_path / "out")
    [summary], aucs = result.summary, [row["auc"] for row in result.rows]
    assert summary["ci_low"] < 0.5 < summary["ci_high"]
    assert summary["basis"] == "4 splits"
    assert summary["se"] >= np.std(aucs, ddof=1) * np.sqrt(1 / 4 + 100 / 100) - 1e-12
    study.write_text(study.read_text().replace("images_per_scan = 5", ""))
    assert run_study(study, tmp_path / "leaky").summary[0]["auc"] > 0.9


def test_changed_pixels_are_noticed_whatever_the_files_date(study, tmp_path):
    run_study(study, tmp_path / "out")
    path = tmp_path / "present.npy"
    before = path.stat()
    np.save(path, np.load(path) + 1)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    result = run_study(study, tmp_path / "out", force=True)
    assert (result.reused, result.summary[0]["auc"]) == (0, 1)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("train_pairs = 100", "train_pairs = 101", "100 pairs left"),
        ("test_pairs = 100", "", "too few to hold out 5,000"),
        ('"npw"', '"ho-exact"', "needs a task"),
        ('absent = "absent.npy"', "", "both absent and present"),
        ('"present.npy"', '"lost.npy"', "lost.npy"),
    ],
)
def test_mistakes(study, tmp_path, old, new, message):
    study.write_text(study.read_text().replace(old, new))
    with pytest.raises(fo.InputError, match=message):
        run_study(study, tmp_path / "out")


def test_own_backgrounds_processing_and_a_signal_file_beside_the_study(study, tmp_path):
    (tmp_path / "shift.py").write_text("def away(images):\n    return images[..., ::-1, :]\n")
    np.save(tmp_path / "signal.npy", np.pad([[1.0]], [(2, 21), (2, 21)]))
    study.write_text(
        """
        observers = { name = "npw", signal = "signal.npy" }
        train_pairs = 20
        test_pairs = 50
        fit = "none"
        show = []
        sweep.processing = ["none", "shift.py:away"]
        [tasks]
        shape = [24, 24]
        background = { kind = "images", images = "absent.npy" }
        signal = { amplitude = 20, sd = 1, center = [2, 2] }
        noise.sd = 1
        """
    )
    plain, flipped = run_study(study, tmp_path / "out", seed=1).summary
    assert (plain["auc"], flipped["basis"]) == (1, "3 splits")
    assert flipped["auc"] == pytest.approx(0.5, abs=0.2)


def test_folders_of_scans_give_the_same_numbers_wherever_they_lie(study, tmp_path):
    for place in ("here", "there"):
        for name in ("absent", "present"):
            (folder := tmp_path / place / name).mkdir(parents=True)
            for number, scan in enumerate(np.split(np.load(tmp_path / f"{name}.npy"), 40)):
                np.save(folder / f"{number:02}.npy", np.moveaxis(scan, 0, -1))
        text = study.read_text().replace(".npy", "")
        (tmp_path / place / "s.toml").write_text(
            text.replace("images_per_scan = 5", 'read.axis = "last"')
        )
    here, there = (run_study(tmp_path / p / "s.toml", tmp_path / p) for p in ("here", "there"))
    assert here.rows == there.rows
    assert here.summary[0]["auc"] < 0.7  # as against 0.9 when scans are split up

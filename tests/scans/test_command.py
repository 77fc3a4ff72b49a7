import csv
from pathlib import Path

import numpy as np
import pytest

import fastobs as fo
from fastobs.scans.figures import roi_figure
from scans.phantoms import disc, noise

TRUTH = disc((40, 60), (12, 45), 7) + 2 * disc((40, 60), (25, 15), 5)
FILES = "--absent", "absent.npy", "--present", "present.npy"


@pytest.fixture
def images(cli):
    random = np.random.default_rng(0)
    absent, present = (noise(random, 12, shape=TRUTH.shape) + k * TRUTH for k in (0, 1))
    for name, array in (("absent", absent), ("present", present), ("truth", TRUTH)):
        np.save(name, array)
    return absent, present


def test_three_ways_to_give_the_places_agree(cli, images):
    Path("rois.csv").write_text("row,column\n25,15\n12,45")
    ways = ["--center", "25,15", "--center", "12,45"], ["--rois", "rois.csv"]
    found = [
        cli.json("detect", *FILES, *way, "--size", 15, "--set", "width=4")["results"]
        for way in (*ways, ["--truth", "truth.npy"])
    ]
    expected = fo.detect(*images, center=(12, 45), size=15, diameter=6).results[0]
    for results in found:
        assert [result["center"] for result in results] == [[25, 15], [12, 45]]
        assert (results[1]["auc"], *results[1]["ci"]) == pytest.approx((expected.auc, *expected.ci))


def test_a_table_a_file_and_a_plot(cli, images):
    Path("rois.csv").write_text("name,row,column,diameter\n=a$\\b$,12,45,7")
    arguments = "detect", *FILES, "--rois", "rois.csv", "-o", "out.csv", "--plot", "rois.png"
    printed = cli.ok(*arguments, "--observer", "cho-lg", "--observer", "npw", "--seed", 4)
    assert all(words in printed for words in ("12 + 12", "exact", "cross-validated", "seed: 4"))
    with Path("out.csv").open() as file:
        assert [row["roi"] for row in csv.DictReader(file)] == ["'=a$\\b$"] * 2
    assert Path("rois.png").read_bytes().startswith(b"\x89PNG")
    assert "--force" in cli.error(*arguments)


def test_the_plot_outlines_the_rois_pixels(images):
    axes = roi_figure(fo.detect(*images, center=(12, 45), size=(9, 11))).axes[0]
    assert axes.patches[0].get_bbox().bounds == (39.5, 7.5, 11, 9)
    assert np.unravel_index(axes.images[0].get_array().argmax(), TRUTH.shape) == (25, 15)


def test_scans_from_a_count_or_a_table(cli, images):
    lines = [f"{truth},{truth}{i // 2},{i // 6}" for truth in (0, 1) for i in range(12)]
    Path("scans.csv").write_text("\n".join(["truth,scan,stratum", *lines]))
    by_count, by_table = (
        cli.json("detect", *FILES, "--truth", "truth.npy", "--scans", scans)["results"][0]
        for scans in (2, "scans.csv")
    )
    assert (by_table["scans"], by_table["ci"]) == ([6, 6], pytest.approx(by_count["ci"]))


def test_one_file_with_both_classes_stacked_last(cli, images):
    np.savez("both", sa=np.moveaxis(images[0], 0, -1), sp=np.moveaxis(images[1], 0, -1))
    files = "--absent", "both.npz", "--present", "both.npz", "--key", "sa,sp", "--axis", "last"
    ours, plain = (cli.json("detect", *each, "--truth", "truth.npy") for each in (files, FILES))
    assert ours == plain


def test_the_same_file_twice_means_absent_places(cli, images):
    arguments = "detect", "--absent", "present.npy", *FILES[2:], "--center", "12,45", "--size", 11
    assert "no absent ROIs" in cli.error(*arguments)
    found = cli.json(*arguments, "--absent-center", "30,45", "--absent-center", "8,25")
    assert (found["results"][0]["images"], len(found["absent_places"])) == ([24, 12], 1)


def test_the_table_says_where_scans_are_assumed(cli):
    np.savez(
        "both.npz",
        **dict(zip("ap", np.random.default_rng(0).normal(size=(2, 12, 9, 9)), strict=True)),
    )
    command = "detect", "--absent=both.npz", "--present=both.npz", "--key=a,p"
    assert "each image counts as one" in cli.ok(*command)
    assert "each image counts as one" not in cli.ok(*command, "--scans=1")

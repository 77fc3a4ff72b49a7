"""Parity with the FDA's LCD_CT on its own images."""

import csv

import numpy as np
import pytest

import fastobs as fo
from fastobs.scans import Target, detect, find_inserts

# Contrast in HU: the centre and the diameter that LCD_CT takes.
INSERTS = {14: ((94, 160), 4), 7: ((95, 95), 7), 5: ((160, 95), 10), 3: ((160, 160), 14)}


def stacks(reference, recon, dose):
    folder = reference / "lcd_ct" / recon / f"dose_{dose:03d}"
    return [folder / f"signal_{label}" / f"signal_{label}.mhd" for label in ("absent", "present")]


@pytest.mark.parametrize("dose", [10, 100])
@pytest.mark.parametrize("recon", ["fbp", "DL_denoised"])
def test_every_split_matches(reference, recon, dose):
    found = detect(
        *map(fo.open_images, stacks(reference, recon, dose)),
        [Target(center, 29, diameter, str(hu)) for hu, (center, diameter) in INSERTS.items()],
        observers=["cho-lg", "npw"],
        splits=reference / "lcd_ct" / "splits.json",
    )
    ours = {(result.roi, result.observer): result.splits for result in found.results}
    with (reference / "lcd_ct" / "expected.csv").open() as file:
        rows = [r for r in csv.DictReader(file) if (r["recon"], r["dose"]) == (recon, str(dose))]
    assert len(rows) == 80
    for row in rows:
        split = ours[row["insert_hu"], row["observer"]][int(row["split"])]
        # Even a float64 computation is this far from LCD_CT at this reconstruction's offset.
        lossy = (recon, row["observer"]) == ("DL_denoised", "cho-lg")
        assert split["auc"] == pytest.approx(float(row["auc"]), abs=1e-9), row
        assert split["snr"] == pytest.approx(float(row["snr"]), abs=0.02 if lossy else 2e-5), row


def test_the_ground_truth_gives_the_four_inserts(reference):
    found = {t.name: t for t in find_inserts(reference / "lcd_ct" / "fbp" / "ground_truth.mhd")}
    assert len(found) == 4
    for hu, (center, diameter) in INSERTS.items():
        insert = found[f"contrast {hu}"]
        np.testing.assert_allclose(insert.center, center, atol=0.6)
        assert diameter < insert.diameter < diameter + 1.5


def test_the_command_needs_only_the_place(reference, cli):
    absent, present = stacks(reference, "fbp", 100)
    arguments = "--absent", absent, "--present", present, "--center", "160,160", "--size", 29
    (result,) = cli.json("detect", *arguments)["results"]
    assert result["method"] == "exact"
    assert 0.5 < result["ci"][0] < result["auc"] < result["ci"][1] < 1

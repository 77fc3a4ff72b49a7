import csv
import re
from pathlib import Path

import numpy as np
import pytest

import fastobs as fo
from fastobs import open_victre
from scans.phantoms import disc

DENSITIES = {"Extremely_dense": "dense", "Heterogeneously_dense": "hetero", "Fatty": "fatty"}


@pytest.fixture
def folder(tmp_path):
    """Six phantoms of each density, each with two ROIs of each kind that hold its seed."""
    random = np.random.default_rng(0)
    for number, density in enumerate(DENSITIES):
        for lesion, side in (("spiculatedMass", 109), ("microCalcification", 65)):
            for kind in ("SA", "SP"):
                (place := tmp_path / "VICTRE" / density / lesion / kind).mkdir(parents=True)
                for phantom, index in np.ndindex(6, 2):
                    image = random.normal(size=(side, side))
                    image += (kind == "SP") * 3 * disc((side, side), diameter=20)
                    image[0, 1] = seed = 6 * number + phantom - 3
                    image.astype("<f4").tofile(place / f"roiMAMMO_{kind}_{index}_{seed}.raw")
    return tmp_path / "VICTRE"


@pytest.mark.parametrize(("lesion", "side"), [("mass", 109), ("calcs", 65)])
def test_phantoms_and_densities(folder, lesion, side):
    absent, present, strata = open_victre(folder, lesion)
    assert (len(absent), present.image_shape) == (36, (side, side))
    np.testing.assert_array_equal(present.to_array()[:, 0, 1], present.groups)
    np.testing.assert_array_equal(strata[0], np.repeat(list(DENSITIES.values()), 12))
    (result,) = fo.detect(absent, present, strata=strata, splits=2, diameter=20).results
    assert (result.auc, result.scans) == (1, (18, 18))


def test_a_cut_file_is_named(folder):
    next(folder.rglob("*_SP_1_4.raw")).write_bytes(b"1234")
    with pytest.raises(fo.InputError, match=r"roiMAMMO_SP_1_4\.raw has 4 bytes"):
        open_victre(folder)


def test_the_example_runs_at_a_small_size(folder, cli):
    text = (Path(__file__).parents[2] / "examples" / "victre.toml").read_text()
    text = re.sub(r"\[250.*\]|5000", "12", text).replace("625", "6")
    text = re.sub(r"show = .*", "show = []", text).replace("repeats = 5", "repeats = 1")
    Path("victre.toml").write_text(f"seed = 1\n{text}")
    cli.ok("study", "run", "victre.toml", "-o", "out")
    with Path("out/results.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 2 * 5
    assert min(float(row["auc"]) for row in rows if row["observer"] != "ho") > 0.9

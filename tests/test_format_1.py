"""Files of format version 1, which every release must open. Never write them again."""

import json
from pathlib import Path

import numpy as np
import pytest

import fastobs as fo

FOLDER = Path(__file__).parent / "fixtures" / "format-1"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


def test_the_data_sets_recipe_still_makes_its_images():
    for label, images in enumerate(fo.load_dataset(FOLDER / "train.h5")):
        remade = images.origin.task.sample(20, images.origin.seed)[label]
        np.testing.assert_allclose(images.to_array(), remade, atol=1e-3)


@pytest.mark.parametrize("name", EXPECTED["scores"])
def test_a_model_gives_the_same_scores_and_knows_its_training_images(name):
    observer, train = fo.load_observer(FOLDER / name), fo.load_dataset(FOLDER / "train.h5")
    if observer.needs_training:
        with pytest.raises(fo.InputError, match="seen in training"):
            fo.evaluate(observer, *(images.to_array() for images in train))
    assert observer.scores(np.load(FOLDER / "probe.npy")) == pytest.approx(
        EXPECTED["scores"][name], rel=1e-4
    )


def test_the_study_folder_opens_with_its_scores():
    study = fo.read_study(FOLDER / "study")
    assert (study.record["seed"], study.rows[0]["task"]) == (1, "small")
    assert [row["auc"] for row in study.rows] == pytest.approx(EXPECTED["study_aucs"])
    assert [fo.roc.auc(*study.scores(row)).auc for row in study.rows] == pytest.approx(
        EXPECTED["study_aucs"]
    )

import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.special

import fastobs as fo

SMALL = ("--set", "shape=16,20", "--set", "signal.sd=2", "--set", "signal.amplitude=0.4")


@pytest.fixture
def data(cli):
    cli.ok("simulate", "lumpy-ske", *SMALL, "--pairs", 300, "--seed", 1, "-o", "train.h5")
    cli.ok("simulate", "lumpy-ske", *SMALL, "--pairs", 200, "-o", "test.h5")
    cli.ok("train", "cho-pls", "train.h5", "--set", "n_channels=4", "-o", "pls.h5")


def test_the_commands_give_pythons_result(cli, data):
    task = fo.load_task("lumpy-ske", {"shape": [16, 20], "signal.sd": 2, "signal.amplitude": 0.4})
    with h5py.File("train.h5") as file:
        assert np.array_equal([file["absent"], file["present"]], task.sample(300, seed=1))
    seed = cli.json("simulate", "lumpy-ske", *SMALL, "--pairs", 200, "-o", "fresh.h5")["seed"]
    observer = fo.make_observer("cho-pls", n_channels=4).fit(*task.sample(300, seed=1))
    expected = fo.evaluate(observer, *task.sample(200, seed), task=task)
    result = cli.json(
        "evaluate", "pls.h5", "fresh.h5", "--scores", "s.csv", "--fit", "binormal", "--threads", 1
    )
    for key in ("auc", "se", "ci", "snr", "efficiency"):
        assert result[key] == pytest.approx(getattr(expected, key))
    assert result["fit"]["auc"] == pytest.approx(expected.auc, abs=0.01)
    assert cli.json("roc", "s.csv")["auc"] == result["auc"]


def test_observers_that_know_the_task(cli, data):
    cli.ok("train", "ho-exact", "test.h5", "-o", "exact.h5")
    cli.ok("train", "ho-cmd", "train.h5", "-o", "cmd.h5")
    cli.ok("train", "cho-convlg", "train.h5", "--signal", "task", "-o", "known.h5")
    for model in ("exact.h5", "cmd.h5", "known.h5"):
        assert cli.json("evaluate", model, "test.h5")["efficiency"] > 0.85
    details = cli.json("train", "ho-exact", "--task", "lumpy-ske", "-o", "alone.h5")
    assert details["snr2"] == pytest.approx(1.741981)


def test_plots(cli, data):
    cli.ok("simulate", "lumpy-sks", "--pairs", 2, "-o", "two.h5", "--plot", "a.png")
    cli.ok("train", "cho-lg", "train.h5", "-o", "lg.h5", "--plot", "b.svg")
    cli.ok("evaluate", "lg.h5", "test.h5", "--plot", "c.pdf")
    for name, start in [("a.png", b"\x89PNG"), ("b.svg", b"<?xml"), ("c.pdf", b"%PDF")]:
        assert Path(name).read_bytes().startswith(start)


def test_list_shows_every_fixed_name(cli):
    listed = cli.json("list")
    assert {"lumpy-ske", "lumpy-sks", "texture-easy", "clustered-mass"} <= set(listed["tasks"])
    assert {"npw", "ho-bayes", "cho-svd", "ideal", "densenet121"} <= set(listed["observers"])
    assert {"quick", "ae-channels", "cnn-limits", "cnn-limits-small"} <= set(listed["studies"])
    assert "n_channels" in cli.ok("list", "cho-pls")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("evaluate pls.h5 train.h5", "seed 1"),
        ("evaluate train.h5 test.h5", "not fastobs-model"),
        ("evaluate pls.h5 pls.h5", "not fastobs-images"),
        ("evaluate pls.h5", "either a data set or both"),
        ("evaluate pls.h5 missing.h5", "does not exist"),
        ("evaluate pls.h5 test.h5 --level 95", "level"),
        ("evaluate pls.h5 test.h5 --scores s.csv --plot roc.bmp", ".png"),
        ("train cho-psl train.h5 -o new.h5", "did you mean 'cho-pls'"),
        ("train cho-pls train.h5 --set channels -o new.h5", "NAME=VALUE"),
        ("train cho-pls train.h5 --set n_channels=many -o new.h5", "n_channels"),
        ("train cho-lg train.h5 --center 2,2 --size 9 -o new.h5", "off the edge"),
        ("train cho-lg train.h5 --center 8,8 -o new.h5", "needs a size"),
        ("train npw train.h5 -o pls.h5", "--force"),
        ("train npw train.h5 -o train.h5 --force", "also an input"),
        ("train npw train.h5 -o nowhere/new.h5", "does not exist"),
        ("simulate lumpy --pairs 5 -o new.h5", "lumpy-sk"),
        ("simulate lumpy-ske --pairs 0 -o new.h5", "pairs"),
        ("simulate lumpy-ske --pairs 99999999999 -o new.h5", "the disk has"),
        ("simulate lumpy-ske --pairs 5 --set noise.sigma=2 -o new.h5", "sigma"),
        ("simulat", "did you mean 'simulate'"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_no_file(cli, data, arguments, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in cli.error(*arguments.split())
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.999])
def test_a_cut_off_file_is_refused(cli, data, kept):
    for name in ("pls.h5", "test.h5"):
        whole = Path(name).read_bytes()
        Path(name).write_bytes(whole[: int(kept * len(whole))])
        assert "cut off" in cli.error("evaluate", "pls.h5", "test.h5")
        Path(name).write_bytes(whole)


def test_a_file_from_a_later_format_is_refused(cli, data):
    with h5py.File("pls.h5", "r+") as file:
        file.attrs["format_version"] = 99
    assert "upgrade fastobs" in cli.error("evaluate", "pls.h5", "test.h5")


def test_anyones_compressed_hdf5_file_is_a_data_set(cli, data):
    with h5py.File("test.h5") as source, h5py.File("own.h5", "w") as file:
        for label in ("absent", "present"):
            file.create_dataset(label, data=source[label], dtype=">f8", compression="gzip")
    results = [cli.json("evaluate", "pls.h5", name) for name in ("test.h5", "own.h5")]
    assert results[1]["snr"] == pytest.approx(results[0]["snr"], rel=1e-6)


def test_ct_scans_give_the_result_of_plain_float64_code(cli, reference):
    def options(dose):
        folder = reference / "lcd_ct/fbp" / dose
        return [f"--{c}={folder}/signal_{c}/signal_{c}.mhd" for c in ("absent", "present")]

    def outputs(dose, label, count):
        files = sorted((reference / "lcd_ct/fbp" / dose / f"signal_{label}").glob("*.raw"))
        rois = np.array([np.fromfile(f, "<i2").reshape(256, 256)[146:175, 146:175] for f in files])
        x = 2 * np.pi * np.square(np.indices((29, 29)) - 14).sum(axis=0) / 9.3**2
        channels = [np.exp(-x / 2) * scipy.special.eval_laguerre(j, x) for j in range(count)]
        return np.einsum("nyx,kyx->nk", rois, channels)

    roi = ["--center", "160,160", "--size", 29, "--set", "width=9.3"]
    count = cli.json("train", "cho-lg", *options("dose_100"), *roi, "-o", "lg.h5")["n_channels"]
    result = cli.json("evaluate", "lg.h5", *options("dose_010"))
    absent, present = (outputs("dose_100", label, count) for label in ("absent", "present"))
    covariance = np.atleast_2d(np.cov(absent.T) + np.cov(present.T))
    weights = np.linalg.solve(covariance, present.mean(0) - absent.mean(0))
    low, high = (outputs("dose_010", label, count) @ weights for label in ("absent", "present"))
    assert result["auc"] == pytest.approx(np.mean(high[:, None] > low))
    snr = (high.mean() - low.mean()) / np.sqrt((low.var(ddof=1) + high.var(ddof=1)) / 2)
    assert result["snr"] == pytest.approx(snr, rel=1e-5)


def test_help_imports_nothing_heavy():
    code = "import sys, fastobs_cli.main as m; m.run(['--help']); assert 'numpy' not in sys.modules"
    assert "simulate" in subprocess.check_output([sys.executable, "-c", code], text=True)

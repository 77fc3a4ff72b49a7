"""Nothing is lost, nothing stale is used, and another package's channels join in."""

import errno
import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import fastobs as fo
from fastobs.report.study import run_study


def uninterrupted(study_file, folder):
    """The tables of a fresh run with the seed that was drawn for `folder`."""
    seed = json.loads((folder / "record.json").read_text())["seed"]
    return tables(run_study(study_file, folder.with_name("fresh"), seed=seed).store.path)


def tables(folder):
    return {path.name: path.read_text() for path in folder.glob("*.csv")}


@pytest.mark.parametrize(("stop", "code"), [(signal.SIGKILL, -9), (signal.SIGTERM, 130)])
def test_a_stopped_run_goes_on(study_file, tmp_path, stalled_process, cli, stop, code):
    arguments = ["study", "run", study_file, "-o", out := tmp_path / "out"]
    with subprocess.Popen([sys.executable, "-m", "fastobs_cli", *arguments]) as process:
        try:
            assert stalled_process() == process.pid
            assert "another run is writing" in cli.error(*arguments, "--force")
        finally:
            process.send_signal(stop)
    assert process.returncode == code
    (out / "cells" / ".fastobs-partial-0").mkdir()
    outcome = cli.json(*arguments)
    assert (outcome["reused"], outcome["computed"]) == (3, 9)
    assert tables(out) == uninterrupted(study_file, out)
    assert not list(out.rglob("*partial*"))


def test_a_full_disk_and_a_damaged_cell(study_file, tmp_path, monkeypatch, cli):
    write, out = Path.write_bytes, tmp_path / "out"

    def write_until_full(path, data):
        if len(list(out.glob("cells/[0-9a-f]*.h5"))) == 5:
            write(path, data[:100])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, data)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", write_until_full)
        assert "No space left" in cli.error("study", "run", study_file, "-o", out)
    cell = next(out.glob("cells/*.h5"))
    cell.write_bytes(cell.read_bytes()[:2000])
    assert run_study(study_file, out).reused == 4
    assert tables(out) == uninterrupted(study_file, out)


def test_a_failed_cell_is_reported_and_tried_again(study_file, tmp_path, cli):
    (tmp_path / "fail-40").touch()
    outcome = cli("study", "run", study_file, "-o", "out")
    assert outcome.code == 1
    assert "cho-powers on lumpy-ske, 40 pairs, repeat 1: RuntimeError('<broken>')" in outcome.err
    assert "&lt;broken&gt;" in (tmp_path / "out" / "report.html").read_text()
    (tmp_path / "fail-40").unlink()
    result = run_study(study_file, "out")
    assert (result.reused, result.computed, result.failures) == (10, 2, [])


@pytest.mark.parametrize(
    ("old", "new", "reused"),
    [
        ("shape =", "noise.sd = 19, shape =", 0),
        ("switches =", "n_channels = 3, switches =", 6),
        ("repeats = 2", "repeats = 3", 12),
        ("test_pairs = 100", "test_pairs = 90", 0),
    ],
)
def test_a_changed_study_keeps_only_the_cells_that_hold(study_file, tmp_path, old, new, reused):
    run_study(study_file, out := tmp_path / "out")
    before = tables(out)
    study_file.write_text(study_file.read_text().replace(old, new))
    with pytest.raises(fo.InputError, match="--force"):
        run_study(study_file, out)
    assert tables(out) == before
    assert run_study(study_file, out, force=True).reused == reused
    assert tables(out) == uninterrupted(study_file, out)


def test_an_edit_to_an_outside_learner_is_noticed(study_file, outside_package, tmp_path):
    run_study(study_file, tmp_path / "out")
    outside_package.write_text(outside_package.read_text().replace("2 * k + 1", "k + 1"))
    assert run_study(study_file, tmp_path / "out", force=True).reused == 6


def test_other_files_are_not_replaced(study_file, tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(fo.InputError, match="not from a study"):
        run_study(study_file, tmp_path)
    with pytest.raises(fo.InputError, match="not a folder"):
        run_study(study_file, tmp_path / "results.csv", force=True)
    assert (tmp_path / "results.csv").read_text() == "mine"

"""The GPU benchmark runs and finds equal results, so that it does not waste a borrowed card."""

import importlib
from pathlib import Path

import pytest

import fastobs as fo


def test_every_row_runs_on_the_standin(standin, monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "bench")
    gpu = importlib.import_module("jobs.gpu")
    monkeypatch.setattr(gpu, "DEVICE", "cpu")
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)
    for module in ("harness", "jobs.gpu"):
        monkeypatch.setattr(f"{module}.best_time", lambda run, *budget: (1.0, run()))
    task = fo.load_task("lumpy-ske", {"shape": [8, 8]})
    jobs = (
        gpu.synthesis(4, 2),
        gpu.covariance(task, 20),
        gpu.hotelling(task, 90),
        gpu.pls(task, 30, 4),
    )
    assert [row.target for job in jobs for row in job] == [5, 2, 2, 2, 2]

"""Python threads, forks, signals and full disks."""

import multiprocessing
import resource
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import fastobs as fo

TASK = fo.load_task("lumpy-sks", {"shape": [24, 24]})
COMMAND = [sys.executable, "-m", "fastobs_cli"]


def fitted_template(seed):
    return fo.make_observer("cho-pls", n_channels=5).fit(*TASK.sample(2000, seed)).template


@pytest.mark.core
def test_python_threads_get_the_serial_results():
    expected = [fitted_template(seed) for seed in range(8)]
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_allclose(list(pool.map(fitted_template, range(8))), expected, atol=1e-10)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_the_core_runs_after_a_fork():
    expected = fitted_template(1)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert np.array_equal(pool.apply_async(fitted_template, [1]).get(timeout=60), expected)


def test_ctrl_c_stops_a_kernel_that_has_released_the_gil():
    slow = fo.load_task("lumpy-ske", {"background.mean_count": 1e5})  # about a minute of work
    timer = threading.Timer(0.3, signal.raise_signal, [signal.SIGINT])
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    start = time.monotonic()
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        slow.sample(5000)
    signal.signal(signal.SIGINT, usual)
    assert time.monotonic() - start < 10


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_a_killed_command_leaves_the_earlier_file(stop, tmp_path):
    (tmp_path / "set.h5").write_text("earlier")
    arguments = (
        "simulate lumpy-ske --set background.mean_count=1000 --pairs 30000 -o set.h5 --force"
    )
    with subprocess.Popen([*COMMAND, *arguments.split()], cwd=tmp_path) as process:
        while len(list(tmp_path.iterdir())) == 1 and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(stop)
    assert process.returncode != 0
    assert (tmp_path / "set.h5").read_text() == "earlier"
    if stop == signal.SIGKILL:  # the next writer clears what this one could not
        fo.save_dataset(tmp_path / "set.h5", *fo.simulate(TASK, 2), force=True)
    assert [path.name for path in tmp_path.iterdir()] == ["set.h5"]


@pytest.mark.parametrize(
    "arguments",
    [
        "simulate lumpy-ske --pairs 50 -o out.h5",
        "train npw train.h5 -o out.h5",
        "evaluate model.h5 test.h5 --scores out.csv",
        "evaluate model.h5 test.h5 --plot out.png",
    ],
)
def test_a_write_that_fails_midway_leaves_the_earlier_file(arguments, cli):
    fo.save_dataset("train.h5", *fo.simulate(TASK, 500))
    fo.save_dataset("test.h5", *fo.simulate(TASK, 500))
    fo.make_observer("npw").fit(*fo.load_dataset("train.h5")).save("model.h5")
    output = Path(arguments.split()[-1])
    output.write_text("earlier")
    before, usual = set(Path().iterdir()), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (12_000, usual[1]))  # a disk that fills up
    try:
        outcome = cli(*arguments.split(), "--force")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert (outcome.code, outcome.err.count("\n")) == (2, 1)
    assert output.name in outcome.err
    assert (output.read_text(), set(Path().iterdir())) == ("earlier", before)

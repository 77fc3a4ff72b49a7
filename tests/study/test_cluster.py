"""A real Dask cluster of two processes, on loopback only."""

import os
import pickle
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fastobs as fo
from fastobs.report.study import run_study
from fastobs.study.cells import Worker
from fastobs.study.cluster import cluster_covariance
from fastobs.study.plan import plan_study

distributed = pytest.importorskip("distributed")


@pytest.fixture
def client(outside_package, tmp_path):
    # The scheduler serves HTTP even without a dashboard, so that gets a loopback address too.
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            scheduler_kwargs={"dashboard": False},
            local_directory=tmp_path,
            silence_logs=60,
            **loopback,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_numbers_equal_the_local_ones_though_a_worker_dies(
    client, study_file, stalled_process, tmp_path
):
    def kill_the_stalled_worker():
        worker = stalled_process()
        assert worker in [nanny.pid for nanny in client.cluster.workers.values()]
        os.kill(worker, signal.SIGKILL)

    with ThreadPoolExecutor(1) as pool:
        killed = pool.submit(kill_the_stalled_worker)
        spread = run_study(study_file, tmp_path / "a", scheduler=client.scheduler.address, seed=3)
        killed.result()
    assert spread.computed == 12
    assert spread.rows == run_study(study_file, tmp_path / "b", seed=3, threads=1).rows

    images, _ = fo.simulate(fo.load_task("lumpy-ske", {"shape": [12, 12]}), 500, seed=1)
    np.save(tmp_path / "images.npy", images.to_array())
    for source, size in ((images, None), (tmp_path / "images.npy", 8)):
        expected = np.cov(fo.crop(images, size=size).to_array().reshape(500, -1).T)
        found = cluster_covariance(source, client, size=size, block_images=111)
        np.testing.assert_allclose(found, expected, atol=1e-5 * expected.max())


def test_workers_get_no_pixels(tmp_path):
    fo.save_dataset(tmp_path / "data.h5", *fo.simulate("lumpy-ske", 50, seed=1))
    np.save(tmp_path / "own.npy", fo.load_task("lumpy-ske").sample(100, seed=1)[0])
    own = {"kind": "images", "images": str(tmp_path / "own.npy")}
    tasks = [{"base": "lumpy-ske", "background": own}, {"dataset": tmp_path / "data.h5"}]
    plan = plan_study({"tasks": tasks, "observers": "npw", "train_pairs": 30, "test_pairs": 20})
    assert max(len(pickle.dumps(cell)) for cell in plan.cells) < 4096
    received = pickle.loads(pickle.dumps(plan.cells[-1]))
    fo.save_dataset(tmp_path / "data.h5", *fo.simulate("lumpy-ske", 50, seed=2), force=True)
    assert "differ on a worker" in Worker().run(received)["error"]
    with pytest.raises(fo.InputError, match="not pixels"):
        cluster_covariance(np.zeros((4, 2, 2)), "unused")

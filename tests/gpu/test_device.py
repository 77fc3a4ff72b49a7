"""Finding the GPU, living within its memory, and the stand-in's own strictness."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastobs as fo
from fastobs.compute import context
from fastobs.compute.cuda_launch import launch

TASK = fo.load_task("lumpy-ske", {"shape": [16, 16]})
SIMULATE = "simulate", "lumpy-ske", "--pairs", 2, "-o", "x.h5", "--device", "cuda"


def test_without_cupy_one_line_says_what_to_install(cli, monkeypatch):
    context._backend.cache_clear()
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert "pip install 'fastobs[cuda13]'" in cli.error(*SIMULATE)


def test_without_a_driver_one_line_says_what_to_install(standin, cli):
    def no_driver():
        raise RuntimeError("cudaErrorInsufficientDriver: CUDA driver version is insufficient")

    standin.cuda.runtime.getDeviceCount = no_driver
    assert "install an NVIDIA driver" in cli.error(*SIMULATE)


def test_tf32_is_refused(standin, cli, monkeypatch):
    monkeypatch.setenv("CUPY_TF32", "1")
    assert "CUPY_TF32" in cli.error(*SIMULATE)


def test_a_set_larger_than_the_card_streams(standin):
    standin.card.capacity = 2**19
    train = TASK.sample(600, seed=1)
    assert train[0].nbytes > standin.card.capacity

    def results(device):
        cho = fo.make_observer("cho-lg", n_channels=2, width=5).fit(*train, device=device)
        product = fo.covariance_times(train[0], cho.template, device=device)
        return cho.scores(train[1], device=device), product

    for ours, cpus in zip(results("cuda"), results("cpu"), strict=True):
        assert_allclose(ours, cpus, atol=1e-5 * np.abs(cpus).max())


def test_learning_streams_under_a_memory_limit(real_cupy):
    pool, train = real_cupy.get_default_memory_pool(), fo.simulate("lumpy-ske", 70_000, seed=1)
    pool.free_all_blocks()
    limit = pool.get_limit()
    pool.set_limit(2**30)  # less than one class
    try:
        ours = fo.make_observer("cho-pls", n_channels=3).fit(*train, device="cuda")
    finally:
        pool.set_limit(limit)
    cpus = fo.make_observer("cho-pls", n_channels=3).fit(*train)
    assert_allclose(ours.template, cpus.template, atol=1e-3 * cpus.template.max())


def test_what_cannot_fit_is_refused(cupy):
    with pytest.raises(fo.InputError, match=r"is free; use fastobs\.simulate"):
        fo.load_task("lumpy-ske").sample(10**8, seed=1, device="cuda")


def test_images_stay_on_the_card(standin):
    train, test = (TASK.sample(200, seed=seed, device="cuda") for seed in (1, 2))
    fo.evaluate(fo.make_observer("cho-pls", n_channels=2).fit(*train), *test)
    assert 0 < standin.card.downloaded < train[0].nbytes / 5


def test_the_standin_refuses_what_cupy_would(standin):
    array = standin.ones(3)
    for misuse in (
        lambda: np.asarray(array),
        lambda: array + np.ones(3),
        lambda: np.ones(3) @ array,
        lambda: standin.concatenate([array, np.ones(3)]),
        lambda: array.sum(where=True),
        lambda: array.__setitem__(..., np.ones(3)),
    ):
        with pytest.raises(TypeError):
            misuse()
    with pytest.raises(AssertionError, match="int64 for u4"):
        launch("linear", "mirror", 1, 256, standin.ones((1, 1)), np.int64(1), np.float64(1))


def test_the_standin_catches_a_divergent_barrier(standin):
    code = "__global__ void divergent() { if (threadIdx.x < 32) __syncthreads(); }"
    kernel = standin.RawModule(code=code, name_expressions=["divergent"]).get_function("divergent")
    with pytest.raises(RuntimeError, match="only some threads"):
        kernel((1,), (64,), ())

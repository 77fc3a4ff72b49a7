"""Textures, views and Gaussian observers on the GPU, or on its stand-in."""

import numpy as np
import pytest

import fastobs as fo
from gpu.fixtures import cupy, real_cupy, standin  # noqa: F401

TASK = fo.load_task("texture-easy", {"shape": [8, 8], "noise_sd": 0.1})


def test_textures_agree_with_the_cpu(cupy):  # noqa: F811
    task = TASK.replace(shape=(16, 16))
    found = task.sample(3, seed=1, device="cuda")[1]
    np.testing.assert_allclose(cupy.asnumpy(found), task.sample(3, seed=1)[1], atol=1e-5)


@pytest.mark.usefixtures("cupy")
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("ideal", {"task": TASK}),
        ("ideal", {"task": fo.load_task("lumpy-ske", {"shape": [8, 8]}), "steps": 100}),
        ("cqo", {"stationary": True}),
        ("fkt+ideal", {"task": TASK, "n_channels": 9}),
        ("fkt+cqo", {"n_channels": 40}),
        ("r+ideal", {"task": TASK}),
        ("pca+cqo", {"n_channels": 5}),
    ],
)
def test_observers_agree_with_the_cpu(name, options):
    pair, images = TASK.sample(80, seed=1), TASK.sample(4, seed=2)[0]
    cpu, cuda = (
        fo.make_observer(name, **options)
        .fit(*pair, seed=1, device=device)
        .scores(images, device=device)
        for device in ("cpu", "cuda")
    )
    np.testing.assert_allclose(cuda, cpu, atol=1e-3)

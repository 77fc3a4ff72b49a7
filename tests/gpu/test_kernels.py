"""Each operation of the GPU back end, against the CPU's or plain float64 NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastobs as fo
from fastobs.compute import Draws, Finish, active_backend, using


@pytest.fixture
def gpu(cupy):
    with using(device="cuda"):
        return active_backend()


def assert_close(actual, expected, tolerance=2e-6):
    """Within a fraction of the largest value."""
    assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def random_block(count, pixels, dtype):
    offset = {"uint8": 100, "int16": -30000}.get(dtype, 30000)
    return np.random.default_rng(pixels).normal(offset, 15, (count, pixels)).astype(dtype)


@pytest.mark.parametrize("size", [1, 7, 64, 1030])
def test_draws_are_the_cpus(gpu, size):
    draws = Draws(2**64 - 3, 1, 2**32 - 2, 5, stream=37)
    with using(device="cuda"):
        words, normals = draws.words(size), draws.normal(size)
    assert_array_equal(words.get(), draws.words(size))
    assert_allclose(normals.get(), draws.normal(size), atol=3e-6)


@pytest.mark.parametrize(("pixels", "shift"), [(70, 0), (200, 0), (200, 1)])
def test_finish_adds_to_a_background(gpu, pixels, shift):
    background, table = random_block(4, pixels, "float32"), random_block(3, pixels, "float32") / 7
    choices, draws = np.array([2, 0, 1, 2], np.int32), Draws(1, 1, 0, 4)
    out = gpu.xp.empty(background.size + shift, np.float32)[shift:].reshape(4, pixels)
    out[...] = gpu.asarray(background)
    signals = gpu.asarray(table), gpu.asarray(choices)
    gpu.finish_images(out, Finish(draws, 3.0, signals), keep=True)
    assert_close(out.get(), background + table[choices] + 3 * draws.normal(pixels), 3e-7)


@pytest.mark.parametrize(
    ("shape", "lumps"),
    [
        ((64, 64), 5),
        ((29, 31), 0.7),
        ((70, 100), 80),  # several tiles, and several batches of lumps
        ((5, 9, 12), 5),
        ((20, 17, 15), 5),
        ((2, 5000), 40),  # a row longer than a tile
        ((5000, 1), 40),
        ((1, 1), 0),
    ],
)
def test_lumpy_images_are_the_cpus(gpu, shape, lumps):
    changes = {"shape": shape, "background.mean_count": lumps, "signal.sd": 2}
    task = fo.load_task("lumpy-sks", changes)
    for noise in (True, False):
        made = task.sample(5, seed=7, first=3, noise=noise, device="cuda")
        for ours, cpus in zip(made, task.sample(5, seed=7, first=3, noise=noise), strict=True):
            assert_close(ours.get(), cpus)


BLOCKS = [
    (37, 4096, "float32"),
    (300, 29, "float32"),
    (5, 4101, "float64"),
    (70, 1030, "int16"),
    (33, 64, "uint16"),
    (1, 12, "uint8"),
]


@pytest.mark.parametrize(("count", "pixels", "dtype"), BLOCKS)
def test_summary_is_the_cpus(gpu, count, pixels, dtype):
    block = random_block(count, pixels, dtype)
    sums, fingerprints = gpu.summarize(gpu.as_block(block))
    assert_close(sums, block.sum(axis=0, dtype=np.float64), 1e-14)
    assert_array_equal(fingerprints, active_backend().summarize(block)[1])


@pytest.mark.parametrize(("case", "k"), list(zip(BLOCKS, [1, 67, 2, 11, 1, 1], strict=True)))
def test_projection_loses_no_digits_to_an_offset(gpu, case, k):
    block = random_block(*case)
    channels = np.random.default_rng(1).standard_normal((k, case[1]))
    error = gpu.project(gpu.as_block(block), channels) - block @ channels.T
    assert np.abs(error).max() < 2e-6 * 15 * np.sqrt(case[1])


@pytest.mark.parametrize(
    ("case", "k"),
    [
        (BLOCKS[0], 1),
        (BLOCKS[1], 2),
        (BLOCKS[1], 67),
        (BLOCKS[2], 1),
        (BLOCKS[2], 2),  # too large for one pass
        (BLOCKS[3], 1),
        ((7, 16384, "float32"), 1),
    ],
)
def test_scatter_product(gpu, case, k):
    block = random_block(*case)
    centre = block.mean(axis=0).astype(np.float32).astype(np.float64)
    vectors = np.random.default_rng(1).standard_normal((k, case[1]))
    expected = vectors @ (block - centre).T @ (block - centre)
    product = gpu.scatter_product(gpu.as_block(block), centre, vectors)
    assert_close(product, expected, 1e-12 if block.dtype == np.float64 else 2e-6)


def test_a_misaligned_block_gives_the_same_outputs(gpu):
    block, channels = random_block(9, 64, "float32"), np.ones((1, 64))
    shifted = gpu.asarray(np.append(block[0, 0], block))[1:].reshape(block.shape)
    assert_array_equal(gpu.project(shifted, channels), gpu.project(gpu.as_block(block), channels))


@pytest.mark.parametrize("fast_float64", [True, False])
@pytest.mark.parametrize(("count", "pixels"), [(2100, 70), (1, 33), (5, 1)])
def test_scatter_matrix(gpu, monkeypatch, fast_float64, count, pixels):
    monkeypatch.setattr(gpu, "has_fast_float64", fast_float64)
    block, centre = random_block(count, pixels, "int16"), np.full(pixels, -30000.3)
    total = gpu.xp.ones((pixels, pixels))
    gpu.add_scatter(gpu.as_block(block), centre, total)
    gpu.mirror(total, 0.5)
    assert_close(total.get(), ((block - centre).T @ (block - centre) + 1) / 2)
    assert_array_equal(total.get(), total.get().T)


def test_cholesky_reads_the_lower_triangle_and_reports_failure(gpu):
    factor = gpu.cholesky(gpu.asarray(np.array([[4.0, 99], [2, 10]])))
    assert_allclose(factor.get(), [[2, 0], [1, 3]])
    assert gpu.cholesky(gpu.asarray(np.array([[1.0, 0], [2, 1]]))) is None

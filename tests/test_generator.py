import numpy as np
import pytest
import scipy.stats

import fastobs as fo
from fastobs._core import synthesis
from fastobs.compute import Draws
from fastobs.compute.draws import poisson_thresholds

pytestmark = pytest.mark.core

# The known-answer vectors of Random123's philox4x32 with 10 rounds: counter, key, result.
KNOWN = [
    ([0] * 4, [0] * 2, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
    ([2**32 - 1] * 4, [2**32 - 1] * 2, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
    (
        [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
        [0xA4093822, 0x299F31D0],
        [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
    ),
]


def philox(counter, key):
    (a, b, c, d), (low, high) = counter, key
    for _ in range(10):
        first, second = divmod(0xD2511F53 * a, 2**32), divmod(0xCD9E8D57 * c, 2**32)
        a, b, c, d = second[0] ^ b ^ low, second[1], first[0] ^ d ^ high, first[1]
        low, high = (low + 0x9E3779B9) % 2**32, (high + 0xBB67AE85) % 2**32
    return [a, b, c, d]


@pytest.mark.parametrize(("counter", "key", "expected"), KNOWN)
def test_philox_gives_the_published_vectors(counter, key, expected, isa):
    assert philox(counter, key) == expected
    # The core starts at position 0, so the other vectors reach it through the oracle above.
    words = np.empty((1, 12), np.uint32)
    index, label = counter[2] + (counter[3] % 2**31 << 32), counter[3] >> 31
    synthesis.fill_words(words, (key[0] + (key[1] << 32), index, label, counter[1]), 1)
    assert words.reshape(3, 4).tolist() == [philox([i, *counter[1:]], key) for i in range(3)]


def test_normals_are_box_muller_on_those_words(isa):
    draws = Draws(seed=2**63 + 5, label=1, first=2**40, count=50, stream=7)
    words = draws.words(640).reshape(50, 10, 16, 2, 2)
    radius = np.sqrt(-2 * np.log(((words[..., 0] >> 1) | 1).astype(np.float32) / np.float64(2**31)))
    angle = words[..., 1].astype(np.int32) * np.pi / 2**32
    cosine = np.cos(angle) * np.where(words[..., 1] & 1, -1, 1)
    expected = np.stack([radius * cosine, radius * np.sin(angle)], axis=-1)
    expected = expected.reshape(50, 10, 16, 4).transpose(0, 1, 3, 2).reshape(50, 640)
    assert np.abs(draws.normal(601) - expected[:, :601]).max() < 2e-6


def test_normals_hold_out_to_five_standard_deviations():
    edges = np.array([-7, -5, -4.5, -4, -3, -2, -1, -0.3, 0, 0.3, 1, 2, 3, 4, 4.5, 5, 7])
    counts = np.zeros(len(edges) - 1)
    for first in range(0, 12_000, 2000):
        values = np.sort(Draws(1, 0, first, 2000).normal(4096), axis=None)
        counts += np.diff(np.searchsorted(values, edges.astype(np.float32)))
    expected = np.diff(scipy.stats.norm.cdf(edges)) * 12_000 * 4096
    assert expected.min() > 10
    assert np.abs((counts - expected) / np.sqrt(expected)).max() < 3.5


def test_pixels_images_classes_and_streams_are_uncorrelated():
    draws = Draws(3, 0, 0, 4000)
    others = [
        draws,
        Draws(3, 1, 0, 4000),
        Draws(4, 0, 0, 4000),
        Draws(3, 0, 1, 4000),
        draws.branch(0),
    ]
    values = np.hstack([other.normal(70) for other in others])
    for moment in (values, values**2):
        correlation = np.corrcoef(moment, rowvar=False) - np.eye(350)
        assert np.abs(correlation).max() < 5.5 / np.sqrt(4000)


@pytest.mark.parametrize("mean", [0, 0.01, 5, 150, 100_000])
def test_poisson_table_is_the_distribution(mean):
    table = np.append(poisson_thresholds(mean) / 2**32, 1)
    assert table == pytest.approx(scipy.stats.poisson.cdf(np.arange(len(table)), mean), abs=1e-8)


def test_version_1_of_the_generator_keeps_its_pixels(isa):
    absent, present = fo.load_task("lumpy-sks").sample(3, seed=1)
    pixels = [absent[0, 0, 0], absent[2, 40, 17], present[1, 31, 33], present[2, 63, 63]]
    assert pixels == pytest.approx([7.0667, -1.64163, 10.16937, -39.49395], abs=1e-4)

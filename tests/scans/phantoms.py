"""Small scans whose detectability has a closed form."""

import numpy as np

import fastobs as fo

SIDE = 15


def disc(shape=(SIDE, SIDE), center=None, diameter=SIDE / 2):
    center = [(side - 1) / 2 for side in shape] if center is None else center
    offsets = np.indices(shape) - np.reshape(center, (-1, *[1] * len(shape)))
    return 1.0 * (np.linalg.norm(offsets, axis=0) <= diameter / 2)


def default_channels(side=SIDE):
    channels = fo.laguerre_gauss((side, side), 5, side / 3).reshape(5, -1)
    return channels - channels.mean(axis=1, keepdims=True)


def signal(snr):
    """A disc that has this SNR for the default observer in white noise of variance 1."""
    basis = np.linalg.qr(default_channels().T)[0]
    return disc() * snr / np.linalg.norm(disc().ravel() @ basis)


def noise(random, scans, slices=1, shared=0.0, shape=(SIDE, SIDE)):
    common = shared**0.5 * random.standard_normal((scans, 1, *shape))
    own = (1 - shared) ** 0.5 * random.standard_normal((scans, slices, *shape))
    return (common + own).reshape(-1, *shape)


def pair(scans=20, snr=2.0, seed=0, **structure):
    random = np.random.default_rng(seed)
    return noise(random, scans, **structure), noise(random, scans, **structure) + signal(snr)

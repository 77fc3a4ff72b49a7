"""Lumpy synthesis."""

import math

import numpy as np
import torch

import fastobs as fo
from harness import Baseline, compare

TASK = fo.load_task("lumpy-ske")
SIDE, VARIANCE = 64, 7**2 + 0.5**2
AMPLITUDE = 40 * 7**2 / VARIANCE


def torch_lumpy(pairs, device="cpu", chunk=250):
    torch.set_flush_denormal(True)
    out = torch.empty(2, pairs, SIDE, SIDE, device=device)
    places = torch.arange(SIDE, dtype=torch.float32, device=device)
    signal = torch.as_tensor(TASK.mean_signal(), dtype=torch.float32, device=device)
    for label in (0, 1):
        for images in out[label].split(chunk):
            counts = torch.poisson(torch.full((len(images),), 5.0, device=device))
            most = int(counts.max())
            centres = torch.rand(2, len(images), most, 1, device=device) * SIDE - 0.5
            rows, columns = torch.exp((places - centres).square_().mul_(-0.5 / VARIANCE))
            rows *= (torch.arange(most, device=device) < counts[:, None])[..., None]
            images.normal_(0, 20).baddbmm_(rows.mT, columns, alpha=AMPLITUDE)
            if label:
                images += signal
    torch.set_flush_denormal(False)
    return out


def numpy_lumpy(pairs):
    random, places, signal = np.random.default_rng(), np.arange(SIDE), TASK.mean_signal()
    out = np.empty((2, pairs, SIDE, SIDE), np.float32)
    for label in (0, 1):
        for image in out[label]:
            image[...] = random.normal(0, 20, image.shape) + label * signal
            for centre in random.uniform(-0.5, SIDE - 0.5, (random.poisson(5), 2, 1)):
                image += AMPLITUDE * np.outer(*np.exp(-((places - centre) ** 2) / (2 * VARIANCE)))
    return out


def same_statistics(ours, theirs):
    for statistic in (np.mean, np.std):
        assert math.isclose(statistic(ours[1]), statistic(np.asarray(theirs[1])), rel_tol=0.02)
    return ""


def rows():
    yield compare(
        "20,000 `lumpy-ske` images",
        lambda: TASK.sample(10_000, seed=1),
        strong=Baseline("torch", lambda: torch_lumpy(10_000)),
        plain=Baseline("loop", lambda: numpy_lumpy(1_000), scale=10),
        target=12,
        check=same_statistics,
        work=(20_000 * 4096 * 4e-9, "GB"),
    )

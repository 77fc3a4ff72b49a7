"""Steps of the Markov chain behind `ideal` on lumpy-ske, on one thread each."""

import math

import numpy as np

import fastobs as fo
from harness import Baseline, compare

STEPS, SIDE = 30_000, 64
TASK = fo.load_task("lumpy-ske")
AMPLITUDE, VARIANCE = TASK.background.imaged_lump(TASK.shape, TASK.system)
SD, MEAN_COUNT, SIGNAL = TASK.noise.sd, TASK.background.mean_count, TASK.signals[0]


def profiles(centres):
    """(..., 2) centres to (..., 2, SIDE) profiles, whose outer product is in units of the noise."""
    distances = np.arange(SIDE, dtype=centres.dtype) - centres[..., None]
    return math.sqrt(AMPLITUDE / SD) * np.exp(distances * distances * (-0.5 / VARIANCE))


def greedy_start(image):
    """Add the lump that fits best for as long as one helps."""
    table = profiles(np.arange(SIDE, dtype=float))
    norms, residual, centres = np.square(table).sum(axis=1), image / SD, []
    while (gains := table @ residual @ table.T - np.outer(norms, norms) / 2).max() > 0:
        centres.append(np.array(np.unravel_index(gains.argmax(), gains.shape), float))
        residual = residual - np.outer(*profiles(centres[-1]))
    return centres, residual


def numpy_chain(image, steps=STEPS):
    """A step is a separable product with the residual, which only an accepted one updates."""
    random = np.random.default_rng(0)
    centres, residual = greedy_start(image)
    lumps = [profiles(centre) for centre in centres]
    kinds, picks, logs = random.random((3, steps)).tolist()
    jumps, places = random.normal(0, 0.6, (steps, 2)), random.uniform(-0.5, 63.5, (steps, 2))
    ratio, trace = (np.vdot(SIGNAL, residual) - np.vdot(SIGNAL, SIGNAL) / (2 * SD)) / SD, []
    for kind, pick, uniform, jump, place in zip(kinds, picks, logs, jumps, places, strict=True):
        trace.append(ratio)
        count = len(lumps)
        which, adding, removing = int(pick * count), kind < 0.1, kind > 0.9
        if not (count or adding):
            continue
        centre = place if adding else centres[which] + jump
        if not (removing or (-0.5 <= centre[0] < 63.5 and -0.5 <= centre[1] < 63.5)):
            continue
        gain = math.log(
            MEAN_COUNT / (count + 1) if adding else count / MEAN_COUNT if removing else 1
        )
        if not removing:
            new = y, x = profiles(centre)
            gain += y.dot(residual).dot(x) - y.dot(y) * x.dot(x) / 2
        if not adding:
            v, u = lumps[which]
            gain -= v.dot(residual).dot(u) + v.dot(v) * u.dot(u) / 2
            gain += 0 if removing else y.dot(v) * x.dot(u)
        if gain > math.log(uniform):
            change = 0
            if not adding:
                change = np.outer(*lumps.pop(which))
                del centres[which]
            if not removing:
                change = change - np.outer(y, x)
                lumps.append(new)
                centres.append(centre)
            residual += change
            ratio += np.vdot(SIGNAL, change) / SD
    kept = trace[steps // 3 :]
    return np.logaddexp.reduce(kept) - math.log(len(kept))


def numpy_batch(images, steps):
    """Only the shifts of five lumps, with every image of a batch stepping at once."""
    random, count = np.random.default_rng(0), len(images)
    centres = random.uniform(0, 63, (5, count, 2)).astype(np.float32)
    lumps, scaled = profiles(centres), images / np.float32(SD)
    fits = np.full((5, count), -np.inf, np.float32)
    for step in range(steps):
        which = step % 5
        moved = centres[which] + 0.6 * random.standard_normal((count, 2), np.float32)
        new = profiles(moved)
        fit = (new[:, :1] @ scaled @ new[:, 1, :, None])[:, 0, 0]
        fit -= np.einsum("nap,nap->na", new, new).prod(axis=1) / 2
        overlaps = [np.einsum("knap,nap->kna", lumps, own).prod(2) for own in (new, lumps[which])]
        change = overlaps[0] - overlaps[1]
        gain = fit - fits[which] - (change.sum(axis=0) - change[which])
        passed = (gain > np.log(random.random(count))) & (abs(moved - 31.5) < 32).all(axis=1)
        for state, proposed in ((centres, moved), (lumps, new), (fits, fit)):
            state[which, passed] = proposed[passed]
    return centres


def rows():
    images = TASK.sample(64, seed=1)[1]
    # A chain without tempering keeps the count that it starts with, so give it an easy image.
    image = min(images, key=lambda own: abs(len(greedy_start(own)[0]) - 2))
    ideal = fo.make_observer("ideal", task=TASK, steps=120_000)
    steps = ideal.steps * ideal.chains * ideal.details["temperatures"]

    def agree(ours, theirs):
        assert abs(ours[0] - theirs) < 0.1
        return f"score {ours[0]:.2f} and {theirs:.2f}"

    with fo.using(threads=1):
        yield compare(
            f"`ideal` on `lumpy-ske`, {steps:,} steps, one thread",
            lambda: ideal.scores(image[None]),
            strong=Baseline("incremental NumPy", lambda: numpy_chain(image), steps / STEPS),
            target=100,
            check=agree,
            work=(steps / 1e6, "million steps"),
        )
        yield compare(
            "the same, against 64 images stepping together",
            lambda: ideal.scores(image[None]),
            strong=Baseline("batched NumPy", lambda: numpy_batch(images, 1000), steps / 64_000),
        )

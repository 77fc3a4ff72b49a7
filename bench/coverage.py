"""How often each default 95% interval of fastobs.roc holds the true value, by simulation.

    python bench/coverage.py [--trials N] [--sizes 10 50 500] [WORD ...]

Prints a Markdown table. Words keep only the rows whose names contain them all.
"""

import argparse
import math
import zlib
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.integrate import quad
from scipy.special import ndtr, ndtri

from fastobs import roc

AUCS = (0.6, 0.75, 0.85, 0.95)
SHARED_VARIANCE = 0.3  # the share of a score's variance that its cluster gives
SEED = 1

# A trial draws one study of n cases a class at an AUC, and returns an interval and the truth.
Trial = Callable[[np.random.Generator, int, float], tuple[tuple[float, float] | None, float]]


def normal(random, n, auc, present_sd=1.0):
    shift = ndtri(auc) * math.hypot(1, present_sd)
    return random.normal(size=n), random.normal(shift, present_sd, n)


def clustered(random, n, auc, count, *, both_classes=True, unequal=False):
    """Scores and labels from `count` clusters a class, with sizes from 1 to 4 parts if unequal."""
    count = min(count(n) if callable(count) else count, n)
    edges = np.linspace(1, 4 if unequal else 1, count).cumsum()
    labels = np.searchsorted(edges, (np.arange(n) + 0.5) / n * edges[-1])
    labels = labels, labels + (0 if both_classes else count)
    offsets = random.normal(size=2 * count) * math.sqrt(SHARED_VARIANCE)
    absent, present = (
        offsets[each] + random.normal(size=n) * math.sqrt(1 - SHARED_VARIANCE) for each in labels
    )
    return absent, present + roc.d_prime(auc), labels


def height(fpf, auc):
    return ndtr(roc.d_prime(auc) + ndtri(fpf))


def whole_area(absent, present, auc, **options):
    return roc.auc(absent, present, **options).ci, auc


def fitted(absent, present, auc, **options):
    return roc.fit(absent, present, **options).ci, auc


def partial_area(absent, present, auc, **options):
    truth = quad(height, 0, 0.2, args=(auc,), epsabs=1e-5)[0]
    return roc.partial_auc(absent, present, (0, 0.2), **options).ci, truth


def sensitivity(absent, present, auc, **options):
    return roc.sensitivity_at(absent, present, 0.9, **options).ci, height(0.1, auc)


def resampled(absent, present, auc, **options):
    seed = zlib.crc32(absent.tobytes())
    return roc.bootstrap(absent, present, resamples=500, seed=seed, **options).ci, auc


def independent(measure, present_sd=1.0, **options) -> Trial:
    return lambda random, n, auc: measure(*normal(random, n, auc, present_sd), auc, **options)


def in_clusters(measure, count, **layout) -> Trial:
    def trial(random, n, auc):
        absent, present, labels = clustered(random, n, auc, count, **layout)
        return measure(absent, present, auc, clusters=labels)

    return trial


def five_ratings(random, n, auc):
    """The truth is the area under the five categories' true operating points."""
    cuts = roc.d_prime(auc) / 2 + np.array([-1.2, -0.4, 0.4, 1.2])
    fpf, tpf = (np.r_[1, ndtr(mean - cuts), 0] for mean in (0, roc.d_prime(auc)))
    return roc.auc(*map(cuts.searchsorted, normal(random, n, auc))).ci, -np.trapezoid(tpf, fpf)


def difference(random, n, auc, *, paired, count=None):
    """The second observer is 0.05 worse. Paired scores correlate at 0.5."""
    draws = [clustered(random, n, 0.5, count or n, both_classes=bool(count)) for _ in range(3)]
    common, labels = math.sqrt(0.5 if paired else 0), draws[0][2]
    observers = []
    for draw, area in zip(draws[1:], (auc, auc - 0.05), strict=True):
        absent, present = common * np.array(draws[0][:2]) + math.sqrt(1 - common**2) * np.array(
            draw[:2]
        )
        observers.append((absent, present + roc.d_prime(area)))
    others = None if paired else labels
    return roc.compare(*observers, paired=paired, clusters=labels, second_clusters=others).ci, 0.05


def exact_cho(random, n, auc, channels=5):
    absent, present = random.normal(size=(2, n, channels))
    return roc.cho_interval(absent, present + roc.d_prime(auc) / math.sqrt(channels)).ci, auc


def reader_study(random, n, auc, *, of_difference, method="or", readers=5):
    """Roe and Metz's model: two equal treatments, high correlation, high reader variance."""
    reader_variance = {0.6: 0.011, 0.75: 0.011, 0.85: 0.03, 0.95: 0.056}[auc]
    truth = np.repeat([0, 1], n)
    scores = truth * ndtri(auc) * math.sqrt(2 + 4 * reader_variance)
    for variance, shape in ((0.3, (1, 1)), (0.3, (2, 1)), (0.2, (1, readers)), (0.2, (2, readers))):
        scores = scores + random.normal(size=(*shape, 2 * n)) * math.sqrt(variance)
    for treatments in (1, 2):
        skill = random.normal(size=(treatments, readers, 2)) * math.sqrt(reader_variance)
        scores = scores + skill[..., truth]
    treatment, reader, case = np.indices(scores.shape).reshape(3, -1)
    ratings = roc.Ratings(
        truth[case], scores.ravel(), reader=reader, treatment=treatment, case=case
    )
    result = roc.mrmc(ratings, method=method)
    return (result.differences[0].ci, 0) if of_difference else (result.treatments[0].ci, auc)


def fives(n):
    return max(n // 5, 5)


# Each row is a trial, and the share of --trials that it runs.
ROWS: dict[str, tuple[Trial, float]] = {
    "AUC": (independent(whole_area), 1),
    "AUC, present sd doubled": (independent(whole_area, present_sd=2), 1),
    "AUC, five ratings": (five_ratings, 1),
    "AUC, clusters of 5, one class each": (in_clusters(whole_area, fives, both_classes=False), 1),
    "AUC, clusters of 5 + 5": (in_clusters(whole_area, fives), 1),
    "AUC, 10 clusters a class": (in_clusters(whole_area, 10, both_classes=False), 1),
    "AUC, 10 clusters with both classes": (in_clusters(whole_area, 10), 1),
    "AUC, 20 unequal clusters": (in_clusters(whole_area, 20, unequal=True), 1),
    "AUC, Wald (not the default)": (independent(whole_area, interval="wald"), 1),
    "difference, paired": (partial(difference, paired=True), 1),
    "difference, unpaired": (partial(difference, paired=False), 1),
    "difference, paired, 10 clusters": (partial(difference, paired=True, count=10), 1),
    "difference, unpaired, 10 clusters": (partial(difference, paired=False, count=10), 1),
    "partial AUC, FPF 0 to 0.2": (independent(partial_area), 1),
    "partial AUC, 10 clusters": (in_clusters(partial_area, 10), 1),
    "sensitivity at specificity 0.9": (independent(sensitivity), 1),
    "sensitivity, 10 clusters": (in_clusters(sensitivity, 10), 1),
    "exact CHO, 5 channels": (exact_cho, 1),
    "binormal fit": (independent(fitted), 0.4),
    "binormal fit, 10 clusters": (in_clusters(fitted, 10), 0.2),
    "proper fit": (independent(fitted, model="proper"), 0.1),
    "bootstrap AUC": (independent(resampled), 0.1),
    "bootstrap AUC, 10 clusters": (in_clusters(resampled, 10), 0.1),
    "MRMC, one treatment": (partial(reader_study, of_difference=False), 0.2),
    "MRMC, difference": (partial(reader_study, of_difference=True), 0.2),
}


def coverage(trial: Trial, n: int, auc: float, trials: int) -> float:
    """Return the percentage of intervals that hold the truth. A missing interval is a miss."""
    random = np.random.default_rng([SEED, n, round(100 * auc)])
    outcomes = (trial(random, n, auc) for _ in range(trials))
    return 100 * sum(bool(ci) and ci[0] <= truth <= ci[1] for ci, truth in outcomes) / trials


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("words", nargs="*")
    parser.add_argument("--trials", type=int, default=5000)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10, 50, 500])
    options = parser.parse_args()
    print("| interval | trials |", " | ".join(f"{n} a class" for n in options.sizes), "|")
    print("|---" * (2 + len(options.sizes)) + "|")
    for name, (trial, share) in ROWS.items():
        if all(word in name for word in options.words):
            trials = round(options.trials * share)
            cells = (
                ", ".join(f"{coverage(trial, n, auc, trials):.1f}" for auc in AUCS)
                for n in options.sizes
            )
            print(f"| {name} | {trials:,} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()

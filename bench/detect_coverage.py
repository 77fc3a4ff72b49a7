"""How often the 95% intervals of `detect` hold the truth: python bench/detect_coverage.py [TRIALS]

Scans are Gaussian, so a CHO's true SNR has a closed form. A trained observer's truth is 0.5
without a signal, and else its mean result over all the trials.
"""

import argparse
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

import fastobs as fo
from fastobs.arrays import Array
from fastobs.scans import detect
from fastobs.scans.contrasts import Measured, difference, dose_saving

SIDE = 9
SNRS = (0.0, 1.0, 2.5)
CHANNELS = fo.laguerre_gauss((SIDE, SIDE), 5, SIDE / 3).reshape(5, -1)
CHANNELS -= CHANNELS.mean(axis=1, keepdims=True)
DISC = (np.hypot(*(np.indices((SIDE, SIDE)) - SIDE // 2)) < SIDE / 4).ravel()


@dataclass(frozen=True)
class Design:
    name: str
    scans: int = 10
    slices: int = 1
    shared: float = 0.0  # the share of the noise's variance that a scan's slices have in common
    smooth: bool = False  # whether that part is of low frequency, and so unequal in the channels
    places: int = 0  # absent places in the present scans, each with an offset of its own
    told: bool = True  # whether `detect` is told the images per scan
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def mixing(self) -> Array:
        """What turns white noise into the noise that a scan's slices share."""
        blur = np.exp(-0.5 * np.subtract.outer(*2 * [np.arange(SIDE)]) ** 2)
        blur /= np.linalg.norm(blur, axis=1, keepdims=True)
        return math.sqrt(self.shared) * (np.kron(blur, blur) if self.smooth else np.eye(SIDE**2))

    def signal(self, snr: float) -> Array:
        pixels = self.mixing @ self.mixing.T + (1 - self.shared) * np.eye(SIDE**2)
        outputs = CHANNELS @ DISC
        unit = outputs @ np.linalg.solve(CHANNELS @ pixels @ CHANNELS.T, outputs)
        return DISC * snr / math.sqrt(unit)

    def noise(self, random: np.random.Generator) -> Array:
        common = random.standard_normal((self.scans, 1, SIDE**2)) @ self.mixing.T
        own = random.standard_normal((self.scans, self.slices, SIDE**2))
        return (common + math.sqrt(1 - self.shared) * own).reshape(-1, SIDE, SIDE)

    def measure(self, random: np.random.Generator, signal: Array, noise: Any = None) -> Any:
        absent, present = noise or (self.noise(random), self.noise(random))
        present = present + signal.reshape(SIDE, SIDE)
        options = {"scans": self.slices if self.told else None, "seed": 1, **self.options}
        if not self.places:
            return detect(absent, present, **options).results[0]
        others = [self.noise(random) + 1 + place for place in range(self.places)]
        centers = [(SIDE // 2, SIDE // 2 + SIDE * place) for place in range(self.places + 1)]
        images = np.concatenate([present, *others], axis=2)
        return detect(
            None, images, center=centers[0], size=SIDE, absent_centers=centers[1:], **options
        ).results[0]


DESIGNS = [
    Design("10 + 10 images"),
    Design("10 + 10 scans of 10 slices, correlation 0", slices=10),
    Design("the same, correlation 0.5", slices=10, shared=0.5),
    Design("the same, correlation 0.95", slices=10, shared=0.95),
    Design("the same, 0.3 at low frequencies", slices=10, shared=0.3, smooth=True),
    Design("5 + 5 scans of 10 slices, correlation 0.3", scans=5, slices=10, shared=0.3),
    Design("3 + 3 scans of 20 slices, correlation 0.1", scans=3, slices=20, shared=0.1),
    Design("20 + 20 scans of 5, 0.5, scans not given", 20, 5, 0.5, told=False),
    Design("10 scans, 3 absent places with offsets", places=3),
    Design("the same, 5 slices, correlation 0.5", slices=5, shared=0.5, places=3),
    Design("5 scans of 10 slices, 0.3, 1 absent place", 5, 10, 0.3, places=1),
    Design("ten splits, 20 + 20 images", scans=20, options={"splits": 10}),
    Design("ten splits, 10 + 10 scans of 5, 0.5", slices=5, shared=0.5, options={"splits": 10}),
    Design("npw, 10 + 10 images", options={"observers": "npw"}),
    Design("npw, 50 + 50 images", scans=50, options={"observers": "npw"}),
    Design("npw, 10 + 10 scans of 5, 0.5", slices=5, shared=0.5, options={"observers": "npw"}),
]


def coverage(design: Design, snr: float, trials: int) -> float:
    random, signal = np.random.default_rng(0), design.signal(snr)
    results = [design.measure(random, signal) for _ in range(trials)]
    truth = fo.roc.auc_from_snr(snr)
    if design.options and snr:
        truth = float(np.mean([result.auc for result in results]))
    return float(np.mean([result.ci[0] <= truth <= result.ci[1] for result in results]))


def _measured(
    random: np.random.Generator, design: Design, snrs: list[float], alike: float
) -> list[Measured]:
    """Results with these true SNRs, on noise of which they share the part `alike`."""
    common, measured = [design.noise(random) for _ in range(2)], []
    count, scans = 2 * design.scans, np.arange(design.scans).repeat(design.slices)
    for number, snr in enumerate(snrs):
        noise = [alike**0.5 * each + (1 - alike) ** 0.5 * design.noise(random) for each in common]
        first = 0 if alike else number * count
        labels = first + scans, first + design.scans + scans
        result = design.measure(random, design.signal(snr), noise)
        measured.append(Measured.of(result, labels, count * len(snrs)))
    return measured


def difference_coverage(design: Design, alike: float, snr: float, trials: int) -> float:
    """Of the difference between an SNR and 0.8 times that."""
    random = np.random.default_rng(0)
    pairs = (_measured(random, design, [snr, 0.8 * snr], alike) for _ in range(trials))
    limits = [difference(first, second, 0.95).ci for first, second in pairs]
    return float(np.mean([low <= 0.2 * snr <= high for low, high in limits]))


def saving_coverage(design: Design, alike: float, snr: float, trials: int) -> float:
    """Of a saving of 40% against this SNR at dose 100, from the doses 25, 50 and 100."""
    random, doses, held = np.random.default_rng(0), (25, 50, 100), []
    for _ in range(trials):
        snrs = [snr, *(snr * math.sqrt(dose / 60) for dose in doses)]
        reference, *curve = _measured(random, design, snrs, alike)
        low, high = dose_saving(reference, 100, dict(zip(doses, curve, strict=True)), 0.95).ci
        held.append((low is None or low <= 0.4) and (high is None or high >= 0.4))
    return float(np.mean(held))


def rows() -> Iterator[tuple[str, Callable[[float, int], float]]]:
    for design in DESIGNS:
        yield design.name, partial(coverage, design)
    few, sliced, many = DESIGNS[0], DESIGNS[2], Design("50 + 50 images", scans=50)
    for name, design, alike in [
        ("unpaired, 10 + 10 images", few, 0),
        ("paired at 0.9, 10 + 10 images", few, 0.9),
        ("paired at 0.9, 50 + 50 images", many, 0.9),
        ("paired at 0.9, 10 + 10 scans of 10, 0.5", sliced, 0.9),
    ]:
        yield f"difference, {name}", partial(difference_coverage, design, alike)
    yield "dose saved, unpaired, 50 + 50 images", partial(saving_coverage, many, 0)
    yield "dose saved, paired at 0.9, 10 + 10 images", partial(saving_coverage, few, 0.9)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", nargs="?", type=int, default=500)
    parser.add_argument("--only", default="", help="run the rows whose names hold this text")
    arguments = parser.parse_args()
    print("| design | " + " | ".join(f"SNR {snr:g}" for snr in SNRS) + " |\n" + "|---" * 4 + "|")
    with fo.using(threads=1):
        for name, measure in rows():
            if arguments.only in name:
                cells = [f"{measure(snr, arguments.trials):.1%}" for snr in SNRS]
                print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()

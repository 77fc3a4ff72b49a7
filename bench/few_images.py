"""`ho-bayes` against the published channels, on tasks that played no part in its design.

    python bench/few_images.py

Prints a Markdown table of median efficiencies: a template's true SNR² over the exact Hotelling
SNR². Every observer gets the same images, and chooses its own options from them.
"""

import math

import numpy as np

import fastobs as fo
from fastobs.moments.training import Training

RIVALS = ("cho-lg", "cho-convlg", "cho-pls", "cho-ae")
SEEDS = {100: 9, 1000: 5, 10_000: 3}  # how many, for each number of pairs
SHAPE = (48, 48)
SNR2 = 2.0  # each signal is scaled to this, an AUC of 0.84
ENOUGH = 0.95

RAMP = [[f, 0.02 + f * math.cos(math.pi * f / 1.5) ** 2] for f in np.linspace(0, 0.75, 31).tolist()]
# Each scene is a background and its noise, with the signals to be found in it.
SCENES = {
    "lumpy": (
        {"kind": "lumpy", "mean_count": 20, "amplitude": 10, "width": 4},
        {"kind": "gaussian", "sd": 5},
        {
            "disk": {"kind": "disk", "radius": 5},
            "off-centre tilted Gaussian": {
                "kind": "gaussian",
                "sd": [1.5, 4],
                "angle": 35,
                "center": [15.3, 30.6],
            },
        },
    ),
    "power law": (
        {"kind": "power-law", "beta": 3, "sd": 10},
        {"kind": "gaussian", "sd": 2},
        {
            "Gaussian": {"kind": "gaussian", "sd": 2.5},
            "off-centre disk": {"kind": "disk", "radius": 3.5, "center": [30.2, 17.7]},
            "calcifications": {"kind": "calcifications", "count": 8, "radius": 0.8, "spread": 14},
        },
    ),
    "clustered": (
        {"kind": "clustered"},
        {"kind": "gaussian", "sd": 1},
        {
            "nodule": {"kind": "disk", "radius": 7, "exponent": 1.5},
            "spiculated mass": {"kind": "mass", "radius": 7},
            "calcifications": {"kind": "calcifications", "count": 5, "radius": 1, "spread": 12},
        },
    ),
    "CT-like noise": (
        {"kind": "flat"},
        {"kind": "correlated", "curve": RAMP, "sd": 10},
        {
            "disk": {"kind": "disk", "radius": 4},
            "ellipse": {"kind": "disk", "radius": [3, 6], "angle": 60},
        },
    ),
}


def make_task(background, noise, signal, amplitude):
    signal = {**signal, "amplitude": amplitude}
    return fo.load_task(
        {"shape": SHAPE, "background": background, "noise": noise, "signal": signal}
    )


def efficiencies(moments, absent, present):
    """Of ho-bayes and its rivals. The noise is additive, so signals can share backgrounds."""
    signal = moments.difference * math.sqrt(SNR2 / moments.snr2)
    training = Training.of(absent, present + signal.astype(np.float32), seed=0)
    observers = (fo.make_observer(name).fit_training(training) for name in ("ho-bayes", *RIVALS))
    return [moments.efficiency(observer.template) for observer in observers]


def cells():
    """Yield the task's name, the number of pairs and each observer's median efficiency."""
    for scene, (background, noise, signals) in SCENES.items():
        exact = [make_task(background, noise, signal, 1).moments() for signal in signals.values()]
        empty = make_task(background, noise, {"kind": "gaussian", "sd": 1}, 0)
        medians = {}
        for pairs, seeds in SEEDS.items():
            sets = (empty.sample(pairs, seed=pairs + seed) for seed in range(seeds))
            results = [[efficiencies(moments, *images) for moments in exact] for images in sets]
            medians[pairs] = np.median(results, axis=0)
        for i, signal in enumerate(signals):
            for pairs in SEEDS:
                yield f"{signal}, {scene}", pairs, medians[pairs][i]


def lumpy_efficiencies(pairs, seeds=10):
    task = fo.load_task("lumpy-ske")
    for seed in range(seeds):
        training = Training.of(*task.sample(pairs, seed=seed), seed=0)
        observers = (fo.make_observer(n).fit_training(training) for n in ("ho-bayes", *RIVALS))
        yield [task.moments().efficiency(observer.template) for observer in observers]


def print_row(name, pairs, medians):
    """Return the ratio of ho-bayes to the best rival."""
    ratio = medians[0] / medians[1:].max()
    shown = f"{ratio:.2f}" if ratio >= 1 else f"**{ratio:.3f}**"
    values = " | ".join(f"{median:.3f}" for median in medians)
    print(f"| {name} | {pairs:,} | {values} | {shown} |", flush=True)
    return ratio


def main():
    names = " | ".join(f"`{name}`" for name in ("ho-bayes", *RIVALS))
    header = f"| task | pairs | {names} | ratio |\n|---" + "|--:" * (len(RIVALS) + 3) + "|"
    print(header)
    for pairs in (100, 250):
        print_row("`lumpy-ske`", pairs, np.median(list(lumpy_efficiencies(pairs)), axis=0))
    print(f"\n{header}")
    ratios = np.array([print_row(*cell) for cell in cells()])
    print(f"\nThe ratio is {ENOUGH} or more in {(ratios >= ENOUGH).sum()} cells of {len(ratios)}.")


if __name__ == "__main__":
    main()

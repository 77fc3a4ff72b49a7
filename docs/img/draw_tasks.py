"""Draw the pictures of docs/tasks.md: python docs/img/draw_tasks.py"""

from pathlib import Path

import numpy as np
import scipy.ndimage
from matplotlib.figure import Figure

import fastobs as fo

SIDE = 96
DISK = {"kind": "disk", "amplitude": 1, "radius": 12}
BAND = [[0, 0], [0.04, 0.1], [0.08, 1], [0.12, 0.1], [0.2, 0], [0.5, 0]]
RAMP = [[0, 0], [0.12, 1], [0.3, 0.1], [0.5, 0]]


def task(background="flat", signal=DISK, noise=None, **rest):
    table = {"kind": background} if isinstance(background, str) else background
    parts = {"background": table, "signal": signal, "noise": noise or {"sd": 0}}
    return fo.load_task({"shape": (SIDE, SIDE), **parts, **rest})


def absent(*parts, **named):
    return task(*parts, **named).sample(1, seed=1)[0][0]


def present(*parts, **named):
    return task(*parts, **named).sample(1, seed=1)[1][0]


def backgrounds():
    noise = np.random.default_rng(0).normal(size=(4, SIDE, SIDE))
    own = scipy.ndimage.gaussian_filter(noise, (0, 3, 3)) > 0.02
    return {
        "flat": absent("flat"),
        "lumpy": absent({"kind": "lumpy", "mean_count": 30}),
        "clustered": absent("clustered"),
        "power-law": absent("power-law"),
        "spectrum": absent({"kind": "spectrum", "curve": BAND}),
        "images": absent({"kind": "images", "images": own}),
    }


def signals():
    mass = {"kind": "mass", "amplitude": 1, "radius": 15}
    ring = abs(np.hypot(*np.indices((40, 40)) - 19.5) - 16) < 3
    random = {"size": [0.4, 0.5, 0.6], "angle": {"low": 0, "high": 360, "steps": 6}, "jitter": 30}
    return {
        "gaussian": present(signal={"amplitude": 1, "sd": [4, 12], "angle": 30}),
        "disk": present(),
        "mass": present(signal=mass),
        "calcifications": present(
            signal={
                "kind": "calcifications",
                "amplitude": 1,
                "count": 9,
                "radius": 1.5,
                "spread": 30,
            }
        ),
        "array": present(signal={"kind": "array", "array": ring}),
        "four random masses": task(signal=mass | random).sample(4, seed=3)[1].max(axis=0),
    }


def systems():
    specks = {"kind": "calcifications", "amplitude": 1, "count": 6, "radius": 3, "spread": 35}
    frequencies = np.linspace(0, 0.5, 51)
    glare = np.column_stack([frequencies, 1 / (1 + (frequencies / 0.04) ** 2) ** 0.7])
    median = {"function": "scipy.ndimage:median_filter", "arguments": {"size": 5}, "each": True}
    return {
        "no blur": present(signal=specks),
        "gaussian": present(signal=specks, system={"width": 2}),
        "kernel": present(signal=specks, system={"kind": "kernel", "kernel": np.eye(13) / 13}),
        "mtf": present(signal=specks, system={"kind": "mtf", "curve": glare}),
        "before processing": present(signal=specks, noise={"sd": 0.4}),
        "after a median filter": present(signal=specks, noise={"sd": 0.4}, processing=median),
    }


def noises():
    dim, bright = {"kind": "flat", "level": 0.5}, {**DISK, "amplitude": 6, "radius": 25}
    return {
        "gaussian": present(dim, bright, {"sd": 2}),
        "correlated": present(dim, bright, {"kind": "correlated", "curve": RAMP, "sd": 2}),
        "poisson": present(dim, bright, {"kind": "poisson"}),
        "poisson-gaussian": present(dim, bright, {"kind": "poisson-gaussian", "sd": 1}),
    }


def presets():
    pictures = {}
    for name in ("lumpy-ske", "clustered-mass", "clustered-calcs"):
        preset = fo.load_task(name)
        pictures[name] = preset.sample(1, seed=1)[1][0]
        pictures[f"its {preset.signal.kind}"] = preset.mean_signal()
    return pictures


def main():
    for row in (backgrounds, signals, systems, noises, presets):
        pictures = row()
        figure = Figure(figsize=(1.6 * len(pictures), 1.85), layout="constrained")
        for axes, (title, image) in zip(
            figure.subplots(1, len(pictures)), pictures.items(), strict=True
        ):
            limits = (None, None) if np.ptp(image) else (-1, 1)
            axes.imshow(image, "gray", vmin=limits[0], vmax=limits[1], interpolation="nearest")
            axes.set_title(title, fontsize=10)
            axes.set_axis_off()
        figure.savefig(Path(__file__).with_name(f"task-{row.__name__}.png"), dpi=100)


if __name__ == "__main__":
    main()

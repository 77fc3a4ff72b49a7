"""Scores of a template and outputs of a channel set."""

import tempfile
from pathlib import Path

import numpy as np
import torch

import fastobs as fo
from harness import Baseline, compare


def same_outputs(ours, theirs):
    assert np.allclose(ours, theirs, rtol=0, atol=1e-4 * np.abs(ours).max())
    return ""


def rows():
    absent, present = fo.load_task("lumpy-ske").sample(20_000, seed=1)
    observer = fo.make_observer("cho-pls", n_channels=20).fit(absent[:500], present[:500])
    flat = absent.reshape(len(absent), -1)
    template = observer.template.ravel().astype(np.float32)
    channels = observer.channels.reshape(20, -1).astype(np.float32)
    tensor = torch.from_numpy
    yield compare(
        "scores of 20,000 images",
        lambda: observer.scores(absent),
        strong=Baseline("torch", lambda: tensor(flat) @ tensor(template)),
        plain=Baseline("`X @ w`", lambda: flat @ template),
        target=1,
        check=same_outputs,
        work=(flat.nbytes * 1e-9, "GB"),
    )
    yield compare(
        "20 channels on 20,000 images",
        lambda: fo.project(absent, observer.channels),
        strong=Baseline("torch", lambda: tensor(flat) @ tensor(channels).T),
        plain=Baseline("`X @ T.T`", lambda: flat @ channels.T),
        target=1,
        check=same_outputs,
        work=(flat.nbytes * 1e-9, "GB"),
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "images.npy"
        np.save(path, absent.astype(np.int16))

        def in_blocks():
            blocks = np.load(path, mmap_mode="r").reshape(-1, 40, 4096)
            return np.concatenate(
                [block.astype(np.float32) @ template for block in np.asarray(blocks)]
            )

        yield compare(
            "scores of 20,000 images in an int16 file",
            lambda: observer.scores(fo.open_images(path)),
            strong=Baseline("NumPy, mapped, in cached blocks", in_blocks),
            plain=Baseline(
                "`np.load`, `X @ w`", lambda: np.load(path).reshape(-1, 4096) @ template
            ),
            target=2,
            check=same_outputs,
            work=(flat.size * 2e-9, "GB"),
        )

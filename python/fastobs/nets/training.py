"""Train a network with Adam, stopping early on held-out images, and score images with it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fastobs import roc
from fastobs.arrays import Array, Shape
from fastobs.compute import active_backend
from fastobs.errors import InputError
from fastobs.images.sets import ImageSet
from fastobs.moments.training import Training
from fastobs.nets.checkpoint import Checkpoint, History
from fastobs.nets.dataset import PairDataset
from fastobs.nets.device import as_tensor, seeded, torch_device
from fastobs.nets.engine import Engine
from fastobs.nets.fused import fastest_engine
from fastobs.nets.model import ScaledNetwork, as_arrays, load_weights
from fastobs.progress import track
from fastobs.settings import digest_of

# A larger set streams. The choice sets the order of the images, so it must not hang on free memory.
_MOST_HELD_PIXELS = 2**28
_STREAMED_RUN = 16

Build = Callable[[Shape], torch.nn.Module]


@dataclass(frozen=True)
class Schedule:
    epochs: int
    patience: int
    batch_size: int | None
    learning_rate: float
    hold_out: float


def _mean_and_sd(training: Training) -> tuple[float, float]:
    """Of all the pixels, in a pass that also refuses NaN."""
    xp, centre, total, squares = active_backend().xp, None, 0.0, 0.0
    for sample in training.samples:
        for block in sample.blocks():
            with np.errstate(over="ignore", invalid="ignore"):
                centre = float(block[0].mean(dtype=np.float64)) if centre is None else centre
                offsets = xp.subtract(block, centre, dtype=np.float64)
                total += float(offsets.sum())
                squares += float(xp.square(offsets, out=offsets).sum())
    assert centre is not None
    shift = total / (count := training.count * training.pixels)
    mean, sd = centre + shift, math.sqrt(max(0.0, squares / count - shift * shift))
    if not (1e-30 < sd < 1e30 and abs(mean) < 1e5 * sd):
        raise InputError(
            f"the training pixels have mean {mean:.3g} and sd {sd:.3g}, which a float32 network "
            "cannot resolve; check the images, or shift and scale them"
        )
    return mean, sd


def _diverged() -> InputError:
    return InputError("the network's training diverged; lower learning_rate")


def _held_out_merit(engine: Engine, sets: list[ImageSet], device: torch.device) -> list[float]:
    """The AUC and the cross-entropy."""
    absent, present = (
        torch.cat([engine.logits(as_tensor(block, device)) for block in images.blocks()])
        .cpu()
        .double()
        .numpy()
        for images in sets
    )
    if not np.isfinite(np.concatenate([absent, present])).all():
        raise _diverged()
    loss = np.logaddexp(0, absent).mean() / 2 + np.logaddexp(0, -present).mean() / 2
    return [float(roc.auc(absent, present).auc), float(loss)]


def train_network(
    build: Build,
    shape: Shape,
    training: Training,
    schedule: Schedule,
    checkpoint: Path | None,
    recipe: dict[str, Any],
) -> tuple[dict[str, Array], dict[str, Any]]:
    """Return the best epoch's weights, and details. `recipe` tells one run's checkpoint."""
    taught, held_out = training, training.validation
    samples = training.samples + (held_out.samples if held_out else [])
    streams = sum(map(len, samples)) * training.pixels > _MOST_HELD_PIXELS
    for sample in () if streams else samples:
        sample.cache()
    # Before any split, so that a bad image is named by its place in the user's set.
    fingerprints = [sample.summary.fingerprints for sample in samples]
    if held_out is None and schedule.hold_out:
        taught, held_out = training.hold_out(schedule.hold_out)
    held_out_sets = [sample.images for sample in held_out.samples] if held_out else []
    data = PairDataset(taught.absent.images, taught.present.images)
    run = _STREAMED_RUN if streams else 1
    # The paper's tenth of the set, in whole vectors of images, up to a size that suits any memory.
    batch_size = schedule.batch_size or 16 * min(8, max(1, round(len(data) / 160)))
    saved = checkpoint and Checkpoint(checkpoint, digest_of([recipe, fingerprints]), training.seed)

    with torch_device() as device, torch.enable_grad():
        with seeded(np.random.default_rng([training.seed, 0]), device):
            network = ScaledNetwork(build(shape), shape, *_mean_and_sd(taught)).to(device)
        engine = fastest_engine(network)
        optimizer = torch.optim.Adam(network.parameters(), schedule.learning_rate, fused=True)
        history = saved.resume(network, optimizer) if saved else History()
        if history.epochs > schedule.epochs:
            raise InputError(
                f"the checkpoint {checkpoint} is at epoch {history.epochs}; raise epochs to that, "
                "or name another file"
            )
        with track("Training the network", schedule.epochs) as advance:
            advance(history.epochs)
            while (
                history.epochs < schedule.epochs and history.epochs_without_gain < schedule.patience
            ):
                # Each epoch has its own stream, so a resumed run needs no generator's state.
                random = np.random.default_rng([training.seed, history.epochs + 1])
                batches, loss = data.shuffled(batch_size, random, run), torch.zeros(())
                with seeded(random, device):
                    for indices in batches:
                        loss = loss + engine.step(*data.batch(indices, device), optimizer)
                        advance(1 / len(batches))
                if not loss.isfinite():
                    raise _diverged()
                history.training_loss.append(loss.item() / len(batches))
                if held_out:
                    area, held_out_loss = _held_out_merit(engine, held_out_sets, device)
                    history.held_out_auc.append(area)
                    history.held_out_loss.append(held_out_loss)
                if history.best_epoch == history.epochs:
                    history.best_weights = as_arrays(network.state_dict())
                if saved:
                    saved.write(network, optimizer, history)
    return history.best_weights, {
        "seed": training.seed,
        "parameters": sum(p.numel() for p in network.parameters() if p.requires_grad),
        "batch_size": batch_size,
        "held_out_images": [len(images) for images in held_out_sets],
        "epochs": history.epochs,
        "best_epoch": history.best_epoch,
        "training_loss": history.training_loss,
        "held_out_auc": history.held_out_auc,
    }


def trained_network(build: Build, shape: Shape, weights: dict[str, Array]) -> ScaledNetwork:
    # Building draws weights, which must not move the caller's generator.
    with seeded(np.random.default_rng(0), torch.device("cpu")):
        network = ScaledNetwork(build(shape), shape)
    load_weights(network, weights)
    return network.eval()


def score_block(network: ScaledNetwork, block: Array) -> Array:
    with torch_device() as device, np.errstate(over="ignore"):
        return fastest_engine(network.to(device)).logits(as_tensor(block, device)).cpu().numpy()

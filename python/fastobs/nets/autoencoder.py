"""The first paper's recipe for a linear autoencoder: Adam on balanced batches."""

import math

import numpy as np
import torch

from fastobs.arrays import Array
from fastobs.errors import InputError
from fastobs.moments.training import Training
from fastobs.nets.device import as_tensor, torch_device
from fastobs.progress import track

_BURN_IN_PAIRS = 250


def train_autoencoder(
    training: Training,
    n_channels: int,
    signal: Array | None,
    *,
    tied: bool,
    epochs: int,
    learning_rate: float,
    batch_size: int,
    initial_sd: float,
    burn_in: int,
) -> Array:
    """Return the encoder, (n_channels, pixels). Without a signal, the target is the image."""
    random = np.random.default_rng(training.seed)
    start = torch.Generator().manual_seed(int(random.integers(2**63)))
    with torch_device() as device, track("Training the autoencoder", burn_in + epochs) as advance:
        weights = torch.empty(1 if tied else 2, n_channels, training.pixels)
        torch.nn.init.trunc_normal_(weights, generator=start)
        weights = (weights * initial_sd).to(device).requires_grad_()
        optimizer = torch.optim.Adam([weights], learning_rate, fused=True)
        for epoch in range(burn_in + epochs):
            sizes = [len(sample) for sample in training.samples]
            if epoch < burn_in:
                sizes = [min(size, _BURN_IN_PAIRS) for size in sizes]
            # The smaller class repeats, so that every batch is balanced.
            orders = [np.resize(random.permutation(size), max(sizes)) for size in sizes]
            for first in range(0, max(sizes), half := batch_size // 2):
                images = torch.cat(
                    [
                        as_tensor(sample.images.take(order[first : first + half]), device)
                        for sample, order in zip(training.samples, orders, strict=True)
                    ]
                ).flatten(1)
                # ‖codes·decoder - target‖² less its constant, without forming a reconstruction.
                codes, decoder = images @ weights[0].T, weights[-1]
                if signal is None:
                    overlap = (codes * (codes if tied else images @ decoder.T)).sum()
                else:
                    overlap = codes[len(images) // 2 :].sum(0) @ decoder @ as_tensor(signal, device)
                energy = ((codes.T @ codes) * (decoder @ decoder.T)).sum()
                optimizer.zero_grad()
                loss = (energy - 2 * overlap) / len(images)
                loss.backward()  # type: ignore[no-untyped-call]
                optimizer.step()
            if not math.isfinite(loss.item()):
                raise InputError("the autoencoder diverged; lower learning_rate or check for NaN")
            advance(1)
    return weights[0].detach().cpu().double().numpy()

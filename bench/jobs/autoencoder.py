"""Autoencoder channels, against the paper's whole recipe."""

import numpy as np
import torch

import fastobs as fo
from harness import Baseline, compare


def torch_recipe(absent, present, epochs=500):
    """Adam at 1e-5 on balanced batches of 250, from a truncated normal start of sd 5e-6."""
    torch.manual_seed(0)
    pairs = len(absent)
    images = torch.from_numpy(np.concatenate([absent, present])).flatten(1)
    targets = torch.zeros(250, images.shape[1])
    targets[125:] = images[pairs:].mean(0) - images[:pairs].mean(0)
    weights = (
        torch.nn.init.trunc_normal_(torch.empty(20, images.shape[1])) * 5e-6
    ).requires_grad_()
    optimizer = torch.optim.Adam([weights], 1e-5, fused=True)
    for _ in range(epochs):
        orders = torch.randperm(pairs).view(-1, 125), pairs + torch.randperm(pairs).view(-1, 125)
        for order in torch.cat(orders, dim=1):
            outputs = images.index_select(0, order) @ weights.T @ weights
            optimizer.zero_grad()
            (torch.nn.functional.mse_loss(outputs, targets, reduction="sum") / 250).backward()
            optimizer.step()
    return weights.detach().numpy()


def numpy_recipe(absent, present, epochs):
    random, pairs = np.random.default_rng(0), len(absent)
    absent, present = absent.reshape(pairs, -1), present.reshape(pairs, -1)
    signal = present.mean(0) - absent.mean(0)
    weights = random.normal(0, 5e-6, (20, absent.shape[1])).astype(np.float32)
    first, second = np.zeros_like(weights), np.zeros_like(weights)
    for step in range(1, epochs * pairs // 125 + 1):
        batch = np.concatenate([s[random.integers(pairs, size=125)] for s in (absent, present)])
        codes = batch @ weights.T
        errors = codes @ weights
        errors[125:] -= signal
        gradient = (codes.T @ errors + (errors @ weights.T).T @ batch) / 125
        first += 0.1 * (gradient - first)
        second += 0.001 * (gradient**2 - second)
        weights -= 1e-5 * first / (1 - 0.9**step) / (np.sqrt(second / (1 - 0.999**step)) + 1e-8)
    return weights


def task_loss(channels, absent, present):
    channels = channels.reshape(len(channels), -1).astype(np.float64)
    signal = (present.mean(0, np.float64) - absent.mean(0, np.float64)).ravel()
    return np.mean(
        [
            np.square(images.reshape(len(images), -1) @ channels.T @ channels - target).sum(axis=1)
            for images, target in ((absent, 0), (present, signal))
        ]
    )


def rows():
    pair = fo.load_task("lumpy-ske").sample(5000, seed=1)

    def as_low(ours, theirs):
        own, other = task_loss(ours.channels, *pair), task_loss(theirs, *pair)
        assert own < 1.01 * other
        return f"loss {own:.1f} against {other:.1f}"

    yield compare(
        "`cho-ae`, 20 channels, 5,000 pairs",
        lambda: fo.make_observer("cho-ae", n_channels=20).fit(*pair),
        strong=Baseline("the recipe in torch", lambda: torch_recipe(*pair)),
        plain=Baseline("Adam", lambda: numpy_recipe(*pair, epochs=5), scale=100),
        target=200,
        check=as_low,
    )

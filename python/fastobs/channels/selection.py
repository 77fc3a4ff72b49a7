"""Choose a channel set's open options on held-out images."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np

from fastobs.arrays import Array
from fastobs.channels.base import Candidates, ChannelSet, Choice
from fastobs.compute import serial_blas
from fastobs.moments.training import ClassMoments, Training

_FOLDS = 5
_HELD_OUT = 0.25
# Up to this many channels, one pass and one covariance serve all the choices.
_MOST_TOGETHER = 256


@dataclass(frozen=True)
class Selection:
    channels: Array  # (k, pixels)
    details: dict[str, Any]  # the options that were chosen, and how
    moments: ClassMoments | None  # of the outputs of all the images, if they are known by now


def _held_out_snrs(
    choices: list[Choice], splits: list[tuple[ClassMoments, ClassMoments]], known: Array | None
) -> Array:
    """Each choice's SNR on the second set of each split, with its template from the first."""
    covariances = np.array([[moments.covariance for moments in split] for split in splits])
    differences = np.array(
        [[moments.difference if known is None else known for moments in split] for split in splits]
    )
    variances = covariances[:, 0].diagonal(axis1=1, axis2=2)
    all_scales = np.where(variances > 0, variances, np.inf) ** -0.5
    sizes, snrs = np.array([len(choice.rows) for choice in choices]), np.empty(len(choices))
    for size in set(sizes.tolist()):  # arrays are (split, choice, channel, ...)
        alike = np.flatnonzero(sizes == size)
        rows = np.array([choices[index].rows for index in alike])
        taught, tested = covariances[..., rows[:, :, None], rows[:, None, :]].swapaxes(0, 1)
        scales = all_scales[:, rows]
        correlation = taught * scales[..., None] * scales[..., None, :] + 1e-10 * np.eye(size)
        right = differences[:, 0, rows] * scales
        weights = np.linalg.solve(correlation, right[..., None])[..., 0] * scales
        separation = (weights * differences[:, 1, rows]).sum(axis=(0, 2))
        variance = np.einsum("sci,scij,scj->c", weights, tested, weights)
        snrs[alike] = separation / np.sqrt(np.where(variance > 0, variance, np.inf))
    return snrs


def _best(
    candidates: Candidates, splits: list[tuple[ClassMoments, ClassMoments]], signal: Array | None
) -> tuple[Choice, float]:
    """The choice with the highest held-out SNR, and that SNR."""
    taught = splits[0][0]
    # More channels than half the images would leave their covariance close to singular.
    most = max((taught.absent.count + taught.present.count - 2) // 2, 1)
    fewest = min(len(choice.rows) for choice in candidates.choices)
    choices = [choice for choice in candidates.choices if len(choice.rows) <= max(most, fewest)]
    known = None if signal is None else candidates.channels @ signal
    with serial_blas():
        snrs = _held_out_snrs(choices, splits, known)
    return choices[int(snrs.argmax())], float(snrs.max())


def _families(candidates: Candidates) -> Iterator[Candidates]:
    """Split many candidates by their choices' first row: no choice needs the moments between."""
    if candidates.moments or len(candidates.channels) <= _MOST_TOGETHER:
        yield candidates
        return
    for _, group in groupby(candidates.choices, key=lambda choice: choice.rows[0]):
        choices = list(group)
        rows = np.unique(np.concatenate([choice.rows for choice in choices]))
        choices = [Choice(c.options, np.searchsorted(rows, c.rows).tolist()) for c in choices]
        yield Candidates(candidates.channels[rows], choices, details=candidates.details)


def _selected(
    candidates: Candidates, choice: Choice, moments: ClassMoments | None, **details: Any
) -> Selection:
    rows = np.eye(len(candidates.channels))[list(choice.rows)] if moments else np.empty(0)
    return Selection(
        candidates.channels[list(choice.rows)],
        {"n_channels": len(choice.rows), **choice.options, **candidates.details, **details},
        moments.through(rows) if moments else None,
    )


def _cross_validate(
    candidates: Candidates, training: Training, folds: list[Training], how: str
) -> Selection:
    """Hold out each fold in turn. Training images that are not in a fold always teach."""

    def best_of(family: Candidates) -> tuple[float, Selection]:
        always = []
        if training.validation:
            always = [family.moments or training.channel_moments(family.channels)]
        parts = [fold.channel_moments(family.channels) for fold in folds]
        splits = [
            (reduce(ClassMoments.merged, always + parts[:i] + parts[i + 1 :]), part)
            for i, part in enumerate(parts)
        ]
        choice, snr = _best(family, splits, training.signal)
        moments = reduce(ClassMoments.merged, always + parts)
        return snr, _selected(family, choice, moments, chosen_by=how)

    return max(map(best_of, _families(candidates)), key=itemgetter(0))[1]


def select_channels(channel_set: ChannelSet, training: Training) -> Selection:
    """Build the channels, first settling any open options."""
    if not channel_set.is_open():
        candidates = channel_set.candidates(training)
        moments = None if training.validation else candidates.moments
        return _selected(candidates, candidates.choices[0], moments)
    if training.validation:
        folds = training.validation.folds(_FOLDS)
        return _cross_validate(channel_set.candidates(training), training, folds, "validation set")
    kept, held = training.hold_out(_HELD_OUT)
    if not channel_set.is_learned(training):
        folds = max(training.folds(_FOLDS), [kept, held], key=len)
        how = f"{len(folds)}-fold cross-validation"
        return _cross_validate(channel_set.candidates(training), training, folds, how)
    candidates = channel_set.candidates(kept)
    taught = candidates.moments or kept.channel_moments(candidates.channels)
    tested = held.channel_moments(candidates.channels)
    choice, _ = _best(candidates, [(taught, tested)], training.signal)
    final = select_channels(channel_set.replace(**choice.options), training)
    how = f"{held.count:,} held-out training images"
    return Selection(final.channels, {**final.details, "chosen_by": how}, final.moments)

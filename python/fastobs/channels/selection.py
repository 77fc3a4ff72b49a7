"""Choose a channel set's open options on held-out images."""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from fastobs.arrays import Array
from fastobs.channels.base import Candidates, ChannelSet, Choice
from fastobs.compute import serial_blas
from fastobs.moments.training import ClassMoments, Training

_FOLDS = 5
_HELD_OUT = 0.25


@dataclass(frozen=True)
class Selection:
    channels: Array  # (k, pixels)
    details: dict[str, Any]  # the options that were chosen, and how
    moments: ClassMoments | None  # of the outputs of all the images, if they are known by now


def _held_out_snrs(
    choices: list[Choice],
    splits: list[tuple[ClassMoments, ClassMoments]],
    known_difference: Array | None,
) -> Array:
    """Each choice's SNR on the second set of each split, with its template from the first."""
    widest = max(len(choice.rows) for choice in choices)
    used = np.arange(widest) < np.array([[len(choice.rows)] for choice in choices])
    rows = np.zeros(used.shape, np.intp)
    rows[used] = np.concatenate([choice.rows for choice in choices])
    square = (rows[:, :, None], rows[:, None, :])
    separation, variance = np.zeros(len(choices)), np.zeros(len(choices))
    for taught, tested in splits:
        covariance = taught.covariance
        scales = (
            used / np.sqrt(np.where(np.diag(covariance) > 0, np.diag(covariance), np.inf))[rows]
        )
        correlation = covariance[square] * scales[:, :, None] * scales[:, None, :]
        differences = [
            moments.difference if known_difference is None else known_difference
            for moments in (taught, tested)
        ]
        right = differences[0][rows] * scales
        solved = np.linalg.solve(correlation + 1e-10 * np.eye(widest), right[..., None])[..., 0]
        weights = solved * scales
        separation += (weights * differences[1][rows]).sum(axis=1)
        variance += np.einsum("ci,cij,cj->c", weights, tested.covariance[square], weights)
    return np.asarray(separation / np.sqrt(np.where(variance > 0, variance, np.inf)))


def _best(
    candidates: Candidates, splits: list[tuple[ClassMoments, ClassMoments]], signal: Array | None
) -> Choice:
    taught = splits[0][0]
    # More channels than half the images would leave their covariance close to singular.
    most = max((taught.absent.count + taught.present.count - 2) // 2, 1)
    choices = [c for c in candidates.choices if len(c.rows) <= most] or candidates.choices
    known = None if signal is None else candidates.channels @ signal
    with serial_blas():
        return choices[int(np.argmax(_held_out_snrs(choices, splits, known)))]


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
    always = []
    if training.validation:
        always = [candidates.moments or training.channel_moments(candidates.channels)]
    parts = [fold.channel_moments(candidates.channels) for fold in folds]
    splits = [
        (reduce(ClassMoments.merged, always + parts[:i] + parts[i + 1 :]), part)
        for i, part in enumerate(parts)
    ]
    choice = _best(candidates, splits, training.signal)
    return _selected(candidates, choice, reduce(ClassMoments.merged, always + parts), chosen_by=how)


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
    choice = _best(candidates, [(taught, tested)], training.signal)
    final = select_channels(channel_set.replace(**choice.options), training)
    how = f"{held.count:,} held-out training images"
    return Selection(final.channels, {**final.details, "chosen_by": how}, final.moments)

"""What a channel set provides."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from fastobs.arrays import Array, as_finite, format_shape
from fastobs.errors import InputError
from fastobs.moments.training import ClassMoments, Training
from fastobs.settings import Settings

# The most channels that are tried when their number is left open.
MOST_OPEN_CHANNELS = 20


class Choice(NamedTuple):
    """One setting of the open options, and the rows of the candidates that it uses."""

    options: dict[str, Any]
    rows: Sequence[int]


@dataclass(frozen=True)
class Candidates:
    """The channels of every choice, so that one pass over the images serves them all."""

    channels: Array  # (rows, pixels)
    choices: list[Choice]
    moments: ClassMoments | None = None  # of the training images' outputs, if they came free
    details: dict[str, Any] = field(default_factory=dict)


def leading_rows(count: int, *, every: bool) -> list[Choice]:
    """The choice of the first `count` rows; with `every`, of each smaller number too."""
    return [Choice({"n_channels": k}, range(k)) for k in range(1 if every else count, count + 1)]


class ChannelSet(Settings):
    """A subclass declares its options as fields and defines `build`.

    One with options to be chosen on held-out images defines `is_open` and `candidates` instead.
    """

    def build(self, training: Training) -> Array:
        """Return the channels, (k, *image_shape)."""
        raise NotImplementedError(f"{type(self).__name__} defines neither build nor candidates")

    def is_open(self) -> bool:
        """Whether some option is left to be chosen."""
        return False

    def is_learned(self, training: Training) -> bool:
        """Whether the channels depend on the training images' pixels."""
        return True

    def candidates(self, training: Training) -> Candidates:
        channels = as_finite(self.build(training), "channels")
        if (
            channels.shape[1:] not in (training.image_shape, (training.pixels,))
            or not channels.size
        ):
            raise InputError(
                f"channels: expected a stack of images of {format_shape(training.image_shape)}, "
                f"got {format_shape(channels.shape)}"
            )
        return Candidates(channels.reshape(len(channels), -1), [Choice({}, range(len(channels)))])

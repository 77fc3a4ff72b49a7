"""The user's own channels."""

from pydantic import Field

from fastobs.array_option import ArrayOption
from fastobs.arrays import Array
from fastobs.channels.base import ChannelSet
from fastobs.moments.training import Training


class GivenChannels(ChannelSet):
    """Channels of your own."""

    given: ArrayOption = Field(
        alias="channels", description="An array (k, rows, columns), or a file that holds one."
    )

    def is_learned(self, training: Training) -> bool:
        return False

    def build(self, training: Training) -> Array:
        return self.given[None] if self.given.shape == training.image_shape else self.given

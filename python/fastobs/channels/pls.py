"""Partial least squares channels (Witten, Park and Myers)."""

from pydantic import Field

from fastobs.channels.base import MOST_OPEN_CHANNELS, Candidates, ChannelSet, leading_rows
from fastobs.moments.krylov import krylov_space
from fastobs.moments.training import Training


class PartialLeastSquares(ChannelSet):
    """Partial least squares channels, learned from the images.

    For a two-class label, the PLS weights are the orthonormal basis of the Krylov space of the
    covariance and the mean difference.
    """

    n_channels: int | None = Field(
        default=None, ge=1, le=1024, description="At most this many; by default chosen, up to 20."
    )

    def is_open(self) -> bool:
        return self.n_channels is None

    def candidates(self, training: Training) -> Candidates:
        training.cache()
        steps = min(self.n_channels or MOST_OPEN_CHANNELS, training.count - 2)
        basis, moments = krylov_space(training, training.difference[None], steps)
        return Candidates(basis, leading_rows(len(basis), every=self.is_open()), moments)

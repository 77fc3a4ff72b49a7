"""The channelized Hotelling observer: a channel set, then the Hotelling observer on its outputs."""

import numpy as np
from pydantic import Field

from fastobs.arrays import Array
from fastobs.channels.autoencoder import Autoencoder
from fastobs.channels.base import ChannelSet
from fastobs.channels.given import GivenChannels
from fastobs.channels.human import DifferenceOfGaussians, Gabor, SquareRings
from fastobs.channels.laguerre import ConvolutionalLaguerreGauss, LaguerreGauss
from fastobs.channels.pls import PartialLeastSquares
from fastobs.channels.selection import select_channels
from fastobs.channels.svd import SingularVectors
from fastobs.compute.solve import small_inverse
from fastobs.moments.training import Training
from fastobs.observers.base import Fitted
from fastobs.observers.linear import NoisyObserver
from fastobs.registry import CHANNELS, OBSERVERS


class ChannelizedHotelling(NoisyObserver, ChannelSet):
    """Mix this with a channel set, whose options it then takes.

    The moments of the channel outputs come from the training and the validation images together.
    """

    channel_noise: float = Field(
        default=0.0, ge=0, description="Internal noise: its variance over each channel's own."
    )

    @property
    def name(self) -> str:
        cls = type(self)
        channel_set = None if OBSERVERS.name_of(cls) else CHANNELS.name_of(cls.__bases__[-1])
        return f"cho-{channel_set}" if channel_set else super().name

    @property
    def channels(self) -> Array:
        """(k, *image_shape)"""
        channels: Array = self.fitted.state["channels"]
        return channels

    def learn(self, training: Training) -> Fitted:
        selection = select_channels(self, training)
        channels, moments = selection.channels, selection.moments
        if moments is None:
            moments = training.channel_moments(channels)
            if training.validation:
                moments = moments.merged(training.validation.channel_moments(channels))
        difference = moments.difference if training.signal is None else channels @ training.signal
        internal = self.channel_noise * np.diag(moments.covariance)
        inverse = small_inverse(moments.covariance + np.diag(internal))
        weights = inverse.solve(difference)
        fitted = self.with_score_noise(
            training,
            weights @ channels,
            float(internal @ weights**2),
            **selection.details,
            solver=inverse.method,
        )
        fitted.state.update(channels=channels.reshape(-1, *training.image_shape), weights=weights)
        return fitted


class Cho(ChannelizedHotelling, GivenChannels):
    """A CHO with channels of your own."""


class LaguerreGaussCho(ChannelizedHotelling, LaguerreGauss):
    """A CHO with Laguerre-Gauss channels."""


class ConvolutionalLaguerreGaussCho(ChannelizedHotelling, ConvolutionalLaguerreGauss):
    """A CHO with Laguerre-Gauss channels convolved with the signal."""


class PlsCho(ChannelizedHotelling, PartialLeastSquares):
    """A CHO with partial least squares channels."""


class AutoencoderCho(ChannelizedHotelling, Autoencoder):
    """A CHO with the channels of a linear autoencoder."""


class SvdCho(ChannelizedHotelling, SingularVectors):
    """A CHO with the singular vectors of the task's imaging system."""


class DogCho(ChannelizedHotelling, DifferenceOfGaussians):
    """A CHO with difference-of-Gaussians channels, a model of human readers."""


class GaborCho(ChannelizedHotelling, Gabor):
    """A CHO with Gabor channels, a model of human readers."""


class SquareCho(ChannelizedHotelling, SquareRings):
    """A CHO with ideal octave rings, a model of human readers."""

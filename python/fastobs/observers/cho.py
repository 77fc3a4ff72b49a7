"""The channelized Hotelling observer: a channel set, then the Hotelling observer on its outputs."""

from fastobs.arrays import Array
from fastobs.channels.autoencoder import Autoencoder
from fastobs.channels.base import ChannelSet
from fastobs.channels.given import GivenChannels
from fastobs.channels.laguerre import ConvolutionalLaguerreGauss, LaguerreGauss
from fastobs.channels.pls import PartialLeastSquares
from fastobs.channels.selection import select_channels
from fastobs.compute.solve import small_inverse
from fastobs.errors import InputError
from fastobs.moments.training import ClassMoments, Training
from fastobs.observers.base import Fitted
from fastobs.observers.linear import LinearObserver
from fastobs.registry import CHANNELS, OBSERVERS


class ChannelizedHotelling(LinearObserver, ChannelSet):
    """Mix this with a channel set, whose options it then takes.

    The moments of the channel outputs come from the training and the validation images together.
    """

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

    def output_covariance(self, moments: ClassMoments) -> Array:
        """The covariance that the channel weights are solved against."""
        return moments.covariance

    def learn(self, training: Training) -> Fitted:
        selection = select_channels(self, training)
        channels, moments = selection.channels, selection.moments
        if moments is None:
            moments = training.channel_moments(channels)
            if training.validation:
                moments = moments.merged(training.validation.channel_moments(channels))
        difference = moments.difference if training.signal is None else channels @ training.signal
        inverse = small_inverse(self.output_covariance(moments))
        weights = inverse.solve(difference)
        if not weights.any():
            raise InputError(
                "the channel outputs do not vary, or are alike in both classes; check that the "
                "classes are not the same images, and that the ROI covers the signal"
            )
        shape = training.image_shape
        state = {
            "template": (weights @ channels).reshape(shape),
            "channels": channels.reshape(-1, *shape),
            "weights": weights,
        }
        return Fitted(shape, state, {**selection.details, "solver": inverse.method})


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

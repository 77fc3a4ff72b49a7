"""The Hotelling observer with its signal and covariance regularized by what the images support."""

from typing import Any

from fastobs.arrays import Array
from fastobs.compute import active_backend, serial_blas, using
from fastobs.moments.training import Training
from fastobs.observers.base import Fitted
from fastobs.observers.linear import LinearObserver

# For each pixel, at the peak: the terms of the largest patch, and their transforms.
_SEARCH_BYTES = 4000


class BayesianHotelling(LinearObserver):
    """A near-optimal Hotelling template from few images, with no options.

    It learns a model of the noise, finds the signal in the mean difference by marginal likelihood,
    and moves toward the sample covariance as far as held-out images support that.
    """

    @property
    def signal(self) -> Array:
        """The signal that the template looks for: the given one, or the estimate."""
        signal: Array = self.fitted.state["signal"]
        return signal

    def learn(self, training: Training) -> Fitted:
        # These import much of SciPy, which listing and loading observers do not need.
        from fastobs.bayes.correction import corrected_template
        from fastobs.bayes.noise import difference_error, fit_whitener, noise_samples
        from fastobs.bayes.proposals import Model
        from fastobs.bayes.signal import estimate_signal

        if training.signal is None:
            with using(device="cpu"):
                size = _SEARCH_BYTES * training.pixels
                active_backend().require_memory(size, "finding the signal", "use a smaller ROI")
        training.cache()
        for sample in training.samples:
            _ = sample.summary  # refuses NaN, also where the signal is given
        difference = training.difference.reshape(1, *training.image_shape)
        samples, unit = noise_samples(training)
        whitener, noise = fit_whitener(samples)
        signal, error = whitener(difference / unit)[0], 0.0
        details: dict[str, Any] = {}
        with serial_blas():
            if training.signal is None:
                error = difference_error(training, whitener, noise, unit)
                estimate = estimate_signal(whitener, signal / error, noise)
                signal, details = estimate.spectrum * error, estimate.details
            model = Model(whitener, unit, signal)
            template, correction = corrected_template(model, training, error)
        details |= {**whitener.details, "correction": correction}
        shape = training.image_shape
        state = {"template": template.reshape(shape), "signal": model.signal.reshape(shape)}
        return Fitted(shape, state, details)

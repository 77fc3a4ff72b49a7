"""The ideal observer: the log likelihood ratio itself."""

import dataclasses
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import Field

from fastobs.arrays import Array, to_host
from fastobs.errors import InputError
from fastobs.images.roi import roi_in
from fastobs.images.sets import Images, as_images
from fastobs.moments.classes import Classes
from fastobs.moments.summary import Sample
from fastobs.moments.training import Training
from fastobs.named import reading_stored
from fastobs.observers.base import Fitted
from fastobs.observers.chain import ChainReport, LumpChains
from fastobs.observers.quadratic import GaussianObserver
from fastobs.tasks.loading import load_task
from fastobs.tasks.texture import TextureTask


class Ideal(GaussianObserver):
    """The ideal observer of a texture task, a lumpy task, or Gaussian classes that you give.

    It is exact for Gaussian classes. On a lumpy background it runs Markov chains, on the CPU.
    """

    steps: int | None = Field(
        default=None,
        ge=64,
        le=10**7,
        description="Of a chain, at each temperature; by default as many as each image needs.",
    )
    chains: int = Field(default=4, ge=2, le=256, description="For each image, started apart.")
    chain_seed: int = Field(
        default=0, ge=0, lt=2**64, description="With an image's pixels, it seeds the chains."
    )

    @property
    def _is_gaussian(self) -> bool:
        return self.task is None or isinstance(self.task, TextureTask)

    def _knowing(self, training: Training) -> Self:
        """Simulated images tell their task."""
        if self.knows_classes:
            return self
        if not (origin := training.present.images.origin):
            raise InputError("ideal must know the statistics; set task, or the covariances")
        return self.replace(task=origin.task)

    def known_classes(self) -> Classes:
        if not self._is_gaussian:
            raise InputError("ideal goes behind channels only for Gaussian classes; use cqo there")
        return super().known_classes()

    def classes_for(self, training: Training) -> Classes:
        return GaussianObserver.classes_for(self._knowing(training), training)

    def derive(self) -> Fitted:
        if self.task is None or self._is_gaussian:
            return super().derive()
        details = {"method": "Markov chains", "temperatures": len(LumpChains(self.task).powers)}
        return Fitted(self.task.shape, {"task": self.task.recipe(), "exact": False}, details)

    def learn(self, training: Training) -> Fitted:
        knowing, images = self._knowing(training), training.present.images
        if knowing.task is None or knowing._is_gaussian:
            fitted = knowing.of_classes(knowing.classes_for(training))
        elif roi_in(knowing.task.shape, images).size == knowing.task.shape:
            fitted = knowing.derive()
        else:
            raise InputError("ideal's chains need whole images; leave out the ROI, or use ho-exact")
        return dataclasses.replace(fitted, details={**fitted.details, "signal": "known"})

    def restore(self, fitted: Fitted) -> Self:
        vars(self).pop("_chains", None)
        return super().restore(fitted)

    @cached_property
    def _chains(self) -> LumpChains | None:
        recipe = self.fitted.state.get("task")
        with reading_stored():  # the recipe may come from a model file
            return LumpChains(load_task(recipe)) if recipe else None

    def diagnose(self, images: Images) -> ChainReport:
        """Each image's score, with its Monte Carlo error, R-hat and the length of its chains."""
        if not (chains := self._chains):
            raise InputError("this ideal observer is exact and runs no chains; use scores")
        blocks = Sample(self.conform(as_images(images))).blocks()
        return ChainReport.joined(
            [chains.report(to_host(b), self.steps, self.chains, self.chain_seed) for b in blocks]
        )

    def score_block(self, block: Array) -> Array:
        if not (chains := self._chains):
            return super().score_block(block)
        block = to_host(block)
        if not np.isfinite(block).all():
            return np.full(len(block), np.nan)
        return chains.report(block, self.steps, self.chains, self.chain_seed, strict=True).scores

"""The Obuchowski-Rockette analysis of variance, with Hillis's degrees of freedom."""

import numpy as np

from fastobs.roc.inputs import Floats
from fastobs.roc.sampling import satterthwaite


class Anova:
    """Variances from the AUCs (treatments, readers) and their covariance over cases.

    `fixed` is None, "readers" or "cases". `case_df` is infinite unless cases come in clusters.
    """

    def __init__(self, aucs: Floats, covariance: Floats, fixed: str | None, case_df: float) -> None:
        self.aucs, self.means = aucs, aucs.mean(1)
        self.fixed, self.case_df = fixed, case_df
        self.covariance = covariance.reshape(aucs.shape * 2)

    def of_treatment(self, one: int) -> tuple[float, float]:
        """Return the variance of a mean AUC and its degrees of freedom, from its own data alone."""
        deviations = self.aucs[one] - self.means[one]
        return self._variance(deviations, deviations.size - 1, self.covariance[one, :, one])

    def of_difference(self, one: int, other: int) -> tuple[float, float]:
        """Return the same for a difference. The model gives every pair the same variance."""
        treatments, readers = self.aucs.shape
        interaction = self.aucs - self.means[:, None] - self.aucs.mean(0) + self.aucs.mean()
        within = np.einsum("trts->rs", self.covariance)
        between = (self.covariance.sum((0, 2)) - within) / (treatments - 1)
        variance, df = self._variance(
            interaction, (treatments - 1) * (readers - 1), (within - between) / treatments
        )
        return 2 * variance, df

    def _variance(self, deviations: Floats, df: int, covariance: Floats) -> tuple[float, float]:
        """For a difference, `own` is Var - Cov1 and `shared` is Cov2 - Cov3."""
        readers = len(covariance)
        own = np.trace(covariance) / readers
        shared = max(covariance.sum() - np.trace(covariance), 0) / max(readers * (readers - 1), 1)
        if self.fixed == "readers":
            return float(own + (readers - 1) * shared) / readers, self.case_df
        from_readers = float(np.sum(deviations**2)) / df / readers
        from_cases = 0.0 if self.fixed == "cases" else float(shared)
        if from_cases == 0:
            return from_readers, float(df)
        parts = [from_readers, from_cases]
        return sum(parts), satterthwaite(parts, [df, self.case_df])

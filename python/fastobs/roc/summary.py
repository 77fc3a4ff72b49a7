"""Everything that `fastobs roc` reports on one observer's scores."""

from dataclasses import asdict
from typing import Any

from fastobs import roc
from fastobs.errors import InputError
from fastobs.roc.ratings import Scores


def summarize(
    scores: Scores,
    *,
    level: float = 0.95,
    interval: str = "logit",
    fit: str | None = None,
    partial: tuple[float, float] | None = None,
    specificity: float | None = None,
    half_width: float | None = None,
    bootstrap: int | None = None,
    seed: int | None = None,
) -> dict[str, Any]:
    """Return the AUC, and each measure that is asked for, as plain values.

    With `fit`, the entries auc, se and ci are the model's, and "empirical" has the others.
    `bootstrap` is a number of resamples, for the empirical measures.
    """
    classes = scores.absent, scores.present
    common: dict[str, Any] = {"level": level, "clusters": scores.clusters}
    empirical = roc.auc(*classes, interval=interval, **common)
    result = asdict(empirical)
    if fit:
        result = asdict(roc.fit(*classes, fit, **common)) | {"empirical": result}
    result |= {
        "level": level,
        "d_prime": roc.d_prime(result["auc"]),
        "d_prime_ci": tuple(map(roc.d_prime, result["ci"])),
        "snr": roc.snr(*classes),
        "n_absent": scores.absent.size,
        "n_present": scores.present.size,
    }
    if scores.clusters:
        result["n_clusters"] = len(set().union(*scores.clusters))
    statistics: dict[str, Any] = {"auc": None}
    if partial is not None:
        result["partial"] = asdict(roc.partial_auc(*classes, partial, **common))
        statistics["partial"] = lambda a, p: roc.partial_auc(a, p, partial).auc
    if specificity is not None:
        result["sensitivity"] = asdict(roc.sensitivity_at(*classes, specificity, **common))
        statistics["sensitivity"] = lambda a, p: roc.sensitivity_at(a, p, specificity).sensitivity
    if half_width is not None:
        if scores.clusters or result["auc"] in (0, 1):
            raise InputError(
                "planning needs independent cases and an AUC between 0 and 1; "
                "call roc.sample_size with the AUC that you expect"
            )
        result["needed_per_class"] = roc.sample_size(result["auc"], half_width, level=level)
    if bootstrap is not None:
        result["bootstrap"] = {"resamples": bootstrap}
        for name, statistic in statistics.items():
            drawn = roc.bootstrap(*classes, statistic, resamples=bootstrap, seed=seed, **common)
            seed = drawn.seed
            result["bootstrap"] |= {"seed": seed, f"{name}_ci": drawn.ci}
    return result

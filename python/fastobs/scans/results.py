"""What `detect` returns."""

from dataclasses import dataclass, field
from typing import Any

from fastobs.scans.cases import Cases
from fastobs.scans.estimates import Estimate
from fastobs.scans.independence import PlaceTest
from fastobs.scans.source import Pair, Source, count_scans

METHODS = {
    "exact": "the CHO with unlimited training: bias-corrected estimate, exact interval",
    "by scan": "the CHO with unlimited training: bias-corrected estimate, interval between scans",
    "cross-validated": "the observer as trained on these images, tested on scans that it left out",
    "splits": "the mean over splits of the observer as trained on each",
}
COLUMNS = (
    *("roi", "observer", "auc", "auc_low", "auc_high", "snr", "snr_low", "snr_high", "snr2"),
    *("method", "absent_rois", "present_rois", "absent_scans", "present_scans"),
)


@dataclass(frozen=True)
class Detection(Estimate):
    """One observer's result on one target."""

    roi: str
    center: tuple[int, ...]
    size: tuple[int, ...]
    observer: str
    images: tuple[int, int]  # ROIs, absent and present
    scans: tuple[int, int]
    details: dict[str, Any]

    @property
    def negative(self) -> bool:
        """Whether the SNR is 0 because its bias-corrected square is negative."""
        return self.snr2 < 0 and self.snr == 0

    def cells(self) -> list[str]:
        """The AUC, the SNR, the ROIs, the scans and the method, for a person to read."""
        measured = with_interval(self.auc, self.ci, 3), with_interval(self.snr, self.snr_ci, 2)
        counts = (f"{absent} + {present}" for absent, present in (self.images, self.scans))
        return [*measured, *counts, self.method + "*" * self.negative]

    def row(self) -> list[Any]:
        """The values of COLUMNS."""
        measured = [self.auc, *self.ci, self.snr, *self.snr_ci, self.snr2]
        return [self.roi, self.observer, *measured, self.method, *self.images, *self.scans]

    def summary(self) -> dict[str, Any]:
        """The result as plain data."""
        plain = {name: value for name, value in vars(self).items() if name != "effects"}
        return {"roi": self.roi, "observer": self.observer, **plain, "negative": self.negative}


@dataclass(frozen=True)
class Detectability:
    """A result for each target and observer. Read `notes`: they say what the checks found."""

    results: list[Detection]
    notes: list[str]
    absent_places: dict[str, PlaceTest]  # by target
    level: float
    seed: int | None  # if anything was drawn
    source: Source = field(repr=False)
    cases: list[Cases] = field(repr=False)
    probes: list[Pair] = field(repr=False)  # each target's outputs of the default channels

    @property
    def takes_images_for_scans(self) -> bool:
        """Whether a class's images count as independent only because nothing says otherwise."""
        scans = self.cases[0].scans
        return not self.source.known and any(count_scans(each) == len(each) for each in scans)

    def summary(self) -> dict[str, Any]:
        """The results as plain data."""
        places = [
            {"roi": name, **vars(test), "differ": test.differ}
            for name, test in self.absent_places.items()
        ]
        results = [result.summary() for result in self.results]
        shared = {"notes": self.notes, "level": self.level, "seed": self.seed}
        return {"results": results, "absent_places": places, **shared}


def with_interval(value: float, limits: tuple[float, float], digits: int) -> str:
    return f"{value:.{digits}f} ({limits[0]:.{digits}f} to {limits[1]:.{digits}f})"

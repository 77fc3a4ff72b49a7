"""A reader study as arrays, and the name of its design."""

from dataclasses import dataclass

import numpy as np

from fastobs.errors import InputError
from fastobs.roc.inputs import Floats
from fastobs.roc.ratings import Ratings
from fastobs.roc.sampling import Clusters, as_clusters

MAX_CELLS = 10**8
MAX_READINGS = 2000


@dataclass(frozen=True, eq=False)
class Design:
    """Scores as (treatments, readers, cases), with NaN where a case was not read."""

    treatments: tuple[str, ...]
    readers: tuple[str, ...]
    absent: Floats
    present: Floats
    clusters: Clusters | None

    @classmethod
    def of(cls, ratings: Ratings) -> "Design":
        if "case" not in ratings.labels:
            raise InputError(
                "a reader study needs to know which scores are of one case; "
                "add a column named case, or name yours with --case-column"
            )
        labels = ("treatment", "reader", "case")
        treatments, readers, cases = (ratings.names(label) for label in labels)
        readings = len(treatments) * len(readers)
        if readings > MAX_READINGS or readings * len(cases) > MAX_CELLS:
            raise InputError(
                f"{len(treatments)} treatments, {len(readers)} readers and {len(cases)} cases are "
                f"past the limits ({MAX_READINGS:,} treatments x readers, {MAX_CELLS:,} cells); "
                "check the columns"
            )
        scores = np.full((len(treatments), len(readers), len(cases)), np.nan)
        scores[tuple(ratings.codes(label) for label in labels)] = ratings.score
        first = np.unique(ratings.codes("case"), return_index=True)[1]
        truth, groups = ratings.truth[first], ratings.codes("cluster")[first]
        m, n = int(np.sum(~truth)), int(np.sum(truth))
        if min(m, n) < 2:
            raise InputError(f"expected 2 or more cases of each class, got {m} and {n}; add some")
        grouped = (groups[~truth], groups[truth]) if "cluster" in ratings.labels else None
        clusters = as_clusters(grouped, m, n)
        return cls(treatments, readers, scores[..., ~truth], scores[..., truth], clusters)

    def name(self) -> str:
        """Return 'fully crossed', or the kind of design with what it lacks."""
        read = ~np.isnan(np.concatenate([self.absent, self.present], axis=2))
        if read.all():
            return "fully crossed"
        if len(self.treatments) > 1 and (read.any(2).sum(0) == 1).all():
            return "readers nested in treatments"
        if len(self.treatments) > 1 and (read.any(1).sum(0) == 1).all():
            return "cases nested in treatments"
        if len(self.readers) > 1 and (read.any(0).sum(0) == 1).all():
            return "cases nested in readers"
        caseloads = np.unique(read[0], axis=0)
        if (read == read[0]).all() and (caseloads.sum(0) == 1).all():
            return "split-plot"
        return f"incomplete, with {read.size - read.sum()} of {read.size} readings missing"

"""Scores in long form: one record for each reading of a case."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastobs.errors import InputError, unknown_name
from fastobs.roc.inputs import Floats, Ints, as_finite
from fastobs.tables import Table

LABELS = ("reader", "treatment", "case", "cluster")


class Labels(NamedTuple):
    """A column of labels, as its distinct names in order of appearance and an index into them."""

    names: tuple[str, ...]
    codes: Ints

    @classmethod
    def of(cls, cells: Sequence[str]) -> Self:
        numbers = {name: number for number, name in enumerate(dict.fromkeys(cells))}
        return cls(tuple(numbers), np.fromiter(map(numbers.get, cells), np.intp, len(cells)))

    def cells(self) -> list[str]:
        return [self.names[code] for code in self.codes.tolist()]


@dataclasses.dataclass(frozen=True, eq=False)
class Scores:
    """One observer's scores, ready for `auc(absent, present, clusters=clusters)`."""

    absent: Floats
    present: Floats
    clusters: tuple[list[str], list[str]] | None = None


class Ratings:
    """Scores with their truth (1 if present) and, where known, who read what and how.

    A treatment is what is compared: a modality, a system or an observer. A cluster is a scan or a
    patient that gives several cases. Labels are kept as text.
    """

    def __init__(
        self,
        truth: ArrayLike,
        score: ArrayLike,
        *,
        reader: ArrayLike | None = None,
        treatment: ArrayLike | None = None,
        case: ArrayLike | None = None,
        cluster: ArrayLike | None = None,
        source: Table | None = None,
    ) -> None:
        self._source = source  # only to name a faulty record's row
        self.score = as_finite(score, "scores")
        truth = self._as_column(as_finite(truth, "truth values"), "truth")
        if (other := np.flatnonzero((truth != 0) & (truth != 1))).size:
            raise self._error(other[0], f"truth is {truth[other[0]]:g}; use 0 and 1")
        self.truth: NDArray[np.bool_] = truth == 1
        self.labels = {
            name: Labels.of(list(map(str, self._as_column(cells, name).tolist())))
            for name, cells in zip(LABELS, (reader, treatment, case, cluster), strict=True)
            if cells is not None
        }
        if "case" in self.labels:
            self._check_cases()

    def __len__(self) -> int:
        return self.score.size

    def names(self, label: str) -> tuple[str, ...]:
        """Return the distinct readers, treatments, cases or clusters. Unlabelled ones are '1'."""
        return self.labels[label].names if label in self.labels else ("1",)

    def codes(self, label: str) -> Ints:
        """Return each record's position in `names(label)`."""
        return self.labels[label].codes if label in self.labels else np.zeros(len(self), np.intp)

    def take(self, records: Ints) -> "Ratings":
        """Return the records at these positions."""
        labels: dict[str, Any] = {
            name: np.array(each.names, object)[each.codes[records]]
            for name, each in self.labels.items()
        }
        return Ratings(self.truth[records], self.score[records], **labels)

    def select(self, label: str, *names: object) -> "Ratings":
        """Keep the named readers or treatments, as in `select("reader", 1, 2)`."""
        known = self.names(label) if label in self.labels else ()
        for name in map(str, names):
            if name not in known:
                raise unknown_name(label, name, known)
        wanted = [known.index(name) for name in dict.fromkeys(map(str, names))]
        codes = self.codes(label)
        return self.take(np.concatenate([np.flatnonzero(codes == code) for code in wanted]))

    def scores(self) -> Scores:
        """Split one reader's scores under one treatment by their truth."""
        for label in ("reader", "treatment"):
            if len(names := self.names(label)) > 1:
                raise InputError(
                    f"the scores come from {len(names)} {label}s ({', '.join(names[:6])}), which "
                    f"cannot be pooled; choose with --{label} (select in Python), or use mrmc"
                )
        clusters = None
        if "cluster" in self.labels:
            cells = np.array(self.labels["cluster"].cells(), object)
            clusters = cells[~self.truth].tolist(), cells[self.truth].tolist()
        return Scores(self.score[~self.truth], self.score[self.truth], clusters)

    def _as_column(self, cells: ArrayLike, name: str) -> NDArray[Any]:
        # Text as objects: one long label would otherwise set the width of every cell.
        column = cells if isinstance(cells, np.ndarray) else np.asarray(cells, object)
        if column.ndim != 1 or column.shape != self.score.shape:
            raise InputError(
                f"expected two vectors of one length as score and {name}, got shapes "
                f"{self.score.shape} and {column.shape}; give one entry for each reading"
            )
        is_none = column.dtype == object and np.equal(column, np.array(None))
        if (missing := np.flatnonzero((column != column) | is_none)).size:
            raise self._error(missing[0], f"{name} is missing; fill it in or remove the record")
        return column

    def _error(self, index: int, problem: str) -> InputError:
        if self._source is None:
            return InputError(f"record {index}: {problem}")
        return self._source.error(index, problem)

    def _check_cases(self) -> None:
        cases, names = self.codes("case"), self.names("case")
        hint = "give each case its own name, or make that column the cluster (--cluster-column)"
        first = _first_alike(cases)
        for name, values in (("truth", self.truth), ("cluster", self.codes("cluster"))):
            if (changed := np.flatnonzero(values != values[first])).size:
                case = names[cases[changed[0]]]
                raise self._error(changed[0], f"case {case!r} had another {name} above; {hint}")
        labels = ("reader", "treatment", "case")
        readings = np.ravel_multi_index(
            [self.codes(label) for label in labels], [len(self.names(label)) for label in labels]
        )
        if (repeated := np.flatnonzero(_first_alike(readings) != np.arange(len(self)))).size:
            which = ", ".join(
                f"{label} {self.names(label)[self.codes(label)[repeated[0]]]!r}"
                for label in labels
                if label in self.labels
            )
            raise self._error(repeated[0], f"a duplicate of {which}; remove it, or else {hint}")


def _first_alike(values: Ints) -> Ints:
    """For each value, return the position where it first occurs."""
    _, first, inverse = np.unique(values, return_index=True, return_inverse=True)
    return first[inverse]

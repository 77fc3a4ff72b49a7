"""Files of scores: CSV and TSV, LABROC and iMRMC."""

import csv
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastobs.errors import InputError
from fastobs.files import PathLike, atomic_write
from fastobs.roc.inputs import as_scores, check_choice
from fastobs.roc.ratings import LABELS, Labels, Ratings, Scores
from fastobs.roc.sampling import ClusterLabels
from fastobs.tables import (
    SCAN_HEADERS,
    TRUTH_WORDS,
    Table,
    inert,
    parse_table,
    read_text,
    truth_word,
    write_table,
)

HEADERS = {
    "truth": ["truth"],
    "score": ["score", "rating"],
    "reader": ["reader", "observer", "reader_id", "observer_id"],
    "treatment": ["treatment", "modality", "treatment_id", "modality_id"],
    "case": ["case", "case_id"],
    "cluster": SCAN_HEADERS,
}
_LABROC_END = re.compile(r"^[ \t]*\*[ \t,;]*$", re.MULTILINE)
_IMRMC_START = re.compile(r"^[ \t\"]*BEGIN DATA *:.*$", re.MULTILINE | re.IGNORECASE)
# The header of the data frames of iMRMC's R package.
_IMRMC_FRAME = re.compile(r"(?!.*(?i:truth))(?=.*readerID)(?=.*caseID).*modalityID")
_IMRMC_COLUMNS = ("reader", "case", "treatment", "score")
_IMRMC_TRUTH_READERS = ("truth", "-1")


def read_ratings(
    path: PathLike, *, columns: Mapping[str, str] | None = None, present: str | None = None
) -> Ratings:
    """Read a CSV, TSV, LABROC or iMRMC file. Its content shows which it is.

    `columns` gives other headers, as in {"score": "confidence"}. `present` is the truth value
    that means present, where the file uses neither 0 and 1 nor plain words.
    """
    text = read_text(path)
    if start := _IMRMC_START.search(text, endpos=100_000):
        table = _with_imrmc_truth(_parse_imrmc(text, path, start))
    elif not columns and _IMRMC_FRAME.match(text[:1000]):
        frame = parse_table(text, path, {name: HEADERS[name] for name in _IMRMC_COLUMNS})
        table = _with_imrmc_truth(frame)
    elif "*" in text and _LABROC_END.search(text):
        table = _parse_labroc(text, path)
    else:
        table = _parse_delimited(text, path, columns or {})
    # Only among several readings does a case's name have to be typed twice.
    read_once = "reader" not in table and "treatment" not in table
    labels: dict[str, Any] = {
        name: table.text(name) if name == "case" and read_once else table.labels(name)
        for name in LABELS
        if name in table
    }
    return Ratings(_truth(table, present), table.numbers("score"), source=table, **labels)


def read_scores(path: PathLike) -> Scores:
    """Read one observer's scores. `read_ratings` has options, and takes several observers."""
    return read_ratings(path).scores()


def _parse_delimited(text: str, path: PathLike, columns: Mapping[str, str]) -> Table:
    for name in columns:
        check_choice("column", name, HEADERS)
    required = {name: HEADERS[name] for name in ("truth", "score")}
    required |= {name: [header] for name, header in columns.items()}
    return parse_table(text, path, required, HEADERS, numeric="score")


def _truth(table: Table, present: str | None) -> NDArray[np.bool_]:
    written = Labels.of(table.text("truth"))
    words = list(map(truth_word, written.names))
    counts: Counter[str] = Counter()
    for word, count in zip(words, np.bincount(written.codes).tolist(), strict=True):
        counts[word] += count
    pair = next((pair for pair in TRUTH_WORDS if counts.keys() >= set(pair)), None)
    classes = pair or tuple(word for word, _ in counts.most_common(2))
    both = " and ".join(repr(word[:40]) for word in classes)
    if len(counts) == 1:
        raise InputError(f"{table.path}: every truth is {both}; add cases of the other class")
    if len(counts) > 2:
        index = int(np.argmax(~np.isin(words, classes)[written.codes]))
        third = written.names[written.codes[index]][:40]
        raise table.error(index, f"{third!r} is a third truth value beside {both}; correct it")
    chosen = truth_word(present) if present is not None else pair and pair[1]
    if chosen not in classes:
        raise InputError(
            f"{table.path}: the truth values are {both}; name the one that means present with "
            "--present-value (present= in Python)"
        )
    is_present: NDArray[np.bool_] = np.array([word == chosen for word in words])[written.codes]
    return is_present


def _labroc_direction(line: str) -> int:
    """1 if the line says that large scores mean present, -1 if small ones do, and else 0."""
    word = "".join(line.strip('"').casefold().split()[-1:])
    return {"large": 1, "l": 1, "small": -1, "s": -1}.get(word, 0)


def _parse_labroc(text: str, path: PathLike) -> Table:
    """A title, the word Large or Small (which scores mean present), and two lists ended by *."""
    # DOS programs end a file with Ctrl-Z.
    rest = enumerate(text.rstrip("\x1a\n").split("\n"), start=1)
    lines = [(row, cell) for row, line in rest if (cell := line.strip().rstrip(",;").strip())]
    if lines[0][0] == 1 or (len(lines) > 1 and _labroc_direction(lines[1][1])):
        del lines[0]  # the title, unless that is an empty first line
    row, keyword = lines[0] if lines else (2, "")
    if not (direction := _labroc_direction(keyword)):
        raise InputError(
            f"{path}, row {row}: expected LABROC's keyword, got {keyword[:40]!r}; "
            "below the title, write Large if large scores mean present, or else Small"
        )
    truth, scores, rows, ended = [], [], [], 0
    for row, cell in lines[1:]:
        if ended == 2:
            raise InputError(f"{path}, row {row}: text follows the second *; remove it")
        if cell == "*":
            ended += 1
        else:
            truth.append("01"[ended])
            scores.append(cell)
            rows.append(row)
    if ended < 2 or not rows:
        raise InputError(f"{path} is incomplete; LABROC needs two lists of scores, each ended by *")
    values = Table(Path(path), {"score": scores}, rows).numbers("score")
    return Table(Path(path), {"truth": truth, "score": direction * values}, rows)


def _parse_imrmc(text: str, path: PathLike, start: re.Match[str]) -> Table:
    """A free header, then reader,case,modality,score."""
    data = text[start.end() :]
    separator = max(",;\t", key=lambda mark: data.count(mark, 0, 10_000))
    # The columns' names take the place of BEGIN DATA, so that the rows keep their numbers.
    header = separator.join(_IMRMC_COLUMNS)
    above = "\n" * text.count("\n", 0, start.end())
    return parse_table(above + header + data, path, _IMRMC_COLUMNS, numeric="score")


def _with_imrmc_truth(table: Table) -> Table:
    """Make a column of the truth, which has rows of its own."""
    cases, values = table.labels("case"), table.numbers("score")
    truths: dict[str, str] = {}
    readings = []
    for index, reader in enumerate(table.text("reader")):
        if reader.casefold() not in _IMRMC_TRUTH_READERS:
            readings.append(index)
        elif cases[index] in truths:
            raise table.error(index, f"a duplicate truth for case {cases[index]!r}; remove it")
        elif values[index] not in (0, 1):
            raise table.error(index, f"{values[index]:g} is a third truth value; use 0 and 1")
        else:
            truths[cases[index]] = "01"[int(values[index])]
    if not readings:
        raise InputError(f"{table.path} has truth rows only; add the readers' scores")
    for index in readings:
        if cases[index] not in truths:
            raise table.error(index, f"case {cases[index]!r} has no truth row; add one")
    columns: dict[str, Any] = {
        name: [table.columns[name][i] for i in readings] for name in ("reader", "case", "treatment")
    }
    columns |= {"truth": [truths[cases[i]] for i in readings], "score": values[readings]}
    return Table(table.path, columns, [table.rows[i] for i in readings])


def write_scores(
    path: PathLike,
    absent: ArrayLike,
    present: ArrayLike,
    *,
    clusters: ClusterLabels | None = None,
    force: bool = False,
) -> None:
    """Write one observer's scores, in the format that the suffix names (see `write_ratings`)."""
    absent, present = as_scores(absent, present, least=1)
    truth = np.repeat([False, True], [absent.size, present.size])
    cluster = None if clusters is None else np.concatenate(clusters)
    write_ratings(
        path, Ratings(truth, np.concatenate([absent, present]), cluster=cluster), force=force
    )


def write_ratings(path: PathLike, ratings: Ratings, *, force: bool = False) -> None:
    """Write a .csv, .tsv, .imrmc or LABROC (.lroc, .labroc or .txt) file."""
    check_format(path)
    _WRITERS[Path(path).suffix.lower()](path, ratings, force)


def check_format(path: PathLike) -> None:
    """Refuse a suffix that names no format now, before the work that would fill the file."""
    if Path(path).suffix.lower() not in _WRITERS:
        raise InputError(f"{path} names no score format; end it in .csv, .tsv, .imrmc or .lroc")


def _write_delimited(path: PathLike, ratings: Ratings, force: bool) -> None:
    columns = [labels.cells() for labels in ratings.labels.values()]
    rows = zip(*columns, ratings.truth.astype(int).tolist(), ratings.score.tolist(), strict=True)
    write_table(path, [*ratings.labels, "truth", "score"], rows, force=force)


def _refuse_clusters(path: PathLike, ratings: Ratings) -> None:
    if "cluster" in ratings.labels:
        raise InputError(f"the format of {path} would lose the clusters; write .csv or .tsv")


def _write_labroc(path: PathLike, ratings: Ratings, force: bool) -> None:
    _refuse_clusters(path, ratings)
    scores = ratings.scores()
    lines = ["LABROC", "Large", *scores.absent.tolist(), "*", *scores.present.tolist(), "*"]
    with atomic_write(path, force=force) as partial:
        partial.write_text("".join(f"{line}\n" for line in lines))


def _write_imrmc(path: PathLike, ratings: Ratings, force: bool) -> None:
    _refuse_clusters(path, ratings)
    if any(name.casefold() in _IMRMC_TRUTH_READERS for name in ratings.names("reader")):
        raise InputError("iMRMC takes a reader named truth or -1 for the truth; rename the reader")
    readers, treatments = (
        Labels(ratings.names(label), ratings.codes(label)).cells()
        for label in ("reader", "treatment")
    )
    named = "case" in ratings.labels
    cases = ratings.labels["case"].cells() if named else list(map(str, range(1, len(ratings) + 1)))
    truths = dict(zip(cases, ratings.truth.astype(int).tolist(), strict=True))
    rows = [
        *(("truth", case, "truth", truth) for case, truth in truths.items()),
        *zip(readers, cases, treatments, ratings.score.tolist(), strict=True),
    ]
    with (
        atomic_write(path, force=force) as partial,
        partial.open("w", encoding="utf-8", newline="") as file,
    ):
        present = sum(truths.values())
        file.write(f"N0: {len(truths) - present}\nN1: {present}\n")
        file.write(f"NR: {len(set(readers))}\nNM: {len(set(treatments))}\nBEGIN DATA:\n")
        csv.writer(file, lineterminator="\n").writerows(map(inert, row) for row in rows)


_WRITERS = {
    ".csv": _write_delimited,
    ".tsv": _write_delimited,
    ".imrmc": _write_imrmc,
    ".lroc": _write_labroc,
    ".labroc": _write_labroc,
    ".txt": _write_labroc,
}

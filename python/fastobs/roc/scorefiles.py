"""Files of scores: CSV and TSV, LABROC and iMRMC."""

import csv
import re
import unicodedata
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
from fastobs.tables import Table, inert, parse_table, read_text, write_table

HEADERS = {
    "truth": ["truth"],
    "score": ["score", "rating"],
    "reader": ["reader", "reader_id"],
    "treatment": ["treatment", "modality", "treatment_id", "modality_id"],
    "case": ["case", "case_id"],
    "cluster": ["cluster", "patient", "scan", "cluster_id", "patient_id", "scan_id"],
}
# Each pair is the words for absent and for present.
_TRUTH_WORDS = [
    ("0", "1"),
    ("-1", "1"),
    ("absent", "present"),
    ("false", "true"),
    ("no", "yes"),
    ("negative", "positive"),
    ("normal", "abnormal"),
]
_LABROC_END = re.compile(r"^[ \t]*\*[ \t,;]*$", re.MULTILINE)
_IMRMC_START = re.compile(r"^[ \t\"]*BEGIN DATA *:.*$", re.MULTILINE | re.IGNORECASE)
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
        table = _parse_imrmc(text, path, start)
    elif "*" in text and _LABROC_END.search(text):
        table = _parse_labroc(text, path)
    else:
        table = _parse_delimited(text, path, columns or {})
    labels: dict[str, Any] = {name: table.text(name) for name in LABELS if name in table}
    for name in ("reader", "treatment", "cluster"):
        _check_spelling(table, name, labels.get(name, []))
    return Ratings(_truth(table, present), table.numbers("score"), source=table, **labels)


def read_scores(path: PathLike) -> Scores:
    """Read one observer's scores. `read_ratings` has options, and takes several observers."""
    return read_ratings(path).scores()


def _parse_delimited(text: str, path: PathLike, columns: Mapping[str, str]) -> Table:
    for name in columns:
        check_choice("column", name, HEADERS)
    required = {name: HEADERS[name] for name in ("truth", "score")}
    required |= {name: [header] for name, header in columns.items()}
    return parse_table(text, path, required, HEADERS)


def _check_spelling(table: Table, name: str, cells: list[str]) -> None:
    """Refuse a label that is typed in two ways, which would make two of one reader or patient."""
    spellings: dict[str, str] = {}
    for cell in dict.fromkeys(cells):
        folded = re.sub(r"\s+|\.0*$", "", unicodedata.normalize("NFKC", cell).casefold())
        if (first := spellings.setdefault(folded, cell)) != cell:
            raise table.error(
                cells.index(cell),
                f"{name} {cell!a} looks like {first!a}; spell them alike, or clearly apart",
            )


def _truth(table: Table, present: str | None) -> NDArray[np.bool_]:
    written = Labels.of(table.text("truth"))
    words = [re.sub(r"[.,]0+$", "", name).casefold() for name in written.names]
    counts: Counter[str] = Counter()
    for word, count in zip(words, np.bincount(written.codes).tolist(), strict=True):
        counts[word] += count
    pair = next((pair for pair in _TRUTH_WORDS if counts.keys() >= set(pair)), None)
    classes = pair or tuple(word for word, _ in counts.most_common(2))
    both = " and ".join(repr(word[:40]) for word in classes)
    if len(counts) == 1:
        raise InputError(f"{table.path}: every truth is {both}; add cases of the other class")
    if len(counts) > 2:
        index = int(np.argmax(~np.isin(words, classes)[written.codes]))
        third = written.names[written.codes[index]][:40]
        raise table.error(index, f"{third!r} is a third truth value beside {both}; correct it")
    chosen = present.strip().casefold() if present is not None else pair and pair[1]
    if chosen not in classes:
        raise InputError(
            f"{table.path}: the truth values are {both}; name the one that means present with "
            "--present-value (present= in Python)"
        )
    is_present: NDArray[np.bool_] = np.array([word == chosen for word in words])[written.codes]
    return is_present


def _parse_labroc(text: str, path: PathLike) -> Table:
    """A title, the word Large or Small (which scores mean present), and two lists ended by *."""
    rest = enumerate(text.split("\n")[1:], start=2)
    lines = [(row, cell) for row, line in rest if (cell := line.strip().rstrip(",;").strip())]
    row, keyword = lines[0] if lines else (2, "")
    direction = keyword.strip('"').casefold().split()[-1:]
    if direction not in (["large"], ["l"], ["small"], ["s"]):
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
    table = Table(Path(path), {"truth": truth, "score": scores}, rows)
    if direction[0].startswith("s"):
        negated = list(map(str, (-table.numbers("score")).tolist()))
        return Table(table.path, {"truth": truth, "score": negated}, rows)
    return table


def _parse_imrmc(text: str, path: PathLike, start: re.Match[str]) -> Table:
    """A free header, then reader,case,modality,score. Truth has rows of its own."""
    data = text[start.end() :]
    separator = max(",;\t", key=lambda mark: data.count(mark, 0, 10_000))
    # The columns' names take the place of BEGIN DATA, so that the rows keep their numbers.
    header = separator.join(_IMRMC_COLUMNS)
    table = parse_table(
        "\n" * text.count("\n", 0, start.end()) + header + data, path, _IMRMC_COLUMNS
    )
    cases, values = table.text("case"), table.numbers("score")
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
        raise InputError(f"{path} has truth rows only; add the readers' scores")
    for index in readings:
        if cases[index] not in truths:
            raise table.error(index, f"case {cases[index]!r} has no truth row; add one")
    columns = {name: [cells[i] for i in readings] for name, cells in table.columns.items()}
    columns["truth"] = [truths[cases[i]] for i in readings]
    return Table(table.path, columns, [table.rows[i] for i in readings], separator)


def write_scores(
    path: PathLike, absent: ArrayLike, present: ArrayLike, *, force: bool = False
) -> None:
    """Write one observer's scores, in the format that the suffix names (see `write_ratings`)."""
    absent, present = as_scores(absent, present, least=1)
    truth = np.repeat([False, True], [absent.size, present.size])
    write_ratings(path, Ratings(truth, np.concatenate([absent, present])), force=force)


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

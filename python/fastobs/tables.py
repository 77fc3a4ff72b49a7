"""Delimited tables: read as spreadsheets save them, written so that text stays text."""

import csv
import functools
import io
import itertools
import math
import re
import unicodedata
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastobs.errors import InputError
from fastobs.files import PathLike, atomic_write

# Column names, or for each name the headers that may stand for it.
Columns = Sequence[str] | Mapping[str, Sequence[str]]

SCAN_HEADERS = [
    unit + suffix
    for suffix in ("", " id", " number")
    for unit in ("scan", "patient", "cluster", "subject", "phantom")
]
# Each pair is the words for absent and for present, as `truth_word` leaves them.
TRUTH_WORDS = [
    ("0", "1"),
    ("-1", "1"),
    ("absent", "present"),
    ("signal absent", "signal present"),
    ("signalabsent", "signalpresent"),
    ("sa", "sp"),
    ("false", "true"),
    ("no", "yes"),
    ("negative", "positive"),
    ("normal", "abnormal"),
]

_SEPARATORS = ",;\t| "
_MAX_ROWS_ABOVE_HEADER = 50
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
# A spreadsheet set to another separator starts a new cell in the middle of ours.
_FORMULA_START = re.compile(r"(^|[;\t\r\n])(?=[\s\"']*[=+\-@])")
_SPELLING = re.compile(r"(?<!\d)\s+|\s+(?!\d)|\.0*$")  # "1 12" and "11 2" stay apart
_FORMULA_GUARD = re.compile(r"(^|[;\t\r\n])'(?=[\s\"']*[=+\-@])")

_split = functools.partial(csv.reader, skipinitialspace=True)


@dataclass(frozen=True)
class Table:
    """Columns of text or numbers. `rows` holds each record's row in the file, counted from 1."""

    path: Path
    columns: Mapping[str, Sequence[str] | NDArray[np.float64]]
    rows: Sequence[int]
    separator: str = ","

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def error(self, index: int, problem: str) -> InputError:
        """Return the error for record `index`, with the file and the row named."""
        return InputError(f"{self.path}, row {self.rows[index]}: {problem}")

    def text(self, name: str, *, allow_empty: bool = False) -> list[str]:
        """Return a column's cells without the space around them."""
        cells = list(map(str.strip, self.columns[name]))
        if not allow_empty and not all(cells):
            raise self.error(cells.index(""), f"{name} is missing; fill it in or remove the row")
        if "'" not in "".join(cells):
            return cells
        return [_FORMULA_GUARD.sub(r"\1", cell) for cell in cells]

    def labels(self, name: str) -> list[str]:
        """Return a column of names. One typed in two ways would make two of a reader or a scan."""
        cells = self.text(name)
        spellings: dict[str, str] = {}
        for cell in dict.fromkeys(cells):
            folded = _SPELLING.sub("", unicodedata.normalize("NFKC", cell).casefold())
            if (first := spellings.setdefault(folded, cell)) != cell:
                raise self.error(
                    cells.index(cell),
                    f"{name} {cell!a} looks like {first!a}; spell them alike, or clearly apart",
                )
        return cells

    def numbers(self, name: str, *, default: float | None = None) -> NDArray[np.float64]:
        """Return a column as finite numbers. An empty cell is `default`, or else an error."""
        if isinstance(column := self.columns[name], np.ndarray):
            return column
        try:
            values = np.fromiter(map(float, column), np.float64, len(self))
            if np.isfinite(values).all():
                return values
        except ValueError:
            pass  # look at each cell, to convert it or to name its row
        cells = self.text(name, allow_empty=default is not None)
        self._check_decimal_commas(name, cells)
        return np.array(
            [self._number(name, i, cell) if cell else default for i, cell in enumerate(cells)],
            np.float64,
        )

    def _number(self, name: str, index: int, cell: str) -> float:
        try:
            value = float(cell.replace(",", ".").replace("−", "-"))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise self.error(index, f"{name} {cell[:40]!r} is not a finite number; correct it")
        return value

    def _check_decimal_commas(self, name: str, cells: Sequence[str]) -> None:
        """Refuse a column whose commas could be marking thousands."""
        commas = [index for index, cell in enumerate(cells) if "," in cell]
        if commas and (
            any("." in cell for cell in cells)
            or (self.separator != ";" and all(_THOUSANDS.fullmatch(cells[i]) for i in commas))
        ):
            raise self.error(
                commas[0],
                f"the comma in {name} {cells[commas[0]][:40]!r} may mark decimals or thousands; "
                "write the column with decimal points and no thousands marks",
            )


def truth_word(cell: str) -> str:
    """Return a truth value without its letter case, its hyphens or a spreadsheet's decimals."""
    return re.sub(r"(?<=\w)[\s_-]+", " ", re.sub(r"[.,]0+$", "", cell.strip())).casefold()


def read_text(path: PathLike) -> str:
    """Read a user's text file. Bytes that are not UTF-8 stay visible, and distinct, as escapes."""
    text = Path(path).read_text(encoding="utf-8-sig", errors="backslashreplace")
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text; save it as 'CSV UTF-8'")
    return text


def read_table(path: PathLike, required: Columns, optional: Columns = ()) -> Table:
    """Read the named columns of a CSV or TSV file, and ignore the others.

    The header is the first row that has every required column, in any letter case, and it shows
    which separator the file uses. Rows above it and empty rows are skipped.
    """
    return parse_table(read_text(path), path, required, optional)


def parse_table(
    text: str, path: PathLike, required: Columns, optional: Columns = (), *, numeric: str = ""
) -> Table:
    """Do what `read_table` does, on text that was read from `path` already.

    Naming a `numeric` column, which is then for `numbers` only, speeds up long files.
    """
    needed = _headers_by_name(required)
    separator, header_row, header = _find_header(text, path, required)
    taken = {each for headers in needed.values() for each in headers}
    wanted = {name: set(headers) - taken for name, headers in _headers_by_name(optional).items()}
    positions = {}
    for name, headers in (wanted | needed).items():
        found = [position for position, cell in enumerate(header) if _fold(cell) in headers]
        if len(found) > 1:
            both = " and ".join(repr(header[position]) for position in found)
            raise InputError(f"{path}: the columns {both} could each be {name}; rename one")
        if found:
            positions[name] = found[0]

    if numeric and (
        regular := _load_regular(text, separator, header_row, len(header), positions, numeric)
    ):
        first = header_row + 1
        return Table(Path(path), regular, range(first, first + len(regular[numeric])), separator)
    columns: dict[str, list[str]] = {name: [] for name in positions}
    appenders = [(columns[name].append, position) for name, position in positions.items()]
    rows, width = array("q"), len(header)
    for row, cells in _records(text, path, separator, header_row):
        if not "".join(cells).strip() or cells == header:  # joined files repeat their header
            continue
        if len(cells) != width:
            if "".join(cells[width:]).strip():
                raise InputError(
                    f"{path}, row {row}: {len(cells)} cells under a header of {width}; "
                    f"put quotes around cells that contain {separator!r}"
                )
            cells += [""] * (width - len(cells))
        rows.append(row)
        for append, position in appenders:
            append(cells[position])
    if not rows:
        raise InputError(f"{path} has a header and no rows; add the data below it")
    return Table(Path(path), columns, rows, separator)


def _lines(text: str) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8")  # a quarter of StringIO's memory


def _load_regular(
    text: str, separator: str, header_row: int, width: int, positions: dict[str, int], numeric: str
) -> dict[str, Any] | None:
    """Read with NumPy's parser, if every line is a full record with a finite number."""
    count = text.rstrip().count("\n") + 1 - header_row
    # NumPy would keep a quote that follows a space, and reads a column in one way only.
    if count < 1 or ' "' in text or len(set(positions.values())) < len(positions):
        return None
    kinds = dict.fromkeys(positions.values(), "O") | {positions[numeric]: "f8"}
    dtype = [(str(position), kinds.get(position, "U1")) for position in range(width)]
    try:
        records = np.loadtxt(
            _lines(text), dtype, None, separator, skiprows=header_row, ndmin=1, quotechar='"'
        )
    except ValueError:
        return None
    values = records[str(positions[numeric])].copy()
    if len(values) != count or not np.isfinite(values).all():
        return None
    return {
        name: values if name == numeric else records[str(position)].tolist()
        for name, position in positions.items()
    }


def _fold(header: str) -> str:
    return re.sub(r"[\s_-]+", "", header).casefold()


def _headers_by_name(columns: Columns) -> dict[str, list[str]]:
    if isinstance(columns, Mapping):
        return {name: [_fold(header) for header in headers] for name, headers in columns.items()}
    return {name: [_fold(name)] for name in columns}


def _records(
    text: str, path: PathLike, separator: str, header_row: int
) -> Iterator[tuple[int, list[str]]]:
    """Yield the numbered rows under the header. An open quote there would swallow rows."""
    lines, row = _lines(text), header_row
    try:
        list(itertools.islice(_split(lines, delimiter=separator), header_row))
        for cells in _split(lines, delimiter=separator, strict=True):
            row += 1
            yield row, cells
    except csv.Error as error:
        raise InputError(f"{path}, row {row + 1}: {error}; check its quotes") from None


def _find_header(text: str, path: PathLike, required: Columns) -> tuple[str, int, list[str]]:
    """Return the separator, and the header's row number and cells."""
    start, needed = text[:100_000], _headers_by_name(required)
    candidates = []
    for separator in _SEPARATORS:
        records = enumerate(_split(io.StringIO(start), delimiter=separator), start=1)
        filled = (record for record in records if any(record[1]))
        for row, cells in itertools.islice(filled, _MAX_ROWS_ABOVE_HEADER + 1):
            folded = set(map(_fold, cells))
            missing = [name for name, headers in needed.items() if folded.isdisjoint(headers)]
            # Spaces come last: a title may well contain the columns' names as words.
            rank = (len(missing), separator == " ", row, -len(cells))
            if any(folded):
                candidates.append((rank, separator, row, cells, missing))
    if not candidates:
        raise InputError(f"{path} is empty; it needs the columns {', '.join(needed)}")
    _, separator, row, cells, missing = min(candidates)
    if missing:
        spelled = required[missing[0]] if isinstance(required, Mapping) else missing[:1]
        raise InputError(
            f"{path} has no column {' or '.join(spelled[:3])}: row {row} reads "
            f"{separator.join(cells)[:80]!r}; give the file a header with {', '.join(needed)}"
        )
    return separator, row, cells


def inert(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return _FORMULA_START.sub(r"\1'", cell) if isinstance(cell, str) else cell


def write_table(
    path: PathLike, header: Sequence[str], rows: Iterable[Iterable[object]], *, force: bool = False
) -> None:
    """Write a CSV file, or TSV if the name ends in .tsv. Floats keep every digit; None is empty."""
    separator = "\t" if Path(path).suffix.lower() == ".tsv" else ","
    with (
        atomic_write(path, force=force) as partial,
        partial.open("w", encoding="utf-8", newline="") as file,
    ):
        writer = csv.writer(file, delimiter=separator)
        writer.writerows(map(inert, row) for row in itertools.chain([header], rows))

"""A finished study, read back from its folder without its images or observers."""

import csv
import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fastobs.arrays import Array
from fastobs.errors import InputError
from fastobs.files import PathLike
from fastobs.study.folder import StudyFolder

_NAMES = ("task", "observer", "experiment", "error")


def _value(column: str, text: str) -> Any:
    if text and column not in _NAMES:
        with suppress(ValueError):
            return json.loads(text)
    return text or None


@dataclass(frozen=True)
class SavedStudy:
    record: dict[str, Any]
    rows: list[dict[str, Any]]  # of results.csv
    _folder: StudyFolder

    def scores(self, row: dict[str, Any]) -> tuple[Array, Array]:
        """A row's absent and present scores."""
        cell = self._folder.load(Path(row.get("cell") or "").stem)
        if not cell or cell.get("absent_scores") is None:
            raise InputError("that row has no saved scores; it failed, or had no test images")
        return cell["absent_scores"], cell["present_scores"]


def read_study(path: PathLike) -> SavedStudy:
    """Open the folder of a study, written by this or any earlier version. Nothing is run."""
    folder = StudyFolder(path)
    table = folder.path / "results.csv"
    if not folder.record or not table.is_file():
        raise InputError(f"{path} holds no finished study; check the path, or run it to its end")
    with table.open(encoding="utf-8-sig", newline="") as file:
        rows = [{k: _value(k, text) for k, text in row.items()} for row in csv.DictReader(file)]
    return SavedStudy(folder.record, rows, folder)

"""What a dose study is made of: a manifest or LCD_CT's folders, and the settings for them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from fastobs.arrays import LABELS, Array, format_shape
from fastobs.errors import InputError, located, unknown_name
from fastobs.files import PathLike, read_toml
from fastobs.images.opening import open_images
from fastobs.images.sets import ImageSet
from fastobs.images.stored import joined
from fastobs.readers.stored import ReadOptions
from fastobs.scans.source import LEAST_SCANS, Pair
from fastobs.scans.targets import find_inserts, truth_column
from fastobs.settings import OneOrMore, Settings
from fastobs.tables import SCAN_HEADERS, read_table

_DOSE_FOLDER = re.compile(r"dose[ _-]?(\d+(?:\.\d+)?)", re.IGNORECASE)
_TABLES = (".csv", ".tsv", ".txt")
_PATHS = ("manifest", "folder", "rois", "truth", "splits")


class ScanStudy(Settings):
    """The [scans] table of a study file. Most entries are those of `detect`."""

    title: str = "Low-contrast detectability"
    manifest: Path | None = None
    folder: Path | None = None
    read: dict[str, Any] = Field(default_factory=dict, description="Options of open_images.")
    rois: Path | None = None
    truth: Path | None = None
    center: Annotated[tuple[int, ...], OneOrMore] | None = None
    size: Annotated[tuple[int, ...], OneOrMore] | None = None
    diameter: float | None = None
    absent_centers: tuple[tuple[int, ...], ...] = ()
    slices: tuple[int, int] | None = None
    absent_slices: tuple[int, int] | None = None
    observers: Annotated[tuple[str, ...], OneOrMore] = ("cho-lg",)
    observer_options: dict[str, Any] = Field(default_factory=dict, alias="set")
    known_signal: bool = False
    remove_mean: bool = True
    images_per_scan: int | None = Field(default=None, ge=1)
    splits: int | Path | None = None
    reference: str | None = Field(default=None, description="By default FBP, else the first.")
    reference_dose: float | None = Field(default=None, description="By default its highest.")
    level: float = Field(default=0.95, gt=0, lt=1)
    seed: int | None = Field(default=None, ge=0, lt=2**64)

    @field_validator("read")
    @classmethod
    def _check_read(cls, read: dict[str, Any]) -> dict[str, Any]:
        ReadOptions(**read)
        return read

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if bool(self.manifest) == bool(self.folder):
            raise ValueError("give either manifest or folder")
        return self


def is_scan_study(source: object) -> bool:
    """Whether this names a folder, a manifest, or a TOML file with a [scans] table."""
    if not isinstance(source, str | Path):
        return False
    path = Path(source)
    if path.is_dir():
        return bool(_dose_folders(path))
    if path.suffix.lower() == ".toml":
        return path.is_file() and "scans" in read_toml(path)
    return path.suffix.lower() in _TABLES and path.is_file()


def load_scan_study(source: PathLike) -> ScanStudy:
    """Read a study's settings. ROIs that they leave open come from files beside the images."""
    path = Path(source).resolve()
    if path.suffix.lower() != ".toml":
        study = ScanStudy(folder=path) if path.is_dir() else ScanStudy(manifest=path)
    else:
        table = read_toml(path)
        settings = table.pop("scans", None)
        if not isinstance(settings, dict):
            raise InputError(f"{source} has no [scans] table; add one")
        settings = table | settings  # a title or a seed may stand above the table
        for key in _PATHS:
            if isinstance(settings.get(key), str):
                settings[key] = path.parent / Path(settings[key]).expanduser()
        with located(str(source)):
            study = ScanStudy(**settings)
    home = study.manifest.parent if study.manifest else study.folder
    if home is None or not home.is_dir():
        raise InputError(f"{home} is not a folder; check the path")
    if not (study.rois or study.center or study.truth) and (home / "rois.csv").is_file():
        study = study.replace(rois=home / "rois.csv")
    if not study.truth and (study.known_signal or not (study.rois or study.center)):
        homes = [home, *dict.fromkeys(each.parent for each in _dose_folders(home))]
        study = study.replace(truth=_ground_truth(homes))
    return study


def _ground_truth(folders: list[Path]) -> Path | None:
    """The first of the folders' ground truths, which must agree on where the inserts are."""
    paths = [p for f in folders for p in sorted(f.glob("ground_truth.*")) if "raw" not in p.suffix]
    places = [np.array([insert.center for insert in find_inserts(path)]) for path in paths]
    for path, centers in zip(paths, places, strict=True):
        if centers.shape != places[0].shape or np.abs(centers - places[0]).max() > 0.5:
            raise InputError(
                f"{paths[0]} and {path} differ in their inserts; one study has one set of ROIs, "
                "so make a study of each or give rois.csv"
            )
    return paths[0] if paths else None


@dataclass(frozen=True)
class Entry:
    """A file or a folder of images."""

    path: Path
    present: bool
    reconstruction: str
    dose: float
    scan: str = ""
    stratum: str = ""


def _dose_folders(folder: Path) -> list[Path]:
    """Those in the folder itself, or else in each reconstruction's."""
    for pattern in ("*", "*/*"):
        found = [p for p in folder.glob(pattern) if _DOSE_FOLDER.match(p.name) and p.is_dir()]
        if found:
            return sorted(found)
    return []


def _entries_of_folder(folder: Path) -> Iterable[Entry]:
    if not (doses := _dose_folders(folder)):
        raise InputError(f"{folder} has no folders RECONSTRUCTION/dose_NNN; use a manifest")
    seen: dict[tuple[Path, float], Path] = {}
    for each in doses:
        if not (named := _DOSE_FOLDER.fullmatch(each.name)):
            raise InputError(f"{each} has more than a dose in its name; write it as dose_025")
        dose = float(named[1])
        if (first := seen.setdefault((each.parent, dose), each)) != each:
            raise InputError(f"{first} and {each} name one dose; merge them")
        if not (each / "signal_present").is_dir():
            raise InputError(f"{each} has no folder signal_present; add it, or move this dose away")
        for label in LABELS:
            if (stack := each / f"signal_{label}").is_dir():
                header = stack / f"signal_{label}.mhd"
                path = header if header.is_file() else stack
                yield Entry(path, label == "present", each.parent.name, dose)


def _entries_of_manifest(path: Path) -> Iterable[Entry]:
    table = read_table(
        path,
        # Were the last two optional, a header spelled another way would pool unlike images.
        {
            "path": ["path", "file"],
            "truth": ["truth"],
            "reconstruction": ["reconstruction", "recon"],
            "dose": ["dose", "dose_level", "dose (mGy)", "dose (%)", "CTDIvol"],
        },
        {"scan": SCAN_HEADERS, "stratum": ["stratum"]},
    )
    names, doses = table.text("reconstruction"), table.numbers("dose").tolist()
    scans, strata = (
        table.labels(name) if name in table else [""] * len(table) for name in ("scan", "stratum")
    )
    seen: dict[Path, int] = {}
    spellings: dict[str, str] = {}
    for index, (cell, present) in enumerate(
        zip(table.text("path"), truth_column(table), strict=True)
    ):
        file = (path.parent / Path(cell.replace("\\", "/")).expanduser()).resolve()
        if not file.exists():
            raise table.error(index, f"{file} does not exist; paths start at the manifest's folder")
        if (first := seen.setdefault(file, index)) != index:
            raise table.error(index, f"{cell} is in row {table.rows[first]} too; list it once")
        name = spellings.setdefault(" ".join(names[index].casefold().split()), names[index])
        yield Entry(file, present, name, doses[index], scans[index], strata[index])


@dataclass(frozen=True)
class Condition:
    """The images of one reconstruction at one dose."""

    reconstruction: str
    dose: float
    entries: list[Entry]

    @property
    def name(self) -> str:
        return f"{self.reconstruction} at dose {self.dose:g}"

    @property
    def names_scans(self) -> bool:
        return bool(self.entries[0].scan)

    def open(self, read: dict[str, Any]) -> tuple[ImageSet | None, ImageSet, Pair | None]:
        """The absent images if there are any, the present ones, and their strata if given."""
        sets = [_open(entry.path, read) for entry in self.entries]
        for entry, images in zip(self.entries, sets, strict=True):
            if images.image_shape != sets[0].image_shape:
                raise InputError(
                    f"{entry.path} holds images of {format_shape(images.image_shape)}, and "
                    f"{self.entries[0].path} of {format_shape(sets[0].image_shape)}; match them"
                )
        absent, present = (self._one_class(sets, label) for label in (False, True))
        if present is None:
            raise InputError("there are no signal-present images; add them")
        strata = ((absent or present)[1], present[1]) if self.entries[0].stratum else None
        return absent and absent[0], present[0], strata

    def _one_class(self, sets: list[ImageSet], present: bool) -> tuple[ImageSet, Array] | None:
        rows = [row for row, entry in enumerate(self.entries) if entry.present == present]
        if not rows:
            return None
        counts = [len(sets[row]) for row in rows]
        images = joined(counts, sets[0].image_shape, lambda index: sets[rows[index]])
        if self.names_scans:
            images.groups = np.repeat([self.entries[row].scan for row in rows], counts)
        elif LEAST_SCANS <= len(rows) < len(images) or any(
            sets[row].groups is not None for row in rows
        ):
            images.groups = np.concatenate([_groups(sets[row], row) for row in rows])
        return images, np.repeat([self.entries[row].stratum for row in rows], counts)


def _open(path: Path, read: dict[str, Any]) -> ImageSet:
    try:
        return open_images(path, **read)
    except InputError as error:
        if " --" not in str(error):
            raise
        raise InputError(f"{error} (for a study, under read in its TOML file)") from None


def _groups(images: ImageSet, row: int) -> Array:
    """The scans that the files tell, or else the row as one scan, as a folder's stacks are."""
    return np.full(len(images), f"row {row}") if images.groups is None else images.groups


def conditions_of(study: ScanStudy) -> list[Condition]:
    """The study's conditions by rising dose, those of the reference reconstruction first."""
    grouped: dict[tuple[str, float], list[Entry]] = {}
    entries = (
        _entries_of_manifest(study.manifest)
        if study.manifest
        else _entries_of_folder(study.folder or Path())
    )
    for entry in entries:
        if entry.dose <= 0:
            raise InputError(f"the dose of {entry.path} is {entry.dose:g}; give one above 0")
        grouped.setdefault((entry.reconstruction, entry.dose), []).append(entry)
    names = list(dict.fromkeys(name for name, _ in grouped))
    if study.reference and study.reference not in names:
        raise unknown_name("reference reconstruction", study.reference, names)
    first = study.reference or next((name for name in names if name.casefold() == "fbp"), names[0])
    order = sorted(grouped, key=lambda key: (key[0] != first, names.index(key[0]), key[1]))
    return [Condition(name, dose, grouped[name, dose]) for name, dose in order]

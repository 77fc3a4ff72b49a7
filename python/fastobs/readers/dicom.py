"""Sort DICOM files into scans."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fastobs.arrays import format_shape
from fastobs.errors import InputError
from fastobs.progress import track
from fastobs.readers.itk import read_header, stored_image
from fastobs.readers.stored import Stored

# The storage classes of DICOMDIR, then of spectra, waveforms, presentation states, raw data and
# segmentations, structured reports (such as dose reports), documents and radiotherapy objects.
_NOT_IMAGES = re.compile(
    rb"1\.2\.840\.10008\.(1\.3\.10|5\.1\.4\.1\.1\.(4\.2|9|11|66|88|104|481\.[2-9])(?!\d))"
)
# What repeat scans have in common.
_PROTOCOL = {
    "modality": "0008|0060",
    "pixel size": "0028|0030",
    "thickness": "0018|0050",
    "kernel": "0018|1210",
    "kVp": "0018|0060",
    "repetition time": "0018|0080",
    "echo time": "0018|0081",
}
_DOSE = {"mA": "0018|1151", "mAs": "0018|1152"}
_DOSE_RATIO = 1.1  # tube-current modulation makes repeats differ a little
_OTHERS = {
    "series": "0020|000e",
    "number": "0020|0011",
    "description": "0008|103e",
    "image": "0008|0018",
    "acquisition": "0020|0012",
    "date": "0008|0022",
    "time": "0008|0032",
    "instance": "0020|0013",
}


@dataclass(frozen=True)
class _Slice:
    stored: Stored
    tags: dict[str, str]
    position: float  # along the normal of its plane
    orientation: tuple[float, ...]

    def number(self, tag: str) -> float:
        numbers = _numbers(self.tags[tag])
        return numbers[0] if numbers else 0.0


def _numbers(text: str) -> list[float]:
    try:
        return [round(float(part), 4) for part in text.split("\\")]
    except ValueError:
        return []


def _read_slice(path: Path) -> _Slice:
    header = read_header(path)
    tags = {
        name: header.GetMetaData(tag).strip("\0 ") if header.HasMetaDataKey(tag) else ""
        for name, tag in (_PROTOCOL | _DOSE | _OTHERS).items()
    }
    direction = np.reshape(header.GetDirection(), (3, 3))
    position = round(float(direction[:, 2] @ header.GetOrigin()), 3)
    orientation = tuple(direction.round(2).ravel().tolist())
    return _Slice(stored_image(path.absolute(), header, keep=False), tags, position, orientation)


def _protocol(piece: _Slice) -> dict[str, Any]:
    values = {name: tuple(_numbers(piece.tags[name])) or piece.tags[name] for name in _PROTOCOL}
    size = format_shape(piece.stored.shape[-2:])
    return {"size": size, "orientation": piece.orientation, **values}


def _are_repeats(descriptions: list[str]) -> bool:
    """Whether they are the same but for a counter, as "repeat 1" and "repeat 2" are."""
    if len({re.sub(r"\d+", "#", text) for text in descriptions}) > 1:
        return False
    columns = zip(
        *([int(n) for n in re.findall(r"\d+", text)] for text in descriptions), strict=True
    )
    return all(max(column) - min(column) == len(set(column)) - 1 for column in columns)


def _of_one_acquisition(series: list[list[_Slice]]) -> bool:
    """Whether two were acquired at one time and named apart, as "iDose 3" and "iDose 4" are."""
    names: dict[tuple[str, str], str] = {}
    return any(
        names.setdefault((tags["date"], tags["time"]), tags["description"]) != tags["description"]
        for tags in (pieces[0].tags for pieces in series)
        if tags["time"].strip("0.")  # anonymizers leave zeros
    )


def _refuse_unlike(folder: Path, series: list[list[_Slice]], *, picked: bool) -> None:
    """Series that the user has `picked` may be described in any way."""
    protocols = [[_protocol(piece) for piece in pieces] for pieces in series]
    shown = {
        name: [" and ".join(sorted({str(p[name]) for p in own})) for own in protocols]
        for name in protocols[0][0]
        if len({p[name] for own in protocols for p in own}) > 1
    }
    for name in _DOSE:
        doses = [float(np.mean([piece.number(name) for piece in pieces])) for pieces in series]
        if max(doses) > _DOSE_RATIO * min(doses):
            shown[name] = [f"{dose:.4g}" for dose in doses]
    descriptions = [pieces[0].tags["description"] for pieces in series]
    if not shown and (picked or (_are_repeats(descriptions) and not _of_one_acquisition(series))):
        return
    listed = [
        f"series {pieces[0].tags['number'] or '?'} {descriptions[i]!r} ("
        + ", ".join([f"{len(pieces)} files", *(f"{k} {v[i]}" for k, v in shown.items())])
        + ")"
        for i, pieces in enumerate(series[:12])
    ]
    raise InputError(
        f"{folder} holds unlike DICOM series: {'; '.join(listed)}; pick with --series, "
        "or give each kind its own folder"
    )


def _scans_of(pieces: list[_Slice]) -> list[list[_Slice]]:
    """A series in order of position. One that passes the same places again is several scans."""
    scans = defaultdict(list)
    repeats = len({piece.position for piece in pieces}) < len(pieces)
    for piece in sorted(pieces, key=lambda p: (p.position, p.number("instance"))):
        scans[piece.number("acquisition") if repeats else 0].append(piece)
    return [scans[number] for number in sorted(scans)]


def dicom_scans(
    folder: Path, paths: list[Path], wanted: tuple[int, ...] | None
) -> dict[str, list[Stored]]:
    """Each scan's files in order, by a label that is the same wherever the scan is opened."""
    by_series: dict[str, list[_Slice]] = defaultdict(list)
    images: dict[tuple[str, str, float], Path] = {}
    with track("Reading DICOM headers", len(paths)) as advance:
        for path in paths:
            advance(1)
            with path.open("rb") as file:
                if _NOT_IMAGES.search(file.read(256)):
                    continue
            piece = _read_slice(path)
            name = piece.tags["series"], piece.tags["image"], piece.position
            if piece.tags["image"] and images.setdefault(name, path) != path:
                raise InputError(f"{images[name]} and {path} are the same image; remove one")
            by_series[piece.tags["series"] or str(path.parent.resolve())].append(piece)
    numbers = {uid: int(pieces[0].number("number")) for uid, pieces in by_series.items()}
    if not numbers or (missing := set(wanted or ()) - set(numbers.values())):
        asked = (
            f"series {min(missing)}; it has {sorted(set(numbers.values()))}"
            if numbers
            else "images"
        )
        raise InputError(f"{folder} holds no DICOM {asked}")
    chosen = sorted(
        (uid for uid in numbers if not wanted or numbers[uid] in wanted), key=numbers.__getitem__
    )
    _refuse_unlike(folder, [by_series[uid] for uid in chosen], picked=bool(wanted))
    return {
        f"{uid}/{index}": [piece.stored for piece in scan]
        for uid in chosen
        for index, scan in enumerate(_scans_of(by_series[uid]))
    }

"""The options that say which images a command reads."""

import functools
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import fastobs as fo
from fastobs_cli.options import INPUT, Command, WholeNumbers

if TYPE_CHECKING:
    Pair = tuple[fo.ImageSet, fo.ImageSet]


@dataclass(frozen=True)
class Reader:
    """What the user has said about the image files."""

    axis: Any
    key: str | None
    shape: tuple[int, ...] | None
    dtype: str | None
    series: tuple[int, ...] | None
    absent_series: tuple[int, ...] | None
    volumes: bool

    def open(self, path: Path, label: int) -> "fo.ImageSet":
        """Open the images of class 0 (absent) or 1 (present)."""
        given = {**vars(self), "key": self.key and self.key.split(",")[-label]}
        if (absent_series := given.pop("absent_series")) and label == 0:
            given["series"] = absent_series
        return fo.open_images(path, **given)

    @property
    def tells_classes_apart(self) -> bool:
        """Whether one file or folder can give both classes."""
        return "," in (self.key or "") or self.absent_series is not None


def _take(bundle: type[Any], arguments: dict[str, Any]) -> Any:
    """Move a dataclass's fields out of a command's arguments, into one of that class."""
    return bundle(**{field.name: arguments.pop(field.name) for field in fields(bundle)})


def reader_options(command: Command) -> Command:
    """Give a command the options that describe image files, as one argument `reader`."""

    @click.option(
        "--axis", type=click.Choice(["first", "last"]), help="Which axis counts the images."
    )
    @click.option(
        "--key", metavar="NAME[,NAME]", help="The array in a file; or absent's, present's."
    )
    @click.option("--shape", type=WholeNumbers(), help="Raw files: one image's rows,columns.")
    @click.option(
        "--dtype", metavar="TYPE", help="Raw files: int16, float32, '>i2' (big-endian), ..."
    )
    @click.option("--series", type=WholeNumbers(), help="DICOM: the series to take, by number.")
    @click.option(
        "--absent-series", type=WholeNumbers(), help="Those of --absent. [default: as --series]"
    )
    @click.option(
        "--volumes", is_flag=True, help="Each 3-D file or series in a folder is one volume."
    )
    @functools.wraps(command)
    def gathered(**arguments: Any) -> None:
        reader = _take(Reader, arguments)
        command(reader=reader, **arguments)

    return gathered


@dataclass(frozen=True)
class ImageSource:
    data: Path | None
    absent: Path | None
    present: Path | None
    center: tuple[int, ...] | None
    size: tuple[int, ...] | None
    scans: int | None
    reader: Reader

    def open(self) -> "Pair":
        if self.data and not (self.absent or self.present):
            return self.open_dataset(self.data)
        if self.absent and self.present and not self.data:
            return self._cropped(
                (self.reader.open(self.absent, 0), self.reader.open(self.present, 1))
            )
        raise click.UsageError("Give either a data set or both --absent and --present.")

    def open_dataset(self, path: Path) -> "Pair":
        return self._cropped(fo.load_dataset(path, axis=self.reader.axis))

    def _cropped(self, pair: "Pair") -> "Pair":
        if self.scans is not None:
            from fastobs.images.groups import consecutive_groups

            pair[0].groups, pair[1].groups = consecutive_groups(*pair, self.scans)
        return fo.crop(pair[0], self.center, self.size), fo.crop(pair[1], self.center, self.size)


def reads_images(command: Command) -> Command:
    """Give a command DATA or --absent and --present, and an ROI, as one argument `source`."""

    @click.argument("data", type=INPUT, required=False)
    @click.option("--absent", type=INPUT, help="Signal-absent images, in place of DATA.")
    @click.option("--present", type=INPUT, help="Signal-present images.")
    @click.option("--center", type=WholeNumbers(), help="The ROI's [slice,]row,column, from 0.")
    @click.option("--size", type=WholeNumbers(), help="The ROI's side, or one for each axis.")
    @click.option(
        "--scans",
        type=int,
        metavar="N",
        help="Images per scan. [default: what the files tell, else 1]",
    )
    @reader_options
    @functools.wraps(command)
    def gathered(**arguments: Any) -> None:
        source = _take(ImageSource, arguments)
        command(source=source, **arguments)

    return gathered

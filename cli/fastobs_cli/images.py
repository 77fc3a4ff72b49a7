"""The options that say which images a command reads."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import fastobs as fo
from fastobs_cli.options import INPUT, Command, WholeNumbers

if TYPE_CHECKING:
    Pair = tuple[fo.ImageSet, fo.ImageSet]


@dataclass(frozen=True)
class ImageSource:
    data: Path | None
    absent: Path | None
    present: Path | None
    center: tuple[int, ...] | None
    size: tuple[int, ...] | None

    def open(self) -> "Pair":
        if self.data and not (self.absent or self.present):
            return self.open_dataset(self.data)
        if self.absent and self.present and not self.data:
            return self._cropped((fo.open_images(self.absent), fo.open_images(self.present)))
        raise click.UsageError("Give either a data set or both --absent and --present.")

    def open_dataset(self, path: Path) -> "Pair":
        return self._cropped(fo.load_dataset(path))

    def _cropped(self, pair: "Pair") -> "Pair":
        return fo.crop(pair[0], self.center, self.size), fo.crop(pair[1], self.center, self.size)


def reads_images(command: Command) -> Command:
    """Give a command DATA or --absent and --present, and an ROI, as one argument `source`."""

    @click.argument("data", type=INPUT, required=False)
    @click.option("--absent", type=INPUT, help="Signal-absent images, in place of DATA.")
    @click.option("--present", type=INPUT, help="Signal-present images.")
    @click.option("--center", type=WholeNumbers(), help="The ROI's [slice,]row,column, from 0.")
    @click.option("--size", type=WholeNumbers(), help="The ROI's side, or one for each axis.")
    @functools.wraps(command)
    def gathered(**arguments: Any) -> None:
        source = ImageSource(**{name: arguments.pop(name) for name in ImageSource.__annotations__})
        command(source=source, **arguments)

    return gathered

"""Files of one observer's scores."""

import itertools
from pathlib import Path

from numpy.typing import ArrayLike

from fastobs.errors import InputError
from fastobs.files import PathLike, atomic_write
from fastobs.roc.inputs import as_scores
from fastobs.tables import write_table


def write_scores(
    path: PathLike, absent: ArrayLike, present: ArrayLike, *, force: bool = False
) -> None:
    """Write scores in the format that the suffix names: .csv, .tsv or .lroc (LABROC)."""
    absent, present = as_scores(absent, present, least=1)
    suffix = Path(path).suffix.lower()
    if suffix in (".csv", ".tsv"):
        truth = [0] * absent.size + [1] * present.size
        rows = zip(truth, itertools.chain(absent.tolist(), present.tolist()), strict=True)
        write_table(path, ["truth", "score"], rows, force=force)
    elif suffix in (".lroc", ".labroc", ".txt"):
        lines = ["fastobs scores", "Large", *absent.tolist(), "*", *present.tolist(), "*"]
        with atomic_write(path, force=force) as partial:
            partial.write_text("".join(f"{line}\n" for line in lines))
    else:
        raise InputError(f"{path} names no score format; end it in .csv, .tsv or .lroc")

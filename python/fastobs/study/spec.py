"""The study file: experiments, each a grid of tasks, observers, training sizes and repeats."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, StrictInt, model_validator

from fastobs.compute.draws import as_seed
from fastobs.errors import InputError, located, unknown_name
from fastobs.files import PathLike, atomic_write, read_toml
from fastobs.settings import Settings

PRESETS = Path(__file__).with_name("presets")
MOST_PAIRS = 10**8

StudySource = PathLike | Mapping[str, Any]


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _axes(table: Any, prefix: str = "") -> Any:
    """Lists of values by dotted name; TOML reads an unquoted `noise.sd` as nested tables."""
    if not isinstance(table, Mapping):
        return table
    axes: dict[str, list[Any]] = {}
    for name, values in table.items():
        if not prefix and name in Experiment.model_fields:  # TOML puts it in the last [table]
            raise ValueError(f"{name} is a key of the study; move it out of this table, above it")
        if isinstance(values, Mapping):
            axes |= _axes(values, f"{prefix}{name}.")
        elif isinstance(values, list | tuple) and values:
            axes[prefix + name] = list(values)
        else:
            raise ValueError(f"{prefix}{name}: expected a list of values, got {values!r:.60}")
    return axes


Listed = BeforeValidator(_listed)
Axes = Annotated[dict[str, list[Any]], BeforeValidator(_axes)]
Pairs = Annotated[StrictInt, Field(ge=2, le=MOST_PAIRS)]
PairsOrZero = Annotated[StrictInt, Field(ge=0, le=MOST_PAIRS)]
Repeats = Annotated[StrictInt, Field(ge=1, le=10_000)]
Picture = Literal["samples", "parts", "auc", "efficiency", "roc", "channels", "reconstructions"]


class Entry(Settings):
    """One item of `observers`. Its sizes and repeats replace the experiment's."""

    name: Annotated[list[str], Listed] = Field(min_length=1)
    label: str | None = None
    train_pairs: Annotated[list[Pairs], Listed] | None = Field(default=None, min_length=1)
    validation_pairs: PairsOrZero | None = None
    repeats: Repeats | None = None
    grid: Axes = {}  # noqa: RUF012  (pydantic copies defaults)
    fixed: dict[str, Any]  # every other key: the observer's options, and how it is trained


def _named(item: Any) -> Any:
    return item if isinstance(item, Mapping) else {"name": item}


def _as_entry(item: Any) -> Any:
    item = _named(item)
    own = Entry.model_fields.keys() - {"fixed"}
    fixed = {key: value for key, value in item.items() if key not in own}
    for part in ("channels", "observer"):  # TOML reads `channels.epochs` as a table
        if isinstance(fixed.get(part), Mapping):
            fixed |= {f"{part}.{key}": value for key, value in fixed.pop(part).items()}
    return Entry(**{key: item[key] for key in own & item.keys()}, fixed=fixed)


class Experiment(Settings):
    """One grid, and how the report shows it. docs/studies.md explains each key."""

    title: str = ""
    text: str = ""
    tasks: Annotated[list[Any], Listed] = Field(min_length=1)
    sweep: Axes = Field(default_factory=dict)
    linked: Axes = Field(default_factory=dict)
    observers: Annotated[list[Annotated[Entry, BeforeValidator(_as_entry)]], Listed] = Field(
        default_factory=list
    )
    train_pairs: Annotated[list[Pairs], Listed] = Field(default_factory=list)
    validation_pairs: PairsOrZero = 0
    test_pairs: PairsOrZero = 5000
    repeats: Repeats = 3
    fit: Literal["binormal", "proper", "none"] = "binormal"
    baseline: str | None = None
    x: str | None = None
    show: Annotated[list[Picture], Listed] = Field(default=["samples", "auc", "roc", "channels"])
    views: Annotated[list[Annotated[dict[str, Any], BeforeValidator(_named)]], Listed] = Field(
        default_factory=list
    )
    references: dict[str, Annotated[float, Field(ge=0, le=1)]] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check_axes(self) -> Self:
        if len({len(values) for values in self.linked.values()}) > 1:
            lengths = ", ".join(f"{name} has {len(v)}" for name, v in self.linked.items())
            raise ValueError(f"linked: the lists move together, so need one length; {lengths}")
        if both := self.sweep.keys() & self.linked.keys():
            raise ValueError(f"{min(both)} is in both sweep and linked; keep it in one")
        return self


@dataclass(frozen=True)
class Study:
    title: str
    description: str
    seed: int | None
    experiments: list[Experiment]
    settings: dict[str, Any]  # as the user wrote them
    folder: Path  # relative paths start here


def experiment_name(number: int, count: int) -> str:
    """What a message calls an experiment, counted from 0; nothing if it is the only one."""
    return f"experiment {number + 1}" if count > 1 else ""


def study_names() -> list[str]:
    """The built-in studies."""
    return sorted(path.stem for path in PRESETS.glob("*.toml"))


def study_descriptions() -> dict[str, str]:
    """One line about each built-in study."""
    return {name: read_toml(study_path(name))["description"] for name in study_names()}


def study_path(source: PathLike) -> Path:
    """The file of a built-in study, else the given path."""
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"expected a study's name, file or settings, got {source!r:.60}")
    if (name := os.fspath(source)) in study_names():
        return PRESETS / f"{name}.toml"
    if Path(name).is_dir():
        raise InputError(
            f"{name} is a folder, not a study file; give a TOML file, or to `fastobs study run` "
            "a folder of scans in dose_NNN folders"
        )
    if not Path(name).suffix and not Path(name).is_file():
        raise unknown_name("study", name, study_names())
    return Path(name)


def load_study(source: StudySource) -> Study:
    """Read and check a built-in study, a TOML file, or the same keys as a dictionary."""
    if isinstance(source, Mapping):
        settings, name, folder = dict(source), "Study", Path.cwd()
    else:
        path = study_path(source)
        settings, name, folder = read_toml(path), path.stem, path.resolve().parent
    shared = dict(settings)
    title, description = (str(shared.pop(key, "")) for key in ("title", "description"))
    seed, tables = shared.pop("seed", None), _listed(shared.pop("experiment", {}))
    if not tables or not all(isinstance(table, Mapping) for table in tables):
        raise InputError("experiment: expected tables; start each with [[experiment]]")
    if unknown := shared.keys() - Experiment.model_fields.keys():
        known = [*Experiment.model_fields, "description", "seed", "experiment"]
        raise unknown_name("key", min(map(str, unknown)), known)
    experiments = []
    for number, table in enumerate(tables):
        with located(experiment_name(number, len(tables))):
            experiments.append(Experiment(**{**shared, **table}))
    seed = None if seed is None else as_seed(seed)
    return Study(title or name, description, seed, experiments, settings, folder)


def init_study(path: PathLike, preset: str | None = None, *, force: bool = False) -> None:
    """Write a commented study file to start from, or a copy of a built-in study."""
    if preset is not None and preset not in study_names():
        raise unknown_name("study", preset, study_names())
    original = study_path(preset) if preset else Path(__file__).with_name("starter.toml")
    with atomic_write(path, force=force) as partial:
        partial.write_bytes(original.read_bytes())

"""A cell: one method, trained once on one number of images, and tested."""

import dataclasses
import math
import time
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastobs import roc
from fastobs.arrays import Array
from fastobs.channels.base import MOST_OPEN_CHANNELS
from fastobs.compute import serial_blas
from fastobs.compute.draws import GENERATOR_VERSION
from fastobs.compute.solve import small_inverse
from fastobs.errors import InputError
from fastobs.evaluation import efficiency, evaluate
from fastobs.moments.scatter import project
from fastobs.moments.training import Training
from fastobs.observers.base import Observer
from fastobs.settings import digest_of
from fastobs.study.methods import Method, known_signal
from fastobs.study.sources import Pair, Source, derived_seed
from fastobs.study.workbench import Spare, Workbench
from fastobs.tasks.base import Task
from fastobs.tasks.exact import NoClosedForm
from fastobs.version import __version__

# What a cell gives: numbers, the observer's details, scores and pictures; or an "error".
Outcome = dict[str, Any]

_FORM_A_MATRIX = ("ho", "ho-cmd", "cqo")
# A view with more has to build a huge matrix to show its first channels.
_MOST_CHANNELS_FORMED = 1024


@dataclass(frozen=True)
class Cell:
    """All that decides one result. It holds recipes and paths, and no images."""

    source: Source
    method: Method
    train_pairs: int
    validation_pairs: int  # set aside for the experiment, whether this method uses them or not
    uses_validation: bool
    test_pairs: int
    seed: int  # of the repeat, which all its tasks and methods share
    fit: str
    keep_pictures: bool

    @cached_property
    def key(self) -> str:
        plain = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        plain |= {"source": self.source.digest, "method": self.method.digest}
        del plain["keep_pictures"]  # which changes no number
        return digest_of([plain, __version__, GENERATOR_VERSION])[:24]

    @property
    def images_key(self) -> tuple[str, int, int, int]:
        """Cells with the same key share their images."""
        return self.source.digest, self.seed, self.test_pairs, self.validation_pairs

    @property
    def pool_pairs(self) -> int:
        """The training pairs that it reads."""
        return max(self.train_pairs, self.method.signal_pairs)

    @property
    def total_pairs(self) -> int:
        """Every pair that has a say in the trained observer."""
        return self.pool_pairs + self.uses_validation * self.validation_pairs

    @property
    def memory(self) -> int:
        """Bytes for its images, channels and covariance; a network's own needs come on top."""
        pixels, name = math.prod(self.source.shape), self.method.name
        last = name.rpartition("+")[2]
        clean_pairs = self.train_pairs * (name == "ho-cmd")
        images = 8 * pixels * (self.total_pairs + self.test_pairs + clean_pairs)
        outputs = int(self.method.options.get("n_channels") or ("+" in name) * pixels)
        side = min(outputs or pixels, 2 * self.train_pairs) * (last in _FORM_A_MATRIX)
        return int(images + 16 * outputs * pixels + 13 * side**2)


def _training_for(cell: Cell, bench: Workbench) -> Training:
    method = cell.method
    known = known_signal(method.protocol.signal, bench.source)
    signal = None if known is None else known.ravel()
    if method.signal_pairs:
        signal = bench.training(method.signal_pairs).difference
    return dataclasses.replace(
        bench.training(cell.train_pairs),
        seed=derived_seed(cell.seed, "start", method.protocol.start),
        signal=signal,
        validation=bench.validation if cell.uses_validation else None,
    )


def _exact_values(observer: Observer, task: Task | None) -> Outcome:
    """What needs no test images. A template's AUC is that of normal scores with its exact SNR."""
    if task is None:
        return {}
    if (auc := getattr(observer, "exact_auc", None)) is not None:
        knows = {value for value in observer.options().values() if isinstance(value, Task)}
        return {"exact_auc": auc} if knows == {task} else {}
    try:
        share = efficiency(observer, task)
    except NoClosedForm:
        return {}
    snr = math.copysign(math.sqrt(abs(share) * task.moments().snr2), share)
    return {"efficiency": share, "exact_snr": snr, "exact_auc": roc.auc_from_snr(snr)}


def _measure(cell: Cell, observer: Observer, bench: Workbench) -> Outcome:
    values = _exact_values(observer, bench.source.task)
    if not cell.test_pairs:
        if not values:
            raise InputError(f"{observer.name} has no exact AUC here; give test_pairs a number")
        return {"auc": values["exact_auc"], "snr": values.get("exact_snr"), **values}
    result = evaluate(observer, *bench.test, fit=None if cell.fit == "none" else cell.fit)
    values |= {name: getattr(result, name) for name in ("auc", "se", "ci", "snr")}
    values |= {"absent_scores": result.absent_scores, "present_scores": result.present_scores}
    if result.fit:
        values |= {"fitted_auc": result.fit.auc, "fitted_se": result.fit.se}
    return values


def _pictures(observer: Any) -> Outcome:
    pictures: Outcome = {"has_pictures": True}
    if (template := getattr(observer, "template", None)) is not None:
        pictures["template"] = template.astype(np.float32)
    is_small = observer.details.get("n_channels", 0) <= _MOST_CHANNELS_FORMED
    if is_small and (channels := getattr(observer, "channels", None)) is not None:
        pictures["channels"] = channels[:MOST_OPEN_CHANNELS].astype(np.float32)
    return pictures


def _aucs_without_each(channels: Array, training: Training, test: Pair) -> list[float]:
    """The test AUC of the CHO on all the channels but one, for each in turn."""
    rows = channels.reshape(len(channels), -1)
    moments = training.channel_moments(rows)
    if training.validation:
        moments = moments.merged(training.validation.channel_moments(rows))
    difference = moments.difference if training.signal is None else rows @ training.signal
    absent, present = (project(images, rows) for images in test)
    aucs = []
    for kept in ~np.eye(len(rows), dtype=bool) if len(rows) > 1 else ():
        weights = small_inverse(moments.covariance[kept][:, kept]).solve(difference[kept])
        aucs.append(roc.auc(absent[:, kept] @ weights, present[:, kept] @ weights).auc)
    return aucs


def _compute(cell: Cell, bench: Workbench) -> Outcome:
    observer: Any = cell.method.observer(bench.source, cell.seed)
    training = _training_for(cell, bench) if cell.train_pairs else None
    if training:
        observer.fit_training(training)
    outcome = {**_measure(cell, observer, bench), "details": observer.details}
    if cell.keep_pictures:
        outcome |= _pictures(observer)
    if cell.method.protocol.drop_channels and training and cell.test_pairs:
        with serial_blas():
            outcome["aucs_without"] = _aucs_without_each(observer.channels, training, bench.test)
    return outcome


def failure(error: BaseException) -> Outcome:
    text = " ".join(str(error).split())
    return {"error": text if type(error).__module__.startswith("fastobs.") else repr(error)}


class Worker:
    """Runs cells one after another, and keeps the last one's images for the next."""

    def __init__(self) -> None:
        self._bench: Workbench | None = None
        self._key: object = None
        self._spare: Spare = {}

    def run(self, cell: Cell) -> Outcome:
        started = time.perf_counter()
        try:
            if self._bench is None or self._key != cell.images_key:
                self._bench = Workbench(
                    cell.source, cell.seed, cell.validation_pairs, cell.test_pairs, self._spare
                )
                self._key = cell.images_key
            return {**_compute(cell, self._bench), "seconds": time.perf_counter() - started}
        except Exception as error:  # an observer from another package may raise anything
            return failure(error)

"""Run the cells that a folder lacks, and save each as it ends."""

from collections.abc import Generator
from contextlib import closing
from typing import Any

import numpy as np

from fastobs.compute import active_backend, instruction_set, thread_count
from fastobs.compute.draws import GENERATOR_VERSION
from fastobs.errors import InputError
from fastobs.progress import track
from fastobs.study.cells import Cell, Outcome, Worker, failure
from fastobs.study.cluster import Scheduler, run_on_cluster
from fastobs.study.folder import StudyFolder
from fastobs.study.plan import Plan, plan_study
from fastobs.study.results import StudyResult
from fastobs.study.sources import Split, derived_seed
from fastobs.study.spec import StudySource, load_study


def plan_for(source: StudySource, folder: StudyFolder | None, seed: int | None = None) -> Plan:
    """Plan a study. With no seed given, one that was drawn for this folder is taken up again."""
    study = load_study(source)
    if seed is None and study.seed is None and folder:
        seed = folder.record.get("seed")
    return plan_study(study, seed=seed)


def _record(plan: Plan) -> dict[str, Any]:
    repeats = max(len(point.cells) for grid in plan.grids for point in grid.points)
    seeds = [derived_seed(plan.seed, "repeat", repeat) for repeat in range(repeats)]
    return {
        "seed": plan.seed,
        "settings": plan.study.settings,
        "tasks": [
            {setting.name: setting.source.recipe() for setting in grid.settings}
            for grid in plan.grids
        ],
        "repeat_seeds": [
            {"split": seed, **{role: derived_seed(seed, role) for role in Split._fields}}
            for seed in seeds
        ],
        "generator_version": GENERATOR_VERSION,
        "device": active_backend().name,
        "threads": thread_count(),
        "instruction_set": instruction_set(),
    }


def _run_here(cells: list[Cell]) -> Generator[tuple[Cell, Outcome]]:
    worker = Worker()
    for cell in cells:
        yield cell, worker.run(cell)


def _without_arrays(outcome: Outcome) -> Outcome:
    return {name: value for name, value in outcome.items() if not isinstance(value, np.ndarray)}


def run_cells(
    plan: Plan, folder: StudyFolder, scheduler: Scheduler | None, worker_threads: int | None
) -> StudyResult:
    """Only this process writes to the folder. A failed cell is not saved, so it is tried again."""
    folder.claim(plan.identity, _record(plan))
    cells = plan.cells
    outcomes = {
        cell.key: _without_arrays(saved)
        for cell in cells
        if (saved := folder.load(cell.key)) and ("has_pictures" in saved or not cell.keep_pictures)
    }
    missing, reused = [cell for cell in cells if cell.key not in outcomes], len(outcomes)
    running = (
        run_on_cluster(missing, scheduler, worker_threads)
        if scheduler is not None and missing
        else _run_here(missing)
    )
    with track("Cells", len(cells)) as advance, closing(running):
        advance(reused)
        for cell, outcome in running:
            if "error" not in outcome:
                try:
                    folder.save(cell.key, outcome)
                except InputError as error:  # an outside observer's details are not plain data
                    outcome = failure(error)
            outcomes[cell.key] = _without_arrays(outcome)
            advance(1)
    computed = sum("error" not in outcomes[cell.key] for cell in missing)
    return StudyResult(plan, folder, outcomes, computed, reused)

"""Time a job beside its baselines, in one run, on the same threads, with equal results."""

import gc
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Timed = Callable[[], Any]


@dataclass(frozen=True)
class Baseline:
    name: str
    run: Timed
    # A slow baseline runs on a part of the job, and its time is multiplied by this.
    scale: float = 1.0


@dataclass(frozen=True)
class Row:
    job: str
    seconds: float
    strong: tuple[str, float] | None = None
    plain: tuple[str, float] | None = None
    target: float | None = None  # the wanted ratio to the strong baseline
    note: str = ""


def best_time(run: Timed, budget: float = 1.5) -> tuple[float, Any]:
    """The shortest of as many runs as fit the budget, at least two if they are short."""
    times: list[float] = []
    time.sleep(0.15)  # lets the last job's BLAS and OpenMP threads stop spinning
    gc.collect()
    while sum(times) < (budget if len(times) > 1 else 2 * budget) and len(times) < 30:
        result = None
        start = time.perf_counter()
        result = run()
        times.append(time.perf_counter() - start)
    return min(times), result


def compare(
    job: str,
    ours: Timed,
    *,
    strong: Baseline | None = None,
    plain: Baseline | None = None,
    target: float | None = None,
    check: Callable[[Any, Any], str] | None = None,
    work: tuple[float, str] | None = None,
    budget: float = 1.5,
) -> Row:
    """Time all three.

    `check` takes our result and the first baseline's, raises if they differ, and returns a note.
    `work` is an amount and its unit, such as (0.3, "GB"), to be shown as a rate.
    """
    seconds, result = best_time(ours, budget)
    notes = [f"{work[0] / seconds:,.4g} {work[1]}/s"] if work else []
    timings: list[tuple[str, float] | None] = []
    for baseline in (strong, plain):
        if baseline is None:
            timings.append(None)
            continue
        their_seconds, theirs = best_time(baseline.run, budget)
        name = baseline.name + (", scaled" if baseline.scale != 1 else "")
        timings.append((name, their_seconds * baseline.scale))
        if check and baseline is (strong or plain):
            notes.append(check(result, theirs))
    return Row(job, seconds, timings[0], timings[1], target, "; ".join(filter(None, notes)))


def format_seconds(seconds: float) -> str:
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:,.4g} s"


HEADER = "| job | fastobs | strong baseline | target | plain NumPy | notes |\n" + "|---" * 6 + "|"


def format_row(row: Row) -> str:
    def against(timing: tuple[str, float] | None) -> str:
        if timing is None:
            return ""
        name, seconds = timing
        ratio = seconds / row.seconds
        return f"**{ratio:,.{0 if ratio >= 100 else 1}f}x** {name} ({format_seconds(seconds)})"

    target = f"{row.target:g}x" if row.target else ""
    if row.target and row.strong and row.strong[1] / row.seconds < row.target:
        target += " missed"
    cells = [row.job, format_seconds(row.seconds), against(row.strong), target, against(row.plain)]
    return "| " + " | ".join([*cells, row.note]) + " |"

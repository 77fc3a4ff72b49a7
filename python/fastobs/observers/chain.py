"""The likelihood ratio on a lumpy background, by Markov chain Monte Carlo (Kupinski et al., 2003).

It is the mean of the known-background ratio over backgrounds drawn from p(lumps | image, absent).
"""

import math
from dataclasses import dataclass, fields

import numpy as np

from fastobs._core import chain
from fastobs.arrays import Array
from fastobs.compute import active_backend, serial_blas, thread_count, using
from fastobs.errors import InputError
from fastobs.progress import track
from fastobs.tasks.base import Task
from fastobs.tasks.lumpy import LumpyBackground
from fastobs.tasks.noise import GaussianNoise
from fastobs.tasks.signal_task import SignalTask
from fastobs.tasks.system import GaussianSystem

MOST_LUMPS = 200
MOST_LUMP_SNR = 1000
_MOST_PLACES = 2**16
# The basis drops what is smaller than this, in one lump and in units of the noise.
_DROPPED = 1e-3
_FIRST_SWEEPS = 512
# An image's chains are run again, so many times as long, until they agree.
_GROWTH = (2, 4, 16, 64)
_GOOD_R_HAT = 1.1
# An error of so many times the tolerance would show in an AUC.
_HOPELESS = 4


@dataclass(frozen=True)
class ChainReport:
    """For each image: its score, and how far the chains can be trusted."""

    scores: Array  # the log likelihood ratio
    errors: Array  # its Monte Carlo standard error, from the spread of the half chains
    r_hat: Array  # split R-hat of the known-background log ratio; near 1 when the chains agree
    steps: Array  # of each chain, at each temperature
    converged: Array

    @classmethod
    def joined(cls, parts: list["ChainReport"]) -> "ChainReport":
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))


def _refusal(task: Task, cause: str) -> InputError:
    return InputError(
        f"ideal has no chain for the task {task.name!r}: {cause}; use ho-exact, ho or a network"
    )


def _checked(task: Task) -> tuple[SignalTask, LumpyBackground, GaussianSystem, float]:
    if not isinstance(task, SignalTask):
        raise _refusal(task, f"it is of kind {task.kind!r}")
    background, system, noise = task.background, task.system, task.noise
    if type(background) is not LumpyBackground:
        raise _refusal(task, f"its background is {background.kind!r}, not 'lumpy'")
    if type(system) is not GaussianSystem:
        raise _refusal(task, f"its system is {system.kind!r}, not 'gaussian'")
    if type(noise) is not GaussianNoise or not noise.sd:
        raise _refusal(task, "it needs white Gaussian noise with an sd above 0")
    if len(task.shape) != 2:
        raise _refusal(task, "its images are not 2-D")
    if background.mean_count > MOST_LUMPS:
        raise _refusal(task, f"it has more than {MOST_LUMPS} lumps")
    return task, background, system, noise.sd


def _profiles(side: int, places: int, variance: float) -> Array:
    """A lump's profile at the midpoints of equal parts of the field, (places, side)."""
    centres = (np.arange(places) + 0.5) * side / places - 0.5
    return np.exp(-np.square(np.arange(side) - centres[:, None]) / (2 * variance))


def _basis(profiles: Array, tolerance: float, multiple: int) -> Array:
    """Orthonormal columns that span the profiles, then zeros up to a multiple."""
    vectors = np.linalg.svd(profiles[:: max(1, len(profiles) // 2048)], full_matrices=False)[2].T
    left_over = np.cumsum(np.square(profiles @ vectors)[:, ::-1], axis=1).max(axis=0)
    rank = max(1, int((left_over > tolerance**2 * left_over[-1]).sum()))
    return np.pad(vectors[:, :rank], [(0, 0), (0, -rank % multiple)])


class LumpChains:
    """A task as the core's chains take it: in units of the noise, and in a basis of the lumps.

    Centres lie on a grid three times as fine as the image can place a lump, so the sum over the
    grid is the midpoint rule for a smooth integral.
    """

    def __init__(self, source: Task) -> None:
        task, background, system, self.noise_sd = _checked(source)
        self.shape, self.mean_count = task.shape, background.mean_count
        amplitude, variance = background.imaged_lump(task.shape, system)
        amplitude /= self.noise_sd
        self.level = background.level * system.gain(2)
        # Bounds on a lump's norm, and on how fast it changes as the lump moves.
        norms = [min(side, 1 + math.sqrt(math.pi * variance)) for side in task.shape]
        snr = abs(amplitude) * math.sqrt(math.prod(norms))
        if snr > MOST_LUMP_SNR:
            raise _refusal(task, f"a lump is over {MOST_LUMP_SNR:,} times as strong as the noise")
        spread = math.sqrt(2 * variance) / max(snr, 1)
        spacing = min(spread / 3, math.sqrt(variance) / 8, min(task.shape) / 64)
        if max(task.shape) > spacing * _MOST_PLACES:
            raise _refusal(task, "its lumps are too narrow for so large an image")
        places = [math.ceil(side / spacing) for side in task.shape]
        tables = [_profiles(s, n, variance) for s, n in zip(task.shape, places, strict=True)]
        tolerance = _DROPPED / max(snr, 1)
        self.bases = _basis(tables[0], tolerance, 4), _basis(tables[1], tolerance, 16)
        self.profiles = [
            (amplitude * tables[0] @ self.bases[0]).astype(np.float32),
            (tables[1] @ self.bases[1]).astype(np.float32),
        ]
        self.stride = 2 * spread / spacing
        # At the hottest level a lump comes and goes freely. More lumps need closer levels.
        depth = math.log(max(snr**2 / 12, 1))
        levels = 1 + math.ceil(depth * math.sqrt(self.mean_count + 1) / 2.5)
        self.powers = np.exp(-np.linspace(0, depth, levels)).astype(np.float32)
        self.sweep_steps = 8 * math.ceil((self.mean_count + 1) / 8)
        signals = task.signals / self.noise_sd
        self.signals, self.small_signals = signals.reshape(len(signals), -1), self._small(signals)
        self.energies = np.square(self.signals).sum(axis=1)

    def _small(self, images: Array) -> Array:
        with serial_blas():
            return np.asarray(self.bases[0].T @ images @ self.bases[1], np.float32)

    def run(self, block: Array, steps: int, chains: int, seed: int) -> ChainReport:
        """Chains of one length, for a block of finite images on the host."""
        backend, count = active_backend(), len(block)
        images = np.subtract(block, self.level, dtype=np.float64) / self.noise_sd
        small = self._small(images.reshape(count, *self.shape))
        offsets = backend.project(images, self.signals) - self.energies / 2
        offsets -= backend.project(
            small.reshape(count, -1).astype(np.float64),
            self.small_signals.reshape(len(self.signals), -1),
        )
        # Beyond all that lumps can make, float32 no longer tells one fit from another.
        offsets[np.abs(small).max(axis=(1, 2)) > 10 * MOST_LUMPS * MOST_LUMP_SNR] = np.nan
        # An image's own pixels pick its random stream, so its place in a block does not matter.
        keys = backend.summarize(block)[1]
        third = max(2, math.ceil(steps / (3 * self.sweep_steps)))
        out = np.empty((count, chains, 2, 3))
        chain.run_chains(
            self.profiles,
            self.mean_count,
            self.stride,
            self.powers,
            self.small_signals,
            small,
            offsets,
            keys,
            (self.sweep_steps, third, third),
            seed,
            out,
            thread_count(),
        )
        logs, means, squares = np.moveaxis(out.reshape(count, -1, 3), 2, 0)
        scores = np.logaddexp.reduce(logs, axis=1) - math.log(2 * chains)
        errors = logs.std(axis=1, ddof=1) / math.sqrt(2 * chains)
        # Spreads that cannot matter to the score do not count as disagreement.
        within = np.maximum((squares - means**2).mean(axis=1), self.tolerance(scores) ** 2)
        r_hat = np.sqrt(1 + means.var(axis=1, ddof=1) / within)
        converged = (errors <= self.tolerance(scores)) & (r_hat <= _GOOD_R_HAT)
        taken = np.full(count, 3 * third * self.sweep_steps)
        return ChainReport(scores, errors, r_hat, taken, converged)

    def tolerance(self, scores: Array) -> Array:
        """A small part of the scores' spread, which is at most the signal's SNR."""
        snr = math.sqrt(self.energies.mean())
        return np.asarray(0.04 * np.maximum(min(snr, 2) + 1e-9, np.abs(scores)))

    def _until_converged(self, block: Array, chains: int, seed: int, strict: bool) -> ChainReport:
        first = _FIRST_SWEEPS * self.sweep_steps
        report = self.run(block, first, chains, seed)
        for growth in _GROWTH:
            if not (again := np.flatnonzero(~report.converged & np.isfinite(report.scores))).size:
                break
            longer = self.run(block[again], first * growth, chains, seed)
            for name, values in vars(report).items():
                values[again] = getattr(longer, name)
        if strict and (failed := report.errors > _HOPELESS * self.tolerance(report.scores)).any():
            raise InputError(
                f"ideal: after {report.steps.max():,} steps, the chains leave an image's score "
                f"uncertain by {report.errors[failed].max():.2g}; check that the task made these "
                "images, or set steps and judge the result with diagnose"
            )
        return report

    def report(
        self, block: Array, steps: int | None, chains: int, seed: int, *, strict: bool = False
    ) -> ChainReport:
        """Without `steps`, each image's chains grow as it needs; `strict` refuses failures."""
        parts, size = [], 16 * thread_count()
        with (
            using(device="cpu"),
            np.errstate(over="ignore", invalid="ignore"),  # the caller refuses such scores
            track("Running chains", len(block)) as advance,
        ):
            for start in range(0, len(block), size):
                part = block[start : start + size]
                if steps:
                    parts.append(self.run(part, steps, chains, seed))
                else:
                    parts.append(self._until_converged(part, chains, seed, strict))
                advance(len(part))
        return ChainReport.joined(parts)

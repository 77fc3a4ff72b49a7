"""The state of training after an epoch, in HDF5, so that a stopped run goes on exactly."""

import io
from dataclasses import dataclass, field
from pathlib import Path

import h5py
import torch

from fastobs.arrays import Array
from fastobs.errors import InputError
from fastobs.files import atomic_write, check_writable
from fastobs.nets.model import as_arrays, load_weights
from fastobs.storage import open_hdf5, read_contents, write_contents


@dataclass
class History:
    """One value an epoch, and the weights of the best epoch."""

    training_loss: list[float] = field(default_factory=list)
    held_out_loss: list[float] = field(default_factory=list)
    held_out_auc: list[float] = field(default_factory=list)
    best_weights: dict[str, Array] = field(default_factory=dict)

    @property
    def epochs(self) -> int:
        return len(self.training_loss)

    @property
    def best_epoch(self) -> int:
        """From 1: the highest held-out AUC, then the lowest loss; the last if none is held out."""
        merits = [(a, -b) for a, b in zip(self.held_out_auc, self.held_out_loss, strict=True)]
        return merits.index(max(merits)) + 1 if merits else self.epochs

    @property
    def epochs_without_gain(self) -> int:
        areas = self.held_out_auc
        return len(areas) - 1 - areas.index(max(areas)) if areas else 0


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    run: str  # a hash of the options and images
    seed: int

    def write(
        self, network: torch.nn.Module, optimizer: torch.optim.Adam, history: History
    ) -> None:
        contents = {
            "run": self.run,
            "seed": self.seed,
            "history": vars(history),
            "weights": as_arrays(network.state_dict()),
            "adam": [as_arrays(optimizer.state.get(p, {})) for p in network.parameters()],
        }
        # Through memory, since HDF5 cannot close a file cleanly once the disk is full.
        buffer = io.BytesIO()
        with h5py.File(buffer, "w") as file:
            write_contents(file, "checkpoint", contents)
        with atomic_write(self.path, force=True) as partial:
            partial.write_bytes(buffer.getbuffer())

    def resume(self, network: torch.nn.Module, optimizer: torch.optim.Adam) -> History:
        """Take up the file's state, if there is a file. Any other run's file is left alone."""
        if not check_writable(self.path, force=True).exists():
            return History()
        with open_hdf5(self.path) as file:
            saved = read_contents(file, "checkpoint")
        if saved["seed"] != self.seed:
            raise InputError(
                f"the checkpoint {self.path} was trained with seed {saved['seed']}; give that seed "
                "to resume, or name another file"
            )
        if saved["run"] != self.run:
            raise InputError(
                f"the checkpoint {self.path} comes from other images or options; delete it or "
                "name another file"
            )
        load_weights(network, saved["weights"])
        for parameter, state in zip(network.parameters(), saved["adam"], strict=True):
            for name, value in state.items():
                # Fused Adam needs its moments in the same memory order as the parameter.
                like = parameter.new_empty(()) if name == "step" else torch.empty_like(parameter)
                optimizer.state[parameter][name] = like.copy_(torch.as_tensor(value))
        return History(**saved["history"])

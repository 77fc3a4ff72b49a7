"""Two image sets as one labelled torch Dataset."""

import operator
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from fastobs.arrays import Array
from fastobs.images.sets import ImageSet
from fastobs.nets.device import as_tensor


class PairDataset(Dataset[tuple[Tensor, Tensor]]):
    """The absent images, labelled 0, then the present ones, labelled 1. Each is read on demand."""

    def __init__(self, absent: ImageSet, present: ImageSet) -> None:
        self.absent, self.present = absent, present

    def __len__(self) -> int:
        return len(self.absent) + len(self.present)

    def batch(self, indices: Array, device: torch.device) -> tuple[Tensor, Tensor]:
        """Float32 images (count, 1, *image_shape) and labels (count,)."""
        labels = indices >= len(self.absent)
        images = torch.empty(
            len(indices), *self.absent.image_shape, dtype=torch.float32, device=device
        )
        for label, source in enumerate((self.absent, self.present)):
            if (places := np.flatnonzero(labels == label)).size:
                own = indices[places] - label * len(self.absent)
                images[torch.from_numpy(places)] = as_tensor(source.take(own), device)
        return images.unsqueeze(1), as_tensor(labels, device)

    def __getitems__(self, indices: Sequence[int]) -> list[tuple[Tensor, Tensor]]:
        """What a DataLoader calls, so that consecutive images are read together."""
        checked = np.array([range(len(self))[operator.index(index)] for index in indices])
        return list(zip(*self.batch(checked, torch.device("cpu")), strict=True))

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        return self.__getitems__([index])[0]

    def shuffled(self, batch_size: int, random: np.random.Generator, run: int = 1) -> list[Array]:
        """An epoch's batches, near equal in size, each with the classes in the set's proportion.

        Images move in consecutive runs of `run`, which are cheaper to simulate or read.
        """
        orders, places = [], []
        for first, count in ((0, len(self.absent)), (len(self.absent), len(self.present))):
            order = (random.permutation(-(-count // run))[:, None] * run + np.arange(run)).ravel()
            orders.append(first + order[order < count])
            places.append((np.arange(count) + 0.5) / count)
        mixed = np.concatenate(orders)[np.argsort(np.concatenate(places), kind="stable")]
        return np.array_split(mixed, -(-len(self) // batch_size))

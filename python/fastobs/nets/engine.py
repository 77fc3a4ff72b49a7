"""Run and train any network with torch's own operators."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from fastobs.nets.model import ScaledNetwork

_MOST_SCORED_PIXELS = {"cpu": 2**18, "cuda": 2**21}


class Engine:
    def __init__(self, network: ScaledNetwork) -> None:
        self.network = network

    def forward(self, images: Tensor, optimizer: torch.optim.Adam | None = None) -> Tensor:
        """The logits. A subclass may take some of `optimizer`'s step on the way back."""
        logits: Tensor = self.network(images)
        return logits

    def step(self, images: Tensor, labels: Tensor, optimizer: torch.optim.Adam) -> Tensor:
        """Learn from one batch, and return its loss."""
        self.network.train()
        optimizer.zero_grad()
        loss = binary_cross_entropy_with_logits(self.forward(images, optimizer), labels)
        loss.backward()  # type: ignore[no-untyped-call]
        optimizer.step()
        return loss.detach()

    @torch.no_grad()
    def logits(self, images: Tensor) -> Tensor:
        """The scores of (count, pixels); NaN for an image that is not finite."""
        self.network.eval()
        count = min(1024, max(1, _MOST_SCORED_PIXELS[images.device.type] // images.shape[1]))
        logits = torch.cat([self.forward(part) for part in torch.split(images, count)])
        return logits.where(images.isfinite().all(dim=1), torch.nan)

"""Training scnn and mcnn, against the same model in an eager torch loop."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch import nn

import fastobs as fo
from fastobs.compute import thread_count
from harness import Baseline, Row, compare

PAIRS, BATCH, EPOCHS = 300, 100, 2
# Easy enough that two epochs learn it: on a harder task the AUC varies by 0.03 between seeds.
PRESENT_LENGTH = 0.55


def eager_model(later_blocks: int) -> nn.Sequential:
    def block(inputs: int, outputs: int, window: int) -> list[nn.Module]:
        convolution = nn.Conv2d(inputs, outputs, 2)
        activation = nn.LeakyReLU(0.3, inplace=True)
        return [convolution, nn.BatchNorm2d(outputs), activation, nn.MaxPool2d(window, stride=1)]

    layers, width = [*block(1, 32, 2), nn.Dropout(0.75)], 32
    for _ in range(later_blocks):
        layers, width = layers + block(width, 12, 4), 12
    dense = nn.Linear(width * (62 - 4 * later_blocks) ** 2, 128)
    head = [nn.BatchNorm1d(128), nn.LeakyReLU(0.3), nn.Dropout(0.75), nn.Linear(128, 1)]
    return nn.Sequential(*layers, nn.Flatten(), dense, *head, nn.Flatten(0))


def eager_loop(
    later_blocks: int, absent: np.ndarray, present: np.ndarray, *, tuned: bool, epochs: int
) -> nn.Sequential:
    """The textures already have mean 0 and sd 1. Tuned: channels last, and fused Adam."""
    torch.manual_seed(0)
    layout = torch.channels_last if tuned else torch.contiguous_format
    model = eager_model(later_blocks).to(memory_format=layout)
    optimizer = torch.optim.Adam(model.parameters(), 1e-3, fused=tuned or None)
    images = torch.from_numpy(np.concatenate([absent, present])).unsqueeze(1)
    labels = (torch.arange(len(images)) >= len(absent)).float()
    for _ in range(epochs):
        for batch in torch.randperm(len(images)).split(BATCH):
            optimizer.zero_grad()
            logits = model(images[batch].to(memory_format=layout))
            nn.functional.binary_cross_entropy_with_logits(logits, labels[batch]).backward()
            optimizer.step()
    return model.eval()


@torch.no_grad()
def same_model_and_auc(test: tuple[np.ndarray, ...], ours: fo.Observer, theirs: nn.Module) -> str:
    assert ours.details["parameters"] == sum(p.numel() for p in theirs.parameters())
    scores = [
        torch.cat([theirs(part) for part in torch.from_numpy(images[:, None]).split(BATCH)]).numpy()
        for images in test
    ]
    our_auc, their_auc = fo.evaluate(ours, *test).auc, fo.roc.auc(*scores).auc
    assert abs(our_auc - their_auc) < 0.02, (our_auc, their_auc)
    return f"AUC {our_auc:.3f} against {their_auc:.3f}"


def rows() -> Iterator[Row]:
    torch.set_num_threads(thread_count())
    task = fo.load_task("texture-easy").replace(present_length=PRESENT_LENGTH)
    train, test = task.sample(PAIRS, seed=1), task.sample(500, seed=2)
    for name, later_blocks in (("scnn", 0), ("mcnn", 3)):
        observer = fo.make_observer(name, epochs=EPOCHS, batch_size=BATCH, hold_out=0)
        loop = partial(eager_loop, later_blocks, *train)
        yield compare(
            f"`{name}`, {EPOCHS} epochs of {2 * PAIRS:,} images",
            partial(observer.fit, *train, seed=0),
            strong=Baseline("tuned eager torch", partial(loop, tuned=True, epochs=EPOCHS)),
            plain=Baseline("plain eager torch", partial(loop, tuned=False, epochs=1), EPOCHS),
            target=2,
            check=partial(same_model_and_auc, test),
            work=(2 * PAIRS * EPOCHS, "images"),
        )

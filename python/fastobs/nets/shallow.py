"""The two small networks of Omer, Caucci and Kupinski (2020)."""

from collections import OrderedDict

from torch import Tensor, nn

from fastobs.arrays import Shape

FIRST_CHANNELS, LATER_CHANNELS, HIDDEN_UNITS = 32, 12, 128


def _block(inputs: int, outputs: int, window: int, slope: float) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 2),
        nn.BatchNorm2d(outputs),
        nn.LeakyReLU(slope),
        nn.MaxPool2d(window, stride=1),
    )


def feature_count(shape: Shape, later_blocks: int) -> int:
    """The inputs of the dense layer. The first block takes 2 from each side, a later one 4."""
    rows, columns = (side - 2 - 4 * later_blocks for side in shape)
    return rows * columns * (LATER_CHANNELS if later_blocks else FIRST_CHANNELS)


class ShallowCnn(nn.Module):
    """`scnn` with no later blocks, and `mcnn` with three."""

    def __init__(self, shape: Shape, later_blocks: int, dropout: float, slope: float) -> None:
        super().__init__()
        self.slope = slope
        self.first = _block(1, FIRST_CHANNELS, 2, slope)
        self.dropout = nn.Dropout(dropout)
        widths = [FIRST_CHANNELS, *[LATER_CHANNELS] * later_blocks]
        self.later = nn.Sequential(*(_block(n, LATER_CHANNELS, 4, slope) for n in widths[:-1]))
        self.dense = nn.Linear(feature_count(shape, later_blocks), HIDDEN_UNITS)
        # The core reads the weights feature by feature. They start independent and identically
        # distributed, so viewing the same memory in that order is as good a start.
        self.dense.weight.data = self.dense.weight.data.view(-1, HIDDEN_UNITS).T
        self.head = nn.Sequential(
            OrderedDict(
                norm=nn.BatchNorm1d(HIDDEN_UNITS),
                activation=nn.LeakyReLU(slope),
                dropout=nn.Dropout(dropout),
                output=nn.Linear(HIDDEN_UNITS, 1),
            )
        )

    def forward(self, images: Tensor) -> Tensor:
        features = self.later(self.dropout(self.first(images)))
        logits: Tensor = self.head(self.dense(features.flatten(1)))
        return logits

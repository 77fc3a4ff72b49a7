"""The core's network layers against torch's own, on every instruction set."""

import copy

import numpy as np
import pytest

import fastobs as fo
from fastobs._core import cnn

torch = pytest.importorskip("torch")

from fastobs.nets.device import seeded, torch_device  # noqa: E402
from fastobs.nets.engine import Engine  # noqa: E402
from fastobs.nets.fused import FusedEngine, fastest_engine  # noqa: E402
from fastobs.nets.layers import Layers  # noqa: E402
from fastobs.nets.model import ScaledNetwork  # noqa: E402
from fastobs.nets.shallow import ShallowCnn  # noqa: E402


@pytest.fixture(autouse=True)
def _seeded_torch():
    with torch_device() as device, seeded(np.random.default_rng(0), device):
        yield


def make_network(shape, later_blocks, dropout=0.0, slope=0.3):
    network = ScaledNetwork(ShallowCnn(shape, later_blocks, dropout, slope), shape, 0.5, 2.0)
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):  # negative scales turn a maximum around
            torch.nn.init.normal_(layer.weight)
            torch.nn.init.normal_(layer.bias, std=0.3)
    return network


def make_batch(count, shape):
    return 2 * torch.randn(count, 1, *shape) + 1, (torch.arange(count) % 2).float()


def assert_close(ours, theirs, tolerance, name=""):
    error = (ours.double() - theirs).abs().max()
    assert error <= tolerance * theirs.abs().max(), name


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize(
    ("shape", "later_blocks", "count", "slope"),
    [((3, 3), 0, 5, 0.3), ((15, 14), 0, 83, 0.0), ((15, 15), 3, 16, 0.3), ((21, 18), 3, 19, 0.3)],
)
def test_training_steps_equal_torchs_in_float64(shape, later_blocks, count, slope):
    network = make_network(shape, later_blocks, slope=slope)
    oracle = copy.deepcopy(network).double()
    ours, theirs = fastest_engine(network), Engine(oracle)
    assert isinstance(ours, FusedEngine)
    # A large epsilon keeps Adam from turning the rounding of a zero gradient into a whole step.
    adam, their_adam = (torch.optim.Adam(n.parameters(), 1e-3, eps=1e-3) for n in (network, oracle))
    start = network.body.dense.weight.detach().clone()
    for size in (count, count - 1, count):
        images, labels = make_batch(size, shape)
        loss = ours.step(images, labels, adam)
        assert_close(loss, theirs.step(images.double(), labels.double(), their_adam), 1e-4)
    for (name, mine), other in zip(network.named_parameters(), oracle.parameters(), strict=True):
        if not name.endswith(("0.bias", "dense.bias")):  # batch norm cancels these
            for moment in ("exp_avg", "exp_avg_sq"):
                assert_close(adam.state[mine][moment], their_adam.state[other][moment], 2e-3, name)
    assert_close(network.body.dense.weight - start, oracle.body.dense.weight - start, 2e-3)
    for (name, mine), other in zip(network.named_buffers(), oracle.buffers(), strict=True):
        assert_close(mine, other, 1e-4, name)
    images = make_batch(count, shape)[0].flatten(1)
    assert_close(ours.logits(images), theirs.logits(images.double()), 1e-4)


def first_block_mask(count, side, dropout):
    """What the kernel multiplies by, (count, features): its output where all its inputs are 1."""
    layers, filters = Layers(0.3), torch.zeros(32, 5)
    filters[:, 4] = 1
    out = layers.first_block(layers.stack(np.zeros((count, 1, side, side))), filters, dropout)
    return out.permute(0, 4, 1, 2, 3).flatten(0, 1)[:count].flatten(1)


@pytest.mark.usefixtures("isa")
def test_dropout_goes_back_through_the_mask_that_it_drew():
    network = make_network((9, 9), 0, dropout=0.75)
    network.body.head.dropout.p = 0
    oracle, (images, labels) = copy.deepcopy(network), make_batch(21, (9, 9))
    torch.manual_seed(5)
    mask = first_block_mask(21, 9, 0.75).reshape(21, 32, 7, 7)
    oracle.body.dropout.forward = lambda features: features * mask
    torch.manual_seed(5)
    for engine in (fastest_engine(network), Engine(oracle)):
        engine.step(images, labels, torch.optim.Adam(engine.network.parameters()))
    assert_close(network.body.first[0].weight.grad, oracle.body.first[0].weight.grad, 1e-4)


def test_dropout_is_independent_between_images_and_features():
    mask = first_block_mask(64, 34, 0.75).numpy()
    assert set(np.unique(mask)) == {0, 4}
    standard = (mask - 1) / np.sqrt(3)
    assert abs(standard.mean()) < 4 / np.sqrt(mask.size)
    assert abs(np.triu(standard @ standard.T, 1)).max() < 5 * np.sqrt(mask.shape[1])
    for lag in (1, 2, 31, 32, 33, 1024, 4096):
        products = standard[:, lag:] * standard[:, :-lag]
        assert abs(products.mean()) < 4 / np.sqrt(products.size)


def test_training_does_not_depend_on_the_thread_count():
    images = np.random.default_rng(0).normal(size=(2, 40, 36, 36))
    scores = []
    for threads in (1, 3):
        with fo.using(threads=threads):
            observer = fo.make_observer("mcnn", epochs=1, batch_size=40).fit(*images, seed=1)
            scores.append(observer.scores(images[0]))
    np.testing.assert_array_equal(*scores)


def test_the_binding_refuses_stacks_that_do_not_fit():
    layers = Layers(0.3)
    stack = layers.stack(np.zeros((3, 4, 6, 6)))
    with pytest.raises(ValueError, match="expected a contiguous float32 array"):
        cnn.pool(stack, np.ones((4, 2), np.float32), 0.3, stack, 1)

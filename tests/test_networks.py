"""The network observers, as a user meets them."""

import copy
import subprocess
import sys
from contextlib import contextmanager

import h5py
import numpy as np
import pytest

import fastobs as fo
from fastobs.observers.networks import torch_dataset
from fastobs.progress import reporting_to
from gpu.fixtures import real_cupy  # noqa: F401

torch = pytest.importorskip("torch")

from fastobs.nets import training  # noqa: E402
from fastobs.nets.device import exact_cuda  # noqa: E402

nn = torch.nn


def textures(side=16):
    return fo.load_task("texture-obvious").replace(shape=(side, side))


def pair(count=40, side=16, seed=1):
    return textures(side).sample(count, seed=seed)


def own_module():
    return nn.Sequential(nn.Flatten(), nn.Linear(36, 8), nn.Dropout(0.2), nn.Linear(8, 1))


def shifted(count, seed):
    """White noise, with a signal of SNR 1.8."""
    absent, present = np.random.default_rng(seed).normal(size=(2, count, 6, 6))
    return absent, present + 0.3


@pytest.mark.parametrize(
    ("name", "side", "count"),
    [
        ("scnn", 64, 15_745_761),
        ("scnn", 16, 803_553),
        ("mcnn", 64, 3_843_533),
        # The usual trunks for colour images, less two colours in the first layer, plus the output.
        ("vgg16", 64, 14_714_688 - 2 * 9 * 64 + 513),
        ("resnet50", 64, 23_508_032 - 2 * 49 * 64 + 2049),
        ("densenet121", 64, 6_953_856 - 2 * 49 * 64 + 1025),
    ],
)
def test_parameter_counts(name, side, count):
    module = fo.make_observer(name).build((side, side))
    assert sum(parameter.numel() for parameter in module.parameters()) == count


@pytest.mark.parametrize("name", ["scnn", "mcnn"])
def test_learns_a_texture_and_scores_as_its_module_does(name):
    observer = fo.make_observer(name, epochs=4).fit(*pair(150, 20), seed=0)
    absent, present = pair(100, 20, seed=2)
    assert fo.evaluate(observer, absent, present).auc > 0.95
    logits = observer.network(torch.from_numpy(absent)).detach().numpy()
    np.testing.assert_allclose(observer.scores(absent), logits, atol=1e-4)


@pytest.mark.parametrize("name", ["vgg16", "resnet50", "densenet121"])
def test_deep_networks_take_a_step_on_the_smallest_images(name):
    observer = fo.make_observer(name, epochs=1, hold_out=0).fit(*pair(2, 32), seed=0)
    assert 0.1 < observer.details["training_loss"][0] < 5
    assert len(set(observer.scores(pair(2, 32, seed=2)[0]))) == 2


def test_own_module_nears_the_ideal_observer_and_is_left_untouched():
    module = own_module()
    before = copy.deepcopy(module.state_dict())
    observer = fo.make_observer("network", module=module, learning_rate=0.01, epochs=8)
    observer.fit(*shifted(1000, 1), seed=0)
    ideal = fo.roc.auc_from_snr(1.8)
    assert fo.evaluate(observer, *shifted(3000, 2)).auc == pytest.approx(ideal, abs=0.025)
    assert all(torch.equal(before[name], value) for name, value in module.state_dict().items())


def test_a_seed_repeats_training_and_leaves_torchs_state_alone():
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    first, other = (fo.make_observer("scnn", epochs=2).fit(*pair(side=8)) for _ in range(2))
    with torch.no_grad():
        again = fo.make_observer("scnn", epochs=2).fit(*pair(side=8), seed=first.details["seed"])
    images = pair(side=8, seed=2)[0]
    np.testing.assert_array_equal(first.scores(images), again.scores(images))
    assert not np.allclose(first.scores(images), other.scores(images))
    assert torch.equal(state, torch.get_rng_state())
    assert torch.get_num_threads() == threads


def test_the_pixels_unit_and_offset_do_not_matter():
    scores = []
    for scale, offset in ((1, 0), (1e-4, 0), (400, 30_000)):
        train, test = (scale * np.array(pair(side=8, seed=s), float) + offset for s in (1, 2))
        scores.append(fo.make_observer("scnn", epochs=1).fit(*train, seed=0).scores(test[0]))
    np.testing.assert_allclose(scores[1:], [scores[0]] * 2, atol=0.02)


def test_early_stopping_keeps_the_best_epoch():
    held_out = shifted(30, 2)
    observer = fo.make_observer("scnn", patience=2, learning_rate=0.01)
    details = observer.fit(*shifted(20, 1), validation=held_out, seed=0).details
    areas = details["held_out_auc"]
    assert details["held_out_images"] == [30, 30]
    assert details["epochs"] == len(areas) == np.argmax(areas) + 1 + 2
    assert fo.roc.auc(*map(observer.scores, held_out)).auc == max(areas) > areas[-1]


def test_held_out_images_count_as_seen():
    absent, present = pair(side=8)
    observer = fo.make_observer("scnn", epochs=1).fit(absent, present)
    assert observer.details["held_out_images"] == [4, 4]
    with pytest.raises(fo.InputError, match="seen in training"):
        fo.evaluate(observer, absent[-4:], present[-4:])


def test_a_large_set_streams_in_short_reads(monkeypatch):
    monkeypatch.setattr(training, "_MOST_HELD_PIXELS", 0)
    monkeypatch.setattr(fo.ImageSet, "to_array", None)
    sets = fo.simulate(textures(8), 100, seed=1)
    streamed, held = (
        fo.make_observer("scnn", epochs=2).fit(*images, seed=0) for images in (sets, pair(100, 8))
    )
    assert streamed.details["training_loss"] == held.details["training_loss"]


@pytest.mark.parametrize("name", ["mcnn", "network"])
def test_an_interrupted_run_resumes_to_the_same_numbers(name, tmp_path):
    options = {"module": own_module()} if name == "network" else {}
    images = shifted(40, 1) if options else pair()
    whole = fo.make_observer(name, epochs=4, **options).fit(*images, seed=3)
    observer = whole.replace(checkpoint=tmp_path / "run.h5")
    steps = []

    @contextmanager
    def interrupt_in_the_third_epoch(label, total):
        def advance(amount):
            steps.append(amount if label == "Training the network" else 0)
            if sum(steps) > 2.3:
                raise KeyboardInterrupt

        yield advance

    with reporting_to(interrupt_in_the_third_epoch), pytest.raises(KeyboardInterrupt):
        observer.fit(*images, seed=3)
    assert h5py.is_hdf5(tmp_path / "run.h5")
    with pytest.raises(fo.InputError, match="is at epoch 2"):
        observer.replace(epochs=1).fit(*images, seed=3)
    assert observer.fit(*images, seed=3).details == whole.details
    np.testing.assert_array_equal(observer.scores(images[0]), whole.scores(images[0]))


def test_a_checkpoint_never_replaces_another_file(tmp_path):
    path, images = tmp_path / "run.h5", pair(side=6)
    observer = fo.make_observer("scnn", epochs=1, checkpoint=path).fit(*images, seed=3)
    written = path.read_bytes()
    for other, data, seed, message in [
        (observer, images, None, "give that seed"),
        (observer, pair(side=6, seed=2), 3, "other images or options"),
        (observer.replace(dropout=0), images, 3, "other images or options"),
    ]:
        with pytest.raises(fo.InputError, match=message):
            other.fit(*data, seed=seed)
    assert path.read_bytes() == written
    observer.save(path, force=True)
    with pytest.raises(fo.InputError, match="not fastobs-checkpoint"):
        observer.fit(*images, seed=3)


def test_train_and_evaluate_from_the_command_line(cli, tmp_path):
    for name, seed in (("train.h5", 1), ("test.h5", 2)):
        fo.save_dataset(name, *fo.simulate(textures(), 100, seed))
    settings = ["--set", "epochs=3", "--set", "n_channels=64", "--task", "task.toml"]
    (tmp_path / "task.toml").write_text('base = "texture-obvious"\nshape = [16, 16]\n')
    trained = cli.json("train", "fkt+scnn", "train.h5", *settings, "--seed", 4, "-o", "net.h5")
    assert (trained["seed"], trained["parameters"]) == (4, 737 + 4096 * 6**2)
    assert cli.json("evaluate", "net.h5", "test.h5")["auc"] > 0.9


@pytest.mark.parametrize("name", ["network", "r+network"])
def test_a_saved_own_network_asks_for_its_module(name, tmp_path):
    observer = fo.make_observer(name, module=own_module(), epochs=1).fit(*shifted(20, 1))
    observer.save(tmp_path / "own.h5")
    loaded, images = fo.load_observer(tmp_path / "own.h5"), shifted(5, 2)[0]
    with pytest.raises(fo.InputError, match="attach"):
        loaded.scores(images)
    inner = getattr(loaded, "observer", loaded)
    with pytest.raises(fo.InputError, match="do not fit this network"):
        inner.attach(nn.Linear(36, 1))
    inner.attach(own_module())
    np.testing.assert_array_equal(loaded.scores(images), observer.scores(images))


@pytest.mark.parametrize(
    ("name", "options", "shape", "message"),
    [
        ("scnn", {}, (2, 9), "at least 3 x 3"),
        ("mcnn", {}, (14, 14), "at least 225 channels"),
        ("vgg16", {}, (31, 64), "at least 32 x 32"),
        ("scnn", {"batch_size": 10**12}, (6, 6), "or lower batch_size"),
        ("scnn", {}, (4, 4, 4), "takes 2-D images"),
        ("r+scnn", {"n_channels": 40}, (8, 8), "square number such as 49"),
        ("network", {"module": nn.Linear}, (6, 6), "instance of torch.nn.Module"),
        ("network", {"module": nn.Flatten()}, (6, 6), "no trainable parameters"),
        ("network", {"module": "os:getcwd"}, (6, 6), "only a name"),
        ("network", {"module": nn.Linear(6, 1)}, (6, 6), "one logit for each image"),
        ("network", {"module": own_module()}, (5, 5), "cannot take a batch of 12 x 1 x 5 x 5"),
        ("network", {"module": own_module(), "learning_rate": 1e30}, (6, 6), "diverged"),
        ("scnn", {"learning_rate": 1e30}, (6, 6), "diverged"),
    ],
)
def test_mistakes_are_named(name, options, shape, message):
    images = np.random.default_rng(0).normal(size=(2, 8, *shape))
    with pytest.raises(fo.InputError, match=message):
        fo.make_observer(name, **options).fit(*images, seed=0)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_pixels_that_are_not_finite_get_no_score(value):
    absent, present = pair(side=6)
    observer = fo.make_observer("scnn", epochs=1).fit(absent, present)
    present[38, 0, 0] = value
    with pytest.raises(fo.InputError, match="image 38"):
        observer.scores(present)
    with pytest.raises(fo.InputError, match="present training images: image 38"):
        observer.fit(absent, present)


def test_constant_images_are_refused():
    with pytest.raises(fo.InputError, match="sd 0"):
        fo.make_observer("scnn").fit(*np.ones((2, 8, 6, 6)))


@pytest.mark.parametrize("run", [1, 16])
def test_an_epoch_shows_each_image_once_in_the_sets_proportion(run):
    data = torch_dataset(np.zeros((150, 2, 2)), np.zeros((53, 2, 2)))
    batches = data.shuffled(32, np.random.default_rng(0), run)
    assert sorted(np.concatenate(batches)) == list(range(203))
    assert {len(batch) for batch in batches} == {29}
    assert {(batch >= 150).sum() for batch in batches} == {7, 8}


@pytest.mark.parametrize("start", ["fork", "spawn"])
@pytest.mark.filterwarnings("ignore:.*(fork|worker processes)")
def test_the_dataset_feeds_a_loaders_workers(start):
    data = torch_dataset(*fo.simulate(textures(8), 10, seed=1))
    loader = torch.utils.data.DataLoader(data, 8, num_workers=1, multiprocessing_context=start)
    images, labels = (torch.cat(parts).numpy() for parts in zip(*loader, strict=True))
    np.testing.assert_array_equal(images[:, 0], np.concatenate(pair(10, 8)))
    assert labels.tolist() == [0] * 10 + [1] * 10
    assert data[-1][1] == 1
    assert len(list(data)) == 20


def test_cuda_runs_without_tf32():
    with exact_cuda():
        assert not torch.backends.cudnn.allow_tf32
        assert torch.backends.cudnn.deterministic
    assert torch.backends.cudnn.allow_tf32


@pytest.mark.usefixtures("real_cupy")
@pytest.mark.skipif(not torch.cuda.is_available(), reason="torch has no GPU")
@pytest.mark.parametrize("name", ["scnn", "mcnn", "resnet50"])
def test_a_network_trained_on_cuda_scores_the_same_on_the_cpu(name, tmp_path):
    observer = fo.make_observer(name, epochs=1, checkpoint=tmp_path / "run.h5")
    observer.fit(*pair(side=32), seed=0, device="cuda")
    observer = observer.replace(epochs=2).fit(*pair(side=32), seed=0, device="cuda")
    images = pair(side=32, seed=2)[0]
    on_gpu = observer.scores(images, device="cuda")
    np.testing.assert_allclose(on_gpu, observer.scores(images), atol=1e-4)


def test_without_torch_the_error_names_the_extra():
    script = (
        "import sys; sys.modules['torch'] = None; import fastobs as fo, numpy as np;"
        "fo.make_observer('scnn').fit(*np.ones((2, 8, 6, 6)))"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "InputError: a network needs torch; install it with" in result.stderr

"""The user's own backgrounds, functions and classes, and what files keep of them."""

import functools
import json
import pickle
import threading

import h5py
import numpy as np
import pytest
import scipy.ndimage
from hypothesis import given
from hypothesis import strategies as st

import fastobs as fo
from fastobs.tables import read_table
from fastobs.tasks.backgrounds import Background
from fastobs.tasks.kept import fingerprint
from tasks.making import SLANTED, SPOT, make

# Each image is known by its value.
NUMBERED = np.arange(40.0)[:, None, None] * np.ones((12, 15))


def own(images=NUMBERED, **options):
    return make({"kind": "images", "images": images, **options}, {**SPOT, "amplitude": 0})


def used(task, seed, pairs=None):
    pairs = pairs or task.background.pairs_of(seed, task.shape)
    return np.array(task.sample(pairs, seed, noise=False))[:, :, 0, 0].astype(int)


def test_no_background_is_in_two_sets_or_both_classes():
    first, second = used(own(), 1), used(own(), 2)
    assert sorted(first.ravel()) == list(range(20))
    assert sorted(second.ravel()) == list(range(20, 40))
    np.testing.assert_array_equal(used(own(), 1, 4), first[:, :4])


@given(st.lists(st.integers(0, 9), min_size=40, max_size=40), st.integers(0, 99))
def test_a_scan_stays_in_one_set(scans, seed):
    task, sizes = own(groups=[f"patient {scan}" for scan in scans]).dealt(seed, (3, 4))
    sets = [used(task, 1 + i).ravel() for i, size in enumerate(sizes) if size]
    owners = [set(np.take(scans, each)) for each in sets]
    assert sum(map(len, owners)) == len(set().union(*owners))
    assert len(np.unique(np.concatenate(sets))) == 2 * sum(sizes)
    assert sizes[2] >= 4
    assert "patient" not in json.dumps(task.recipe())


@pytest.mark.parametrize(
    ("pairs", "seed", "message"),
    [(2, None, "dealt to seeds 1 to 2"), (2, 3, "dealt to seeds"), (11, 1, "makes 10 pairs")],
)
def test_what_would_share_a_background_is_refused(pairs, seed, message):
    with pytest.raises(fo.InputError, match=message):
        own().sample(pairs, seed)


def test_reuse_has_to_be_asked_for():
    with pytest.raises(fo.InputError, match="images 1 and 2 are identical"):
        own(NUMBERED[[0, 1, 1, 2]])
    assert set(used(own(reuse=True), 99, 400).ravel()) == set(range(40))


def test_large_images_are_tiled_and_blurred_with_their_real_neighbours():
    images = np.random.default_rng(0).normal(size=(2, 26, 30))
    task = fo.load_task(own(images), {"system": SLANTED})
    blurred = scipy.ndimage.convolve(images[0], SLANTED["kernel"], mode="reflect")[1:25]
    tiles = blurred.reshape(2, 12, 2, 15).swapaxes(1, 2).reshape(4, 12, 15)
    made = np.concatenate(task.sample(2, 1, noise=False))
    np.testing.assert_allclose(np.sort(made, axis=0), np.sort(tiles, axis=0), atol=1e-5)
    everything = np.concatenate([made, *task.sample(2, 2, noise=False)])
    mean = task.background.mean(task.shape, task.system)
    np.testing.assert_allclose(mean, everything.mean(axis=0), atol=1e-5)


@pytest.mark.parametrize(
    ("images", "options", "message"),
    [
        (NUMBERED[:, :5], {}, "set the task's shape"),
        (NUMBERED[0], {}, "expected a stack"),
        (np.where(NUMBERED == 3, np.nan, NUMBERED), {}, "image 3 has NaN"),
        (NUMBERED, {"groups": [1, 2]}, "expected 40 labels"),
        (NUMBERED, {"shares": [0, 0]}, "every one is 0"),
    ],
)
def test_bad_backgrounds_are_refused(images, options, message):
    with pytest.raises(fo.InputError, match=message):
        own(images, **options)


def smooth(images, sigma=1.0):
    return scipy.ndimage.gaussian_filter(images, (0, sigma, sigma))


def test_processing_comes_last_with_its_arguments():
    plain = make("lumpy")
    task = fo.load_task(plain, {"processing": smooth, "processing.arguments.sigma": 2})
    np.testing.assert_array_equal(task.sample(5, 1)[1], smooth(plain.sample(5, 1)[1], 2))
    assert fo.load_task(task, {"processing": "none"}) == plain
    assert pickle.loads(pickle.dumps(task)).digest() == task.digest()


def test_the_ideal_observer_does_not_overlook_processing():
    with pytest.raises(fo.InputError, match="processing function smooth"):
        _ = fo.make_observer("ideal", task=make("lumpy", processing=smooth)).fitted


def test_a_function_of_one_image_can_be_named():
    options = {"function": "scipy.ndimage:median_filter", "arguments": {"size": 3}}
    images = make(processing={**options, "each": True}).sample(4, 1)[0]
    expected = scipy.ndimage.median_filter(make().sample(4, 1)[0], (1, 3, 3))
    np.testing.assert_array_equal(images, expected)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: scipy.ndimage.gaussian_filter(x, 1), "beside other images"),
        (lambda x: x / x.max(), "beside other images"),
        (lambda x: x + np.random.default_rng().normal(size=x.shape), "or is random"),
        (lambda x: x[:, 1:], "keep the images' shape"),
        (lambda x: x * np.nan, "NaN"),
        (lambda x: None, "expected real numbers"),
        (lambda x: x.missing, "raised AttributeError"),
        ("nowhere.py:f", "is not a file"),
        ("math:nothing", "does not load"),
        ({"function": smooth, "arguments": {"sigma": object()}}, "functools.partial"),
        ({"function": smooth, "depends": 3}, "names of files"),
        ("smooth", "file.py:function"),
    ],
)
def test_bad_functions_are_refused(function, message):
    with pytest.raises(fo.InputError, match=message):
        make(processing=function).sample(4, 1)


SCRIPT = """
import pathlib
pathlib.Path(__file__).with_name("ran").touch()
GAIN = 2
def _scale(x): return GAIN * x
def process(images): return _scale(images)
"""


@pytest.fixture
def task_file(tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    np.save(folder / "scans.npy", np.random.default_rng(0).normal(size=(80, 6, 6)))
    np.save(folder / "lesion.npy", np.ones((2, 2)))
    (folder / "weights.bin").write_text("1")
    (folder / "denoise.py").write_text(SCRIPT)
    (folder / "task.toml").write_text(
        """shape = [6, 6]
        background = { kind = "images", images = "scans.npy" }
        signal = { kind = "array", array = "lesion.npy" }
        noise = { sd = 1 }
        processing = { function = "denoise.py:process", depends = "weights.bin" }"""
    )
    return folder / "task.toml"


def test_the_digest_follows_every_file(task_file):
    folder, digests = task_file.parent, [fo.load_task(task_file).digest()]
    assert fo.load_task(task_file).digest() == digests[0]
    for change in (
        lambda: np.save(folder / "lesion.npy", np.ones((2, 3))),
        lambda: np.save(folder / "scans.npy", np.load(folder / "scans.npy")[::-1]),
        lambda: (folder / "weights.bin").write_text("2"),
        lambda: (folder / "denoise.py").write_text(SCRIPT.replace("= 2", "= 3")),
        lambda: (folder / "denoise.py").write_text(SCRIPT.replace("GAIN * x", "GAIN + x")),
    ):
        change()
        digests.append(fo.load_task(task_file).digest())
    assert len(set(digests)) == 6


class Scaler:
    def __init__(self, gain):
        self.gain = gain

    def __call__(self, images):
        return images * self.gain


@pytest.mark.parametrize(
    "making",
    [
        lambda k: lambda x: x * k,
        lambda k: lambda x, gain=k: x * gain,
        lambda k: functools.partial(smooth, sigma=k),
        lambda k: Scaler(np.full(3, k)),
        lambda k: Scaler({"gain": {k, "a"}}).__call__,
    ],
)
def test_a_fingerprint_sees_what_a_function_holds(making):
    assert fingerprint(making(1)) == fingerprint(making(1)) != fingerprint(making(2))


def test_a_fingerprint_sees_a_networks_weights():
    torch = pytest.importorskip("torch")
    network = torch.nn.Sequential(torch.nn.Conv2d(1, 1, 3), torch.nn.ReLU())
    before = fingerprint(network)
    assert fingerprint(network) == before
    network[0].bias.data += 1
    assert fingerprint(network) != before


def test_what_cannot_be_seen_is_never_taken_for_the_same():
    sealed = Scaler(threading.Lock())
    assert fingerprint(sealed) != fingerprint(sealed)


def test_files_open_whole_without_the_users_code_or_images(task_file, cli, tmp_path):
    digest = fo.load_task(task_file).digest()
    cli.ok("simulate", task_file, "--pairs", 20, "--seed", 1, "-o", "train.h5")
    cli.ok("simulate", task_file, "--pairs", 20, "--seed", 2, "-o", "test.h5")
    for name in ("ran", "scans.npy", "lesion.npy", "weights.bin"):
        task_file.with_name(name).unlink()
    cli.ok("train", "npw", "train.h5", "-o", "model.h5")
    assert cli.json("evaluate", "model.h5", "test.h5")["auc"] > 0.5
    stored = fo.load_dataset(tmp_path / "test.h5")[0].origin.task
    assert stored.digest() == digest
    assert not task_file.with_name("ran").exists()
    with pytest.raises(fo.InputError, match=r"needs its 80 background images \('scans.npy'\)"):
        stored.sample(1, 1)
    with pytest.raises(fo.InputError, match="needs its processing function 'process'"):
        fo.load_task(stored, {"background": {"kind": "flat"}}).sample(1, 1)


@pytest.mark.parametrize(
    "naming",
    [
        lambda f: {"processing": f"{f / 'denoise.py'}:process"},
        lambda f: {"processing": {"function": "math:sqrt"}},
        lambda f: {"background": {"kind": "images", "images": str(f / "scans.npy")}},
        lambda f: {"signal": {"kind": "array", "array": str(f / "lesion.npy")}},
        lambda f: {"system": {"kind": "mtf", "curve": str(f / "lesion.npy")}},
    ],
)
def test_a_stored_recipe_cannot_name_files_or_code(task_file, tmp_path, naming):
    fo.save_dataset(tmp_path / "a.h5", *fo.simulate(make(shape=(6, 6)), 2, 1))
    with h5py.File(tmp_path / "a.h5", "r+") as file:
        contents = json.loads(file.pop("contents")[()])
        contents["absent"]["origin"]["task"] |= naming(task_file.parent)
        file["contents"] = json.dumps(contents)
    with pytest.raises(fo.InputError, match="will not open"):
        fo.load_dataset(tmp_path / "a.h5")
    assert not task_file.with_name("ran").exists()


def test_a_models_state_cannot_name_code_either(task_file, tmp_path):
    task = make("lumpy")
    fo.make_observer("ideal", task=task).save(tmp_path / "ideal.h5")
    with h5py.File(tmp_path / "ideal.h5", "r+") as file:
        contents = json.loads(file.pop("contents")[()])
        contents["state"]["task"]["processing"] = f"{task_file.with_name('denoise.py')}:process"
        file["contents"] = json.dumps(contents)
    with pytest.raises(fo.InputError, match="will not open"):
        fo.load_observer(tmp_path / "ideal.h5").scores(task.sample(1, 1)[0])
    assert not task_file.with_name("ran").exists()


class Ramp(Background):
    kind = "ramp"
    slope: float = 1.0

    def render(self, shape, system, draws):
        return draws.normal(1) * np.indices(shape)[-1].ravel() * self.slope


def test_a_class_of_your_own_is_a_part(tmp_path):
    task = fo.load_task(make(Ramp(level=5)), {"background.slope": 2})
    images = task.sample(2000, 1, noise=False)[0]
    assert images[:, 0, 0] == pytest.approx(5)
    assert images[:, 0, 3].std() == pytest.approx(6, rel=0.05)
    with pytest.raises(fo.InputError, match="'ramp' have no closed form"):
        task.moments()
    fo.save_dataset(tmp_path / "a.h5", *fo.simulate(task, 2, 1))
    stored = fo.load_dataset(tmp_path / "a.h5")[0].origin.task
    assert (stored.digest(), stored.shape) == (task.digest(), task.shape)
    with pytest.raises(fo.InputError, match="needs the background 'ramp'"):
        stored.sample(1)
    with pytest.raises(fo.InputError, match="needs the background 'ramp'"):
        fo.load_task(stored, {"background": {"kind": "flat"}})


def test_a_study_ranks_functions_on_own_backgrounds(task_file, cli):
    study = task_file.with_name("study.toml")
    study.write_text(
        """tasks = "task.toml"
        sweep.processing = ["none", "denoise.py:process"]
        observers = "npw"
        train_pairs = 20
        test_pairs = 15
        repeats = 2
        fit = "none"
        show = []"""
    )
    cli.ok("study", "run", study, "-o", "out")
    areas = read_table("out/results.csv", ["auc"]).numbers("auc")
    assert len(areas) == 4
    np.testing.assert_array_equal(areas[:2], areas[2:])  # doubling changes nothing

"""The defaults that protect a result."""

import json

import h5py
import numpy as np
import pytest

import fastobs as fo
from fastobs.compute import cpu
from fastobs.compute.memory import control_group_room

TASK = fo.load_task("lumpy-ske", {"shape": [10, 12], "signal.sd": 1.5, "signal.amplitude": 0.6})
TRAIN, TEST = TASK.sample(60, seed=1), TASK.sample(60, seed=2)
TRAINED = ["npw", "npwe", "ho", "cho-lg", "cho-convlg", "cho-pls", "cho-ae", "cho-dog", "cho-gabor"]


@pytest.mark.parametrize("name", [*TRAINED, "ho-exact", "ho-cmd"])
def test_a_saved_model_is_the_same_observer(name, tmp_path):
    options = {"task": TASK} if name in ("ho-exact", "ho-cmd") else {}
    observer = fo.make_observer(name, **options).fit(*TRAIN)
    observer.save(tmp_path / "model.h5")
    loaded = fo.load_observer(tmp_path / "model.h5")
    assert (type(loaded), loaded.name, loaded.details) == (type(observer), name, observer.details)
    assert loaded.options() == observer.options()
    assert np.array_equal(loaded.scores(TEST[0]), observer.scores(TEST[0]))
    with h5py.File(tmp_path / "model.h5") as file:
        assert np.array_equal(file["template"], observer.template)


@pytest.mark.parametrize(
    "leak",
    [
        lambda: TASK.sample(500, seed=1),
        lambda: TASK.sample(5, seed=1),
        lambda: (TRAIN[1], TRAIN[0]),
        lambda: (TEST[0], np.concatenate([TEST[1], TRAIN[1][7:8]]).astype(">f8")),
        lambda: TASK.sample(9, seed=3),
    ],
)
def test_images_seen_in_training_or_validation_are_refused(leak, tmp_path):
    observer = fo.make_observer("cho-pls").fit(*TRAIN, validation=TASK.sample(20, seed=3))
    observer.save(tmp_path / "model.h5")
    with pytest.raises(fo.InputError, match="seen in training"):
        fo.evaluate(fo.load_observer(tmp_path / "model.h5"), *leak())


def test_the_same_seed_is_refused_under_another_noise_level():
    observer = fo.make_observer("npw").fit(*fo.simulate(TASK, 50, seed=1))
    quieter = fo.simulate(fo.load_task(TASK, {"noise.sd": 5}), 150, seed=1)
    with pytest.raises(fo.InputError, match="seed 1"):
        fo.evaluate(observer, *quieter)
    assert fo.evaluate(observer, quieter[0][50:], quieter[1][50:]).auc > 0.5


def test_validation_images_must_be_new():
    with pytest.raises(fo.InputError, match="validation images were seen"):
        fo.make_observer("cho-pls").fit(*TRAIN, validation=TASK.sample(10, seed=1))


def test_an_auc_under_a_half_is_not_flipped():
    observer = fo.make_observer("ho-exact", task=TASK)
    right, wrong = fo.evaluate(observer, *TEST), fo.evaluate(observer, *TEST[::-1])
    assert right.auc > 0.7
    assert (wrong.auc, wrong.snr) == pytest.approx((1 - right.auc, -right.snr))


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("name", TRAINED)
def test_nan_and_infinity_are_refused_by_image(name, value):
    bad = TRAIN[1].copy()
    bad[53, 9, 11] = value
    with pytest.raises(fo.InputError, match="present training images: image 53 "):
        fo.make_observer(name).fit(TRAIN[0], bad)
    observer = fo.make_observer(name).fit(*TEST)
    for call in (observer.scores, fo.covariance, lambda x: fo.evaluate(observer, TRAIN[0], x)):
        with pytest.raises(fo.InputError, match="image 53 "):
            call(bad)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda o: o.fit(TRAIN[0], TRAIN[1][:, :9]), "10 x 12 and present ones 9 x 12"),
        (lambda o: o.fit(TRAIN[0][:1], TRAIN[1]), "at least 2 images, got 1"),
        (lambda o: o.fit(TRAIN[0][:3], TRAIN[1][:3]), "at least 4 images"),
        (lambda o: o.fit(TRAIN[0], TRAIN[0]), "same mean"),
        (lambda o: o.fit(TRAIN[0][0], TRAIN[1][0]), "expected a stack"),
        (lambda o: o.fit(TRAIN[0] * 1j, TRAIN[1]), "real numbers"),
        (lambda o: o.fit([TRAIN[0][0], TRAIN[0][0, 1:]], TRAIN[1]), "differ in shape"),
        (lambda o: o.fit(np.ma.masked_less(TRAIN[0], 0), TRAIN[1]), "masked"),
        (lambda o: o.fit(TRAIN[0] * 1e30, TRAIN[1] * 1e30), "overflow"),
        (lambda o: o.fit(*TRAIN, signal=np.ones((3, 3))), "signal: expected 10 x 12"),
        (lambda o: o.fit(*TRAIN, device="tpu"), "unknown device"),
        (lambda o: o.scores(TEST[0]), "call fit first"),
        (lambda o: o.fit(*TRAIN).scores(TEST[0].mT), "images of 10 x 12"),
        (lambda _: fo.make_observer("cho-pls", n_channel=3), "did you mean 'n_channels'"),
        (lambda _: fo.make_observer("cho-pls", n_channels=0), "n_channels: expected greater"),
        (lambda _: fo.make_observer("cho-pls", n_channels=True), "n_channels: expected"),
        (lambda _: fo.make_observer("cho-ae", tied=False), "solver=adam"),
        (lambda _: fo.make_observer("CHO-PLS"), "did you mean 'cho-pls'"),
        (lambda _: fo.make_observer("ho-exact"), "'task' is required"),
        (lambda _: fo.crop(TRAIN[0], (2, 6), 7), "off the edge"),
        (lambda _: TASK.sample(10**11), "GB of memory"),
        (lambda _: TASK.sample(5, seed=-1), "seed"),
        (lambda _: fo.covariance(np.zeros((2, 1000, 1000), np.uint8)), "8,0.* GB of memory"),
    ],
)
def test_bad_input_gets_a_clear_error(call, message):
    with pytest.raises(fo.InputError, match=message):
        call(fo.make_observer("cho-pls"))


def test_a_failed_fit_leaves_the_earlier_one():
    observer = fo.make_observer("ho").fit(*TRAIN)
    template = observer.template.copy()
    with pytest.raises(fo.InputError):
        observer.fit(TEST[0], TEST[1] * np.nan)
    assert np.array_equal(observer.template, template)


def test_a_model_remembers_its_roi():
    observer = fo.make_observer("ho").fit(*(fo.crop(images, (4, 6), (5, 4)) for images in TRAIN))
    assert np.array_equal(observer.scores(TEST[0]), observer.scores(TEST[0][:, 2:7, 4:8]))
    assert 0 < fo.efficiency(observer, TASK) < 1
    with pytest.raises(fo.InputError, match="seen in training"):
        fo.evaluate(observer, *TRAIN)


def test_sets_that_do_not_fit_in_memory_stream(monkeypatch):
    task = fo.load_task("lumpy-ske")
    held = fo.make_observer("cho-pls", n_channels=3).fit(*task.sample(2500, seed=1))
    monkeypatch.setattr(cpu, "available_memory", lambda: 2**20)
    streamed = fo.make_observer("cho-pls", n_channels=3).fit(*fo.simulate(task, 2500, seed=1))
    assert np.abs(streamed.template - held.template).max() < 1e-4 * np.abs(held.template).max()


@pytest.mark.parametrize(
    ("membership", "folder", "files"),
    [
        ("0::/job/step", "job", ("memory.max", "memory.current", "inactive_file")),
        (
            "4:memory:/hidden",
            "memory",
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_active_file"),
        ),
    ],
)
def test_container_memory_limits_are_read(membership, folder, files, tmp_path):
    group = tmp_path / "sys/fs/cgroup" / folder
    group.mkdir(parents=True)
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text(f"2:cpu:/\n{membership}\n")
    (group / files[0]).write_text("1000\n")
    (group / files[1]).write_text("700\n")
    (group / "memory.stat").write_text(f"anon 500\n{files[2]} 200\n")
    assert list(control_group_room(tmp_path)) == [500]


@pytest.mark.parametrize("place", ["options", "state"])
def test_a_model_cannot_name_code_to_run(place, tmp_path):
    (tmp_path / "code.py").write_text("raise SystemError('it ran')")
    fo.make_observer("ideal", task=TASK).save(tmp_path / "model.h5")
    with h5py.File(tmp_path / "model.h5", "r+") as file:
        contents = json.loads(file.pop("contents")[()])
        contents[place]["task"]["processing"] = f"{tmp_path}/code.py:f"
        file["contents"] = json.dumps(contents)
    with pytest.raises(fo.InputError, match="will not open"):
        fo.load_observer(tmp_path / "model.h5").scores(TEST[0])


def test_backgrounds_that_ho_cmd_drew_are_not_tested_on():
    task = fo.load_task("lumpy-ske", {"shape": [8, 8]})
    observer = fo.make_observer("ho-cmd", task=task).fit(*task.sample(40, seed=1), seed=2)
    for test in (fo.simulate(task, 40, 2), task.sample(40, seed=2), task.sample(40, seed=1)):
        with pytest.raises(fo.InputError, match="seen in training"):
            fo.evaluate(observer, *test)


def test_a_set_gives_no_image_past_its_end():
    images = fo.simulate("lumpy-ske", 10**12, 1)[0]
    assert np.array_equal(images[[-1]].to_array(), images.read(10**12 - 1, 10**12 + 5))
    assert (len(images[:3].read(1, 9)), len(images[[]])) == (2, 0)
    with pytest.raises(IndexError):
        images[:3][[3]]


@pytest.mark.parametrize("change", [{"background.shares": [4, 1]}, {"background.shuffle": 1}])
def test_own_backgrounds_that_were_dealt_differently_are_refused(tmp_path, change):
    scans = np.random.default_rng(0).normal(size=(40, 8, 8))
    own = {"shape": [8, 8], "background": {"kind": "images", "images": scans}}
    task = fo.load_task("lumpy-ske", own)
    changed = fo.load_task(task, change)
    fo.make_observer("npw").fit(*fo.simulate(changed, 8, 1)).save(tmp_path / "npw.h5")
    observer = fo.load_observer(tmp_path / "npw.h5")
    assert fo.evaluate(observer, *fo.simulate(changed, 4, 2)).se >= 0
    with pytest.raises(fo.InputError, match="dealt to the training images too"):
        fo.evaluate(observer, *fo.simulate(task, 4, 2))


def test_the_fits_seed_decides_a_random_view_of_known_classes():
    task = fo.load_task("texture-easy", {"shape": [8, 8]})
    pair = fo.make_observer("r+ideal", task=task, n_channels=4).fit(*task.sample(2, 1), seed=7)
    assert pair.details["matrix_seed"] == 7


def test_tensors_are_images():
    torch = pytest.importorskip("torch")
    observer = fo.make_observer("npw").fit(*TRAIN)
    tensor = torch.tensor(TEST[0], dtype=torch.bfloat16, requires_grad=True)
    assert np.array_equal(observer.scores(tensor), observer.scores(tensor.detach().float().numpy()))

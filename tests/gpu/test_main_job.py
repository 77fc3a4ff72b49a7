"""The main job with device="cuda", as users run it, against the same on the CPU."""

import csv
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastobs as fo

TASK = fo.load_task("lumpy-ske", {"shape": [16, 16], "signal.amplitude": 0.4, "signal.sd": 2})
TEXTURE = fo.load_task("texture-moderate", {"shape": [8, 8]})

STUDY = """
tasks = [{ base = "lumpy-ske", shape = [16, 16] }]
observers = ["npw", "ho"]
train_pairs = [20, 40]
test_pairs = 40
repeats = 1
seed = 1
show = ["samples", "auc"]
"""


def relative_error(ours, cpus):
    return np.linalg.norm(ours - cpus) / np.linalg.norm(cpus)


@pytest.fixture
def torch(request, cupy, monkeypatch):
    """Beside the stand-in, torch takes its arrays through DLPack and computes on the CPU."""
    module = pytest.importorskip("torch")
    if "standin" in request.fixturenames:
        from fastobs.compute.cpu import CpuBackend

        monkeypatch.setattr("fastobs.nets.device.active_backend", CpuBackend)
    return module


def check_observer(name, options, task, pairs, tolerance):
    train, test = fo.simulate(task, pairs, seed=1), fo.simulate(task, 40, seed=2)
    ours = fo.make_observer(name, **options).fit(*train, seed=3, device="cuda")
    cpus = fo.make_observer(name, **options).fit(*train, seed=3)
    result, expected = fo.evaluate(ours, *test, device="cuda"), fo.evaluate(cpus, *test)
    assert relative_error(result.present_scores, expected.present_scores) < tolerance
    assert result.auc == pytest.approx(expected.auc, abs=max(tolerance, 2e-3))
    # What was learned on one device scores on the other.
    assert relative_error(ours.scores(test[0]), result.absent_scores) < 1e-4
    return ours


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("npw", {}),
        ("npwe", {}),
        ("ho-cmd", {}),
        ("ho-exact", {"task": TASK}),
        ("ho-bayes", {}),
        ("cho-lg", {}),
        ("cho-convlg", {"n_channels": 8, "width": 5}),
        ("cho-pls", {}),
        ("cho-ae", {"n_channels": 2}),
        ("cho-ae", {"n_channels": 4, "loss": "traditional"}),
        ("cho-svd", {"task": TASK, "n_channels": 8}),
        ("cho-dog", {}),
        ("cho-gabor", {}),
        ("cho-square", {}),
        ("pls+cqo", {"n_channels": 2}),
    ],
)
def test_observers_of_a_signal(cupy, name, options):
    check_observer(name, options, TASK, 60, 2e-3)


@pytest.mark.parametrize(
    ("pairs", "side", "shrinkage", "solver"),
    [
        (200, 16, 0, "cholesky"),
        (40, 16, 0, "minimum norm"),
        (40, 16, 0.1, "cholesky among images"),
        (215, 29, 0.8, "conjugate gradients"),
    ],
)
def test_each_route_to_the_hotelling_template(cupy, pairs, side, shrinkage, solver):
    task = fo.load_task(TASK, {"shape": [side, side]})
    observer = check_observer("ho", {"shrinkage": shrinkage}, task, pairs, 1e-3)
    assert observer.details["solver"].startswith(solver)


def test_the_ideal_observers_chains_take_images_from_the_gpu(cupy):
    images, ideal = TASK.sample(2, seed=1)[1], fo.make_observer("ideal", task=TASK)
    assert_array_equal(ideal.scores(cupy.asarray(images)), ideal.scores(images))


def test_a_singular_covariance_gets_the_pseudo_inverse(cupy):
    train = [images[:, :6, :6] * np.tri(6) for images in TASK.sample(100, seed=1)]
    ours, cpus = (fo.make_observer("ho").fit(*train, device=device) for device in ("cuda", "cpu"))
    assert ours.details["solver"] == "pseudo-inverse of rank 21 of 36"
    assert relative_error(ours.template, cpus.template) < 1e-6


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("ideal", {"task": TEXTURE}),
        ("cqo", {}),
        ("cqo", {"stationary": True}),
        ("fkt+ideal", {"task": TEXTURE, "n_channels": 8}),
        ("fkt+cqo", {"n_channels": 8}),
        ("r+ideal", {"task": TEXTURE, "n_channels": 8, "matrix_seed": 1}),
        ("pca+cqo", {"n_channels": 8}),
    ],
)
def test_observers_of_a_texture(cupy, name, options):
    check_observer(name, options, TEXTURE, 150, 2e-3)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("scnn", {"epochs": 1}),
        ("mcnn", {"epochs": 1}),
        ("cho-ae", {"solver": "adam", "epochs": 2, "n_channels": 2}),
    ],
)
def test_observers_that_torch_trains(torch, name, options):
    train = TASK.sample(32, seed=1, device="cuda")
    observer = fo.make_observer(name, **options).fit(*train, seed=3)
    images = TASK.sample(16, seed=2, device="cuda")[0]
    # TF32 would differ from the CPU by 1e-3.
    assert relative_error(observer.scores(images), observer.scores(images.get())) < 5e-5


@pytest.mark.parametrize("dtype", ["float32", "float64", ">i2", "float16", "int32", "bool"])
def test_covariance_of_any_type_at_any_offset(cupy, dtype):
    images = TASK.sample(50, seed=1)[0][:, ::-2, :9]
    images = images > 100 if dtype == "bool" else (images - 31768).astype(dtype)
    expected = np.cov(images.reshape(50, -1).astype(np.float64), rowvar=False)
    for matrix in (fo.covariance(images, device="cuda"), fo.covariance(cupy.asarray(images))):
        assert isinstance(matrix, cupy.ndarray)
        assert_allclose(matrix.get(), expected, rtol=0, atol=1e-6 * expected.max())


def test_rois_and_subsets_of_cupy_arrays(cupy):
    def template(absent, present):
        sets = (fo.crop(images, (7, 8), 8)[np.arange(40) % 3 > 0] for images in (absent, present))
        return fo.make_observer("npw").fit(*sets).template

    train = TASK.sample(40, seed=1)
    assert relative_error(template(*map(cupy.asarray, train)), template(*train)) < 1e-12


def test_images_seen_on_the_cpu_are_refused_on_the_gpu(cupy):
    train = TASK.sample(10, seed=1)
    with pytest.raises(fo.InputError, match="10 of the 10 absent test images were seen"):
        fo.evaluate(fo.make_observer("npw").fit(*train), *map(cupy.asarray, train))


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_pixel_is_named(cupy, bad):
    absent, present = TASK.sample(10, seed=1, device="cuda")
    observer = fo.make_observer("npw").fit(absent, present)
    absent[7, 3, 3] = bad
    for use in (observer.scores, fo.covariance):
        with pytest.raises(fo.InputError, match=r"image 7 .* NaN or infinite"):
            use(absent)


def test_images_reach_torch_without_a_copy(torch):
    images = TASK.sample(3, seed=1, device="cuda")[0]
    assert torch.from_dlpack(images).data_ptr() == images.data.ptr


def test_cuda_tensors_are_read_where_they_lie(real_cupy):
    torch = pytest.importorskip("torch")
    train = TASK.sample(50, seed=1)
    tensors = [torch.from_numpy(images).cuda().requires_grad_() for images in train]
    assert fo.crop(tensors[0]).read(0, 50).data.ptr == tensors[0].data_ptr()
    ours, cpus = (fo.make_observer("cho-pls", n_channels=3).fit(*x) for x in (tensors, train))
    assert relative_error(ours.template, cpus.template) < 1e-4


def test_results_repeat_exactly(cupy):
    train = TASK.sample(60, seed=1, device="cuda")
    first, second = (fo.make_observer("cho-pls", n_channels=5).fit(*train) for _ in range(2))
    assert_array_equal(first.template, second.template)


def test_the_commands(cupy, cli):
    aucs = []
    for device in ("cuda", "cpu"):
        on = "--device", device, "--force"
        for seed in (1, 2):
            task = "lumpy-ske", "--set", "shape=[16,16]", "--pairs", 60, "--seed", seed
            cli.ok("simulate", *task, "-o", f"{seed}.h5", *on)
        cli.ok("train", "cho-pls", "1.h5", "--set", "n_channels=3", "-o", "model.h5", *on)
        aucs.append(cli.json("evaluate", "model.h5", "2.h5", *on[:2])["auc"])
        assert "seed 1" in cli.error("evaluate", "model.h5", "1.h5", *on[:2])
    assert aucs[0] == pytest.approx(aucs[1], abs=1e-3)


@pytest.mark.parametrize("observer", ["cho-lg", "npw"])
def test_detect(cupy, observer):
    images = [stack.astype(np.int16) for stack in TASK.sample(40, seed=1)]
    options = {"center": (8, 8), "size": 12, "observers": observer, "seed": 1}
    ours, cpus = (fo.detect(*pair, **options) for pair in (map(cupy.asarray, images), images))
    assert ours.results[0].snr == pytest.approx(cpus.results[0].snr, rel=1e-4)


def test_a_study(cupy, cli):
    for report_needs in ("matplotlib", "jinja2"):
        pytest.importorskip(report_needs)
    Path("study.toml").write_text(STUDY)
    aucs = []
    for device in ("cuda", "cpu"):
        cli.ok("study", "run", "study.toml", "-o", device, "--device", device)
        with Path(device, "results.csv").open() as file:
            aucs.append([float(row["auc"]) for row in csv.DictReader(file)])
    assert len(aucs[0]) == 4
    assert aucs[0] == pytest.approx(aucs[1], abs=2e-3)

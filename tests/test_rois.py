"""Observers that know their task, on a part of its images."""

import numpy as np
import pytest

import fastobs as fo

SHAPE, CENTER, SIZE = (12, 14), (5, 8), (5, 6)
KEPT = np.arange(12 * 14).reshape(SHAPE)[3:8, 5:11].ravel()
NOISES = [
    {"sd": 20},
    {"kind": "poisson"},
    {"kind": "correlated", "curve": [[0, 1], [0.5, 0.2]], "sd": 20},
]


def lumpy(noise=NOISES[0]):
    return fo.load_task("lumpy-sks", {"shape": SHAPE, "noise": noise, "background.level": 1})


def cropped(task, pairs, seed):
    return [fo.crop(images, CENTER, SIZE) for images in fo.simulate(task, pairs, seed)]


@pytest.mark.parametrize("noise", NOISES)
def test_exact_hotelling_solves_with_the_rois_covariance(noise):
    task = lumpy(noise)
    moments = task.moments()
    covariance = (moments.covariance(0) + moments.covariance(1))[np.ix_(KEPT, KEPT)] / 2
    expected = np.linalg.solve(covariance, moments.difference.ravel()[KEPT])
    for name in ("ho-exact", "r+ho-exact"):
        observer = fo.make_observer(name, task=task).fit(*cropped(task, 2, 1), seed=1)
        assert observer.template.ravel() == pytest.approx(expected, abs=1e-4 * expected.max())
    best = fo.make_observer("ho-exact", task=task).fit(*cropped(task, 2, 1))
    decomposed = fo.make_observer("ho-cmd").fit(*cropped(task, 500, 1))
    assert 0.95 < fo.efficiency(decomposed, task) / fo.efficiency(best, task) <= 1
    assert best.fit(*task.sample(2, 1)).template == pytest.approx(moments.template)


def test_ideal_on_a_textures_roi_is_that_of_its_covariances():
    task = fo.load_task("texture-easy", {"shape": SHAPE})
    places = np.indices(SIZE).reshape(2, -1)
    squares = np.square(places[:, :, None] - places[:, None]).sum(axis=0)
    absent, present = (np.exp(-squares / (2 * length**2)) for length in (0.30, 0.38))
    own = fo.make_observer("ideal", absent_covariance=absent, present_covariance=present)
    ideal, test = fo.make_observer("ideal").fit(*cropped(task, 2, 1)), task.sample(5, 2)[0]
    assert ideal.exact_auc == pytest.approx(own.exact_auc)
    assert ideal.scores(test) == pytest.approx(own.fit(*cropped(task, 2, 1)).scores(test))


@pytest.mark.parametrize("name", ["ho-exact", "ho-cmd", "cho-svd", "cqo", "ideal"])
def test_a_task_of_another_size_is_refused(name):
    for images in (lumpy().sample(8, 1), cropped(lumpy(), 8, 1)):
        with pytest.raises(fo.InputError, match=r"12 x 14.*64 x 64|64 x 64.*12 x 14"):
            fo.make_observer(name, task="lumpy-ske").fit(*images)


def test_an_roi_that_misses_the_signal_is_refused():
    speck = {"kind": "disk", "radius": 1, "amplitude": 1, "center": [10, 1]}
    task = fo.load_task(lumpy(), {"signal": speck, "system.width": 0})
    with pytest.raises(fo.InputError, match="signal is 0 in this ROI"):
        fo.make_observer("ho-exact", task=task).fit(*cropped(task, 2, 1))


def test_a_saved_crop_of_simulated_images_keeps_its_place(tmp_path):
    task = lumpy()
    fo.save_dataset(tmp_path / "crop.h5", *cropped(task, 30, 1))
    saved, direct = (
        fo.make_observer("ho-cmd").fit(*(fo.crop(images, size=3) for images in pair))
        for pair in (fo.load_dataset(tmp_path / "crop.h5"), cropped(task, 30, 1))
    )
    assert saved.template == pytest.approx(direct.template)
    whole, part = fo.simulate(task, 9, 2), cropped(task, 9, 2)
    assert fo.evaluate(saved, *part).snr == pytest.approx(fo.evaluate(direct, *whole).snr)


def test_commands_ignore_no_option(cli, tmp_path):
    exact = ("train", "ho-exact", "--task", "lumpy-ske", "-o", "exact.h5")
    assert "leave out --signal" in cli.error(*exact, "--signal", "task")
    assert cli.json(*exact, "--center", "30,29", "--size", 9)["roi"]["center"] == [30, 29]
    cli.ok("simulate", "lumpy-ske", "--pairs", 5, "-o", "test.h5")
    assert "the model's is at (30, 29)" in cli.error("evaluate", "exact.h5", "test.h5", "--size", 9)
    assert "--plot" in cli.error("train", "ideal", "test.h5", "-o", "ideal.h5", "--plot", "a.png")
    assert not (tmp_path / "ideal.h5").exists()

import csv

import numpy as np
import pytest
import scipy.signal
import scipy.special

import fastobs as fo

SKE = fo.load_task("lumpy-ske")
SMALL = fo.load_task(
    SKE, {"shape": [12, 15], "background.width": 3, "signal.sd": [1, 2], "signal.amplitude": 0.5}
)


def flat(images):
    return images.reshape(len(images), -1).astype(np.float64)


def pooled(absent, present):
    covariances = [
        np.atleast_2d(np.cov(flat(images), rowvar=False)) for images in (absent, present)
    ]
    return sum(covariances) / 2, flat(present).mean(0) - flat(absent).mean(0)


def relative_error(ours, expected):
    return np.linalg.norm(ours.ravel() - expected.ravel()) / np.linalg.norm(expected)


def test_matched_filter():
    pair = SMALL.sample(50, seed=1)
    assert relative_error(fo.make_observer("npw").fit(*pair).template, pooled(*pair)[1]) < 1e-12
    known = fo.make_observer("npw").fit(*pair, signal=SMALL.mean_signal())
    assert known.scores(pair[0]) == pytest.approx(
        flat(pair[0]) @ SMALL.mean_signal().ravel(), abs=0.01
    )


@pytest.mark.parametrize(
    ("side", "counts", "shrinkage", "solver"),
    [
        (12, (400, 300), 0, "cholesky"),
        (12, (73, 73), 0, "cholesky"),
        (12, (72, 73), 0, "minimum norm"),
        (12, (2, 30), 0, "minimum norm"),
        (12, (20, 30), 0.2, "cholesky among images"),
        (12, (200, 300), 0.2, "cholesky"),
        (32, (5000, 4000), 0, "conjugate gradients"),
        (32, (400, 400), 0.3, "conjugate gradients"),
    ],
)
def test_every_route_to_the_hotelling_template(side, counts, shrinkage, solver):
    absent, present = fo.load_task(SMALL, {"shape": [side, side]}).sample(max(counts), seed=1)
    pair = absent[: counts[0]], present[: counts[1]]
    covariance, difference = pooled(*pair)
    shrunk = (1 - shrinkage) * covariance + shrinkage * np.diag(covariance).mean() * np.eye(side**2)
    observer = fo.make_observer("ho", shrinkage=shrinkage).fit(*pair)
    assert observer.details["solver"].startswith(solver)
    assert (
        relative_error(observer.template, np.linalg.pinv(shrunk, 1e-13, True) @ difference) < 1e-3
    )


@pytest.mark.parametrize(("damage", "side"), [("masked", 30), ("mean removed", 30), ("doubled", 8)])
def test_a_singular_covariance_gets_the_minimum_norm_template(damage, side):
    pair = np.array(fo.load_task(SMALL, {"shape": [side, side]}).sample(6000, seed=1))
    if damage == "masked":
        pair[..., :2, :3] = 7
    elif damage == "doubled":
        pair[..., 1, :] = pair[..., 0, :]
    else:
        pair -= pair.mean(axis=(2, 3), keepdims=True)
    covariance, difference = pooled(*pair)
    observer = fo.make_observer("ho").fit(*pair)
    assert "pseudo-inverse" in observer.details["solver"]
    assert (
        relative_error(observer.template, np.linalg.pinv(covariance, 1e-11, True) @ difference)
        < 1e-3
    )


def test_iteration_on_repeated_pixels_gives_the_minimum_norm_scores():
    pair = np.array(fo.load_task(SMALL, {"shape": [30, 30]}).sample(6000, seed=1))
    pair[..., 1, :] = pair[..., 0, :]
    covariance, difference = pooled(*pair)
    expected = flat(pair[0]) @ np.linalg.pinv(covariance, 1e-11, True) @ difference
    assert relative_error(fo.make_observer("ho").fit(*pair).scores(pair[0]), expected) < 1e-3


def test_an_ill_conditioned_covariance_is_formed_in_float64():
    pair = fo.load_task(SMALL, {"noise.sd": 0.01}).sample(1000, seed=1)
    assert (
        relative_error(fo.make_observer("ho").fit(*pair).template, np.linalg.solve(*pooled(*pair)))
        < 1e-5
    )


def test_covariance_decomposition():
    clean = SMALL.sample(300, seed=1, noise=False)
    covariance, difference = pooled(*clean)
    covariance += 400 * np.eye(180)
    own = fo.make_observer("ho-cmd", noise_sd=20).fit(*clean)
    assert relative_error(own.template, np.linalg.solve(covariance, difference)) < 1e-4
    remade = fo.make_observer("ho-cmd").fit(*fo.simulate(SMALL, 300, seed=1))
    assert (
        relative_error(remade.template, np.linalg.solve(covariance, SMALL.mean_signal().ravel()))
        < 1e-4
    )
    noisy = SMALL.sample(300, seed=1)
    assert fo.efficiency(fo.make_observer("ho-cmd", task=SMALL).fit(*noisy, seed=2), SMALL) > 0.97
    with pytest.raises(fo.InputError, match="noise-free"):
        fo.make_observer("ho-cmd", noise_sd=20).fit(*noisy)


def test_laguerre_gauss_formula():
    y, x = np.indices((41, 50))
    squared = (y - 20) ** 2 + (x - 24.5) ** 2
    channels = fo.laguerre_gauss((41, 50), 6, 9.0)
    for j, channel in enumerate(channels):
        polynomial = scipy.special.eval_laguerre(j, 2 * np.pi * squared / 81)
        assert channel == pytest.approx(
            2**0.5 / 9 * np.exp(-np.pi * squared / 81) * polynomial, abs=1e-12
        )
    assert flat(channels) @ flat(channels).T == pytest.approx(np.eye(6), abs=1e-3)


def test_cho_is_the_hotelling_observer_of_training_and_validation_outputs():
    channels = np.random.default_rng(0).normal(size=(4, 12, 15))
    absent, present = SMALL.sample(90, seed=1)
    observer = fo.make_observer("cho", channels=channels)
    observer.fit(absent[:30], present[:40], validation=(absent[30:], present[40:]))
    weights = np.linalg.solve(
        *pooled(flat(absent) @ flat(channels).T, flat(present) @ flat(channels).T)
    )
    assert relative_error(observer.template, weights @ flat(channels)) < 1e-5
    assert observer.details["validation_images"] == [60, 50]
    repeated = fo.make_observer("cho", channels=channels[[0, 1, 2, 3, 3]]).fit(absent, present)
    assert repeated.details["solver"] == "pseudo-inverse of rank 4 of 5"
    assert relative_error(repeated.template, observer.template) < 1e-5


def test_convolutional_lg_channels():
    pair, signal = SMALL.sample(20, seed=1), np.random.default_rng(0).normal(size=(12, 15))
    options = {"n_channels": 3, "width": 9}
    direct = fo.make_observer("cho-convlg", **options).fit(*pair, signal=signal).channels
    for channel, kernel in zip(direct, fo.laguerre_gauss((13, 15), 3, 9), strict=True):
        assert channel == pytest.approx(scipy.signal.convolve2d(signal, kernel, "same"))
    victre = fo.make_observer("cho-convlg", filter="victre", **options).fit(*pair, signal=signal)
    gains = np.abs(np.fft.fft2(fo.laguerre_gauss((12, 15), 3, 9))) ** 2
    assert victre.channels == pytest.approx(np.fft.ifft2(gains * np.fft.fft2(signal)).real)


def test_convolutional_lg_channels_of_the_true_signal_are_efficient():
    moments, observer = SKE.moments(), fo.make_observer("cho-convlg", n_channels=20, width=12)
    channels = observer.fit(*SKE.sample(20, seed=1), signal=SKE.mean_signal()).channels
    covariance = flat(channels) @ flat(moments.absent_covariance.times(channels)).T
    weights = np.linalg.solve(covariance, flat(channels) @ moments.difference.ravel())
    assert moments.efficiency(np.tensordot(weights, channels, 1)) == pytest.approx(0.9997, abs=1e-4)


def test_pls_matches_scikit_learn():
    cross = pytest.importorskip("sklearn.cross_decomposition")
    absent, present = SMALL.sample(300, seed=1)
    model = cross.PLSRegression(6, scale=False)
    model.fit(flat(np.concatenate([absent, present[:200]])), [0] * 300 + [1] * 200)
    observer = fo.make_observer("cho-pls", n_channels=6).fit(absent, present[:200])
    assert np.abs(flat(observer.channels) @ model.x_weights_) == pytest.approx(np.eye(6), abs=1e-4)
    same = fo.make_observer("cho", channels=observer.channels).fit(absent, present[:200])
    assert relative_error(observer.template, same.template) < 1e-4


def test_pls_stops_when_the_images_have_no_more_directions():
    pair = np.random.default_rng(0).normal(size=(2, 50, 2, 2))
    observer = fo.make_observer("cho-pls", n_channels=10).fit(*pair)
    assert len(observer.channels) == 4
    assert relative_error(observer.template, np.linalg.solve(*pooled(*pair))) < 1e-9


def autoencoder_loss(channels, absent, present, traditional=False):
    images = flat(np.concatenate([absent, present]))
    targets = np.outer([0] * len(absent) + [1] * len(present), pooled(absent, present)[1])
    outputs = images @ flat(channels).T @ flat(channels)
    return np.square(outputs - (images if traditional else targets)).sum(axis=1).mean()


@pytest.mark.parametrize("count", [1, 3, 20])
def test_the_fast_autoencoder_reaches_the_loss_of_adam(count):
    pytest.importorskip("torch")
    pair = SMALL.sample(250, seed=1)
    fast = fo.make_observer("cho-ae", n_channels=count).fit(*pair)
    adam = fo.make_observer(
        "cho-ae", n_channels=count, solver="adam", learning_rate=1e-3, epochs=200, burn_in=50
    )
    ours, theirs = (autoencoder_loss(o.channels, *pair) for o in (fast, adam.fit(*pair, seed=1)))
    assert fast.details["training_loss"] == pytest.approx(ours)
    assert 0.97 * theirs < ours < 1.0001 * theirs


def test_untied_weights_learn_the_least_squares_direction():
    pytest.importorskip("torch")
    pair = fo.load_task(SMALL, {"background.mean_count": 0}).sample(500, seed=1)
    options = {
        "solver": "adam",
        "tied": False,
        "learning_rate": 2e-3,
        "initial_sd": 1e-3,
        "epochs": 150,
    }
    encoder = (
        fo.make_observer("cho-ae", n_channels=1, **options).fit(*pair, seed=1).channels.ravel()
    )
    images, labels = flat(np.concatenate(pair)), np.repeat([0, 1], 500)
    least = np.linalg.lstsq(images, labels)[1]
    assert np.linalg.lstsq(images @ encoder[:, None], labels)[1] == pytest.approx(least, rel=0.02)


def test_the_traditional_loss_gives_the_leading_eigenvectors():
    pair = SMALL.sample(400, seed=1)
    channels = fo.make_observer("cho-ae", n_channels=5, loss="traditional").fit(*pair).channels
    least = np.square(np.linalg.svd(flat(np.concatenate(pair)), compute_uv=False)[5:]).sum() / 800
    assert autoencoder_loss(channels, *pair, traditional=True) == pytest.approx(least, rel=1e-5)


@pytest.mark.parametrize("name", ["cho-lg", "cho-convlg", "cho-pls", "cho-ae"])
def test_open_options_are_chosen_well_and_reported(name):
    pair = SMALL.sample(1500, seed=1)
    observer = fo.make_observer(name).fit(*pair)
    chosen = {
        key: observer.details[key] for key in ("n_channels", "width") if key in observer.details
    }
    assert (
        relative_error(fo.make_observer(name, **chosen).fit(*pair).template, observer.template)
        < 1e-3
    )
    assert "chosen_by" in observer.details
    rivals = [fo.make_observer(name, **{**chosen, "n_channels": k}).fit(*pair) for k in (1, 4, 20)]
    assert fo.efficiency(observer, SMALL) > 0.93 * max(fo.efficiency(o, SMALL) for o in rivals)


@pytest.mark.parametrize("name", ["npw", "ho", "cho-lg", "cho-convlg", "cho-pls", "cho-ae"])
@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_the_unit_of_the_pixels_does_not_matter(name, scale):
    train, test = np.array(SMALL.sample(400, seed=1)), np.array(SMALL.sample(300, seed=2))
    usual = fo.evaluate(fo.make_observer(name).fit(*train), *test)
    scaled = fo.evaluate(fo.make_observer(name).fit(*(train * scale)), *(test * scale))
    assert scaled.snr == pytest.approx(usual.snr, rel=2e-3)


def test_held_out_parts_keep_groups_whole():
    pair = fo.simulate(SMALL, 40, seed=1)
    pair[0].groups, pair[1].groups = np.arange(40) % 10, np.arange(40)[::-1] // 5
    training = fo.Training.of(*pair)
    for parts in (training.folds(4), training.hold_out(0.25)):
        groups = [{*part.absent.images.groups, *part.present.images.groups} for part in parts]
        assert len(parts) > 1
        assert sum(map(len, groups)) == 10
        assert sum(part.count for part in parts) == 80


@pytest.mark.parametrize("task", ["lumpy-ske", "lumpy-sks"])
def test_the_papers_protocol_gives_the_published_aucs(task, reference):
    with (reference / "lumpy_published_auc.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["task"] == task]
    published = {
        row["observer"]: float(row["auc"]) for row in rows if row["train_pairs"] == "30000"
    }
    train = fo.load_task(task).sample(30_000, seed=1)
    for name in ("cho-pls", "cho-ae", "ho"):
        observer = fo.make_observer(name).fit(*train, validation=fo.simulate(task, 5000, seed=2))
        result = fo.evaluate(observer, *fo.simulate(task, 20_000, seed=3))
        assert result.auc == pytest.approx(published[name], abs=0.015), name


def test_many_candidates_are_weighed_apart_with_the_same_result(monkeypatch):
    images = fo.load_task("lumpy-ske", {"shape": [3, 12, 12], "signal.sd": 2}).sample(100, seed=1)
    apart = fo.make_observer("cho-lg", volume="slices").fit(*images)
    monkeypatch.setattr("fastobs.channels.selection._MOST_TOGETHER", 10**6)
    together = fo.make_observer("cho-lg", volume="slices").fit(*images)
    assert apart.details == together.details
    assert apart.scores(images[0]) == pytest.approx(together.scores(images[0]), rel=1e-3)


@pytest.mark.parametrize("arguments", [(8, 3, 3), ((8, 8), 0, 3), ((8, 8), 3, -3), ((8, 8), 3, 0)])
def test_laguerre_gauss_refuses_senseless_numbers(arguments):
    with pytest.raises(fo.InputError, match="a width above 0"):
        fo.laguerre_gauss(*arguments)

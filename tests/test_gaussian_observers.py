"""The Gaussian ideal observer, cqo, the views, and CHANNELS+OBSERVER."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import fastobs as fo
from fastobs.observers.ratios import gaussian_auc

SMALL = fo.load_task("texture-easy", {"shape": [12, 12], "present_length": 0.45})
LUMPY = fo.load_task("lumpy-sks", {"shape": [16, 16], "background.width": 3, "signal.sd": [1, 3]})


def circulant(length, side=12):
    """The paper's covariance, written out."""
    apart = np.abs(np.subtract.outer(np.arange(side), np.arange(side)))
    ring = np.exp(-(np.minimum(apart, side - apart) ** 2) / (2 * length**2))
    return np.kron(ring, ring)


MATRICES = {"absent_covariance": circulant(0.3), "present_covariance": circulant(0.45)}


@pytest.fixture(scope="module")
def train():
    return SMALL.sample(3000, seed=1)


@pytest.fixture(scope="module")
def held_out():
    return SMALL.sample(3000, seed=2)


@pytest.mark.parametrize(
    ("task", "aucs"),
    [
        ("texture-obvious", [1, 1, 1, 1]),
        ("texture-easy", [0.9609, 0.8465, 0.6377, 0.5426]),
        ("texture-moderate", [0.8775, 0.7502, 0.5927, 0.5284]),
    ],
)
def test_exact_and_empirical_aucs_match_the_table(task, aucs):
    observers = [fo.make_observer("ideal", task=task)]
    observers += [fo.make_observer("fkt+ideal", task=task, n_channels=n) for n in (400, 40, 4)]
    pair = fo.load_task(task).sample(3000, seed=1)
    for observer, auc in zip(observers, aucs, strict=True):
        assert observer.exact_auc == pytest.approx(auc, abs=1e-4)
        result = fo.evaluate(observer, *pair)
        assert result.auc == pytest.approx(auc, abs=3.5 * result.se + 1e-4)


@given(st.floats(1e-4, 1e4), st.integers(1, 300))
def test_the_exact_auc_of_equal_variance_ratios_is_an_f_probability(ratio, count):
    expected = stats.f.cdf(max(ratio, 1 / ratio), count, count)
    assert gaussian_auc(np.full(count, ratio), np.zeros(count)) == pytest.approx(expected, abs=1e-7)


@given(st.floats(0, 20), st.floats(-1e-9, 1e-9))
def test_the_exact_auc_of_a_shift_is_a_normal_probability(snr, wobble):
    found = gaussian_auc(np.array([1, 1 + wobble]), np.array([0.6, -0.8]) * snr)
    assert found == pytest.approx(stats.norm.cdf(snr / 2**0.5), abs=1e-7)


def test_given_means_and_covariances_give_the_log_likelihood_ratio():
    random = np.random.default_rng(0)
    means = 0.3 * random.standard_normal((2, 6))
    covariances = [np.cov(random.standard_normal((6, 30))) for _ in range(2)]
    classes = list(map(stats.multivariate_normal, means, covariances))
    ideal = fo.make_observer(
        "ideal",
        absent_mean=means[0].reshape(2, 3),
        present_mean=means[1].reshape(2, 3),
        absent_covariance=covariances[0],
        present_covariance=covariances[1],
    )
    absent, present = (own.rvs(100_000, random) for own in classes)
    result = fo.evaluate(ideal, absent.reshape(-1, 2, 3), present.reshape(-1, 2, 3))
    expected = classes[1].logpdf(absent) - classes[0].logpdf(absent)
    np.testing.assert_allclose(result.absent_scores, expected, atol=1e-10)
    assert ideal.exact_auc == pytest.approx(result.auc, abs=3.5 * result.se)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("ideal", MATRICES),
        ("cqo", {"task": SMALL}),
        ("r+ideal", {"task": SMALL, "matrix_seed": 1}),
        ("r+cqo", {**MATRICES, "matrix_seed": 2}),
        ("fkt+ideal", {"task": SMALL}),
        ("fkt+ideal", MATRICES),
        ("fkt-r+ideal", {"task": SMALL, "matrix_seed": 3}),
        ("pca+ideal", MATRICES),
    ],
)
def test_no_invertible_view_changes_the_ideal_observer(name, options, held_out):
    ideal, other = fo.make_observer("ideal", task=SMALL), fo.make_observer(name, **options)
    images = held_out[1][:200]
    np.testing.assert_allclose(other.scores(images), ideal.scores(images), atol=1e-4)
    assert other.exact_auc == pytest.approx(ideal.exact_auc, abs=1e-7)


@pytest.mark.parametrize("name", ["fkt", "fkt-r"])
@pytest.mark.parametrize("options", [{"task": SMALL}, MATRICES])
def test_fkt_whitens_the_sum_and_keeps_the_most_unequal_directions(name, options):
    observer = fo.make_observer(f"{name}+ideal", n_channels=30, **options)
    rows = observer.channels.reshape(30, -1)
    absent, present = (rows @ matrix @ rows.T for matrix in MATRICES.values())
    np.testing.assert_allclose(absent + present, np.eye(30), atol=1e-8)
    ratios, every = np.diag(present) / np.diag(absent), np.linalg.solve(*MATRICES.values())
    every = np.linalg.eigvals(every).real
    np.testing.assert_allclose(ratios + 1 / ratios, np.sort(every + 1 / every)[:-31:-1])


def test_fkt_breaks_ties_by_frequency_and_fills_a_square():
    observer = fo.make_observer("fkt+ideal", task="texture-easy", n_channels=9)
    assert observer.channel_map.frequencies[:5].tolist() == [2080, 2016, 2079, 2081, 2144]
    images = fo.load_task("texture-easy").sample(2, seed=1)[0]
    expected = np.tensordot(images, observer.channels, ((1, 2), (1, 2))).reshape(2, 3, 3)
    np.testing.assert_allclose(observer.outputs(images).to_array(), expected, atol=1e-5)
    assert observer.replace(n_channels=10).outputs(images).image_shape == (10,)


def test_r_is_uniform_nested_and_recorded(held_out):
    drawn = fo.make_observer("r+ideal", task=SMALL, n_channels=100)
    assert stats.kstest(drawn.channels.ravel(), "uniform").pvalue > 1e-9
    again = drawn.replace(matrix_seed=drawn.details["matrix_seed"], n_channels=40)
    np.testing.assert_array_equal(again.channels, drawn.channels[:40])
    assert 0.5 < again.exact_auc < drawn.exact_auc
    assert drawn.outputs(held_out[0]).take(np.array([5, 2])).dtype == np.float64


@pytest.mark.parametrize("pairs", [40, 400])
def test_pca_agrees_with_scikit_learn(pairs, train):
    decomposition = pytest.importorskip("sklearn.decomposition")
    absent, present = (images[:pairs].astype(float) for images in train)
    pca = fo.make_observer("pca+cqo", n_channels=5, of="present").fit(absent, present)
    theirs = decomposition.PCA(5, svd_solver="full").fit(present.reshape(pairs, -1)).components_
    np.testing.assert_allclose(abs(pca.channels.reshape(5, -1) @ theirs.T), np.eye(5), atol=1e-7)


def test_estimated_fkt_whitens_the_sample_covariances(train):
    rows = fo.make_observer("fkt+cqo", n_channels=12).fit(*train).channels.reshape(12, -1)
    total = sum(np.cov(images.reshape(len(images), -1).T) for images in train)
    np.testing.assert_allclose(rows @ total @ rows.T, np.eye(12), atol=1e-8)


def test_estimated_cqo_is_quadratic_discriminant_analysis(train, held_out):
    flat = [images.reshape(len(images), -1).astype(float) for images in (*train, held_out[0][:50])]
    absent, present = (stats.multivariate_normal(x.mean(0), np.cov(x.T)) for x in flat[:2])
    cqo = fo.make_observer("cqo").fit(*train)
    expected = present.logpdf(flat[2]) - absent.logpdf(flat[2])
    np.testing.assert_allclose(cqo.scores(held_out[0][:50]), expected, atol=1e-8)
    assert cqo.exact_auc is None
    first, rest = ([images[part] for images in train] for part in np.s_[:100, 100:])
    pooled = fo.make_observer("cqo").fit(*first, validation=rest)
    np.testing.assert_allclose(pooled.scores(held_out[0][:50]), expected, atol=1e-8)


@pytest.mark.parametrize("name", ["cqo", "fkt+cqo", "r+cqo"])
def test_a_stationary_estimate_nears_the_ideal_with_few_images(name, train, held_out):
    cqo = fo.make_observer(name, stationary=True).fit(train[0][:140], train[1][:140], seed=1)
    best = fo.evaluate(fo.make_observer("ideal", task=SMALL), *held_out).auc
    assert best - 0.07 < fo.evaluate(cqo, *held_out).auc < best


def test_a_stationary_estimate_keeps_a_signal(train, held_out):
    signal = np.zeros((12, 12))
    signal[4:6, 7:9] = 1
    cqo = fo.make_observer("cqo", stationary=True).fit(train[0][:1500], train[0][1500:] + signal)
    found = fo.evaluate(cqo, held_out[0][:1500], held_out[0][1500:] + signal).auc
    assert found == pytest.approx(stats.norm.cdf(2**0.5), abs=0.025)


def test_too_few_images_need_shrinkage(train):
    few = train[0][:50], train[1][:50]
    for name in ("cqo", "fkt+cqo"):
        with pytest.raises(fo.InputError, match=r"144 values from 50 images .* shrinkage"):
            fo.make_observer(name).fit(*few)
        assert np.isfinite(fo.make_observer(name, shrinkage=0.5).fit(*few).scores(few[0])).all()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("ideal", {"absent_covariance": np.ones((144, 144))}, "absent .* not positive definite"),
        ("ideal", {**MATRICES, "present_covariance": -np.eye(144)}, "present .* not positive"),
        ("fkt+cqo", {**MATRICES, "present_covariance": -np.eye(144)}, "not positive definite"),
        ("ideal", {"absent_covariance": np.tri(144)}, "not symmetric"),
        ("ideal", {"absent_covariance": np.ones((3, 4))}, "expected 3 x 3"),
        ("ideal", {"absent_covariance": np.eye(9)}, "12 x 12 like these images, got 9"),
        ("ideal", {**MATRICES, "absent_mean": np.zeros(5)}, "144 pixels"),
        ("ideal", {**MATRICES, "task": SMALL}, "keep one"),
        ("ideal", {"present_mean": np.zeros(144)}, "absent_covariance is missing"),
        ("ideal", {}, "set task"),
        ("cqo", {"task": SMALL, "stationary": True}, "for estimated"),
        ("fkt+cqo", {"task": "texture-easy"}, "64 x 64"),
        ("r+cqo", {"n_channels": 145}, "more than the 144 pixels"),
        ("r+cqo", {"n_chanels": 4}, "did you mean 'n_channels'"),
        ("ftk+cqo", {}, "did you mean 'fkt'"),
        ("r+ho-cmd", {}, "relies on the task's pixels"),
        ("lg+ideal", {"task": LUMPY}, "only for Gaussian"),
        ("given+ideal", {"task": SMALL, "channels": np.ones((2, 12, 12))}, "not linearly indep"),
    ],
)
def test_mistakes_are_named(name, options, message, train):
    with pytest.raises(fo.InputError, match=message):
        fo.make_observer(name, **options).fit(train[0][:9], train[1][:9])


@pytest.mark.parametrize("name", ["ideal", "fkt+ideal", "r+ideal"])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("side", [12, 16])
def test_a_bad_pixel_is_refused(name, bad, side):
    images = np.zeros((3, side, side), np.float32)
    images[2, 5, 5] = bad
    with pytest.raises(fo.InputError, match="image 2"):
        fo.make_observer(name, task=SMALL.replace(shape=(side, side))).scores(images)


def test_ho_behind_channels_is_the_cho():
    pair, options = LUMPY.sample(300, seed=1), {"n_channels": 4, "width": 5}
    cho, paired = (fo.make_observer(name, **options).fit(*pair) for name in ("cho-lg", "lg+ho"))
    np.testing.assert_allclose(paired.template, cho.template, atol=1e-3 * cho.template.max())
    exact = fo.make_observer("lg+ho-exact", task=LUMPY, **options).fit(*pair)
    assert fo.efficiency(paired, LUMPY) < fo.efficiency(exact, LUMPY) < 1
    for seed in (0, 133):  # the second R is badly conditioned
        behind_r = fo.make_observer("r+ho-exact", task=LUMPY, matrix_seed=seed)
        assert fo.efficiency(behind_r, LUMPY) == pytest.approx(1, abs=1e-6)


def test_cqo_gains_from_the_spread_of_a_random_signal():
    task = LUMPY.replace(signal=LUMPY.signal.replace(amplitude=0.5))
    cqo, hotelling = (fo.make_observer(name, task=task) for name in ("cqo", "ho-exact"))
    pair = task.sample(3000, seed=1)
    assert fo.evaluate(cqo, *pair).auc > fo.evaluate(hotelling, *pair).auc + 0.01
    assert cqo.exact_auc is None


def test_an_option_of_both_parts_goes_to_the_observer_unless_prefixed():
    observer = fo.make_observer("pls+cho-pls", n_channels=9, **{"observer.n_channels": 2})
    assert (observer.channel_set.n_channels, observer.observer.n_channels) == (9, 2)
    observer = fo.make_observer("lg+cho-lg", width=3, **{"channels.width": 8})
    assert (observer.channel_set.width, observer.observer.width) == (8, 3)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("ideal", {"task": SMALL}),
        ("ideal", MATRICES),
        ("cqo", {"stationary": True}),
        ("r+ideal", {"task": SMALL, "n_channels": 40}),
        ("fkt+cqo", {"task": SMALL, "n_channels": 16}),
        ("fkt-r+cqo", {"n_channels": 7}),
        ("pls+cqo", {}),
        ("ae+cqo", {"n_channels": 3}),
        ("pca+ho", {"n_channels": 9}),
        ("r+pca+cqo", {"n_channels": 9}),
        ("cho-fkt", {"n_channels": 5, "task": SMALL}),
    ],
)
def test_observers_survive_saving_and_a_second_fit(name, options, train, held_out, tmp_path):
    observer = fo.make_observer(name, **options)
    observer.fit(train[0][300:600], train[1][300:600]).scores(held_out[0][:2])
    observer.fit(train[0][:300], train[1][:300]).save(tmp_path / "model.h5")
    loaded, images = fo.load_observer(tmp_path / "model.h5"), held_out[0][:20]
    assert (loaded.name, loaded.details) == (name, observer.details)
    np.testing.assert_allclose(loaded.scores(images), observer.scores(images), atol=1e-10)
    if observer.needs_training:
        with pytest.raises(fo.InputError, match="seen in training"):
            fo.evaluate(loaded, *train)


def test_a_network_learns_behind_a_view(train, held_out, tmp_path):
    torch = pytest.importorskip("torch")
    options = {"task": SMALL, "epochs": 2, "dropout": 0}
    with pytest.raises(fo.InputError, match="square"):
        fo.make_observer("fkt+scnn", n_channels=40, **options).fit(*train)
    with fo.using(threads=1):
        cnn = fo.make_observer("fkt+scnn", n_channels=36, **options)
        cnn.fit(train[0][:1500], train[1][:1500], seed=1)
    cnn.save(tmp_path / "cnn.h5")
    loaded = fo.load_observer(tmp_path / "cnn.h5")
    assert isinstance(loaded.network, torch.nn.Module)
    best = fo.make_observer("fkt+ideal", task=SMALL, n_channels=36).exact_auc
    assert 0.58 < fo.evaluate(loaded, *held_out).auc < best + 0.02


def test_the_command_line_runs_a_view(cli):
    cli.ok("simulate", "texture-easy", "--pairs", 500, "--seed", 1, "-o", "test.h5")
    cli.ok("train", "fkt+ideal", "--task", "texture-easy", "--set", "n_channels=400", "-o", "m.h5")
    assert cli.json("evaluate", "m.h5", "test.h5")["auc"] == pytest.approx(0.8465, abs=0.04)
    assert "positive definite" in cli.error("train", "cqo", "test.h5", "-o", "cqo.h5")

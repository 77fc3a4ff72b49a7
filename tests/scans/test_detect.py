import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastobs as fo
from fastobs.images.sets import ArrayImages
from fastobs.scans import Target, detect
from gpu.fixtures import cupy, real_cupy, standin  # noqa: F401
from scans.phantoms import SIDE, default_channels, disc, noise, pair, signal


def one(*arguments, **options):
    (result,) = detect(*arguments, **options).results
    return result


def test_the_default_is_the_exact_interval_on_mean_free_rois():
    images = pair()
    channels = fo.laguerre_gauss((SIDE, SIDE), 5, SIDE / 3).reshape(5, -1)
    flat = [each.reshape(len(each), -1) for each in images]
    exact = fo.roc.cho_interval(*((x - x.mean(axis=1, keepdims=True)) @ channels.T for x in flat))
    found = detect(*images)
    (result,) = found.results
    assert (result.method, found.notes, found.seed) == ("exact", [], None)
    assert (result.auc, *result.ci) == pytest.approx((exact.auc, *exact.ci))


def test_many_images_give_the_true_snr():
    assert one(*pair(4000, snr=1.5)).snr == pytest.approx(1.5, abs=0.07)


@pytest.mark.parametrize("observer", ["cho-lg", "npw"])
def test_an_offset_passes_for_a_signal_only_if_the_mean_is_kept(observer):
    absent, present = pair(50, snr=0)
    plain, shifted = (one(absent, present + k, observers=observer, seed=1) for k in (0, 1))
    assert shifted.snr2 == pytest.approx(plain.snr2, abs=1e-9)
    assert one(absent, present + 1, observers=observer, remove_mean=False).auc > 0.99


@given(st.sampled_from(["<i2", ">i2", "<u2", ">f4", "<f8", "<i4"]), st.integers(0, 30_000))
def test_the_number_type_and_the_offset_change_nothing(dtype, offset):
    images = [np.round(20 * each) + 200 for each in pair(12)]
    stored = one(*((each + offset).astype(dtype) for each in images))
    assert stored.snr_ci == pytest.approx(one(*images).snr_ci, rel=1e-4)


def test_rois_are_cut_where_they_are_asked_for():
    random = np.random.default_rng(1)
    absent, present = (noise(random, 30, shape=(40, 60)) for _ in range(2))
    present += disc((40, 60), (12, 45), 7)
    targets = [Target((12, 45), (11, 21)), Target((28, 12), name="empty")]
    hit, miss = detect(absent, present, targets, diameter=7).results
    assert (hit.roi, hit.size, miss.roi, miss.size) == ("12,45", (11, 21), "empty", (15, 15))
    assert hit.snr == pytest.approx(
        one(absent[:, 7:18, 35:56], present[:, 7:18, 35:56], diameter=7).snr
    )
    assert hit.snr_ci[0] > 3
    assert miss.snr_ci[0] == 0


class Counted(fo.ImageSet):
    def __init__(self, array):
        self.array, self.image_shape, self.reads = array, array.shape[1:], 0

    def __len__(self):
        return len(self.array)

    def read(self, start, stop):
        self.reads += stop - start
        return self.array[start:stop]


@pytest.mark.parametrize("fits", [True, False])
def test_files_are_read_once_if_the_rois_fit_and_else_streamed(fits, monkeypatch):
    if not fits:
        monkeypatch.setattr("fastobs.scans.cases._MOST_HELD_PIXELS", 0)
    arrays, targets = pair(), [Target((5, 5), 7), Target((9, 8), 7)]
    sets = [Counted(array) for array in arrays]
    streamed, direct = (detect(*images, targets).results for images in (sets, arrays))
    assert [r.snr2 for r in streamed] == pytest.approx([r.snr2 for r in direct])
    assert sets[0].reads == (20 if fits else 40)


def test_slices_that_are_all_alike_count_as_one_image():
    absent, present = pair(12)
    random = np.random.default_rng(5)
    sliced = [each.repeat(4, axis=0) + 1e-5 * noise(random, 48) for each in (absent, present)]
    by_scan, exact = one(*sliced, scans=4), one(absent, present)
    assert (by_scan.method, by_scan.images, by_scan.scans) == ("by scan", (48, 48), (12, 12))
    assert (by_scan.snr2, *by_scan.snr_ci) == pytest.approx((exact.snr2, *exact.snr_ci), rel=1e-3)


@pytest.mark.parametrize("snr", [0, 1.5])
def test_correlated_slices_keep_the_coverage(snr):
    results = [one(*pair(8, snr, seed, slices=6, shared=0.5), scans=6) for seed in range(150)]
    assert np.mean([r.snr_ci[0] <= snr <= r.snr_ci[1] for r in results]) > 0.9
    assert np.mean([r.snr2 for r in results]) == pytest.approx(snr**2, abs=0.3)


def test_a_sets_groups_are_its_scans():
    arrays = pair(8, slices=3, shared=0.5)
    sets = [ArrayImages(array) for array in arrays]
    for name, images in zip("ap", sets, strict=True):
        images.groups = np.repeat([f"{name}{scan}" for scan in range(8)], 3)
    assert one(*sets).snr_ci == pytest.approx(one(*arrays, scans=3).snr_ci)


def test_correlated_neighbours_are_noticed():
    images = pair(20, slices=5, shared=0.5)
    found = detect(*images)
    assert (found.results[0].scans, found.results[0].method) == ((10, 10), "by scan")
    assert "Neighbouring images are correlated" in found.notes[0]
    assert one(*images, scans=1).method == "exact"


def test_classes_that_share_their_noise_are_paired():
    absent = noise(np.random.default_rng(2), 200)
    found = detect(absent, absent + signal(1))
    assert "shares noise" in found.notes[0]
    low, high = found.results[0].snr_ci
    assert 0.8 < low < 1 < high < 1.2


def side_by_side(bump=0.0):
    random = np.random.default_rng(4)
    places = [signal(2), 5.0, -3.0 + signal(bump)]
    images = np.concatenate([noise(random, 30) + place for place in places], axis=2)
    return {"present": images, "center": (7, 7), "absent_centers": [(7, 22), (7, 37)], "size": SIDE}


def test_absent_places_in_the_same_scans():
    found = detect(None, **side_by_side())
    (result,) = found.results
    assert (result.images, result.scans, found.notes) == ((60, 30), (30, 30), [])
    assert result.snr_ci[0] < 2 < result.snr_ci[1]
    assert not found.absent_places["7,7"].differ


def test_absent_places_that_differ_are_reported():
    found = detect(None, **side_by_side(bump=2))
    assert found.absent_places["7,7"].auc > 0.8
    assert "(7, 22) and (7, 37) can be told apart" in found.notes[0]


def test_slices_of_each_scan():
    absent, present = (each.reshape(10, 2, SIDE, SIDE) for each in pair(10, slices=2))
    series = np.concatenate([present, 9 + absent[:, :1] ** 2, absent], axis=1)
    labels = np.arange(10).repeat(2)
    ours = one(None, series.reshape(-1, SIDE, SIDE), scans=5, slices=(0, 1), absent_slices=(3, 4))
    assert ours.snr_ci == pytest.approx(one(*pair(10, slices=2), scans=(labels, labels)).snr_ci)


def test_an_roi_with_three_axes_stacks_each_scans_slices():
    slices = pair(30, slices=5)
    volumes = [each.reshape(30, 5, SIDE, SIDE) for each in slices]
    place = {"center": (2, 7, 7), "size": (3, 13, 13)}
    assert one(*slices, scans=5, **place).snr == pytest.approx(one(*volumes, **place).snr)
    assert one(*volumes, options={"volume": "slices"}, **place).details["channels"] == 15


def test_a_learned_observer_is_tested_on_scans_that_it_has_not_seen():
    # Slices this alike would score an AUC of 1 if any scan were on both sides.
    images = pair(12, snr=0, slices=4, shared=0.99)
    assert detect(*images, observers="npw", scans=4).seed is not None
    for result in detect(*images, observers=["npw", "ho", "cho-pls"], scans=4, seed=1).results:
        assert result.method == "cross-validated"
        assert result.ci[0] < 0.5 < result.ci[1]


def test_what_each_fold_chose_is_reported():
    chosen, composed = detect(*pair(), observers=["cho-pls", "lg+ho"], seed=1).results
    assert len(chosen.details["n_channels"]) == 10
    assert (composed.observer, composed.method) == ("lg+ho", "cross-validated")


def test_the_gpu_agrees(cupy):  # noqa: F811
    places = side_by_side()
    on_gpu = {**places, "present": cupy.asarray(places["present"])}
    options = {"observers": ["cho-lg", "npw"], "seed": 1}
    here, there = (detect(None, **each, **options).results for each in (places, on_gpu))
    assert [r.snr for r in there] == pytest.approx([r.snr for r in here], rel=1e-4)


def test_a_known_signal_gives_the_matched_filters_snr():
    truth = np.pad(signal(1), 3) + 100
    images = [np.pad(each, ((0, 0), (3, 3), (3, 3))) for each in pair(1000, snr=1)]
    result = one(*images, truth=truth, size=SIDE, observers="npw", known_signal=True, seed=1)
    assert result.snr_ci[0] < np.linalg.norm(signal(1) - signal(1).mean()) < result.snr_ci[1]
    assert result.snr_ci[1] - result.snr_ci[0] == pytest.approx(2 * 1.96 * 0.048, rel=0.1)


def test_internal_noise_is_cross_validated_and_lowers_the_snr():
    result = one(*pair(500), options={"score_noise": 3.0}, seed=1)
    assert result.method == "cross-validated"
    assert result.snr == pytest.approx(2 / np.sqrt(1 + 3), abs=0.2)


def test_repeated_channels_count_once():
    channels = default_channels().reshape(5, SIDE, SIDE)
    own = fo.make_observer("cho", channels=np.concatenate([channels, 3 * channels[:2]]))
    result = one(*pair(), observers=own)
    assert (result.details["channels"], result.snr) == (5, pytest.approx(one(*pair()).snr))


def test_a_split_of_fixed_channels_is_the_fitted_observers_evaluation():
    absent, present = pair(40)
    split = {"train": list(range(25)), "test": list(range(25, 40))}
    result = one(absent, present, splits=[split], remove_mean=False)
    observer = fo.make_observer("cho-lg", n_channels=5, width=5).fit(absent[:25], present[:25])
    tested = fo.evaluate(observer, absent[25:], present[25:])
    assert (result.auc, result.snr) == pytest.approx((tested.auc, tested.snr))
    assert result.ci == pytest.approx(tested.ci, abs=0.01)


ABSENT, PRESENT = pair(8)
SPOILT = PRESENT.copy()
SPOILT[3, 7, 7] = np.nan


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"absent": ABSENT[:4], "present": PRESENT[:4]}, "5 channels need 9 images.*add 1"),
        ({"present": SPOILT}, "present ROIs: .*image 3 .* NaN"),
        ({"present": ABSENT.copy()}, "are the same"),
        ({"absent": None}, "no absent ROIs"),
        ({"absent": None, "center": (4, 4), "size": 7, "absent_centers": [(7, 7)]}, "takes in"),
        ({"center": (7, 7)}, "needs a size"),
        ({"center": (1, 7), "size": 9}, "runs off the edge"),
        ({"center": (1, 7, 7), "size": 3}, "scans of one depth"),
        ({"rois": [Target((7, 7), 5)] * 2}, "two ROIs"),
        ({"diameter": -1}, "diameter"),
        ({"scans": 3}, "do not divide"),
        ({"scans": 4}, "come from 2 scans"),
        ({"scans": ([1], [2])}, "give each image one"),
        ({"absent": ABSENT[:, None], "present": PRESENT[:, None], "slices": (0, 5)}, "volumes"),
        ({"slices": (2, 8)}, "from 0 to 7"),
        ({"absent": None, "slices": (0, 4), "absent_slices": (4, 7)}, "both absent and present"),
        ({"options": {"widht": 3}}, "did you mean 'width'"),
        ({"known_signal": True}, "ground truth"),
        ({"truth": np.pad(disc(), 1)}, "give one of their shape"),
        ({"splits": 0}, "from 1 to"),
        ({"splits": [{"train": [0, 1], "test": [2, 3]}]}, "7 training images"),
        ({"splits": [{"train": [0, 1, 2, 3], "test": [3, 4]}]}, "both sides"),
        ({"splits": [{"train": [0, 1, 2, 3], "test": [-1, 4]}]}, "indices from 0 to 7"),
        ({"splits": [{"train": [0, 1, 2, 4], "test": [5, 6]}], "scans": 2}, "both sides"),
        ({"level": 95}, "between 0 and 1"),
    ],
)
def test_mistakes(changes, message):
    with pytest.raises(fo.InputError, match=message):
        detect(**{"absent": ABSENT, "present": PRESENT, **changes})


def test_a_folder_of_like_slices_is_one_ground_truth(tmp_path):
    for index in range(3):
        np.save(tmp_path / f"{index}.npy", disc())
    assert one(*pair(), truth=tmp_path, size=9).snr == one(*pair(), truth=disc(), size=9).snr

import numpy as np
import pytest
import scipy.io

import fastobs as fo
from fastobs.scans import Target, find_inserts, read_targets
from scans.phantoms import disc

SHAPE = (80, 90)


def test_inserts_are_found_in_a_phantom_in_air():
    truth = 1000 * disc(SHAPE, diameter=76) - 1000
    truth += 5 * disc(SHAPE, (30, 30.5), 12) - 8 * disc(SHAPE, (50, 55), 7)
    small, large = find_inserts(truth)
    assert (small.name, large.name) == ("contrast -8", "contrast 5")
    assert (*small.center, *large.center) == pytest.approx((50, 55, 30, 30.5))
    assert (small.diameter, large.diameter) == pytest.approx((7, 12), abs=0.3)


def test_a_masks_inserts_are_named_by_place():
    mask = (disc(SHAPE, (20, 20), 9) + disc(SHAPE, (60, 70), 9)).astype(bool)
    assert [t.name for t in find_inserts(mask)] == ["contrast 1 at 20,20", "contrast 1 at 60,70"]


def test_a_ball_is_found_in_a_volume():
    (ball,) = find_inserts(disc((20, 30, 30), (8, 12, 17), 9))
    assert (*ball.center, ball.diameter) == pytest.approx((8, 12, 17, 9), abs=0.4)


def test_a_noisy_image_is_no_ground_truth():
    with pytest.raises(fo.InputError, match="noise-free"):
        find_inserts(np.random.default_rng(0).normal(size=SHAPE))


def test_channels_sit_on_an_exact_centre():
    target = Target((30.4, 20.6), 9)
    roi = target.roi(SHAPE)
    assert (roi.center, target.channel_center(roi)) == ((30, 21), pytest.approx((4.4, 3.6)))


def test_a_table_as_a_spreadsheet_saves_it(tmp_path):
    text = "\ufeffMy ROIs\r\nName;X;Y;Size;Diameter;Truth\r\nbig;20,5;30;9x11;4,5;Present\r\n\r\n"
    (tmp_path / "rois.csv").write_text(text + ";60;50;;;absent\r\n", encoding="utf-8")
    assert read_targets(tmp_path / "rois.csv") == [
        Target((30.0, 20.5), (9, 11), 4.5, "big", [[50, 60]])
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("row,column,size\n3,4,big", "row 2: the size"),
        ("row,column,truth\n3,4,maybe", "row 2: the truth"),
        ("row,column,truth\n3,4,0", "every place is absent"),
        ("row,size\n3,4", "no column"),
    ],
)
def test_a_wrong_table(tmp_path, text, message):
    (tmp_path / "rois.csv").write_text(text)
    with pytest.raises(fo.InputError, match=message):
        read_targets(tmp_path / "rois.csv")


def test_a_matlab_volume_has_its_slices_last(tmp_path):
    volume = np.zeros((9, 9, 9))
    volume[3, 4, 6] = 1
    scipy.io.savemat(tmp_path / "truth.mat", {"mask": volume})
    assert find_inserts(tmp_path / "truth.mat")[0].center == (6, 3, 4)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastobs as fo
from fastobs.scans.splits import Dealer


@given(st.lists(st.integers(0, 29), min_size=8), st.integers(2, 5), st.integers(0, 99))
def test_scans_stay_whole_and_strata_stay_even(labels, parts, seed):
    scans = np.array(labels[::2]), np.array(labels[1::2])
    dealt = np.concatenate(Dealer(scans, (scans[0] % 3, scans[1] % 3), seed).deal(parts))
    places = set(zip(np.concatenate(scans), dealt, strict=True))
    assert len(places) == len(set(labels))
    kinds = {}
    for scan, part in places:
        kinds.setdefault((scan % 3, scan in scans[0], scan in scans[1]), []).append(part)
    assert all(np.ptp(np.bincount(each, minlength=parts)) <= 1 for each in kinds.values())


def test_a_scan_has_one_stratum():
    scans = np.array(["a", "b"]), np.array(["a", "c"])
    with pytest.raises(fo.InputError, match="'a' lies in two strata"):
        Dealer(scans, (np.array([0, 0]), np.array([1, 1])), 0)

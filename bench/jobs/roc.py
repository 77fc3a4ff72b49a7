"""The AUC with its DeLong interval, against scikit-learn's AUC alone."""

from collections.abc import Iterator

import numpy as np
from scipy.stats import rankdata
from sklearn.metrics import roc_auc_score

from fastobs import roc
from harness import Baseline, Row, compare


def midrank_delong(absent: np.ndarray, present: np.ndarray) -> tuple[float, float]:
    """The usual NumPy route to the AUC and its variance: three rankings (Sun and Xu, 2014)."""
    m, n = absent.size, present.size
    ranks = rankdata(np.concatenate([absent, present]))
    of_absent, of_present = (ranks[:m] - rankdata(absent)) / n, (ranks[m:] - rankdata(present)) / m
    return of_present.mean(), of_absent.var(ddof=1) / m + of_present.var(ddof=1) / n


def same_auc(ours: roc.Auc, theirs: float) -> str:
    np.testing.assert_allclose(ours.auc, theirs, rtol=0, atol=1e-10)
    return "same AUC to 1e-10"


def auc_row(job: str, absent: np.ndarray, present: np.ndarray) -> Row:
    truth = np.repeat([False, True], [absent.size, present.size])
    scores = np.concatenate([absent, present])
    return compare(
        job,
        lambda: roc.auc(absent, present),
        strong=Baseline("scikit-learn, AUC alone", lambda: roc_auc_score(truth, scores)),
        plain=Baseline("midranks", lambda: midrank_delong(absent, present)),
        target=10,
        check=same_auc,
    )


def rows() -> Iterator[Row]:
    random = np.random.default_rng(1)
    absent, present = random.normal(size=(2, 1_000_000)) + np.array([[0], [1.3]])
    yield auc_row("AUC with DeLong interval, 2 million scores", absent, present)
    yield auc_row("the same in float32", absent.astype(np.float32), present.astype(np.float32))
    yield auc_row("the same, rounded to whole ratings", absent.round(), present.round())
    for model in ("binormal", "proper"):
        yield compare(
            f"{model} fit, 10,000 scores",
            lambda model=model: roc.fit(absent[:5000], present[:5000], model),
        )

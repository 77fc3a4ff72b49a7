import numpy as np
import pytest

import fastobs as fo

selection = pytest.importorskip("sklearn.model_selection")

TASK = fo.load_task("lumpy-ske", {"shape": [9, 11], "signal.sd": 1, "signal.amplitude": 0.8})
IMAGES, LABELS = np.concatenate(TASK.sample(200, seed=1)), np.repeat(["no", "yes"], 200)


def test_cross_validation_gives_the_auc_of_each_fold():
    from fastobs.estimator import ObserverClassifier

    classifier = ObserverClassifier("cho-pls", {"n_channels": 3})
    expected = []
    for train, test in selection.StratifiedKFold(2).split(IMAGES, LABELS):
        observer = fo.make_observer("cho-pls", n_channels=3).fit(*np.split(IMAGES[train], 2))
        expected.append(fo.evaluate(observer, *np.split(IMAGES[test], 2)).auc)
    for scoring in (None, "roc_auc"):
        scores = selection.cross_val_score(classifier, IMAGES, LABELS, cv=2, scoring=scoring)
        assert scores == pytest.approx(expected)


def test_a_pipeline_searches_an_observers_options():
    from sklearn.pipeline import Pipeline
    from sklearn.preprocessing import StandardScaler

    from fastobs.estimator import ObserverClassifier

    classifier = ObserverClassifier("cho-lg", {"width": 5}, image_shape=(9, 11))
    pipeline = Pipeline([("scale", StandardScaler()), ("cho", classifier)])
    search = selection.GridSearchCV(pipeline, {"cho__options__n_channels": [1, 4]}, cv=2)
    search.fit(IMAGES.reshape(400, -1), LABELS)
    assert search.best_params_ == {"cho__options__n_channels": 4}
    assert np.mean(search.predict(IMAGES.reshape(400, -1)) == LABELS) > 0.7

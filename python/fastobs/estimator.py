"""Any observer as a scikit-learn classifier."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastobs import roc
from fastobs.arrays import Array, Shape, as_real_array, format_shape
from fastobs.errors import InputError, import_extra
from fastobs.observers.factory import make_observer

_base: Any = import_extra("sklearn.base", "sklearn", "ObserverClassifier")


class ObserverClassifier(_base.ClassifierMixin, _base.BaseEstimator):  # type: ignore[misc]
    """An observer for pipelines, cross-validation and grid searches.

    X is a stack of images, or flat rows with `image_shape`. Of y's two labels, the greater means
    present. An observer's options are the parameters "options__NAME". `score` is the AUC.
    """

    def __init__(
        self,
        observer: str = "cho-pls",
        options: dict[str, Any] | None = None,
        image_shape: Shape | None = None,
        seed: int | None = None,
    ) -> None:
        self.observer, self.options = observer, options
        self.image_shape, self.seed = image_shape, seed

    def set_params(self, **parameters: Any) -> Self:
        prefix = "options__"
        nested = {key: parameters.pop(key) for key in list(parameters) if key.startswith(prefix)}
        super().set_params(**parameters)
        if nested:
            changes = {key.removeprefix(prefix): value for key, value in nested.items()}
            self.options = {**(self.options or {}), **changes}
        return self

    def _images(self, X: ArrayLike) -> Array:
        images = as_real_array(X, "X")
        if self.image_shape is None:
            return images[:, None] if images.ndim == 2 else images
        if np.prod(images.shape[1:]) != np.prod(self.image_shape):
            raise InputError(
                f"X: expected images of {format_shape(self.image_shape)}, "
                f"got {format_shape(images.shape[1:])}"
            )
        return images.reshape(len(images), *self.image_shape)

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        images, labels = self._images(X), np.asarray(y)
        self.classes_ = np.unique(labels)
        if len(self.classes_) != 2 or labels.shape != (len(images),):
            raise InputError(
                f"y: expected one of two labels for each of {len(images):,} images, got "
                f"{labels.size:,} with {len(self.classes_):,} different values"
            )
        pair = [images[labels == label] for label in self.classes_]
        self.observer_ = make_observer(self.observer, **(self.options or {}))
        self.observer_.fit(*pair, seed=self.seed)
        self.threshold_ = float(np.mean([self.observer_.scores(part).mean() for part in pair]))
        return self

    def decision_function(self, X: ArrayLike) -> Array:
        """The observer's scores, less the midpoint of the two classes' training scores."""
        from sklearn.utils.validation import check_is_fitted

        check_is_fitted(self)
        return self.observer_.scores(self._images(X)) - self.threshold_

    def predict(self, X: ArrayLike) -> Array:
        present = self.decision_function(X) > 0
        return np.asarray(self.classes_[present.astype(int)])

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        scores, labels = self.decision_function(X), np.asarray(y)
        return roc.auc(scores[labels == self.classes_[0]], scores[labels == self.classes_[1]]).auc

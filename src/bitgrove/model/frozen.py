"""What makes a compiled model a fitted, frozen scikit-learn estimator.

scikit-learn is imported only by `score`, and by the hook that scikit-learn itself calls.
"""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bitgrove.errors import InputError, MissingAttributeError, OptionError, UnsupportedError
from bitgrove.model.types import Rows
from bitgrove.runtime.toolchain import LOCK

if TYPE_CHECKING:
    from bitgrove.forest.trained import TrainedModel


class FrozenEstimator(ABC):
    trained: "TrainedModel"

    @abstractmethod
    def predict(self, X: Rows) -> NDArray[Any]: ...

    @abstractmethod
    def predict_proba(self, X: Rows) -> NDArray[Any]: ...

    @property
    def classes_(self) -> NDArray[Any] | list[NDArray[Any]]:
        """The labels; a list of them for a classifier with several outputs."""
        classes, methods = self.trained.classes, self.trained.methods
        if classes is not None:
            return classes.copy()
        labels = methods["predict"].labels
        if (
            labels is None
            or "predict_proba" not in methods
            or not methods["predict_proba"].sections
        ):
            lacks(self, "classes_")
        return np.split(labels.copy(), np.cumsum(methods["predict_proba"].sections)[:-1])

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        if (names := (self.trained.python_steps or self.trained).feature_names) is None:
            lacks(self, "feature_names_in_")
        return np.array(names, object)

    @property
    def n_features_in_(self) -> int:
        if (count := (self.trained.python_steps or self.trained).n_inputs) is None:
            lacks(self, "n_features_in_")
        return count

    @property
    def feature_importances_(self) -> NDArray[Any]:
        """The source's own, as they were when it was compiled."""
        if self.trained.interface.importances is None:
            lacks(self, "feature_importances_")
        return self.trained.interface.importances.copy()

    def score(
        self, X: Rows, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """A classifier's accuracy, or a regressor's R². A `Pool` or `DMatrix` may hold `y`."""
        kind = self.trained.interface.score
        if kind == "other" or self._estimator_type == "outlier_detector":
            raise UnsupportedError(
                "the source's score is neither accuracy nor R²; "
                "use a scorer or a metric of sklearn.metrics"
            )
        with LOCK:
            from bitgrove.inputs.datasets import labels_of

        if y is None and (y := labels_of(X)) is None:
            raise InputError("score needs the targets, y")
        with LOCK:
            from sklearn.metrics import accuracy_score, r2_score

        if self._estimator_type == "classifier":
            return float(accuracy_score(y, self._labels(X, y), sample_weight=sample_weight))
        predicted, outputs = self.predict(X), "uniform_average"
        if kind == "pooled":
            # With one target and two columns, the second is the first one's variance.
            predicted = predicted[:, 0] if np.size(y) * 2 == predicted.size else predicted
            outputs = "variance_weighted"
        return float(r2_score(y, predicted, sample_weight=sample_weight, multioutput=outputs))

    def _labels(self, X: Rows, y: ArrayLike) -> NDArray[Any]:
        """A booster's `predict` gives probabilities, so its label is the likeliest class."""
        if self.trained.shapes["predict"].n_classes:
            return self.predict(X)
        probabilities = self.predict_proba(X)
        if np.shape(y) == probabilities.shape:  # a column for each of several labels
            return probabilities > 0.5
        return np.asarray(np.take(self.classes_, probabilities.argmax(axis=1)))

    def fit(self, X: object, y: object = None, **parameters: object) -> Self:
        """Does nothing, so that a Pipeline or a cross-validation leaves the model as it is."""
        return self

    def get_params(self, deep: bool = True) -> dict[str, object]:
        """A compiled model has no parameters to tune."""
        return {}

    def set_params(self, **parameters: object) -> Self:
        """Refuses every parameter."""
        if parameters:
            raise OptionError(
                f"a compiled model is frozen, so {', '.join(parameters)} cannot be set; "
                "fit the source again, and compile that"
            )
        return self

    @property
    def _estimator_type(self) -> str:
        """scikit-learn before 1.6 reads this, and later ones the tags."""
        if hasattr(self, "classes_"):
            return "classifier"
        return "outlier_detector" if "score_samples" in self.trained.methods else "regressor"

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_clone__(self) -> Self:
        return self

    def __sklearn_tags__(self) -> object:
        from sklearn.utils import ClassifierTags, InputTags, RegressorTags, Tags, TargetTags

        kind = self._estimator_type
        return Tags(
            estimator_type=kind,
            target_tags=TargetTags(required=False),
            classifier_tags=ClassifierTags() if kind == "classifier" else None,
            regressor_tags=RegressorTags() if kind == "regressor" else None,
            # A model that refuses missing values says so itself.
            input_tags=InputTags(allow_nan=True, sparse=self.trained.rules.absent is not None),
        )


def lacks(model: FrozenEstimator, name: str) -> NoReturn:
    raise MissingAttributeError(f"this {model.trained.library} model has no {name}")

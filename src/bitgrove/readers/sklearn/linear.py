"""Linear and logistic models, which are formulas with no members."""

from dataclasses import replace
from typing import Any

import numpy as np

from bitgrove.errors import UnsupportedError
from bitgrove.forest import link as steps
from bitgrove.forest.formulas import Features, Formula, Linear, Normalised
from bitgrove.forest.trained import InputRules, TrainedModel
from bitgrove.readers.composites import Composite, linked
from bitgrove.readers.objects import is_a, require_fitted
from bitgrove.readers.sklearn.members import composite_of

_RULES = InputRules(categories_as_values=True)
_INVERSE_LINKS = {"IdentityLink": (), "LogLink": (steps.Exp(),)}


def read_regressor(source: Any) -> TrainedModel:
    c, x = _scores(source)
    if is_a(source, "_GeneralizedLinearRegressor"):
        x = linked(x, *_INVERSE_LINKS[type(source._base_loss.link).__name__])
    return replace(c.finish({"predict": c.method(x, flat=source.coef_.ndim == 1)}), rules=_RULES)


def read_classifier(source: Any) -> TrainedModel:
    c, x = _scores(source)
    if getattr(getattr(source, "_label_binarizer", None), "y_type_", "").startswith("multilabel"):
        raise UnsupportedError(f"a {type(source).__name__} of several labels is not supported")
    classes = np.array(source.classes_)
    methods = {"predict": c.likeliest(x, classes), "decision_function": c.method(x)}
    if hasattr(source, "predict_proba"):
        methods["predict_proba"] = c.method(_probabilities(source, x, len(classes)))
    return replace(c.finish(methods, classes), rules=_RULES)


def _scores(source: Any) -> tuple[Composite, Formula]:
    require_fitted(source, "coef_")
    coefficients = source.coef_.toarray() if hasattr(source.coef_, "toarray") else source.coef_
    weights = np.array(np.atleast_2d(coefficients).T, np.float64, order="C")
    intercepts = np.resize(source.intercept_, weights.shape[1]).astype(np.float64)
    return composite_of(source, []), Linear(Features(), weights, intercepts)


def _probabilities(source: Any, x: Formula, n_classes: int) -> Formula:
    if getattr(source, "loss", None) == "modified_huber":
        raise UnsupportedError(f"{type(source).__name__}(loss='modified_huber') is not supported")
    # Before scikit-learn 1.8, logistic regression could also be fitted one class at a time.
    scheme = getattr(source, "multi_class", "auto")
    if n_classes == 2 and scheme == "multinomial":
        return linked(linked(x, steps.Mirror()), steps.Softmax())
    if n_classes == 2:
        return linked(x, steps.Sigmoid(), steps.Complement())
    is_one_each = scheme != "multinomial" and getattr(source, "solver", None) == "liblinear"
    if scheme == "ovr" or is_one_each or is_a(source, "SGDClassifier"):
        return Normalised(linked(x, steps.Sigmoid()), 1 / n_classes)
    return linked(x, steps.Softmax())

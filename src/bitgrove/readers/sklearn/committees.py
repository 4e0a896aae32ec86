"""Wrappers whose members all answer one question: voting, stacking, bagging and AdaBoost."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from bitgrove.errors import UnsupportedError
from bitgrove.forest import link as steps
from bitgrove.forest.formulas import (
    Beside,
    Columns,
    Features,
    Formula,
    Linear,
    Total,
    WeightedMedian,
)
from bitgrove.forest.trained import TrainedModel
from bitgrove.readers.composites import Composite, linked
from bitgrove.readers.composites.inputs import unbound
from bitgrove.readers.objects import is_a, require_fitted
from bitgrove.readers.sklearn.members import Read, composite_of


def _members(source: Any, read: Read) -> list[TrainedModel]:
    require_fitted(source, "estimators_")
    return [read(each) for each in source.estimators_ if not isinstance(each, str)]


def _votes(c: Composite, member: int, classes: Any, yes: float = 1.0, no: float = 0.0) -> Formula:
    """A column for each class, which has `yes` if the member predicts it."""
    is_chosen = c.labels(member)[:, None] == np.asarray(classes)
    return c.by_class(member, np.where(is_chosen, float(yes), float(no)))


def read_voting(source: Any, read: Read) -> TrainedModel:
    c, weights = composite_of(source, _members(source, read)), source._weights_not_none
    if not is_a(source, "VotingClassifier"):
        return c.finish({"predict": c.method(c.mean(c.answers("predict"), weights))})
    classes = np.array(source.classes_)
    if source.voting == "soft":
        mean = c.mean(c.answers("predict_proba"), weights)
        methods = {"predict_proba": c.method(mean, flat=False)}
        return c.finish({"predict": c.likeliest(mean, classes), **methods}, classes)
    shares = enumerate(np.ones(len(c)) if weights is None else weights)
    votes = Total(tuple(_votes(c, k, range(len(classes)), share) for k, share in shares))
    return c.finish({"predict": c.likeliest(votes, classes)}, classes)


def read_stacking(source: Any, read: Read) -> TrainedModel:
    c, classes = composite_of(source, _members(source, read)), getattr(source, "classes_", None)
    if isinstance(classes, list):
        raise UnsupportedError("a StackingClassifier of several labels is not supported")
    answers = [
        c.predictions(k) if method == "predict" else c.score(k, method)[0]
        for k, method in enumerate(filter(None, source.stack_method_))
    ]
    final = read(source.final_estimator_)
    is_bound = c.model.preprocessing or c.model.categories or c.model.categories_in_order
    if (source.passthrough and is_bound) or (final.preprocessing and final.preprocessing.coders):
        raise UnsupportedError(
            f"the final estimator of a {type(source).__name__} must be given only numbers; with "
            "passthrough=True, encode columns in a Pipeline around it"
        )
    if not source.passthrough:  # its columns are dense, whatever the table is
        final = replace(final, rules=replace(final.rules, absent=0.0))
    given = Beside((*answers, *[Features()] * source.passthrough))
    methods = c.handed_on(last := c.add(unbound(final), given))
    if classes is not None:  # the final estimator was fitted on class numbers
        labels = classes[c.labels(last)]
        methods["predict"] = replace(methods["predict"], row_shape=(), labels=labels)
    weights = getattr(source.final_estimator_, "coef_", None)
    if not final.members and final.is_composite and weights is not None:
        # On float32 answers, scikit-learn's linear models stay in float32.
        dtype = np.result_type(c.shape(given).dtype, weights.dtype)
        for name, method in methods.items():
            if method.labels is None and dtype != method.link.dtype:
                methods[name] = replace(method, link=method.link.then(steps.Cast(dtype.name)))
    return c.finish(methods, classes)


def read_bagging(source: Any, read: Read) -> TrainedModel:
    c = composite_of(source, _members(source, read), source.estimators_features_, as_array=True)

    def mean(parts: Sequence[Formula]) -> Formula:
        """Each job adds up its own members first."""
        jobs = min(sys.modules["joblib"].effective_n_jobs(source.n_jobs), len(parts))
        ends = np.cumsum([0, *map(len, np.array_split(np.arange(len(parts)), jobs))])
        totals = tuple(Total(tuple(parts[start:stop])) for start, stop in pairwise(ends))
        return linked(Total(totals), steps.Divide(len(parts)))

    if not is_a(source, "BaggingClassifier"):
        return c.finish({"predict": c.method(mean(c.answers("predict")))})
    classes = np.array(source.classes_)

    def probabilities(member: int) -> Formula:
        if not c.all_have("predict_proba"):
            return _votes(c, member, range(len(classes)))
        x = c.cast(c.answer(member, "predict_proba"), np.float64)
        own = source.estimators_[member].classes_.tolist()  # its sample may have missed a class
        places = [own.index(k) if k in own else c.shape(x).width for k in range(len(classes))]
        if len(own) == len(classes):
            return x
        return Columns(Beside((x, Linear.constant(0))), tuple(places))

    found = mean([*map(probabilities, range(len(c)))])
    methods = {"predict": c.likeliest(found, classes), "predict_proba": c.method(found, flat=False)}
    if c.all_have("decision_function"):
        decisions = c.answers("decision_function")
        if len({c.shape(x).width for x in decisions}) == 1:
            methods["decision_function"] = c.method(mean(decisions))
    return c.finish(methods, classes)


def read_adaboost(source: Any, read: Read) -> TrainedModel:
    c = composite_of(source, _members(source, read), as_array=True)
    weights = np.array(source.estimator_weights_[: len(c)], np.float64)
    if not is_a(source, "AdaBoostClassifier"):
        median = WeightedMedian(Beside(tuple(c.answers("predict"))), weights)
        return c.finish({"predict": c.method(median)})
    classes, n = np.array(source.classes_), int(source.n_classes_)
    if n == 1 or getattr(source, "algorithm", None) == "SAMME.R":
        raise UnsupportedError("AdaBoostClassifier needs algorithm='SAMME' and two or more classes")
    # With two classes, the first's votes are the second's negated, and the decision is their gap.
    voted = classes[1:] if n == 2 else classes
    votes = tuple(_votes(c, k, voted, w, -1 / (n - 1) * w) for k, w in enumerate(weights))
    decision = shares = linked(Total(votes), steps.Divide(float(source.estimator_weights_.sum())))
    if n == 2:
        decision, logits = linked(shares, steps.Multiply(2.0)), linked(shares, steps.Mirror())
    else:
        logits = linked(shares, steps.Divide(n - 1))
    methods = {
        "predict": c.likeliest(decision, classes),
        "predict_proba": c.method(linked(logits, steps.Softmax())),
        "decision_function": c.method(decision),
    }
    return c.finish(methods, classes)

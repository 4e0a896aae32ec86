"""Wrappers with a member for each output or class, and the one that selects columns."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from bitgrove.errors import UnsupportedError
from bitgrove.forest import link as steps
from bitgrove.forest.forest import without_trees
from bitgrove.forest.formulas import Beside, Columns, Formula, Linear, Normalised
from bitgrove.forest.link import Link
from bitgrove.forest.trained import Method, TrainedModel
from bitgrove.readers.composites import Composite, linked
from bitgrove.readers.objects import is_a, require_fitted
from bitgrove.readers.sklearn.members import Read, composite_of


def read_multi_output(source: Any, read: Read) -> TrainedModel:
    require_fitted(source, "estimators_")
    c = composite_of(source, [*map(read, source.estimators_)])
    if any(member.methods["predict"].row_shape for member in c.members):
        raise UnsupportedError(
            f"a member of the {type(source).__name__} predicts more than a value"
        )
    if not is_a(source, "MultiOutputClassifier"):
        values = Beside(tuple(map(c.predictions, range(len(c)))))
        return c.finish({"predict": c.method(values, flat=False)})
    # Class numbers count through the labels of all outputs.
    own = [c.labels(k) for k in range(len(c))]
    starts = np.cumsum([0, *map(len, own)])
    numbers = (c.by_class(k, np.arange(*starts[k : k + 2])[:, None]) for k in range(len(c)))
    methods = {"predict": c.method(Beside(tuple(numbers)), np.concatenate(own), flat=False)}
    if c.all_have("predict_proba"):
        answers = c.answers("predict_proba")
        method = c.method(Beside(tuple(answers)), flat=False)
        methods["predict_proba"] = replace(
            method, sections=tuple(c.shape(x).width for x in answers)
        )
    return c.finish(methods)


def read_one_vs_rest(source: Any, read: Read) -> TrainedModel:
    require_fitted(source, "estimators_")
    estimators, classes = source.estimators_, np.array(source.classes_)
    members = [_constant(e) if is_a(e, "_ConstantPredictor") else read(e) for e in estimators]
    c, methods = composite_of(source, members), {}
    scores = Beside(tuple(_score(c, k) for k in range(len(c))))
    first = estimators[0]
    is_margin = hasattr(first, "decision_function") and not is_a(first, "_ConstantPredictor")
    is_chosen = linked(scores, steps.Above(0.0 if is_margin else 0.5))
    if source.multilabel_:
        if source.label_binarizer_.sparse_input_:
            raise UnsupportedError(
                "a OneVsRestClassifier of sparse labels predicts a sparse matrix"
            )
        methods["predict"] = c.method(is_chosen, flat=False)
    elif len(c) == 1:
        methods["predict"] = c.method(is_chosen, np.resize(classes, 2))
    elif _gives_ties_to_first(source):
        methods["predict"] = c.likeliest(scores, classes)
    else:
        backwards = Columns(scores, tuple(reversed(range(len(c)))))
        methods["predict"] = c.likeliest(backwards, classes[::-1].copy())
    if c.all_have("predict_proba"):
        x: Formula = Beside(tuple(Columns(each, (1,)) for each in c.answers("predict_proba")))
        x = linked(x, steps.Complement()) if len(c) == 1 else x
        x = x if source.multilabel_ else Normalised(x, 0.0, pairwise=False)
        methods["predict_proba"] = c.method(x)
    if c.all_have("decision_function"):
        methods["decision_function"] = c.method(Beside(tuple(c.answers("decision_function"))))
    return c.finish(methods, classes)


def _score(c: Composite, member: int) -> Formula:
    return c.score(member, "decision_function", "predict_proba", "predict")[0]


def _gives_ties_to_first(source: Any) -> bool:
    """Releases differ in this, so it asks a copy whose members all give one score."""
    probe, member = copy.copy(source), copy.copy(source.estimators_[0])
    member.predict = member.decision_function = lambda _: np.zeros(1)
    probe.estimators_ = [member] * len(source.estimators_)
    return bool(probe.predict(np.zeros((1, 1)))[0] == source.classes_[0])


def _constant(source: Any) -> TrainedModel:
    """What stands in for a label that training always had, or never."""
    y, double = float(np.ravel(source.y_)[0]), np.dtype(np.float64)
    value = Method(Link(1, double), (), source=Linear.constant(y))
    pair = Method(Link(2, double), (2,), source=Linear.constant(1 - y, y))
    methods = {"predict": value, "decision_function": value, "predict_proba": pair}
    return TrainedModel("sklearn", without_trees(int(source.n_features_in_), double), methods)


def read_selection(source: Any, read: Read) -> TrainedModel:
    require_fitted(source, "estimator_")
    member, kept = read(source.estimator_), np.flatnonzero(source.support_).tolist()
    c = composite_of(source, [member], [kept], as_array=True)
    return c.finish(c.handed_on(0), member.classes)

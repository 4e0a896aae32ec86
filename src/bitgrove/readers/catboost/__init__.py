"""CatBoost: `.cbm` and JSON files, and its Python classes."""

from dataclasses import replace
from typing import Any

import numpy as np

from bitgrove.errors import ArgumentTypeError, ModelError
from bitgrove.forest.assemble import Nodes, assemble
from bitgrove.forest.link import Link
from bitgrove.forest.trained import InputRules, Interface, Method, TrainedModel
from bitgrove.readers.catboost import objectives
from bitgrove.readers.catboost.cbm import parse_cbm
from bitgrove.readers.catboost.contents import Contents
from bitgrove.readers.catboost.features import read_features
from bitgrove.readers.catboost.json_format import parse_document
from bitgrove.readers.document import Document
from bitgrove.readers.objects import is_a, serialising
from bitgrove.readers.thresholds import just_above

_RULES = InputRules(categories_as_values=True, parses_numbers=True)


def read_object(source: Any) -> TrainedModel:
    if not is_a(source, "CatBoost"):
        raise ArgumentTypeError(f"CatBoost's {type(source).__name__} is not a model")
    if not source.is_fitted():
        raise ModelError(f"the {type(source).__name__} is not fitted")
    with serialising("CatBoost"):
        data = source._serialize_model()
    contents = parse_cbm(data)
    model = _read(contents)
    if (getattr(source, "n_features_in_", 0) or 0) > model.n_inputs:  # the last ones were dropped
        model = replace(model, rules=replace(model.rules, ignores_last_columns=True))
    raw = model.methods["predict_raw"]
    methods, labels = {"predict_raw": raw, "predict": raw}, np.array(source.classes_)
    classes = labels if labels.size else None
    if is_a(source, "CatBoostClassifier"):
        classes = labels
        methods |= objectives.classifier_methods(contents.info, raw.link, labels)
        model = replace(model, interface=Interface(other_methods={"Class": methods["predict"]}))
    elif is_a(source, "CatBoostRegressor"):
        # The class goes by the loss that it was given, and not by the one that trained its trees.
        loss = source._get_canonized_params().get("loss_function")
        methods["predict"] = Method.of(objectives.regression_output(str(loss), raw.link))
    return replace(model, methods=methods, classes=classes)


@np.errstate(all="ignore")
def read_cbm(data: bytes) -> TrainedModel:
    return _read(parse_cbm(data))


@np.errstate(all="ignore")
def read_document(document: Document) -> TrainedModel:
    return _read(parse_document(document))


def _read(contents: Contents) -> TrainedModel:
    features, trees, width = read_features(contents), contents.trees, contents.values.shape[1]
    is_test = trees.left != -1
    if (wrong := is_test & ((trees.test < 0) | (trees.test >= len(features.border)))).any():
        raise ModelError(f"a node's split is out of range: {trees.test[wrong][0]}")
    if len(contents.bias) not in (0, 1, width):
        raise ModelError(f"the model has {len(contents.bias)} biases for {width} outputs")
    objectives.require_every_class(contents.info, width)
    test = np.where(is_test, trees.test, -1)
    columns = features.feature, just_above(features.border), features.nan_is_above
    feature, threshold, missing_right = (np.pad(column, (0, 1))[test] for column in columns)
    forest = assemble(
        Nodes(*trees[:3], feature, threshold, missing_right, None, trees.value_row, trees.leaf_id),
        contents.values,
        n_features=features.width,
        feature_type=np.float32,
        base=np.zeros(width),
        covers=contents.covers,
        scale=contents.scale,
        bias=np.resize(contents.bias, width),
    )
    raw = Link(width, forest.score_type)
    methods, classes = objectives.file_methods(contents.info, raw)
    others = {}
    if classes is not None:
        others["Class"] = objectives.classifier_methods(contents.info, raw, classes)["predict"]
    # Gaps show that unused features were dropped, and so the last columns may have been too.
    listed = [each.column for each in contents.floats] + [
        each.column for each in contents.categoricals
    ]
    rules = replace(_RULES, ignores_last_columns=max(listed) >= len(listed))
    return TrainedModel(
        "catboost",
        forest,
        {"predict_raw": Method.of(raw), **methods},
        replace(rules, absent=None) if features.preprocessing else rules,
        classes,
        features.names,
        leaf_id_type=np.dtype(np.uint32),
        preprocessing=features.preprocessing,
        interface=Interface(other_methods=others),
        derived_features=features.derived,
        best_round=objectives.best_round(contents.info, forest.n_rounds),
    )

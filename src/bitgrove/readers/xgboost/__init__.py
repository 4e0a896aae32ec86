"""XGBoost: JSON and UBJSON files, boosters and the scikit-learn wrappers."""

import math
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from bitgrove.errors import ArgumentTypeError, ModelError, UnsupportedError
from bitgrove.forest import limits
from bitgrove.forest.trained import BestRound, Categories, InputRules, Interface, TrainedModel
from bitgrove.readers.document import Document
from bitgrove.readers.objects import is_a, require_fitted, serialising
from bitgrove.readers.ubjson import parse_ubjson
from bitgrove.readers.xgboost import objectives
from bitgrove.readers.xgboost.trees import read_forest

_NEWEST_MAJOR_VERSION = 3
_FIRST_WITH_SOUND_TEXT = (3, 4)  # before it, the offsets of categories counted characters


def read_object(source: Any) -> TrainedModel:
    if is_a(source, "Booster"):
        return read_document(_document_of(source))
    if not is_a(source, "XGBModel"):
        raise ArgumentTypeError(f"XGBoost's {type(source).__name__} is not a model")
    require_fitted(source)
    document = _document_of(source.get_booster())
    model = read_document(document, math.nan if source.missing is None else source.missing)
    interface = Interface(
        is_wrapper=True, other_methods={"inplace_predict": model.methods["predict"]}
    )
    model = replace(model, interface=interface)
    if model.best_round:  # unlike a booster, a wrapper stops there
        model = replace(model, best_round=replace(model.best_round, is_default=True))
    if is_a(source, "XGBRanker"):  # whatever its objective
        model = replace(model, rules=replace(model.rules, group_column="qid"))
    if not is_a(source, "XGBClassifier"):
        methods = {name: model.methods[name] for name in ("predict", "predict_raw")}
        return replace(model, methods=methods, classes=None)
    objective = document["learner"]["objective"]["name"].text()
    n_groups, version = model.forest.n_groups, _version(document)
    methods = objectives.classifier_methods(objective, n_groups, source.n_classes_, version)
    return replace(model, methods=methods, classes=np.arange(source.n_classes_))


def read_document(document: Document, missing: float = math.nan) -> TrainedModel:
    version = _version(document)
    if version[0] > _NEWEST_MAJOR_VERSION:
        raise UnsupportedError(f"the file is from XGBoost {version[0]}, whose format is unknown")
    learner = document["learner"]
    model, weights = _tree_model(learner["gradient_booster"])
    parameters = learner["learner_model_param"]
    n_features = parameters["num_feature"].integer(high=limits.MAX_FEATURES)
    n_groups = max(
        parameters["num_class"].integer(high=limits.MAX_OUTPUTS),
        parameters.get("num_target", 1).integer(1, limits.MAX_OUTPUTS),
    )
    objective = learner["objective"]["name"].text()
    # Until its first round estimates a base score, XGBoost uses the default one with no link.
    estimated = parameters.get("boost_from_average", 0).integer()
    linked = not estimated or model["gbtree_model_param"]["num_trees"].integer() > 0
    base = objectives.base_margin(objective, parameters["base_score"], n_groups, linked)
    forest = read_forest(model, weights, n_features, base, missing)
    methods = objectives.booster_methods(objective, n_groups, version)
    n_classes = n_groups if objective.startswith("multi:") else 2
    categories, damaged = _categories(model.get("cats", {}).get("enc", []), n_features, version)
    return TrainedModel(
        "xgboost",
        forest,
        methods,
        InputRules(absent=math.nan, group_column="qid" if objective.startswith("rank:") else None),
        classes=np.arange(n_classes) if "predict_proba" in methods else None,
        feature_names=_feature_names(learner.get("feature_names", []), n_features),
        categories=categories,
        damaged_categories=damaged,
        leaf_id_type=np.dtype(np.float32),
        leaf_id_shape=() if forest.n_trees == 1 else None,
        best_round=_best_round(learner.get("attributes", {}), forest.n_rounds),
    )


def _version(document: Document) -> tuple[int, ...]:
    """The XGBoost that wrote the document. For an object, that is the one that is running."""
    return tuple(document.get("version", [1, 0, 0]).integers(3).tolist())


def _best_round(attributes: Document, n_rounds: int) -> BestRound | None:
    """Attributes are free text, so one that names no round of the model is no record."""
    try:
        return BestRound(attributes["best_iteration"].integer(high=n_rounds - 1) + 1)
    except ModelError:
        return None


def _document_of(booster: Any) -> Document:
    with serialising("XGBoost"):
        data = bytes(booster.save_raw("ubj"))
    return parse_ubjson(data)


def _tree_model(booster: Document) -> tuple[Document, Document | None]:
    """The trees, and dart's weights from whichever of their three homes they are in."""
    name = booster["name"].text()
    if name == "dart":
        return booster["gbtree"]["model"], booster["weight_drop"]
    if name != "gbtree":
        raise UnsupportedError(f"XGBoost's booster {name!r} is not supported; only trees are")
    homes = [home for home in (booster["model"], booster) if "weight_drop" in home]
    return booster["model"], homes[0]["weight_drop"] if homes else None


def _per_feature(listing: Document, n_features: int) -> list[Document]:
    items = listing.items()
    if len(items) not in (0, n_features):
        listing.refuse(f"has {len(items)} entries for {n_features} features")
    return items


def _feature_names(names: Document, n_features: int) -> tuple[str, ...] | None:
    return tuple(name.text() for name in _per_feature(names, n_features)) or None


def _categories(
    encodings: Document, n_features: int, version: tuple[int, ...]
) -> tuple[dict[int, Categories | None], dict[int, tuple[bytes, tuple[int, ...]]]]:
    """Each feature's list, and what is left of those that are damaged."""
    categories: dict[int, Categories | None] = {}
    damaged = {}
    for feature, encoding in enumerate(_per_feature(encodings, n_features)):
        values = encoding["values"].integers()
        if "offsets" not in encoding:
            categories[feature] = _whole_categories(encoding["type"].integer(), values.tolist())
        elif len(offsets := encoding["offsets"].integers().tolist()):
            text = values.astype(np.uint8).tobytes()
            if offsets[0] != 0 or offsets[-1] != len(text) or offsets != sorted(offsets):
                encoding.refuse("has offsets that do not divide up its text")
            names = tuple(text[a:b].decode(errors="replace") for a, b in pairwise(offsets))
            sound = text.isascii() or version >= _FIRST_WITH_SOUND_TEXT
            categories[feature] = names if sound else None
            if not sound:
                damaged[feature] = text, tuple(offsets)
    return categories, damaged


def _whole_categories(type_code: int, values: list[int]) -> Categories:
    """Large unsigned numbers are stored as the signed numbers with the same bits."""
    bits = {10: 8, 12: 16, 14: 32, 16: 64}.get(type_code)
    return tuple(values if bits is None else (value % 2**bits for value in values))

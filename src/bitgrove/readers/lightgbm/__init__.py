"""LightGBM: text files, boosters and the scikit-learn wrappers."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from bitgrove.errors import ArgumentTypeError, ModelError, UnsupportedError
from bitgrove.forest import limits
from bitgrove.forest.link import ArgMax, Divide, Link
from bitgrove.forest.trained import BestRound, Categories, InputRules, Method, TrainedModel
from bitgrove.readers.composites.blends import side_by_side
from bitgrove.readers.document import load_json
from bitgrove.readers.lightgbm.objectives import parse_objective
from bitgrove.readers.lightgbm.text import TextSection, parse_text
from bitgrove.readers.lightgbm.trees import read_forest
from bitgrove.readers.objects import is_a, require_fitted, serialising

_VERSIONS = (b"v2", b"v3", b"v4")
_RULES = InputRules(
    unknown_category="missing",
    integers_as_float32=True,
    names_lose_spaces=True,
    sparse_keeps_tiny=True,
)


def read_object(source: Any) -> TrainedModel:
    if is_a(source, "Booster"):
        return _read_booster(source)
    if is_a(source, "CVBooster"):
        if not source.boosters:
            raise ModelError("the CVBooster has no boosters")
        return side_by_side("lightgbm", [*map(_read_booster, source.boosters)])
    if not is_a(source, "LGBMModel"):
        raise ArgumentTypeError(f"LightGBM's {type(source).__name__} is not a model")
    require_fitted(source)
    if str(source.get_params().get("pred_early_stop")).lower() in ("true", "+"):
        raise UnsupportedError("pred_early_stop makes LightGBM skip trees, and is not supported")
    model = _read_booster(source.booster_)
    methods = {name: model.methods[name] for name in ("predict", "predict_raw")}
    if not is_a(source, "LGBMClassifier"):
        return replace(model, methods=methods, classes=None)
    classes = np.array(source.classes_)
    methods["decision_function"] = methods["predict_raw"]
    if callable(source.objective_):  # with no link to apply, every method gives raw scores
        methods["predict_proba"] = methods["predict_raw"]
    else:
        probabilities = methods["predict"].link.with_column_per_class()
        methods["predict_proba"] = Method.of(probabilities)
        # Trained on one class, the model still has two columns, but never prefers the second.
        labels = np.resize(classes, max(len(classes), probabilities.width))
        methods["predict"] = Method.of(probabilities.then(ArgMax()), labels)
    return replace(model, methods=methods, classes=classes)


def read_text(data: bytes, slope: float | None = None) -> TrainedModel:
    text = parse_text(data)
    header = text.header
    if (version := header.fields.get("version", b"v2").strip()) not in _VERSIONS:
        raise UnsupportedError(f"LightGBM's file format {version!r:.20} is unknown")
    n_features = header.integer("max_feature_idx", 0, limits.MAX_FEATURES - 1) + 1
    n_groups = header.integer("num_class", 1, limits.MAX_OUTPUTS)
    header.integer("num_tree_per_iteration", n_groups, n_groups, default=n_groups)
    line = header.fields.get("objective", b"").decode(errors="replace")
    objective = parse_objective(line, n_groups, slope)
    forest = read_forest(text.trees, n_features, n_groups)

    raw = Link(n_groups, forest.score_type)
    # A random forest's raw score is the undivided sum, so averaging belongs to the link.
    averaged = "average_output" in header.fields and forest.n_rounds > 0
    output = (raw.then(Divide(forest.n_rounds)) if averaged else raw).then(*objective.output)
    methods = {"predict_raw": Method.of(raw), "predict": Method.of(output)}
    if objective.classifies:
        methods["predict_proba"] = Method.of(output.with_column_per_class())
    return TrainedModel(
        "lightgbm",
        forest,
        methods,
        _RULES,
        classes=np.arange(max(2, n_groups)) if objective.classifies else None,
        feature_names=_feature_names(header, n_features),
        categories_in_order=(lists := _categories(text.categories)),
        code_ranges=_code_ranges(header, n_features) if lists else {},
    )


def _read_booster(booster: Any) -> TrainedModel:
    # Text keeps six digits of the sigmoid's slope. A booster still in training uses them all.
    slope = booster.params.get("sigmoid") if hasattr(booster, "train_set") else None
    with serialising("LightGBM"):
        text = booster.model_to_string(num_iteration=-1).encode()
    model = read_text(text, None if slope is None else float(slope))
    if 0 < booster.best_iteration <= model.forest.n_rounds:
        return replace(model, best_round=BestRound(int(booster.best_iteration), is_default=True))
    return model


def _feature_names(header: TextSection, n_features: int) -> tuple[str, ...] | None:
    """None for the names that LightGBM makes up for an array's columns."""
    # Only spaces separate names, which may hold tabs.
    words = header.fields.get("feature_names", b"").split(b" ")
    names = tuple(word.decode(errors="replace") for word in words if word)
    if len(names) != n_features:
        header.refuse(f"has {len(names)} feature_names for {n_features} features")
    return None if all(name == f"Column_{i}" for i, name in enumerate(names)) else names


def _code_ranges(header: TextSection, n_features: int) -> dict[int, tuple[int, bool]]:
    """A feature's info is "[least:most]", or its categories, or "none" if it cannot be split."""
    ranges = {}
    for feature, info in enumerate(header.fields.get("feature_infos", b"").split()[:n_features]):
        if re.fullmatch(rb"\[\d{1,9}:\d{1,9}\]|(-1|\d{1,9})(:-1|:\d{1,9})*", info):
            ranges[feature] = max(map(int, info.strip(b"[]").split(b":"))), info[:1] != b"["
        elif info == b"none":
            ranges[feature] = -1, False
    return ranges


def _categories(text: bytes) -> tuple[Categories, ...] | None:
    lists = load_json(text)
    if lists is None:
        return None
    if not isinstance(lists, list) or not all(
        isinstance(values, list) and all(isinstance(v, str | int | float) for v in values)
        for values in lists
    ):
        raise ModelError("the model's pandas_categorical is not a list of lists of categories")
    return tuple(map(tuple, lists))

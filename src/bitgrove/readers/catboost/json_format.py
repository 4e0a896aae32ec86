"""The JSON format."""

import numpy as np
from numpy.typing import NDArray

from bitgrove.errors import UnsupportedError
from bitgrove.forest import limits
from bitgrove.forest.segments import starts_of
from bitgrove.readers.catboost.contents import (
    NO_KEY,
    STATISTICS,
    CatBoostTrees,
    CategoricalFeature,
    Combination,
    Contents,
    Counts,
    Ctr,
    FloatFeature,
)
from bitgrove.readers.catboost.trees import symmetric_trees
from bitgrove.readers.document import Document

Values = NDArray[np.float64]  # leaves x outputs
Covers = list[NDArray[np.float64]]  # of all leaves, in pieces

_CTR_CONSTANTS = ("prior_numerator", "prior_denomerator", "shift", "scale")  # so spelled


def parse_document(document: Document) -> Contents:
    features = document["features_info"]
    if any(f"{kind}_features" in features for kind in ("text", "embedding", "estimated")):
        raise UnsupportedError("CatBoost's text and embedding features are not supported")
    read_trees = _symmetric if "oblivious_trees" in document else _general
    trees, values, covers = read_trees(document)
    scale_and_bias = document.get("scale_and_bias", [1, 0])
    if len(scale_and_bias.items()) != 2:
        scale_and_bias.refuse("is not a scale and a bias")
    scale, bias = scale_and_bias.items()
    info = document.get("model_info", {})
    counts: dict[str, Counts] = {}
    return Contents(
        [_float_feature(each) for each in features.get("float_features", []).items()],
        [_categorical(each) for each in features.get("categorical_features", []).items()],
        [_ctr(each, document, counts) for each in features.get("ctrs", []).items()],
        trees,
        values,
        np.concatenate(covers),
        float(scale.listed().doubles(1)[0]),
        bias.listed().doubles(),
        {key: info[key] for key in info.value} if isinstance(info.value, dict) else {},
    )


def _symmetric(document: Document) -> tuple[CatBoostTrees, Values, Covers]:
    depths, tests, values, covers = [], [], [], []
    for tree in document["oblivious_trees"].items():
        splits = [] if tree["splits"].value is None else tree["splits"].items()
        depths.append(len(splits))
        tests += [split["split_index"].integer() for split in splits]
        leaves = tree["leaf_values"].doubles()
        if not len(leaves) or len(leaves) % 2 ** len(splits):
            tree.refuse("has leaf values that do not fit its splits")
        values.append(leaves.reshape(2 ** len(splits), -1))
        covers.append(tree.spare_doubles("leaf_weights"))
    joined = _joined(document, values)
    trees = symmetric_trees(np.array(depths), np.array(tests, np.int64), len(joined))
    return trees, joined, covers


def _general(document: Document) -> tuple[CatBoostTrees, Values, Covers]:
    nodes: list[list[int]] = []
    values: list[Values] = []
    weights: list[object] = []

    def visit(node: Document, first_node: int, first_leaf: int) -> int:
        at = len(nodes)
        nodes.append([-1, -1, 0, len(values), len(values) - first_leaf])
        if "value" in node:
            values.append(node["value"].listed().doubles()[None])
            weights.append(node.get("weight", None).value)
        else:
            children = [visit(node[side], first_node, first_leaf) for side in ("left", "right")]
            nodes[at][:3] = *children, node["split"]["split_index"].integer()
        return at - first_node

    sizes = []
    for tree in document["trees"].items():
        first = len(nodes)
        visit(tree, first, len(values))
        sizes.append(len(nodes) - first)
    columns = np.array(nodes, np.int64).reshape(-1, 5).T
    covers = Document({"weights": weights}).spare_doubles("weights")
    return CatBoostTrees(starts_of(sizes), *columns), _joined(document, values), [covers]


def _joined(document: Document, values: list[Values]) -> Values:
    widths = {each.shape[1] for each in values}
    if len(widths) != 1 or not 0 < min(widths) <= limits.MAX_OUTPUTS:
        document.refuse("has no trees, or leaves with differing numbers of outputs")
    return np.concatenate(values)


def _float_feature(feature: Document) -> FloatFeature:
    borders = feature.get("borders", None)
    return FloatFeature(
        feature["flat_feature_index"].integer(),
        feature.get("feature_id", "").text(),
        np.zeros(0, np.float32) if borders.value is None else borders.singles(),
        feature.get("nan_value_treatment", "AsIs").text() == "AsTrue",
        feature["feature_index"].integer(),
    )


def _categorical(feature: Document) -> CategoricalFeature:
    name, one_hot = feature.get("feature_id", "").text(), feature.get("values", []).integers()
    column, number = feature["flat_feature_index"].integer(), feature["feature_index"].integer()
    return CategoricalFeature(column, name, one_hot, number)


def _ctr(ctr: Document, document: Document, counts: dict[str, Counts]) -> Ctr:
    if (statistic := ctr["ctr_type"].text()) not in STATISTICS:
        raise UnsupportedError(f"CatBoost's kind of CTR {statistic!r:.40} is unknown")
    if (name := ctr["identifier"].text()) not in counts:
        counts[name] = _counts(document["ctr_data"][name])
    return Ctr(
        _combination(ctr["elements"].items()),
        statistic,
        counts[name],
        ctr["target_border_idx"].integer(),
        np.concatenate([ctr[key].listed().singles(1) for key in _CTR_CONSTANTS]),
        ctr["borders"].singles(),
    )


def _combination(elements: list[Document]) -> Combination:
    categorical, above, equal = [], [], []
    for element in elements:
        match element["combination_element"].text():
            case "cat_feature_value":
                categorical.append(element["cat_feature_index"].integer())
            case "float_feature":
                border = float(element["border"].listed().singles(1)[0])
                above.append((element["float_feature_index"].integer(), border))
            case "cat_feature_exact_value":
                value = element["value"].integer(low=-(2**31))
                equal.append((element["cat_feature_index"].integer(), value))
            case _:
                element.refuse("is of no known kind")
    return Combination(tuple(categorical), tuple(above), tuple(equal))


def _counts(table: Document) -> Counts:
    entries = table["hash_map"]
    numbers = entries.doubles()
    stride = table["hash_stride"].integer(2, limits.MAX_OUTPUTS)
    if len(numbers) % stride:
        entries.refuse("does not fit its hash_stride")
    try:
        keys = np.array([int(key) for key in entries.value[::stride]], np.uint64).view(np.int64)
    except (OverflowError, ValueError):
        entries.refuse("has a key that is not a 64-bit hash")
    rows, real = numbers.reshape(-1, stride)[:, 1:], keys != NO_KEY
    return Counts(keys[real], rows[real], table.get("counter_denominator", 0).integer())

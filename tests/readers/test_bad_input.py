import json
import re

import lightgbm as lgb
import numpy as np
import pytest
import xgboost as xgb
from sklearn import ensemble, model_selection, tree

from bitgrove import errors
from bitgrove.forest import limits
from bitgrove.readers import read
from bitgrove.readers.document import parse_json
from bitgrove.readers.ubjson import parse_ubjson
from tests.optional import catboost as cb
from tests.readers import zoo
from tests.readers.damage import FILES, SAVED_FILES, mutate, read_unsealed, try_to_use

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.mark.parametrize("kind", FILES)
def test_truncated_files(kind):
    data = bytes(FILES[kind]())
    for size in range(0, len(data) - 2, len(data) // 150):
        # Between LightGBM's closing sections, what is left is a whole file.
        if not (data[:size].endswith(b"\n") and b"end of trees" in data[:size]):
            with pytest.raises(errors.ModelError):
                read(data[:size])


@pytest.mark.parametrize("kind", FILES)
def test_damaged_files_are_read_or_refused(kind, trials=150):
    rng, data = np.random.default_rng(0), bytes(FILES[kind]())
    accepted = sum(try_to_use(read, mutate(data, rng)) for _ in range(trials))
    assert 0 < accepted < trials


@pytest.mark.parametrize("kind", SAVED_FILES)
def test_damaged_saved_files_are_read_or_refused(kind, trials=150):
    rng, data = np.random.default_rng(0), SAVED_FILES[kind]()
    accepted = sum(try_to_use(read_unsealed, mutate(data, rng)) for _ in range(trials))
    assert 0 < accepted < trials


@pytest.mark.parametrize(
    ("kind", "pattern", "replacement", "cause"),
    [
        ("json", r'"left_children":\[1', '"left_children":[0', "cycle"),
        ("json", r'"left_children":\[1', '"left_children":[999', "child out of range"),
        ("json", r'"left_children":\[1,', '"left_children":[', "left_children has"),
        ("json", r'"split_indices":\[\d', '"split_indices":[5', "feature is out of range"),
        ("json", r'"num_trees":"2"', '"num_trees":"3"', "declares 3 trees"),
        ("json", r'"tree_info":\[0', '"tree_info":[1', "output is out of range"),
        ("json", r'"id":1', '"id":0', "one id"),
        ("json", r'"categories_sizes":\[\d+', '"categories_sizes":[9999', "set out of range"),
        ("json", r'"base_score":"[^"]*', '"base_score":"[1,2]', "2 values for 1 outputs"),
        ("json", r'"num_class":"0', '"num_class":"2000000000', "num_class is out of range"),
        ("json", "reg:squarederror", "reg:novel", "objective 'reg:novel'"),
        ("json", '"name":"gbtree"', '"name":"gblinear"', "booster 'gblinear'"),
        ("json", r'"version":\[3', '"version":[4', "XGBoost 4"),
        ("text", r"left_child=-?\d+", "left_child=0", "cycle"),
        ("text", r"left_child=-?\d+", "left_child=8", "child out of range"),
        ("text", r"left_child=-?\d+", "left_child=-10", "child out of range"),
        ("text", r"split_feature=\d", "split_feature=5", "feature is out of range"),
        ("text", r"leaf_value=\S+ ", "leaf_value=", "8 entries of leaf_value, not 9"),
        ("text", r"\nthreshold=\S+", "\nthreshold=x", "invalid number in threshold"),
        ("text", r"(?s)Tree=2.*(?=end of trees)", "", "declares 3 trees"),
        ("text", "objective=regression", "objective=novel", "objective 'novel'"),
        ("text", "version=v4", "version=v5", "v5"),
        ("catboost-json", r'"split_index":\d+', '"split_index":9999', "split is out of range"),
        ("catboost-json", r'"flat_feature_index":\d', '"flat_feature_index":7', "each column once"),
        ("catboost-json", r'"leaf_values":\[', '"leaf_values":[1,', "do not fit its splits"),
        ("catboost-json", r'"hash_map":\["\d+', '"hash_map":["-1', "not a 64-bit hash"),
        ("catboost-json", '"ctr_type":"', '"ctr_type":"New', "kind of CTR 'New"),
        ("linear", "num_class:4", "num_class:3", "does not fit"),
        ("linear", r"leaf_features= *\d", "leaf_features=5", "feature is out of range"),
    ],
)
def test_the_cause_is_named(kind, pattern, replacement, cause):
    damaged, count = re.subn(pattern, replacement, FILES[kind]().decode(), count=1)
    assert count == 1
    with pytest.raises(errors.Error, match=cause):
        read(damaged.encode())


@pytest.mark.parametrize(
    ("source", "error", "cause"),
    [
        (b"", errors.ModelError, "empty"),
        (b"binf\0\0\0?", errors.ModelError, "old binary format"),
        (b"\x80\x04", errors.UnsupportedError, "pickle"),
        (b'{"a": 1}', errors.ModelError, "no known kind"),
        (b'{"tree_info": []}', errors.UnsupportedError, "save_model"),
        (b'{"]]]": ' + b"[" * 10**5, errors.ModelError, "nesting"),
        (b"{i\x01a" + b"[" * 10**5, errors.ModelError, "nesting"),
        (b"{i\x01a[$d#L\x7f" + b"\xff" * 7, errors.ModelError, "truncated"),
        (b"{i\x01a[$Z#L\x7f" + b"\xff" * 7, errors.ModelError, "without contents"),
        ("no such model.json", errors.MissingFileError, "no such model.json"),
        (".", errors.FileError, "not a regular file"),
        (42, errors.ArgumentTypeError, "int"),
        (xgb.XGBRegressor, errors.ArgumentTypeError, "class XGBRegressor"),
        (xgb.XGBRegressor(), errors.ModelError, "not fitted"),
        (xgb.Booster(), errors.ModelError, "not fitted"),
        (lgb.LGBMClassifier(), errors.ModelError, "not fitted"),
        (tree.DecisionTreeClassifier(), errors.ModelError, "not fitted"),
        (ensemble.ExtraTreesRegressor(), errors.ModelError, "not fitted"),
        (ensemble.IsolationForest(), errors.ModelError, "not fitted"),
        (ensemble.GradientBoostingRegressor(), errors.ModelError, "not fitted"),
        (ensemble.HistGradientBoostingClassifier(), errors.ModelError, "not fitted"),
        (model_selection.GridSearchCV(xgb.XGBRegressor(), {}), errors.ModelError, "not fitted"),
        (ensemble.AdaBoostRegressor(), errors.ModelError, "AdaBoostRegressor is not fitted"),
        (lgb.Dataset(np.eye(2)), errors.ArgumentTypeError, "Dataset"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_sources_that_are_not_models(source, error, cause):
    with pytest.raises(error, match=cause):
        read(source)


def test_catboosts_objects_that_are_not_models():
    with pytest.raises(errors.ModelError, match="not fitted"):
        read(cb.CatBoostRegressor())
    with pytest.raises(errors.ArgumentTypeError, match="Pool"):
        read(cb.Pool(np.eye(2)))


def test_file_size_is_limited(monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 100)
    with pytest.raises(errors.ModelError, match="bytes, beyond the limit"):
        read(zoo.SAVED / "dart.json")


def test_only_xgboost_has_a_missing_value():
    with pytest.raises(errors.OptionError, match="XGBoost"):
        read(FILES["text"](), missing=0)


def test_text_is_rounded_to_float32_only_once():
    halfway = "1.000000059604644775390625"
    singles = parse_json(f"[{halfway}, {halfway}01, 7.038531e-26]".encode()).singles()
    assert singles.view(np.uint32).tolist() == [0x3F800000, 0x3F800001, 0x15AE43FD]


def test_ubjson_containers_of_every_form():
    data = b"{i\x01a[TZU\xffSi\x02hiCx]i\x01b{$I#i\x01i\x01c\x01\x00i\x01d[#i\x01d?\x80\0\0}"
    expected = '{"a": [true, null, 255, "hi", "x"], "b": {"c": 256}, "d": [1.0]}'
    assert parse_ubjson(data).value == json.loads(expected)

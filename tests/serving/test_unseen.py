import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder

import bitgrove as bg
from tests.serving.sources import CATEGORIES, FRAME, ROWS, Y, source

NEW = [ROWS[0], *(row | {"town": "Nowhere"} for row in ROWS[:30]), ROWS[1] | {"shop": 99}]
MISSING = [ROWS[0], *(row | {"town": np.nan} for row in ROWS[:30]), ROWS[1] | {"shop": np.nan}]


def with_gaps(encoder):
    frame = FRAME.astype({"town": object}).mask(
        np.outer((Y == 1) & (FRAME.index % 3 == 0), [True] * 4)
    )
    columns = make_column_transformer((encoder, ["town", "shop"]), remainder="passthrough")
    return make_pipeline(columns, RandomForestClassifier(5, random_state=0)).fit(frame, Y)


def contrib():
    return pytest.importorskip("category_encoders").TargetEncoder(
        cols=["town", "shop"], handle_unknown="error"
    )


@pytest.mark.parametrize(
    "make",
    [
        lambda: source("xgboost"),
        lambda: bg.blend([source("xgboost"), source("lightgbm")]),
        lambda: with_gaps(OneHotEncoder()),
        lambda: with_gaps(OrdinalEncoder(encoded_missing_value=7)),
        lambda: with_gaps(contrib()),
    ],
)
def test_a_new_category_is_a_missing_value_on_every_route(make, tmp_path):
    strict = bg.compile(make())
    with pytest.raises(bg.Error, match="category"):
        strict.predict_proba(NEW)
    model, expected = bg.compile(strict, unseen="missing"), strict.predict_proba(MISSING)
    model.save(tmp_path / "model")
    for call in (
        model.predict_proba,
        bg.kernel(lambda t: model.predict_proba(t)),
        bg.load(tmp_path / "model").predict_proba,
    ):
        assert np.array_equal(call(NEW), expected) and np.array_equal(call(NEW), expected)


def test_an_encoder_that_saw_no_missing_value_sets_no_flag():
    model = bg.compile(source("strict pipeline"), unseen="missing")
    assert np.array_equal(
        model.predict_proba(NEW), bg.compile(source("pipeline")).predict_proba(NEW)
    )


def test_a_frame_may_declare_new_categories():
    frame = CATEGORIES.assign(town=CATEGORIES.town.cat.add_categories("Nowhere"))
    answer = bg.compile(source("xgboost"), unseen="missing").predict_proba(frame)
    assert np.array_equal(answer, bg.compile(source("xgboost")).predict_proba(CATEGORIES))


def test_other_settings_are_refused():
    with pytest.raises(bg.Error, match='unseen is "error" or "missing", not'):
        bg.compile(source("xgboost"), unseen="ignore")

"""Contributions from the shell."""

from pathlib import Path

import numpy as np
import pandas as pd
import xgboost as xgb

import bitgrove as bg
from tests.cli.support import FEATURES, table
from tests.forest.explanations import assert_close


def test_contributions_and_reasons(command):
    Path("data").write_text(table().to_csv(index=False))
    frame = command("predict", "model.json", "data", "--contributions", "--reasons", "2").frame
    expected = bg.compile("model.json").contributions(table()[FEATURES])
    columns = [f"contribution_{name}" for name in [*FEATURES, "bias"]]
    reasons = ["reason_1", "reason_1_contribution", "reason_2", "reason_2_contribution"]
    assert [*frame] == ["prediction", *columns, *reasons]
    assert_close(frame[columns].to_numpy(np.float32), expected)
    largest = np.abs(expected[:, :-1]).argmax(axis=1)
    assert [*frame["reason_1"]] == [FEATURES[k] for k in largest]
    assert_close(frame[reasons[1]].to_numpy(np.float32), expected[np.arange(len(frame)), largest])


def test_a_class_has_its_own_reasons_and_a_column_may_be_called_bias(command):
    frame = pd.DataFrame(np.random.default_rng(0).random((90, 2)), columns=["bias", "=x"])
    source = xgb.XGBClassifier(n_estimators=9).fit(frame, np.digitize(frame["=x"], [0.3, 0.6]))
    source.save_model("classes.json")
    frame.to_csv("data", index=False)
    options = "--contributions", "--reasons", "9", "--escape-formulas"
    scored = command("predict", "classes.json", "data", *options).frame
    assert [*scored][-7:-4] == ["contribution_2_bias", "contribution_2_=x", "contribution_2_bias_"]
    assert set(scored["reason_1"]) == {"'=x"} and (scored["reason_1_contribution"] > 0).all()


def test_check_compares_them(command):
    lines = command("check", "model.json").text.splitlines()
    (line,) = (line for line in lines if "contributions" in line)
    assert "edge cases: within" in line

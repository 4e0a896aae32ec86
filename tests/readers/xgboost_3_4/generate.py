"""Writes the models and answers in this folder. Run it with XGBoost 3.4 and pandas."""

from pathlib import Path

import numpy as np
import pandas as pd
import xgboost as xgb

MODELS = {
    "dart": {"rate_drop": 0.6},
    "quantiles": {"objective": "reg:quantileerror", "quantile_alpha": [0.48, 0.5, 0.52]},
    "expectiles": {"objective": "reg:expectileerror", "expectile_alpha": [0.1, 0.5, 0.55, 0.9]},
    "vector-dart": {
        "objective": "reg:quantileerror",
        "quantile_alpha": [0.3, 0.6],
        "multi_strategy": "multi_output_tree",
        "rate_drop": 0.6,
    },
}

if __name__ == "__main__":
    assert xgb.__version__.startswith("3.4")
    rng = np.random.default_rng(0)
    size, code = rng.standard_normal(100).round(2), rng.integers(3, size=100)
    tree = pd.Categorical.from_codes(code, ["oak", "érable", "松"])
    data = xgb.DMatrix(pd.DataFrame({"size": size, "tree": tree}), size + 2 * (code == 1))
    X = np.column_stack([np.where(rng.random(100) < 0.1, np.nan, size), code]).astype(np.float32)
    rows = xgb.DMatrix(X, feature_names=["size", "tree"])
    for name, params in MODELS.items():
        booster = xgb.train({"max_depth": 2, "eta": 0.7, **params}, data, 3)
        path = Path(__file__).with_name(name)
        booster.save_model(path.with_suffix(".json"))
        raw = booster.predict(rows, output_margin=True)
        np.savez_compressed(path, X=X, predict=booster.predict(rows), predict_raw=raw)

"""How commit dd0a3ff made these files. They stand for users' old pickles, so they are never made
again. It ran on Python 3.11, which alone can load the bytecode in the kernels.
"""

import pickle
from pathlib import Path

import catboost
import cloudpickle
import lightgbm
import numpy as np
import xgboost
from sklearn.ensemble import IsolationForest, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bitgrove as bg
from bitgrove import count, maximum, roll, sqrt, when

HERE = Path(__file__).parent
METHODS = "predict", "predict_proba", "decision_function", "score_samples", "predict_raw", "apply"
OPTIONS = bg.Options(strategy="walk", block_rows=64, gathers=True, passes={"cse.enabled": False})


def models(X):
    score = X[:, 0] * X[:, 1] + X[:, 2]
    words = np.array(["low", "middle", "high"])[np.digitize(score, [-0.5, 0.5])]
    boosted = xgboost.XGBClassifier(n_estimators=3, max_depth=3)
    symmetric = catboost.CatBoostRegressor(3, depth=3, verbose=0, allow_writing_files=False)
    forest = RandomForestClassifier(3, max_depth=3, random_state=0)
    return {
        "xgboost": bg.compile(boosted.fit(X, score > 0), threads=3, missing=0.5, options=OPTIONS),
        "lightgbm": bg.compile(
            lightgbm.LGBMClassifier(n_estimators=2, verbose=-1).fit(X, words), threads=1
        ),
        "catboost": bg.compile(symmetric.fit(X, score), target="auto"),
        "isolation": bg.compile(IsolationForest(n_estimators=3, random_state=0).fit(X)),
        "pipeline": bg.compile(
            make_pipeline(SimpleImputer(), StandardScaler(), forest).fit(X, words)
        ),
    }


def kernels(model):
    """Each takes the matrix. Cloudpickle names whatever their code and annotations refer to."""

    @bg.kernel
    def doubled(x):
        return 2 * x

    @bg.kernel(threads=2, options=OPTIONS)
    def with_model(x: bg.array(np.float64, None, 3), cutoff: float = 0.5):
        risk = model.predict_proba(x)[..., 1]
        return {"risk": risk, "action": bg.where(risk > cutoff, bg.sum(doubled(x)), 0.0)}

    @bg.kernel
    def imported_names(x):
        root = sqrt(maximum(roll(x, 1), 0))
        return {"root": when(x > 0).then(root).otherwise(-1.0), "count": count(x, where=x > 0)}

    @bg.kernel
    def already_called(x: bg.array(np.float64, None, None), weights: list[float] = (1, 2, 3)):
        earlier = x.shift(1, axis=0, mode="fill", fill_value=7.0)
        weighted = earlier * bg.align(weights, x)
        return {"most": weighted.max(where=x < 1, initial=0.0), "raw": model.predict_raw(x)}

    return {each.__name__: each for each in (with_model, imported_names, already_called)}


if __name__ == "__main__":
    X = np.random.default_rng(0).normal(size=(400, 3)).round(1)
    compiled, rows = models(X), X[:24].copy()
    rows[::5, 0] = 0.5
    answers = {"rows": rows}
    for name, model in compiled.items():
        (HERE / f"{name}.pickle").write_bytes(pickle.dumps(model))
        answers |= {f"{name}.{m}": getattr(model, m)(rows) for m in METHODS if hasattr(model, m)}
    for name, kernel in kernels(compiled["xgboost"]).items():
        fresh, results = cloudpickle.dumps(kernel), kernel(rows)
        content = cloudpickle.dumps(kernel) if name == "already_called" else fresh
        (HERE / f"{name}.cloudpickle").write_bytes(content)
        answers |= {f"{name}.{key}": values for key, values in results.items()}
    (HERE / "options.pickle").write_bytes(pickle.dumps([bg.Options(), OPTIONS]))
    np.savez_compressed(HERE / "answers", allow_pickle=False, **answers)

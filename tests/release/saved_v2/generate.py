"""Wrote the files in this folder. They are never written again: later releases must read them."""

import json
from dataclasses import fields
from pathlib import Path

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import AdaBoostRegressor, StackingClassifier
from sklearn.tree import DecisionTreeClassifier

import bitgrove as bg
from bitgrove.program.saved.vocabulary import RECORDS

HERE = Path(__file__).parent

if __name__ == "__main__":
    X, tree = np.random.default_rng(0).normal(size=(60, 3)), DecisionTreeClassifier(max_depth=2)
    members = [("calibrated", CalibratedClassifierCV(tree, method="isotonic", cv=2))]
    sources = {
        "stack": StackingClassifier(members, cv=2).fit(X, np.digitize(X.sum(axis=1), [-1, 1])),
        "median": AdaBoostRegressor(n_estimators=3).fit(X, X.sum(axis=1)),
    }
    for name, source in sources.items():
        bg.compile(source).save(HERE / f"{name}.bitgrove")
        methods = [method for method in ("predict", "predict_proba") if hasattr(source, method)]
        answers = {method: getattr(source, method)(X) for method in methods}
        np.savez_compressed(HERE / name, X=X, **answers)
    vocabulary = {name: " ".join(f.name for f in fields(kind)) for name, kind in RECORDS.items()}
    (HERE / "vocabulary.json").write_text(json.dumps(vocabulary, indent=1) + "\n")

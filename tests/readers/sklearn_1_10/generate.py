"""Writes the trees and answers in this folder. Run it as a module, with scikit-learn 1.10."""

from pathlib import Path

import numpy as np
import sklearn
from sklearn.tree import DecisionTreeRegressor

from tests.readers.test_sklearn_categories import table

if __name__ == "__main__":
    assert sklearn.__version__.startswith("1.10")
    for splitter in ("best", "random"):
        tree = DecisionTreeRegressor(splitter=splitter, max_depth=6, random_state=0)
        (X, y), (rows, _) = table(0), table(1, n_towns=50)
        tree.set_params(categorical_features=["town", "code"]).fit(X, y)
        np.savez_compressed(
            Path(__file__).with_name(splitter),
            nodes=tree.tree_.__getstate__()["nodes"],
            value=tree.tree_.value,
            n_categories=tree.tree_._n_categories,
            predict=tree.predict(rows),
            apply=tree.apply(rows),
        )

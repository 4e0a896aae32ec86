"""Trains the model of `bitgrove demo`, and stores XGBoost's answers for some rows.

The data is "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak (UCI Machine
Learning Repository), as scikit-learn ships it. The stored rows are random, not taken from it.
"""

import gzip
from pathlib import Path

import numpy as np
import xgboost
from sklearn.datasets import load_digits

FOLDER = Path(__file__).parents[1] / "src/bitgrove/cli/demo_files"

images, digits = load_digits(return_X_y=True)
settings = {"objective": "binary:logistic", "learning_rate": 0.05, "max_depth": 6, "nthread": 1}
booster = xgboost.train(settings, xgboost.DMatrix(images, digits % 2), num_boost_round=200)
(FOLDER / "odd_digits.ubj.gz").write_bytes(gzip.compress(booster.save_raw("ubj"), mtime=0))

rows = np.random.default_rng(0).integers(17, size=(1000, images.shape[1]), dtype=np.uint8)
raw = booster.predict(xgboost.DMatrix(rows), output_margin=True)
np.savez_compressed(FOLDER / "answers.npz", rows=rows, raw=raw, version=xgboost.__version__)

"""A score for each loan, and its two main reasons. Needs XGBoost and pandas."""

import numpy as np
import pandas as pd
from xgboost import XGBClassifier

import bitgrove as bg

rng = np.random.default_rng(0)
loans = pd.DataFrame(
    {
        "income": rng.lognormal(10.5, 0.5, 5000).round(-2),
        "debt": rng.lognormal(9, 1, 5000).round(-2),
        "late_payments": rng.poisson(0.6, 5000),
        "years_at_job": rng.integers(0, 30, 5000),
    }
)
strain = 2 * loans.debt / loans.income + loans.late_payments - loans.years_at_job / 15
defaulted = strain + rng.logistic(size=5000) > 2.5
model = bg.compile(XGBClassifier(n_estimators=60, max_depth=3).fit(loans, defaulted))

applicants = pd.DataFrame([[30e3, 45e3, 0, 8], [60e3, 5e3, 4, 1]], columns=loans.columns)
risks, values = model.predict_proba(applicants)[:, 1], model.contributions(applicants)
for risk, row in zip(risks, values[:, :-1], strict=True):  # the last column is the bias
    reasons = (f"{loans.columns[k]} ({row[k]:+.1f})" for k in np.argsort(-row)[:2])
    print(f"risk {risk:.0%}, because of {' and '.join(reasons)}")

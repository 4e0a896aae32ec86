"""Features, a forest and rules over each customer's transactions, as one kernel. Needs XGBoost."""

import math

import numpy as np
import xgboost

import bitgrove as bg


def train():
    """A toy model, to which a large payment soon after another looks bad."""
    rows = np.random.default_rng(0).random((2000, 3)) * [1000, 600, 1]
    is_fraud = (rows[:, 0] > 500) & (rows[:, 1] < 60)
    data = xgboost.DMatrix(rows, is_fraud, feature_names=["amount", "gap", "share"])
    return xgboost.train({"objective": "binary:logistic"}, data, 30)


fraud = bg.compile(train())


@bg.kernel
def with_vat(amount, rate):
    return {"gross": amount * (1 + rate)}


@bg.kernel
def review(customers, cutoff):
    t = customers.txns
    gross = with_vat(amount=t.amount, rate=0.2)["gross"]
    spent = gross.sum()
    gap = t.time - t.time.shift(1, fill_value=math.nan)
    risk = fraud.predict({"amount": gross, "gap": gap, "share": gross / spent})
    worst = risk.max(initial=0.0)
    action = bg.when(worst > cutoff).then(2).when(spent > customers.limit).then(1).otherwise(0)
    return {"risk": risk, "action": action}


customers = [
    {"limit": 500.0, "txns": [{"amount": 20.0, "time": 0}, {"amount": 35.0, "time": 400}]},
    {"limit": 100.0, "txns": [{"amount": 90.0, "time": 50}]},
    {"limit": 900.0, "txns": [{"amount": 15.0, "time": 10}, {"amount": 700.0, "time": 25}]},
    {"limit": 300.0, "txns": []},
]
out = review(customers=customers, cutoff=0.9)
for risks, action in zip(out["risk"].tolist(), out["action"], strict=True):
    print(["pass", "over limit", "block"][action], [round(risk, 2) for risk in risks])

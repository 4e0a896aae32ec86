"""A FastAPI service that gives a score and its reasons.

python examples/service.py fraud.bitgrove      # trains a small model, and saves the kernel
KERNEL=fraud.bitgrove uvicorn --app-dir examples service:app --workers 2
"""

import os
import sys
from contextlib import asynccontextmanager

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel

import bitgrove as bg


class Payment(BaseModel):
    amount: float | None
    hour: float | None
    town: str | None


FEATURES = list(Payment.model_fields)
EXAMPLE = Payment(amount=20.0, hour=12.0, town="Oslo")


@asynccontextmanager
async def lifespan(app):
    """Each worker loads the kernel and compiles it, before it takes any request."""
    app.state.review = bg.load(os.environ["KERNEL"], threads=1)
    app.state.review.warm_up(EXAMPLE)
    yield


app = FastAPI(lifespan=lifespan)


@app.post("/score")
async def score(payment: Payment):
    """It takes microseconds, which is less than handing it to a thread would."""
    risk, effects = app.state.review(payment)
    reasons = sorted(zip(FEATURES, effects.tolist(), strict=False), key=lambda pair: -pair[1])
    return {"risk": float(risk), "reasons": dict(reasons[:2]), "worker": os.getpid()}


@app.exception_handler(bg.Error)
async def refused(request: Request, error: bg.Error):
    return JSONResponse({"detail": str(error)}, status_code=422)


def build(path):
    import numpy as np
    import pandas as pd
    import xgboost

    rng = np.random.default_rng(0)
    payments = pd.DataFrame(
        {
            "amount": rng.exponential(80, 5000),
            "hour": rng.uniform(0, 24, 5000),
            "town": pd.Categorical(rng.choice(["Oslo", "Lima", "Pune"], 5000)),
        }
    )
    is_fraud = payments.amount / 100 + (payments.hour < 5) + rng.normal(0, 0.4, 5000) > 2.2
    trained = xgboost.XGBClassifier(n_estimators=50, max_depth=4, enable_categorical=True)
    model = bg.compile(trained.fit(payments, is_fraud), unseen="missing")

    @bg.kernel
    def review(payment):
        return model.predict_proba(payment)[..., 1], model.contributions(payment)

    review.save(path, EXAMPLE)


if __name__ == "__main__":
    build(sys.argv[1])

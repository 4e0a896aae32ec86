"""Scores each query's documents on features relative to that query, and keeps the best three."""

import numpy as np
import pyarrow as pa
import xgboost

import bitgrove as bg


@bg.kernel
def features(documents):
    price, match = documents.price, documents.match
    return [match, match - match.max(), price / price.median(), price.rank()]


rng, rows = np.random.default_rng(0), 4000
results = pa.table(
    {
        "query": np.repeat(["boots", "kettle", "lamp", "tent"], rows // 4),
        "document": np.arange(rows),
        "match": rng.random(rows),
        "price": rng.lognormal(3, 0.5, rows),
        "in_stock": rng.random(rows) < 0.9,
    }
)

training = bg.kernel(lambda t: bg.ungroup(features(bg.group_by(t, "query"))))(results)
relevance = (4 * training[:, 0] - training[:, 2]).clip(0).round()
ranker = xgboost.XGBRanker(n_estimators=20).fit(training, relevance, group=[rows // 4] * 4)
model = bg.compile(ranker)


@bg.kernel
def best(results):
    queries = bg.group_by(results, "query")
    scored = bg.record(document=queries.document, score=model.predict(features(queries)))
    stocked = scored.filter(queries.in_stock)
    return queries.query, stocked.top_k(3, by=stocked.score).document


for query, documents in zip(*best(results), strict=True):
    print(f"{query}: documents {documents.as_py()}")

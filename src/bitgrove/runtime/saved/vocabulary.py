"""The records that a saved file may hold.

These names, and the names of the records' fields, are part of the format and never change. A
field that is added later needs a default that keeps the meaning of older files.
"""

from typing import Any

from bitgrove.forest import forest, link, trained

RECORDS: dict[str, Any] = {
    "model": trained.TrainedModel,
    "method": trained.Method,
    "input-rules": trained.InputRules,
    "forest": forest.Forest,
    "linear-leaves": forest.LinearLeaves,
    "link": link.Link,
    "link.above": link.Above,
    "link.add": link.Add,
    "link.argmax": link.ArgMax,
    "link.cast": link.Cast,
    "link.complement": link.Complement,
    "link.divide": link.Divide,
    "link.exp": link.Exp,
    "link.expectiles": link.Expectiles,
    "link.multiply": link.Multiply,
    "link.sigmoid": link.Sigmoid,
    "link.signed-square": link.SignedSquare,
    "link.softmax": link.Softmax,
    "link.softplus": link.Softplus,
    "link.sort": link.Sort,
}
NAMES = {record: name for name, record in RECORDS.items()}

"""The records that a saved file may hold.

These names, and the names of the records' fields, are part of the format and never change. A
field that is added later needs a default that keeps the meaning of older files.
"""

from typing import Any

from bitgrove.forest import forest, link, trained
from bitgrove.forest.preprocessing import Preprocessing, coders, steps

RECORDS: dict[str, Any] = {
    "model": trained.TrainedModel,
    "method": trained.Method,
    "interface": trained.Interface,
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
    "link.mirror": link.Mirror,
    "link.multiply": link.Multiply,
    "link.power": link.Power,
    "link.section-argmax": link.SectionArgMax,
    "link.sigmoid": link.Sigmoid,
    "link.signed-square": link.SignedSquare,
    "link.softmax": link.Softmax,
    "link.softplus": link.Softplus,
    "link.sort": link.Sort,
    "link.variance": link.Variance,
    "preprocessing": Preprocessing,
    "coder.text-hash": coders.TextHash,
    "coder.vocabulary": coders.Vocabulary,
    "symbol": coders.Symbol,
    "branch": steps.Branch,
    "key-part": steps.KeyPart,
    "step.arithmetic": steps.Arithmetic,
    "step.cast": steps.Cast,
    "step.equals": steps.Equals,
    "step.forbid": steps.Forbid,
    "step.join": steps.Join,
    "step.look-up": steps.LookUp,
    "step.one-hot": steps.OneHot,
    "step.replace": steps.Replace,
    "step.statistics": steps.Statistics,
    "step.truncate": steps.Truncate,
    "step.unify": steps.Unify,
    "step.zero-is-missing": steps.ZeroIsMissing,
}
NAMES = {record: name for name, record in RECORDS.items()}

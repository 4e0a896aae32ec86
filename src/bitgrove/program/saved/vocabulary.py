"""The records that a saved file may hold.

These names, and the names of the records' fields, are part of the format and never change. A
field that is added later needs a default that keeps the meaning of older files, and the
metadata `since`, which is the first version that has it.
"""

from typing import Any

from bitgrove.forest import forest, formulas, link, shared_codes, trained
from bitgrove.forest.preprocessing import Preprocessing, calculations, coders, projection, steps
from bitgrove.program.saved import kernels

_VERSION_1: dict[str, Any] = {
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
_VERSION_2: dict[str, Any] = {
    "coder.word-or-hash": shared_codes.WordOrHash,
    "formula.answer": formulas.Answer,
    "formula.beside": formulas.Beside,
    "formula.chosen": formulas.Chosen,
    "formula.columns": formulas.Columns,
    "formula.features": formulas.Features,
    "formula.interpolated": formulas.Interpolated,
    "formula.linear": formulas.Linear,
    "formula.linked": formulas.Linked,
    "formula.normalised": formulas.Normalised,
    "formula.total": formulas.Total,
    "formula.transformed": formulas.Transformed,
    "formula.weighted-median": formulas.WeightedMedian,
    "interface": trained.Interface,
    "kernel": kernels.SavedKernel,
    "kernel.body": kernels.Body,
    "kernel.made": kernels.Made,
    "kernel.parameter": kernels.Parameter,
    "kernel.slot": kernels.Slot,
    "kernel.step": kernels.Step,
    "link.log": link.Log,
    "step.substitute": shared_codes.Substitute,
    "operation": calculations.Operation,
    "stairs": calculations.Stairs,
    "step.by-precision": calculations.ByPrecision,
    "step.calculation": calculations.Calculation,
    "step.project": projection.Project,
    "step.staircase": calculations.Staircase,
}
RECORDS = _VERSION_1 | _VERSION_2
NAMES = {record: name for name, record in RECORDS.items()}


def version_of(name: str) -> int:
    """The first version of the format that has a record."""
    return 1 if name in _VERSION_1 else 2

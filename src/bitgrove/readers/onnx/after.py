"""The operators that may come after the trees, which become steps of a link."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from bitgrove.errors import UnsupportedError
from bitgrove.forest import limits
from bitgrove.forest import link as steps
from bitgrove.forest.link import LinkStep
from bitgrove.forest.trained import Method
from bitgrove.readers.onnx.attributes import FLOATS, Operator, type_named

OPERATORS = ("Identity", "ZipMap", "Cast", "Exp", "Add", "Sub", "Mul", "Div")

_MAX_STEPS = 24

Constants = Mapping[str, NDArray[Any]]


def finished_methods(
    methods: Mapping[str, Method],
    trees: Operator,
    after: Sequence[Operator],
    constants: Constants,
    outputs: Sequence[str],
) -> dict[str, Method]:
    """Each answer as the graph puts it out. A ZipMap only names an array's columns."""
    names = [name for name in ("predict", "predict_proba") if name in methods]
    answers = {out: (name, methods[name]) for out, name in zip(trees.outputs, names, strict=False)}
    for operator in after:
        swapped = operator.name in ("Add", "Mul") and operator.input(0) in constants
        if operator.input(swapped) not in answers:
            operator.refuse("takes something other than an answer of the trees")
        name, method = answers[operator.input(swapped)]
        if operator.name not in ("Identity", "ZipMap"):
            method = _applied(operator, method, constants, int(not swapped))
            limits.check_limit(len(method.link.steps), _MAX_STEPS, "steps after its trees")
        answers[operator.outputs[0]] = name, method
    return {**methods, **dict(answers[out] for out in reversed(outputs) if out in answers)}


def _applied(operator: Operator, method: Method, constants: Constants, other: int) -> Method:
    to = type_named(operator.integer("to", 0)) if operator.name == "Cast" else None
    if method.labels is not None:
        if to is None or (to == "object") != (method.labels.dtype == object):
            raise UnsupportedError(f"a {operator.name} of labels is not supported there")
        return replace(method, labels=method.labels.astype(to))
    if to is not None and to not in FLOATS:
        raise UnsupportedError(f"a Cast of scores to {to} is not supported")
    if to is not None:
        more: Sequence[LinkStep] = [steps.Cast(to)]
    elif operator.name == "Exp":
        more = [steps.Exp()]
    else:
        more = _arithmetic(operator, constants.get(operator.input(other)), method)
    return replace(method, link=method.link.then(*more))


def _arithmetic(operator: Operator, operand: NDArray[Any] | None, method: Method) -> list[LinkStep]:
    if operand is None or operand.size != 1 or operand.ndim > 2 or operand.dtype != method.dtype:
        raise UnsupportedError(
            f"after the trees, the ONNX operator {operator.name} is supported only with one "
            "constant of the scores' type"
        )
    value = float(operand.item())
    match operator.name:
        case "Mul":
            return [] if value == 1 else [steps.Multiply(value)]
        case "Div":  # a link that began by dividing would be taken for a mean over the rounds
            return [steps.Cast(method.dtype.name), steps.Divide(value)]
    return [steps.Add(value if operator.name == "Add" else -value)]

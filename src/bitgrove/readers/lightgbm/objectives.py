"""LightGBM's objectives: from raw scores to answers."""

import re
from dataclasses import dataclass

from bitgrove.errors import ModelError, UnsupportedError
from bitgrove.forest.link import Exp, LinkStep, Multiply, Sigmoid, SignedSquare, Softmax, Softplus

_MAY_SQUARE = ("regression", "regression_l1", "fair", "quantile", "mape")
_SLOPED = ("binary", "multiclassova")
_CLASSIFIERS = (*_SLOPED, "multiclass", "cross_entropy", "xentropy")
_OUTPUTS: dict[str, tuple[LinkStep, ...]] = {
    **dict.fromkeys((*_MAY_SQUARE, "huber", "lambdarank", "rank_xendcg", "custom"), ()),
    **dict.fromkeys(("poisson", "gamma", "tweedie"), (Exp(),)),
    **dict.fromkeys((*_SLOPED, "cross_entropy", "xentropy"), (Sigmoid(),)),
    **dict.fromkeys(("cross_entropy_lambda", "xentlambda"), (Softplus(),)),
    "multiclass": (Softmax(),),
}


@dataclass(frozen=True)
class Objective:
    output: tuple[LinkStep, ...]
    classifies: bool


def parse_objective(line: str, n_groups: int, slope: float | None) -> Objective:
    """Reads a line such as "binary sigmoid:1". A `slope` replaces the sigmoid's saved one."""
    name, *tokens = line.split() or ["custom"]
    if name not in _OUTPUTS:
        raise UnsupportedError(f"LightGBM's objective {name!r} is unknown")
    settings = dict(token.partition(":")[::2] for token in tokens)
    expected = settings.get("num_class") if name.startswith("multiclass") else "1"
    if name != "custom" and expected != str(n_groups):
        raise ModelError(f"the objective {line!r} does not fit {n_groups} trees in each round")
    output = _OUTPUTS[name]
    if name in _MAY_SQUARE and "sqrt" in settings:
        output = (SignedSquare(),)
    if name in _SLOPED:
        slope = _slope(settings.get("sigmoid", "")) if slope is None else slope
        output = output if slope == 1 else (Multiply(slope), *output)
    return Objective(output, name in _CLASSIFIERS)


def _slope(text: str) -> float:
    """Rounds after each part as LightGBM does: a tiny probability magnifies the last bit."""
    parts = re.fullmatch(r"(\d{1,17})(?:\.(\d{1,22}))?(?:e([-+]?\d\d?))?", text)
    if not parts or not float(text):
        raise ModelError(f"the objective's sigmoid must be a positive number, not {text!r}")
    whole, fraction, exponent = parts.groups("0")
    mantissa = int(whole) + int(fraction) / 10.0 ** len(fraction)
    scale = 10.0 ** abs(int(exponent))
    return mantissa / scale if int(exponent) < 0 else mantissa * scale

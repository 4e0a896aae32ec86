"""Models of any libraries taken together: as a weighted mean, or as a list of answers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.errors import OptionError, UnsupportedError
from bitgrove.forest.formulas import Beside
from bitgrove.forest.trained import TrainedModel
from bitgrove.readers.composites import Composite
from bitgrove.readers.composites.inputs import Inputs

_AVERAGED = ("predict_raw", "predict_proba", "decision_function", "score_samples")


def blend(members: Sequence[TrainedModel], weights: object = None) -> TrainedModel:
    """Each method that all members have, with one width, gives `np.average` of their answers.

    Labels have no mean, so classifiers predict the class with the greatest mean probability.
    """
    factors = None if weights is None else _checked(weights, len(members))
    c, methods = Composite("blend", members, _inputs_of(members)), {}
    for name in ("predict", *_AVERAGED):
        own = [member.methods.get(name) for member in members]
        widths = {method and not method.sections and method.link.width for method in own}
        if len(widths) == 1 and all(widths) and not any(_gives_labels(m, name) for m in members):
            flat = not members[0].methods[name].row_shape
            methods[name] = c.method(c.mean(c.answers(name), factors), flat=flat)
    classes = _common_classes(members) if "predict_proba" in methods else None
    if "predict" not in methods:
        probabilities = methods["predict_proba"].source if classes is not None else None
        if classes is None or probabilities is None or len(classes) != c.shape(probabilities).width:
            raise UnsupportedError(
                "these models cannot be blended: they must all give probabilities of the same "
                "classes, or all predict the same number of values"
            )
        methods["predict"] = c.likeliest(probabilities, classes)
    return c.finish(methods, classes)


def side_by_side(library: str, members: Sequence[TrainedModel]) -> TrainedModel:
    """`predict` gives a list of the members' answers."""
    c = Composite(library, members, _inputs_of(members))
    answers = c.answers("predict")
    widths = tuple(c.shape(x).width for x in answers)
    method = c.method(Beside(tuple(answers)), flat=False)
    return c.finish({"predict": replace(method, sections=widths, flat_sections=max(widths) == 1)})


def _gives_labels(member: TrainedModel, method: str) -> bool:
    return member.shapes[method].n_classes > 0


def _checked(weights: object, count: int) -> NDArray[np.float64]:
    try:
        factors = np.array(weights, np.float64)
    except (TypeError, ValueError):
        raise OptionError(f"weights must be numbers, not {weights!r:.80}") from None
    if factors.shape != (count,):
        raise OptionError(f"weights must have one number for each of the {count} models")
    if not np.isfinite(factors).all() or not factors.sum():
        raise OptionError("weights must be finite, and must not add up to zero")
    return factors


def _common_classes(members: Sequence[TrainedModel]) -> NDArray[Any] | None:
    first = members[0].classes
    for number, member in enumerate(members):
        if first is None or member.classes is None:
            return None
        if member.classes.tolist() != first.tolist():
            raise UnsupportedError(
                f"models 0 and {number} have different classes: "
                f"{first.tolist()!s:.80} and {member.classes.tolist()!s:.80}"
            )
    return first


def _inputs_of(members: Sequence[TrainedModel]) -> Inputs:
    """Every column that some member names, in order of first appearance."""
    lose_spaces = any(member.rules.names_lose_spaces for member in members)

    def key(name: str) -> str:
        return name.replace(" ", "_") if lose_spaces else name

    named = [tuple(map(key, member.feature_names or ())) for member in members]
    names = tuple(dict.fromkeys(name for own in named for name in own))
    if all(named):
        position = {name: at for at, name in enumerate(names)}
        return Inputs(len(names), names, [[position[name] for name in own] for own in named])
    if len(set(filter(None, named))) > 1:
        raise UnsupportedError("some models have no feature names, and the others' names differ")
    return Inputs(len(names) or max(member.n_inputs for member in members), names or None)

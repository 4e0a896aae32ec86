"""Looks at a training library's objects without importing it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from bitgrove.errors import ModelError, UnsupportedError

# The methods, public or not, by which the libraries' estimators come to their answers.
_ANSWERING = re.compile(
    r"_?(predict(_proba)?|decision_function|score_samples|inplace_predict|transform|apply"
    r"|raw_predict|predict_proba_lr|linear_predictor|collect_probas|concatenate_predictions"
    r"|get_median_predict|compute_proba_from_decision|get_support(_mask)?|get_response_method"
    r"|validate_X_predict|check_X)"
)


def is_a(source: object, class_name: str) -> bool:
    return any(ancestor.__name__ == class_name for ancestor in type(source).__mro__)


def require_own_answers(source: object, library: str) -> None:
    """Refuses a subclass that overrides a method by which the library's class answers."""
    for ancestor in type(source).__mro__:
        if ancestor.__module__.partition(".")[0] in (library, "sklearn"):
            continue
        if ancestor.__module__ == "imblearn.pipeline":  # its own methods only skip its samplers
            continue
        for name in filter(_ANSWERING.fullmatch, vars(ancestor)):
            is_public = name in ("predict", "predict_proba", "decision_function")
            if is_public or sum(name in vars(each) for each in type(source).__mro__) > 1:
                raise UnsupportedError(
                    f"{ancestor.__name__} has its own {name}, which cannot be compiled"
                )


def require_fitted(estimator: Any, attribute: str = "_Booster") -> None:
    if getattr(estimator, attribute, None) is None:
        raise ModelError(f"the {type(estimator).__name__} is not fitted")


@contextmanager
def serialising(library: str) -> Iterator[None]:
    """Reports a library's failure to write out its own model, whatever it raises."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        reason = " ".join(f"{type(error).__name__}: {error}".split())
        raise ModelError(
            f"{library} could not serialise its own model, which is damaged or not fitted: "
            f"{reason:.300}"
        ) from error

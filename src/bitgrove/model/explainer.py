"""A stand-in for `shap.TreeExplainer`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import bitgrove
from bitgrove.inputs.datasets import open_dataset
from bitgrove.language.explanations import Explaining
from bitgrove.lazy import cached_property
from bitgrove.model.contributions import answer, column_names
from bitgrove.model.estimator import Model
from bitgrove.model.types import Rows
from bitgrove.traversal.shap.paths import Paths


class TreeExplainer:
    """Explains whatever `bitgrove.compile` takes, by input column, in shap's layouts.

    With `data`, the values are interventional, against all of its rows.
    """

    def __init__(self, source: Any, data: Rows | None = None) -> None:
        self._model = source if isinstance(source, Model) else bitgrove.compile(source)
        self._data = data
        self._compiled = self._model._engine.calls.explainers.compiled(data, "column", np.float64)

    @cached_property
    def expected_value(self) -> float | NDArray[np.float64]:
        """The mean raw score: a number, or one for each output."""
        method = self._compiled.method
        assert isinstance(method, Explaining)
        bias: NDArray[np.float64] = np.sum([Paths(x).bias() for x in method.parts], axis=0)
        return float(bias[0]) if len(bias) == 1 else bias

    def shap_values(self, X: Rows) -> NDArray[np.float64]:
        """Rows x columns, with a last axis of outputs if there are several."""
        table = open_dataset(X, self._model.trained).table
        values: NDArray[np.float64] = answer(self._compiled, table)
        return np.moveaxis(values[..., :-1], -1, 1)

    def __call__(self, X: Rows) -> Any:
        """A `shap.Explanation`, which needs shap."""
        import shap

        values, base = self.shap_values(X), np.asarray(self.expected_value)
        names = column_names(self._model.trained)
        return shap.Explanation(
            values,
            base_values=np.tile(base, (len(values), *[1] * base.ndim)),
            data=_shown_values(X, names),
            feature_names=names,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return TreeExplainer, (self._model, self._data)


def _shown_values(X: Any, names: list[str]) -> NDArray[Any] | None:
    """The rows that plots print and colour by, in the model's order of columns."""
    import narwhals

    if isinstance(X, np.ndarray | list):
        rows = np.asarray(X)
        return rows if rows.shape[1:] == (len(names),) else None
    frame = narwhals.from_native(X, eager_only=True, pass_through=True)
    if not isinstance(frame, narwhals.DataFrame):
        return None
    if set(names) <= set(frame.columns):
        return frame.select(names).to_numpy()
    return frame.to_numpy() if len(frame.columns) == len(names) else None

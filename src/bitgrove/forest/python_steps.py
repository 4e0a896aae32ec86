"""The first steps of a Pipeline, where they run in Python before the compiled rest."""

from dataclasses import dataclass
from typing import Any

from bitgrove.errors import UnsupportedError


@dataclass(frozen=True, eq=False)
class PythonSteps:
    transformers: tuple[Any, ...]  # fitted, each with a `transform`
    names: tuple[str, ...]  # each one's path and class
    n_inputs: int | None
    feature_names: tuple[str, ...] | None

    def __call__(self, X: Any) -> Any:
        for transformer in self.transformers:
            X = transformer.transform(X)
        return X

    def __str__(self) -> str:
        return ", ".join(self.names)

    def refusal(self, use: str) -> UnsupportedError:
        return UnsupportedError(
            f"this model cannot {use}, since fallback=True runs these steps in Python: {self}"
        )

"""Builds composite models, for the readers of wrappers and for blends."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bitgrove.errors import UnsupportedError
from bitgrove.forest import link as steps
from bitgrove.forest.formulas import Answer, Chosen, Columns, Formula, Linked, Shape, Total
from bitgrove.forest.link import Link, LinkStep
from bitgrove.forest.trained import Method, TrainedModel, scope_of
from bitgrove.readers.composites.inputs import Inputs, share_inputs


class Composite:
    """Members on one table, and the formulas and methods that can be made of their answers."""

    def __init__(self, library: str, members: Sequence[TrainedModel], inputs: Inputs) -> None:
        self.model, self._given = share_inputs(library, members, inputs)
        self.members = list(self.model.members)

    def __len__(self) -> int:
        return len(self._given)

    def add(self, member: TrainedModel, given: Formula) -> int:
        """Adds a member that is given other columns than the table's, and returns its number."""
        self.members.append(member)
        self._given.append(given)
        return len(self) - 1

    def all_have(self, method: str) -> bool:
        return all(method in member.methods for member in self.members)

    def shape(self, x: Formula) -> Shape:
        return x.shape(scope_of(self.model.forest.n_features, self.members))

    # Formulas

    def answer(self, member: int, method: str) -> Formula:
        if method not in self.members[member].methods:
            library = self.members[member].library
            raise UnsupportedError(f"member {member}, a {library} model, has no {method}")
        return Answer(member, method, self._given[member])

    def answers(self, method: str) -> list[Formula]:
        return [self.answer(member, method) for member in range(len(self))]

    def labels(self, member: int) -> NDArray[Any]:
        """What each class number of a member's `predict` stands for."""
        model = self.members[member]
        labels = model.methods["predict"].labels
        return np.arange(model.shapes["predict"].n_classes) if labels is None else labels

    def predictions(self, member: int) -> Formula:
        """A member's `predict` as floats, even if they are labels."""
        x = self.answer(member, "predict")
        if self.shape(x).dtype.kind == "f":
            return x
        return self.by_class(member, self.labels(member).astype(np.float64)[:, None])

    def by_class(self, member: int, table: NDArray[Any]) -> Formula:
        """The row of `table` for the class that a member predicts, in the order of `labels`."""
        return Chosen(self.answer(member, "predict"), table)

    def score(self, member: int, *methods: str) -> tuple[Formula, str]:
        """The first of the methods that a member has; of two probabilities, only the second."""
        method = next((m for m in methods if m in self.members[member].methods), methods[0])
        x = self.answer(member, method)
        is_pair = method == "predict_proba" and self.shape(x).width == 2
        return Columns(x, (1,)) if is_pair else x, method

    def cast(self, x: Formula, *others: Any) -> Formula:
        """In the type that NumPy gives it on meeting the others."""
        own = self.shape(x).dtype
        dtype = np.result_type(own, *others)
        return x if dtype == own else linked(x, steps.Cast(dtype.name))

    def mean(self, parts: Sequence[Formula], weights: ArrayLike | None = None) -> Formula:
        """`np.average` of the parts."""
        if weights is None:
            return linked(Total(tuple(parts)), steps.Divide(len(parts)))
        dtype = np.result_type(np.asarray(weights), *{self.shape(x).dtype for x in parts})
        factors = np.asarray(weights, dtype)
        terms = (
            linked(self.cast(x, dtype), steps.Multiply(float(factor)))
            for x, factor in zip(parts, factors, strict=True)
        )
        return linked(Total(tuple(terms)), steps.Divide(float(factors.sum())))

    # Methods

    def method(self, x: Formula, labels: NDArray[Any] | None = None, flat: bool = True) -> Method:
        """With `flat`, a lone column has no axis."""
        width, dtype, _ = self.shape(x)
        row_shape = () if flat and width == 1 else (width,)
        return Method(Link(width, dtype), row_shape, labels, source=x)

    def likeliest(self, x: Formula, classes: NDArray[Any]) -> Method:
        """The class of the greatest column, or of the sign of a lone one."""
        is_lone = self.shape(x).width == 1 and len(classes) > 1
        return self.method(linked(x, steps.Above(0.0) if is_lone else steps.ArgMax()), classes)

    def handed_on(self, member: int) -> dict[str, Method]:
        """A member's own methods."""
        return {
            name: replace(own, link=Link(own.link.width, own.link.dtype), source=x)
            for name, own in self.members[member].methods.items()
            for x in [self.answer(member, name)]
            if name != "predict_raw"
        }

    def finish(self, methods: Mapping[str, Method], classes: Any = None) -> TrainedModel:
        classes = None if classes is None else np.array(classes)
        return replace(self.model, methods=methods, classes=classes, members=tuple(self.members))


def linked(x: Formula, *more: LinkStep) -> Formula:
    return Linked(x, more)

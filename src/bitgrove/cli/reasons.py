"""The columns that `--contributions` and `--reasons` add to a prediction."""

from typing import Any

import numpy as np
import pyarrow as pa

from bitgrove.forest.trained import TrainedModel
from bitgrove.model.batches import answer_fields, as_matrix
from bitgrove.model.contributions import column_names


class Reasons:
    def __init__(self, trained: TrainedModel, has_all: bool, count: int) -> None:
        self.has_all, self.names = has_all, pa.array(column_names(trained), pa.string())
        self.count = min(count, len(self.names))
        every = answer_fields(trained, "contributions", "contribution")
        self.fields = every * has_all
        for rank in range(1, self.count + 1):
            self.fields.append(pa.field(f"reason_{rank}", pa.string()))
            self.fields.append(pa.field(f"reason_{rank}_contribution", pa.float32()))

    def columns(self, model: Any, batch: Any) -> list[Any]:
        """Reasons are ranked by size, whatever their sign, for the output with the top score."""
        values = model.contributions(batch, by="column")
        columns = [*map(pa.array, as_matrix(values).T)] if self.has_all else []
        if values.ndim > 2:
            values = values[np.arange(len(values)), values.sum(axis=2).argmax(axis=1)]
        order = np.argsort(-np.abs(values[:, :-1]), axis=1, kind="stable")[:, : self.count]
        for chosen, value in zip(order.T, np.take_along_axis(values, order, 1).T, strict=True):
            columns += [self.names.take(chosen), pa.array(value)]
        return columns

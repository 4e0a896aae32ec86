"""Checked access to the attributes of an ONNX operator."""

from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from bitgrove.errors import ModelError, UnsupportedError

# By the number of a tensor's type: that type, and the field that holds it if it is not raw.
_TENSORS = {1: ("<f4", "float_data"), 2: ("u1", "int32_data"), 11: ("<f8", "double_data")}


class Operator:
    def __init__(self, node: Any) -> None:
        self.name = str(node.op_type)
        self.inputs, self.outputs = list(node.input), list(node.output)
        self.is_standard = node.domain in ("", "ai.onnx", "ai.onnx.ml")
        self._attributes = {attribute.name: attribute for attribute in node.attribute}

    def refuse(self, complaint: str) -> NoReturn:
        raise ModelError(f"the model's {self.name} {complaint}")

    def __contains__(self, name: str) -> bool:
        return name in self._attributes

    def integer(self, name: str, default: int) -> int:
        return int(self._attributes[name].i) if name in self else default

    def text(self, name: str, default: str) -> str:
        return str(self._attributes[name].s.decode(errors="replace")) if name in self else default

    def texts(self, name: str) -> list[str]:
        listed = self._attributes[name].strings if name in self else ()
        return [text.decode(errors="replace") for text in listed]

    def integers(self, name: str, count: int | None = None) -> NDArray[np.int64]:
        listed = self._attributes[name].ints if name in self else ()
        return self.counted(name, np.fromiter(listed, np.int64, len(listed)), count)

    def numbers(self, name: str, count: int | None = None) -> NDArray[np.float64]:
        """From a list of floats, a tensor, or the tensor that may stand in for a list."""
        attribute = self._attributes.get(f"{name}_as_tensor", self._attributes.get(name))
        if attribute is not None and attribute.HasField("t"):
            return self.counted(name, self._tensor(name, attribute.t), count)
        listed = () if attribute is None else attribute.floats
        return self.counted(name, np.fromiter(listed, np.float64, len(listed)), count)

    def counted(self, name: str, values: NDArray[Any], count: int | None) -> NDArray[Any]:
        if count not in (None, len(values)):
            self.refuse(f"has {len(values)} entries of {name}, not {count}")
        return values

    def _tensor(self, name: str, tensor: Any) -> NDArray[np.float64]:
        if tensor.data_type not in _TENSORS or tensor.external_data:
            raise UnsupportedError(f"{self.name}'s {name} is in another file, or of an odd type")
        dtype, field = _TENSORS[tensor.data_type]
        if not (raw := tensor.raw_data):
            return np.fromiter(getattr(tensor, field), np.float64)
        if len(raw) % np.dtype(dtype).itemsize:
            self.refuse(f"has a truncated {name}")
        return np.frombuffer(raw, dtype).astype(np.float64)

"""Checked access to the attributes of an ONNX operator."""

from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from bitgrove.errors import ModelError, UnsupportedError

FLOATS = ("float32", "float64")

# By the number of a tensor's type: that type, and the field that holds it if it is not raw.
_TYPES = {
    1: ("float32", "float_data"),
    2: ("uint8", "int32_data"),
    6: ("int32", "int32_data"),
    7: ("int64", "int64_data"),
    8: ("object", "string_data"),
    9: ("bool", "int32_data"),
    11: ("float64", "double_data"),
}


def type_named(number: int) -> str:
    """NumPy's name for one of ONNX's types."""
    if number not in _TYPES:
        raise UnsupportedError(f"ONNX's type {number} is not supported")
    return _TYPES[number][0]


def array_of(tensor: Any, name: str) -> NDArray[Any]:
    values = _flat_values(tensor, name)
    try:
        return values.reshape(list(tensor.dims))
    except ValueError:
        raise ModelError(
            f"the model's {name:.60} does not have the shape that it declares"
        ) from None


def _flat_values(tensor: Any, name: str) -> NDArray[Any]:
    if tensor.data_type not in _TYPES or tensor.external_data:
        raise UnsupportedError(f"the model's {name:.60} is in another file, or of an odd type")
    dtype, field = _TYPES[tensor.data_type]
    if dtype == "object":
        return np.array([text.decode(errors="replace") for text in tensor.string_data], object)
    if not (raw := tensor.raw_data):
        return np.array(getattr(tensor, field)).astype(dtype)
    if len(raw) % np.dtype(dtype).itemsize:
        raise ModelError(f"the model has a truncated {name:.60}")
    return np.frombuffer(raw, np.dtype(dtype).newbyteorder("<")).astype(dtype)


class Operator:
    def __init__(self, node: Any) -> None:
        self.name = str(node.op_type)
        self.inputs, self.outputs = list(node.input), list(node.output)
        self.is_standard = node.domain in ("", "ai.onnx", "ai.onnx.ml")
        self._attributes = {attribute.name: attribute for attribute in node.attribute}
        if not self.outputs:
            self.refuse("has no output")

    def refuse(self, complaint: str) -> NoReturn:
        raise ModelError(f"the model's {self.name} {complaint}")

    def __contains__(self, name: str) -> bool:
        return name in self._attributes

    def input(self, position: int) -> str:
        if position >= len(self.inputs):
            self.refuse("has too few inputs")
        return str(self.inputs[position])

    def constant(self) -> NDArray[Any]:
        """What a Constant operator gives."""
        if "value" not in self:
            raise UnsupportedError("an ONNX Constant is supported only if it is a tensor")
        return array_of(self._attributes["value"].t, "Constant")

    def number(self, name: str, default: float) -> float:
        return float(self._attributes[name].f) if name in self else default

    def listed(self, name: str) -> list[Any]:
        """A list whose name ends with its type."""
        if name.endswith("strings"):
            return self.texts(name)
        return list((self.numbers if name.endswith("floats") else self.integers)(name).tolist())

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
        if (values := _flat_values(tensor, f"{name} of {self.name}")).dtype == object:
            self.refuse(f"has text for its {name}")
        return values.astype(np.float64)

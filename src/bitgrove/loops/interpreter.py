"""Runs LoopIR one node at a time. It is the oracle for passes and targets, never a fallback."""

import ctypes
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgrove.loops import ir
from bitgrove.loops.ops import RULES

# Fresh scratch holds this byte, so that a kernel which relies on zeros fails its tests.
_JUNK = 0xA5
_UNKNOWN_EXTENT = 1 << 40

Observer = Callable[[ir.Value, Any], None]


class MemoryFaultError(Exception):
    """An access that native code would have made out of bounds."""


class _Memory:
    """A buffer at run time: bytes `low` to `high` of some storage, indexed from `origin`."""

    def __init__(self, storage: NDArray[np.uint8], origin: int, low: int, high: int) -> None:
        self.storage, self.origin, self.low, self.high = storage, origin, low, high

    @staticmethod
    def of(array: NDArray[Any]) -> "_Memory":
        """All the bytes that an array of any strides spans."""
        low, high = np.lib.array_utils.byte_bounds(array) if array.size else (0, 0)
        origin = array.ctypes.data - low if array.size else 0
        return _Memory(_bytes_at(low, high - low), origin, 0, high - low)

    def view(self, offset: int, size: int | None) -> "_Memory":
        origin = self.origin + offset
        if size is None:
            return _Memory(self.storage, origin, self.low, self.high)
        return _Memory(self.storage, origin, max(self.low, origin), min(self.high, origin + size))

    def span(self, buffer: ir.Buffer, offset: int, size: int) -> NDArray[np.uint8]:
        start = self.origin + offset
        if start < self.low or start + size > self.high:
            raise MemoryFaultError(f"{size} bytes at byte {offset} of {buffer} are out of bounds")
        return self.storage[start : start + size]


def _bytes_at(address: int, size: int) -> NDArray[np.uint8]:
    if not size:
        return np.empty(0, np.uint8)
    return np.frombuffer(memoryview((ctypes.c_uint8 * size).from_address(address)), np.uint8)


def interpret(
    function: ir.Function,
    arguments: Mapping[str, Any],
    *,
    observe: Observer | None = None,
    on_pause: Callable[[], None] | None = None,
) -> None:
    """Runs `function` on NumPy arrays and numbers. `observe` sees every value that it defines."""
    values = [
        _Memory.of(arguments[param.name])
        if isinstance(param, ir.Buffer)
        else ir.Const(param.type, arguments[param.name]).data
        for param in function.params
    ]
    with np.errstate(all="ignore"):
        _Interpreter(observe, on_pause).region(function.body, values)


class _Interpreter:
    def __init__(self, observe: Observer | None, on_pause: Callable[[], None] | None) -> None:
        self.observe = observe
        self.on_pause = on_pause
        self.values: dict[ir.Value, Any] = {}

    def get(self, values: Sequence[ir.Value]) -> list[Any]:
        return [v.data if isinstance(v, ir.Const) else self.values[v] for v in values]

    def set(self, values: Sequence[ir.Value], contents: Sequence[Any]) -> None:
        for value, content in zip(values, contents, strict=True):
            self.values[value] = content
            if self.observe and not isinstance(value, ir.Buffer):
                self.observe(value, content)

    def region(self, region: ir.Region, arguments: Sequence[Any]) -> list[Any]:
        self.set(region.params, arguments)
        for node in region.nodes:
            self.set(node.results, self.node(node, self.get(node.operands)))
        return self.get(region.yields)

    def node(self, node: ir.Node, args: list[Any]) -> Sequence[Any]:
        match node:
            case ir.Compute():
                return [RULES[node.op].evaluate(node.result.type, *args)]
            case ir.Load():
                return [_load(node, *args)]
            case ir.Store():
                _store(node, *args)
            case ir.Shuffle():
                return [np.concatenate(args)[list(node.lanes)]]
            case ir.Alloc():
                size = int(args[0]) * node.result.type.size
                return [_Memory(np.full(size, _JUNK, np.uint8), 0, 0, size)]
            case ir.View(results=(ir.Buffer() as view,)):
                offset = int(args[1]) * node.operands[0].type.size
                return [args[0].view(offset, view.extent and view.extent * view.type.size)]
            case ir.Attach():
                below = min(int(args[0]) - 1, _UNKNOWN_EXTENT)  # strides may be negative
                size = below + _UNKNOWN_EXTENT
                return [_Memory(_bytes_at(int(args[0]) - below, size), below, 0, size)]
            case ir.For():
                counter, carried = node.body.params[0].type.dtype.type, args[3:]
                for count in range(*map(int, args[:3])):
                    carried = self.region(node.body, [counter(count), *carried])
                return carried
            case ir.While():
                while args[0]:
                    args = self.region(node.body, args[1:])
                return args[1:]
            case ir.If():
                return self.region(node.regions[0 if args[0] else 1], [])
            case ir.Call():
                self.region(node.function.body, args)
            case ir.Check():
                _require(args[0], node.failure)
            case ir.Assume():
                _require((args[0] >= node.low) & (args[0] <= node.high), node.failure)
                return args
            case ir.Barrier() if self.on_pause:
                self.on_pause()
        return []


def _require(holds: Any, failure: ir.Failure) -> None:
    if not np.all(holds):
        raise failure.error(failure.message)


def _lanes(
    node: ir.Access, value: ir.Value, memory: _Memory, index: Any, mask: Any
) -> list[tuple[slice, NDArray[Any]]]:
    """The lanes that an access touches, in runs, each with its memory."""
    type, element = value.type, node.buffer.type.size
    if mask is None and not node.index.type.is_vector:
        whole = memory.span(node.buffer, int(index) * element, type.nbytes)
        return [(slice(None), whole.view(type.dtype))]
    if node.index.type.is_vector:
        offsets = [at * element for at in index.tolist()]
    else:
        offsets = [int(index) * element + lane * type.size for lane in range(type.lanes)]
    chosen = range(type.lanes) if mask is None else np.flatnonzero(mask).tolist()
    return [
        (slice(lane, lane + 1), memory.span(node.buffer, offsets[lane], type.size).view(type.dtype))
        for lane in chosen
    ]


def _load(node: ir.Load, memory: _Memory, index: Any, mask: Any = None) -> Any:
    type = node.result.type
    loaded = np.zeros(type.lanes, type.dtype)
    for lanes, place in _lanes(node, node.result, memory, index, mask):
        loaded[lanes] = place.view(np.uint8) != 0 if type.is_bool else place
    return loaded if type.is_vector else loaded[0]


def _store(node: ir.Store, memory: _Memory, index: Any, value: Any, mask: Any = None) -> None:
    for lanes, place in _lanes(node, node.value, memory, index, mask):
        place[:] = np.atleast_1d(value)[lanes]

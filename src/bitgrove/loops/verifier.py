"""Checks that a function is well formed: scopes, single definitions and types."""

from collections.abc import Sequence
from weakref import WeakSet

from bitgrove.loops import ir
from bitgrove.loops.ops import RULES
from bitgrove.loops.printer import call_order
from bitgrove.loops.types import BOOL, U32, Type


class MalformedError(Exception):
    """A fault of the compiler, never of its input."""


# A function never changes, and a pass leaves its callees as they were.
_sound: WeakSet[ir.Function] = WeakSet()


def verify(function: ir.Function) -> None:
    for each in [x for x in call_order(function) if x not in _sound]:
        names = [param.name for param in each.params]
        if len(set(names)) < len(names) or "" in names or each.body.yields:
            raise MalformedError(f"{each.name} must name each parameter once, and yield nothing")
        _Scopes(each.name).region(each.body)
        _sound.add(each)


class _Scopes:
    def __init__(self, function: str) -> None:
        self.function = function
        self.visible: set[ir.Value] = set()
        self.defined: set[ir.Value] = set()

    def region(self, region: ir.Region) -> None:
        self.define(region.params)
        for node in region.nodes:
            self.use(node.operands)
            for inner in node.regions:
                self.region(inner)
            if not _well_typed(node):
                raise MalformedError(f"in {self.function}: ill-typed {_describe(node)}")
            self.define(node.results)
        self.use(region.yields)
        self.visible.difference_update(region.params, *(node.results for node in region.nodes))

    def define(self, values: Sequence[ir.Value]) -> None:
        for value in values:
            if value in self.defined or isinstance(value, ir.Const):
                raise MalformedError(f"in {self.function}: {value} is defined twice")
            self.defined.add(value)
            self.visible.add(value)

    def use(self, values: Sequence[ir.Value]) -> None:
        for value in values:
            if value not in self.visible and not isinstance(value, ir.Const):
                raise MalformedError(f"in {self.function}: {value} is used outside its scope")


def _describe(node: ir.Node) -> str:
    name = node.op if isinstance(node, ir.Compute) else type(node).__name__
    return f"{name} of {list(node.operands)} giving {list(node.results)}"


def _types(values: Sequence[ir.Value]) -> list[Type | None]:
    """None stands for a buffer, which no rule about numbers accepts."""
    return [None if isinstance(value, ir.Buffer) else value.type for value in values]


def _is_index(value: ir.Value) -> bool:
    return not isinstance(value, ir.Buffer) and value.type.is_integer and not value.type.is_vector


def _well_typed(node: ir.Node) -> bool:
    operands, results = _types(node.operands), _types(node.results)
    match node:
        case ir.Compute():
            types = [operand.type for operand in node.operands]
            return None not in operands and RULES[node.op].accepts(node.result.type, types)
        case ir.Shuffle():
            source = node.operands[0].type
            return (
                source.is_vector
                and operands == [source] * 2
                and results == [source.times(len(node.lanes))]
                and len(node.lanes) > 1
                and all(0 <= lane < 2 * source.lanes for lane in node.lanes)
            )
        case ir.Load():
            return _accesses(node, node.result, node.mask)
        case ir.Store():
            return _accesses(node, node.value, node.mask) and not node.buffer.read_only
        case ir.Prefetch():
            return operands[0] is None and _is_index(node.operands[1])
        case ir.Alloc() | ir.Attach():
            return results == [None] and _is_index(node.operands[0])
        case ir.View():
            parent, offset = node.operands
            return _is_index(offset) and _may_stand_for(parent, node.result)
        case ir.For():
            counter = node.body.params[0]
            return (
                _is_index(counter)
                and operands == [counter.type] * 3 + results
                and _carries(results, node.body.params[1:], node.body.yields)
            )
        case ir.While():
            return (
                operands == [BOOL, *results]
                and _types(node.body.yields[:1]) == [BOOL]
                and _carries(results, node.body.params, node.body.yields[1:])
            )
        case ir.If():
            first, second = node.regions
            return operands == [BOOL] and _carries(results, first.yields, second.yields)
        case ir.Call():
            params = node.function.params
            return operands == _types(params) and all(
                _may_stand_for(argument, param) and argument.type == param.type
                for argument, param in zip(node.operands, params, strict=True)
                if isinstance(param, ir.Buffer)
            )
        case ir.Check():
            return node.operands[0].type.is_bool
        case ir.Assume():
            return operands == results and node.result.type.is_integer and node.low <= node.high
        case ir.Ballot():
            return operands == [BOOL] and results == [U32]
    return isinstance(node, ir.Barrier)


def _accesses(node: ir.Access, value: ir.Value, mask: ir.Value | None) -> bool:
    index, lanes = node.operands[1].type, value.type.lanes
    return (
        isinstance(node.operands[0], ir.Buffer)
        and None not in _types([*node.operands[1:], value])
        and index.is_integer
        and index.lanes in (1, lanes)
        and (mask is None or mask.type == BOOL.times(lanes))
    )


def _may_stand_for(buffer: ir.Value, other: ir.Value) -> bool:
    """Memory that is read-only under one name must be so under the next."""
    return (
        isinstance(buffer, ir.Buffer)
        and isinstance(other, ir.Buffer)
        and (other.read_only or not buffer.read_only)
    )


def _carries(types: list[Type | None], *others: Sequence[ir.Value]) -> bool:
    return None not in types and all(_types(values) == types for values in others)

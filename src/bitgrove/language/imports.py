"""One kernel called from another.

The callee is traced on the caller's own axes, so a reduction in it removes the caller's innermost
axis. What it builds from its arguments is then cut out as the body of an `Import`.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import Axes, resolve
from bitgrove.dataflow.lists import Listwise, Scatter
from bitgrove.dataflow.recurrences import Loop
from bitgrove.language.hooks import LISTENER
from bitgrove.language.loops import DEPTH
from bitgrove.language.refusals import here
from bitgrove.language.terms import Term, constant
from bitgrove.language.unknown import Unknown
from bitgrove.language.values import Record, Value, map_fields


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Absent(g.Node):
    """An argument that an import was not given. It is an error only if a result needs it."""

    message: str


def import_kernel(
    name: str,
    function: Callable[[Mapping[str, Any]], Any],
    arguments: Mapping[str, Any],
    missing: Collection[str],
) -> Any:
    if listener := LISTENER.get():
        return listener("import", name, (function, dict(arguments), tuple(missing)), {})
    keys: dict[g.Node, str] = {}  # by the node that marks where an argument enters

    def enter(key: str, x: Any) -> Any:
        def mark(node: g.Node) -> g.Node:
            marker = g.Broadcast(node.dtype, node.axes, (node,))
            keys[marker] = key
            return marker

        return _map_nodes(Value(constant(x)) if type(x) is float else x, mark, lazily=True)

    entered = {key: enter(key, x) for key, x in arguments.items()}
    returned = function(entered | {key: _absent(name, key) for key in missing})

    outputs: dict[g.Node, None] = {}
    _map_nodes(returned, lambda node: outputs.setdefault(node) or node)
    results = _cut(name, list(outputs), keys)
    return _map_nodes(returned, lambda node: results.get(node, node))


def _absent(name: str, key: str) -> Value:
    message = f"{name} needs its argument {key!r} for this result; pass {key}=..."
    term = Term(Absent(g.INDEX, (), message=message, line=here()), weak=True)
    value: Value = Unknown(term, lambda _: value)
    return value


def _map_nodes(x: Any, function: Callable[[g.Node], g.Node], lazily: bool = False) -> Any:
    def each(item: Any) -> Any:
        return _map_nodes(item, function, lazily)

    if isinstance(x, Value) and _is_operand(x.term):
        node = function(x.term.node)
        valid = tuple(map(function, x.term.valid))
        return Value(replace(x.term, node=node, valid=valid, weak=x.term.weak and not node.axes))
    if isinstance(x, Record):
        return map_fields(x, each) if lazily else x
    if isinstance(x, dict):
        fields = {name: each(field) for name, field in x.items()}
        return _Fields(fields) if lazily else fields
    if isinstance(x, list | tuple):
        return getattr(x, "_make", type(x))(map(each, x))
    return x


def _is_operand(term: Term) -> bool:
    """Calls that differ in a float share their code. Other literals may be offsets."""
    return not term.blank and isinstance(term.literal, float | None)


class _Fields(dict[str, Any]):
    """A dict passed as an argument, whose fields are also attributes as a record's are."""

    def __getattr__(self, name: str) -> Any:
        return Record("the argument", (), list(self), self.__getitem__).__getattr__(name)


def _cut(name: str, outputs: Sequence[g.Node], keys: Mapping[g.Node, str]) -> dict[g.Node, g.Node]:
    """A `Result` for each output that is computed from the marked arguments."""
    inside: set[g.Node] = set()
    tainted: set[g.Node] = set()
    for node in g.walk(outputs, lambda node: () if node in keys else node.operands):
        below = g.walk([node]) if node in keys else ()
        if any(isinstance(x, Absent) for x in (node, *below)) or tainted.intersection(
            node.operands
        ):
            tainted.add(node)
        elif node in keys or inside.intersection(node.operands):
            inside.add(node)
    outputs = [node for node in outputs if node in inside]
    if DEPTH.get() or any(map(_needs_its_own_phase, inside - keys.keys())):
        return {}
    inside -= keys.keys()

    nodes = g.walk(outputs, lambda node: node.operands if node in inside else ())
    axes = _call_axes(nodes, inside)
    operands: list[g.Node] = []
    names: list[str] = []
    body: dict[g.Node, g.Node] = {}
    for node in nodes:
        own_axes = node.axes if axes is None else ()
        if node in inside and isinstance(node, g.Broadcast) and axes is not None:
            body[node] = body[node.operand]
        elif node in inside:
            body[node] = replace(
                node, axes=own_axes, operands=tuple(body[x] for x in node.operands)
            )
        elif node not in keys and isinstance(source := g.unbroadcast(node), g.Constant):
            body[node] = g.broadcast(source, own_axes)
        else:
            body[node] = g.Parameter(node.dtype, own_axes, position=len(operands))
            operand = node.operand if node in keys else node
            operands.append(operand if axes is None else g.broadcast(operand, axes))
            names.append(keys.get(node, "captured"))
    graph = g.Graph(name, tuple(body[node] for node in outputs))
    site = g.Import(g.BOOL, axes or (), tuple(operands), body=graph, keys=tuple(names), line=here())
    return {
        node: g.Result(
            node.dtype, node.axes if axes is None else axes, (site,), position=k, line=site.line
        )
        for k, node in enumerate(outputs)
    }


def _needs_its_own_phase(node: g.Node) -> bool:
    """The schedule places these, as it does a loop's body, so they stay in the caller's graph."""
    return isinstance(node, Listwise | Scatter | Loop)


def _call_axes(nodes: Sequence[g.Node], inside: Collection[g.Node]) -> Axes | None:
    """The axes at each position of which a fragment runs, if it is a function of scalars."""
    stacks = [resolve(node.axes) for node in nodes]
    longest = max(stacks, key=len, default=())
    is_scalar = all(_is_elementwise(node) for node in nodes if node in inside)
    return longest if is_scalar and all(set(stack) <= set(longest) for stack in stacks) else None


def _is_elementwise(node: g.Node) -> bool:
    if isinstance(node, g.Import):
        return all(not x.axes and _is_elementwise(x) for x in node.body.nodes)
    return isinstance(node, g.Map | g.Broadcast | g.Result | g.Constant | g.Parameter)

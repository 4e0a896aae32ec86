"""Passes that let the members of a composite model share their work."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import Axis
from bitgrove.dataflow.passes.forests import share_equal_values
from bitgrove.dataflow.registry import FUNCTIONS
from bitgrove.forest.forest import Forest
from bitgrove.forest.merging import merge_key, merged
from bitgrove.loops.driver import Context

# Of one merged forest. A block holds every output and feature, and shrinks as they grow.
_MOST_OUTPUTS, _MOST_NODES = 512, 2**24


def merge_members(graph: g.Graph, context: Context) -> g.Graph:
    """Forests of one family become one, whose features are all of theirs, each once.

    So they are staged and binned together, and one traversal's code serves them all. A forest that
    is given another's answer, as in stacking, waits for a later turn.
    """
    if sum(map(_is_member, graph.nodes)) < 2:
        return graph
    graph = share_equal_values(graph, context)
    while families := _first_families(graph):
        outputs: dict[g.Node, Sequence[g.Node]] = {}
        for family in families:
            outputs |= _merge(family)
            context.counters.update(forests=len(family), traversals=1)
        graph = _with_outputs(graph, outputs)
    return graph


def share_reads(graph: g.Graph, context: Context) -> g.Graph:
    """A table that several stages read is staged once, and they copy its columns from there."""
    stages = [node for node in graph.nodes if isinstance(node, g.Score | g.Staged)]
    users = g.users(graph)
    for read in [node for node in users if isinstance(node, g.Read)]:
        readers = [stage for stage in stages if read in g.within_stage(stage.operands)]
        if len(readers) < 2 and read not in g.within_stage(graph.outputs):
            continue
        used = sorted({_position(pick) for pick in users[read]})
        axes = (*read.rows, Axis("read", size=len(used), in_code=False))
        narrow = replace(read, axes=axes, columns=tuple(read.columns[k] for k in used))
        staged = g.Staged(read.dtype, axes, (narrow,))
        graph = _with_outputs(graph, {read: {k: g.pick(staged, n) for n, k in enumerate(used)}})
        context.counters["readers"] += len(readers)
    return graph


def _is_member(node: g.Node) -> bool:
    return isinstance(node, g.Score) and bool(node.family)


def _first_families(graph: g.Graph) -> list[list[g.Score]]:
    """The members that depend on no other that is still to be merged."""
    later: set[g.Node] = set()
    families: dict[Hashable, list[g.Score]] = defaultdict(list)
    for node in graph.nodes:
        if any(x in later or _is_member(x) for x in node.operands):
            later.add(node)
        elif isinstance(node, g.Score) and node.family:
            key = node.family, node.rows, node.operand.dtype, merge_key(node.forest)
            families[key].append(node)
    return [part for family in families.values() for part in _parts(family)]


def _parts(family: Sequence[g.Score]) -> Iterator[list[g.Score]]:
    part: list[g.Score] = []
    outputs = nodes = 0
    for score in family:
        own = score.forest.n_groups, len(score.forest.left)
        outputs, nodes = outputs + own[0], nodes + own[1]
        if part and (outputs > _MOST_OUTPUTS or nodes > _MOST_NODES or score.forest.linear):
            yield part
            part, (outputs, nodes) = [], own
        part.append(score)
    yield part


def _merge(family: Sequence[g.Score]) -> dict[g.Node, Sequence[g.Node]]:
    """What takes the place of each forest's outputs."""
    first = family[0]
    if len(family) == 1:
        alone = replace(first, family="")
        return {first: [_output(alone, k) for k in range(first.forest.n_groups)]}
    features: dict[g.Node, int] = {}
    places, conditions = [], dict[g.Node, str]()
    for score in family:
        concat = score.operand
        assert isinstance(concat, g.Concat)
        values, required = concat.operands[: concat.n_values], concat.operands[concat.n_values :]
        places.append([features.setdefault(x, len(features)) for x in values])
        conditions |= zip(required, concat.complaints, strict=True)
    forest = merged([score.forest for score in family], places, len(features))
    columns = g.concat(
        first.operand.dtype, first.rows, list(features), list(conditions.items()), first.line
    )
    axes = (*first.rows, Axis("members", size=forest.n_groups, in_code=False))
    joint = g.Score(first.dtype, axes, (columns,), forest=forest, line=first.line)
    sums = (g.pick(joint, k) for k in range(forest.n_groups))
    return {
        score: [_adjusted(next(sums), score.forest, k) for k in range(score.forest.n_groups)]
        for score in family
    }


def _output(score: g.Score, group: int) -> g.Node:
    return score if score.axes == score.rows else g.pick(score, group)


def _adjusted(x: g.Node, forest: Forest, group: int) -> g.Node:
    """What a traversal does to its own forest's sum of leaves."""
    steps = [("divide", max(forest.n_rounds, 1))] * forest.averaged
    scaled = [*steps, *[("multiply", forest.scale)] * (forest.scale != 1)]
    for name, operand in scaled if forest.bias is None else [*scaled, ("add", forest.bias[group])]:
        x = g.mapped(FUNCTIONS[name], x.dtype, x.axes, (x, g.constant(operand, x.dtype)))
    return x


def _with_outputs(
    graph: g.Graph, columns: Mapping[g.Node, Sequence[g.Node] | Mapping[int, g.Node]]
) -> g.Graph:
    """Replaces each pick of a column, and each forest that has only one."""

    def rule(node: g.Node) -> g.Node:
        if isinstance(node, g.Score) and node in columns and node.axes == node.rows:
            return columns[node][0]
        if isinstance(node, g.Gather) and node.operand in columns:
            return columns[node.operand][_position(node)]
        return node

    return g.rewrite(graph, rule)


def _position(pick: g.Node) -> int:
    index = pick.operands[1]
    assert isinstance(index, g.Constant)
    return int(index.value)

"""Who uses each value."""

from collections.abc import Iterator

from bitgrove.loops import ir


def uses(region: ir.Region) -> Iterator[tuple[ir.Value, ir.Node | None]]:
    """Every use at any depth, with the node that makes it, or None for a region's yield."""
    for node in region.nodes:
        for operand in node.operands:
            yield operand, node
        for inner in node.regions:
            yield from uses(inner)
    for value in region.yields:
        yield value, None

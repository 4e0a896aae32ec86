"""The one list of passes, with their options and the reason for their order."""

from collections.abc import Mapping
from typing import Any

from bitgrove.dataflow.graph import Graph
from bitgrove.dataflow.passes.broadcasts import simplify_broadcasts
from bitgrove.dataflow.passes.constants import fold_constants
from bitgrove.dataflow.passes.forests import share_forests, stage_features
from bitgrove.dataflow.passes.imports import INLINE_LIMIT, inline_imports
from bitgrove.dataflow.passes.maps import fuse_maps
from bitgrove.dataflow.passes.members import merge_members, share_reads
from bitgrove.dataflow.passes.planning import plan_axes
from bitgrove.dataflow.passes.rolling import ROLL_LIMIT, roll_columns
from bitgrove.dataflow.passes.stencils import share_stencils
from bitgrove.dataflow.passes.tuples import canonicalise_tuples
from bitgrove.loops import ir
from bitgrove.loops.driver import Pass, Setting, check_settings
from bitgrove.loops.passes.assumptions import trust_assumptions
from bitgrove.loops.passes.buffers import place_buffers, verify_buffers
from bitgrove.loops.passes.cse import share_subexpressions
from bitgrove.loops.passes.dce import eliminate_dead_code
from bitgrove.loops.passes.dead_stores import eliminate_dead_stores
from bitgrove.loops.passes.fuse import fuse_loops
from bitgrove.loops.passes.hoist import hoist_invariants
from bitgrove.loops.passes.inline import inline_calls
from bitgrove.loops.passes.loads import eliminate_loads
from bitgrove.loops.passes.multiply_add import synthesise_multiply_adds
from bitgrove.loops.passes.narrow import narrow_integers
from bitgrove.loops.passes.prefetch import prefetch_lists
from bitgrove.loops.passes.reassociate import reassociate
from bitgrove.loops.passes.simplify import simplify
from bitgrove.loops.passes.slp import pack_superwords
from bitgrove.loops.passes.tree_cache import DEFAULT_LEVELS, cache_tree_levels
from bitgrove.loops.passes.unroll import unroll_loops
from bitgrove.loops.passes.vectorise import vectorise, verify_vectors
from bitgrove.targets.cuda.passes import expand_maths, map_to_threads, place_in_arena

LoopPass = Pass[ir.Function]

_CONSTANTS = Pass("constants", fold_constants)
_BROADCASTS = Pass("broadcasts", simplify_broadcasts)

DATAFLOW_PASSES: tuple[Pass[Graph], ...] = (
    # First, so that the others see across imports. `limit` is the most steps that are inlined.
    Pass("imports", inline_imports, {"limit": INLINE_LIMIT}, required=True),
    # Before rolling, after which equal columns no longer look equal.
    Pass("share-forests", share_forests),
    # Before rolling too, which then takes the columns of all members together.
    Pass("merge-members", merge_members),
    # After merging, which often leaves a table just one reader.
    Pass("share-reads", share_reads, required=True),
    # Before the others, which then see a few nodes in place of some for each column. `limit` is the
    # most columns that stay as they are.
    Pass("roll-columns", roll_columns, {"limit": ROLL_LIMIT}),
    _CONSTANTS,
    # A subscript may be constant only once it is folded.
    Pass("tuples", canonicalise_tuples),
    _BROADCASTS,
    # An inlined fragment does all its work at the depth of its deepest argument, until this.
    Pass("axis-planning", plan_axes),
    # Items taken from tuples fold further, and work that has moved outward leaves new chains.
    _CONSTANTS,
    _BROADCASTS,
    # Values that are equal look equal only when their broadcasts are in one form.
    Pass("stencil-cse", share_stencils),
    # After the others, which cannot see inside a composite map.
    Pass("map-fusion", fuse_maps),
    # Last, so that features are staged in their final form. It acts only for a GPU.
    Pass("stage-features", stage_features, required=True),
)

# `budget` is a number of nodes within which every counted loop is unrolled, hint or no hint.
_UNROLL = Pass("unroll", unroll_loops, {"budget": 0})
_SIMPLIFY = Pass("simplify", simplify)
_CSE = Pass("cse", share_subexpressions)
_DCE = Pass("dce", eliminate_dead_code)
_HOIST = Pass("hoist", hoist_invariants)

# What every target runs.
SCALAR_PASSES: tuple[LoopPass, ...] = (
    # First, so that each level of a walk has an index, and so a range, of its own.
    _UNROLL,
    # Equal addresses must be equal values before the memory passes compare them.
    _SIMPLIFY,
    _CSE,
    # Brings a value's store and its loads into one iteration, for the next two passes to remove.
    Pass("fuse", fuse_loops),
    _CSE,
    Pass("load-elimination", eliminate_loads),
    # A store is dead only once the loads from it have been forwarded.
    Pass("dead-stores", eliminate_dead_stores),
    # Ranges follow an index through values, not through memory, so this needs the forwarding.
    Pass("tree-level-cache", cache_tree_levels, {"levels": DEFAULT_LEVELS}),
    # Forwarded values fold further, select trees share their tests, and old addresses die.
    _SIMPLIFY,
    _CSE,
    _DCE,
    # After the cache, which moves the root's load together with those of the next levels.
    _HOIST,
)

# What the CPU runs.
CPU_PASSES: tuple[LoopPass, ...] = (
    *SCALAR_PASSES,
    # The widths that remain decide the number of lanes.
    Pass("narrow", narrow_integers),
    _DCE,
    # After hoisting, so that a table is loaded outside the loop whose lanes pick from it.
    Pass("vectorise", vectorise, establishes=verify_vectors),
    # Loops that stayed scalar take their factor now. Empty tails go, and splats leave their loops.
    _UNROLL,
    _SIMPLIFY,
    _HOIST,
    _CSE,
    _DCE,
    # Masked loads come from the vectoriser, which takes no loop that prefetches.
    Pass("prefetch", prefetch_lists),
    # Last, since sharing memory hides from alias analysis that buffers are distinct.
    Pass("place-buffers", place_buffers, establishes=verify_buffers),
)

# What the VLIW machine runs.
VLIW_PASSES: tuple[LoopPass, ...] = (
    Pass("inline", inline_calls, required=True),
    *SCALAR_PASSES,
    # Once ranges have had their use. The loads that only fed a check die with it.
    Pass("trust-assumptions", trust_assumptions),
    Pass("slp", pack_superwords),
    _DCE,
    # After packing, which needs lanes alike and leaves an eighth of the nodes.
    Pass("reassociate", reassociate),
    _CSE,
    _DCE,
    # Last, since no other pass looks through a multiply-add.
    Pass("multiply-add", synthesise_multiply_adds),
    _DCE,
    _HOIST,
)

# What a GPU runs.
CUDA_PASSES: tuple[LoopPass, ...] = (
    # Only within one function can LLVM tell shared memory from global.
    Pass("inline", inline_calls, required=True),
    # Before hoisting, which then takes what all rows share out of the loop round the grid.
    Pass("map-to-threads", map_to_threads, required=True),
    *SCALAR_PASSES,
    # After folding and sharing, which know these functions as single operations.
    Pass("expand-maths", expand_maths, required=True),
    # Last, since one arena hides from alias analysis that buffers are distinct.
    Pass("place-in-arena", place_in_arena, required=True),
)


def check_pass_settings(settings: Mapping[str, Setting]) -> None:
    """Refuses a `PASS.OPTION` that no pass takes, or a value of the wrong type."""
    passes: list[Pass[Any]] = [*DATAFLOW_PASSES, *CPU_PASSES, *VLIW_PASSES, *CUDA_PASSES]
    check_settings(settings, passes)

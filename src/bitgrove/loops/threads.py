"""How LoopIR sees a GPU: through parameters that the hardware supplies, known by their names.

A function that takes `THREAD` is run by a block of threads together, which may share memory and
meet at a `Barrier` or a `Ballot`. Any other function is run by each thread for itself.
"""

from dataclasses import dataclass

WARP = 32  # threads that share a ballot

THREAD = "thread_index"  # within its block
THREADS = "thread_count"  # in a block
BLOCK = "block_index"
BLOCKS = "block_count"
SHARED = "shared_memory"  # bytes that are the block's own, as many as the launch asks for

SUPPLIED = frozenset({THREAD, THREADS, BLOCK, BLOCKS, SHARED})


@dataclass(frozen=True)
class BlockShape:
    """What a launch gives each block of threads."""

    threads: int = 128
    rows: int | None = None  # that its threads take together; otherwise each takes its own
    shared_bytes: int = 0
    workspace_bytes: int = 0

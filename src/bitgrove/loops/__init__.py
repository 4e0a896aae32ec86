"""LoopIR: structured loops in SSA form, over scalars, vectors and buffers."""

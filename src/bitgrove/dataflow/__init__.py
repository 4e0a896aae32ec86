"""The dataflow graph: pure values with a type and axes, its passes, and its lowering to LoopIR."""

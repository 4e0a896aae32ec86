"""LoopIR as LLVM text, for the targets that LLVM compiles."""

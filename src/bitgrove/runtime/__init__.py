"""Loads machine code and runs it: arguments, memory, threads, inputs and files."""

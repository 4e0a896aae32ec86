"""Compiles decision forests, and the array calculations around them, into one native kernel."""

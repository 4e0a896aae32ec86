"""Compiles decision forests, and the array calculations around them, into one native kernel."""

from bitgrove.errors import Error
from bitgrove.model import Model, compile, load
from bitgrove.options import Options

__all__ = ["Error", "Model", "Options", "compile", "load"]

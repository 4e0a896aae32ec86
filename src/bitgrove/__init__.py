"""Compiles decision forests, and the array calculations around them, into one native kernel."""

import importlib.util as _importlib_util
import typing as _typing
from importlib import import_module as _import_module

from bitgrove.errors import Error as Error
from bitgrove.lazy import collection_paused as _collection_paused
from bitgrove.runtime.toolchain import LOCK as _LOCK

_HOMES = dict.fromkeys(("Model", "blend", "compile", "load", "register"), "model") | {
    "Options": "options",
    "TreeExplainer": "model.explainer",
}

if _typing.TYPE_CHECKING:
    from bitgrove.language import *  # noqa: F403
    from bitgrove.model import Model as Model
    from bitgrove.model import blend as blend
    from bitgrove.model import compile as compile
    from bitgrove.model import load as load
    from bitgrove.model import register as register
    from bitgrove.model.explainer import TreeExplainer as TreeExplainer
    from bitgrove.options import Options as Options
else:
    # Each name is imported on first use, so that nobody waits for what they do not need.

    def __getattr__(name):
        if name == "__all__":
            return __dir__()
        if name in _HOMES or _is_in_language(name):
            globals()[name] = getattr(_module(_HOMES.get(name, "language")), name)
            return globals()[name]
        raise AttributeError(f"module 'bitgrove' has no attribute {name!r}")

    def __dir__():
        return ["Error", *_HOMES, *_module("language").__all__]

    def _is_in_language(name):
        # `from bitgrove import readers` asks here too, perhaps while the language is importing.
        could_be = name.isidentifier() and not name.startswith("_")
        if not could_be or _importlib_util.find_spec(f"bitgrove.{name}"):
            return False
        return name in _module("language").__all__

    def _module(name):
        # A child forked in the middle of an import would hang on that module.
        with _LOCK, _collection_paused():
            return _import_module(f"bitgrove.{name}")

"""Libraries whose wheels come late to a new Python. Without one, the tests that call it skip."""

import importlib
import importlib.util

import pytest


class Absent:
    """Stands for a library that is not installed, and for anything in it."""

    def __init__(self, library):
        self._library = library

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return self

    def __call__(self, *arguments, **keywords):
        pytest.skip(f"needs {self._library}")


def optional(name):
    return importlib.import_module(name) if importlib.util.find_spec(name) else Absent(name)


catboost, onnxruntime = optional("catboost"), optional("onnxruntime")

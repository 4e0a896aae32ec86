"""Requests, sound and odd, and the means to send one by either route."""

import collections
import dataclasses
import enum
import math
from decimal import Decimal

import numpy as np

import bitgrove as bg
from bitgrove.targets.host import HostExecutable

TOWNS = ["Oslo", "Lima", "Pune", "Graz", ""]
NAMES = ["age", "debt", "town", "shop"]


class Text(str):
    pass


class Table(dict):
    def __missing__(self, key):
        return 1.0


class Town(enum.StrEnum):
    OSLO = "Oslo"


Row = collections.namedtuple("Row", NAMES)
Fields = dataclasses.make_dataclass("Fields", NAMES)

ODD_VALUES = [
    *(None, None, math.nan, math.inf, -0.0, True, False, 0, 1, 1.0, 2.5, -3, 2**24 + 1),
    *(2**53 + 1, 2**63, -(2**63), 10**400, np.float64(2), np.float32(0.1), np.int64(2)),
    *("Oslo", "Nowhere", "2", "\ud800", "Oslo\0", "x" * 2**20, b"Oslo", Text("Lima"), Town.OSLO),
    *(Decimal("1.5"), [1.0], {"a": 1}, object(), 1j),
]


def sound_row(rng):
    return {
        "age": int(rng.integers(18, 90)),
        "debt": float(rng.normal()),
        "town": TOWNS[rng.integers(len(TOWNS))],
        "shop": int(rng.integers(4)),
    }


def odd_row(rng):
    row = sound_row(rng)
    for name in rng.choice(NAMES, rng.integers(3)):
        row[name] = ODD_VALUES[rng.integers(len(ODD_VALUES))]
    return row


def shuffled(rng, row):
    """In another order, and perhaps with a key more or less."""
    items = [*row.items(), ("id", ODD_VALUES[rng.integers(len(ODD_VALUES))])]
    return dict(items[k] for k in rng.permutation(len(items))[: rng.integers(4, 6)])


def records(rng):
    """Each makes one kind of record of a dict."""
    return {
        "dict": dict,
        "shuffled": lambda row: shuffled(rng, row),
        "subclass": Table,
        "named tuple": lambda row: Row(**row),
        "dataclass": lambda row: Fields(**row),
    }


def outcome(function, *args):
    """The answer as comparable data, or the class and words of a refusal."""
    try:
        return spelled(function(*args))
    except bg.Error as error:
        return type(error), str(error).rpartition(".py:")[2].lstrip("0123456789")


def spelled(answer):
    if isinstance(answer, dict):
        return {name: spelled(x) for name, x in answer.items()}
    if isinstance(answer, tuple | list):
        return type(answer), [*map(spelled, answer)]
    if isinstance(answer, np.ndarray | np.generic):
        return type(answer), answer.dtype, answer.shape, repr(answer.tolist())
    return type(answer), repr(answer.tolist() if hasattr(answer, "tolist") else answer)


def general(model, name):
    method = model._engine.methods[name]
    return lambda X: method.answer(method.context.bind(X))


def general_kernel(kernel):
    def run(*args):
        compiled, call = kernel.inspect(*args)
        return compiled.run(call, 1)

    return run


class Routes:
    """Counts the calls that took the general route, and the programs that were loaded."""

    def __init__(self, monkeypatch):
        self.general = self.loaded = 0
        for name, counter in (("run", "general"), ("__init__", "loaded")):
            monkeypatch.setattr(HostExecutable, name, self._counting(name, counter))

    def _counting(self, name, counter):
        original = getattr(HostExecutable, name)

        def counting(*args):
            setattr(self, counter, getattr(self, counter) + 1)
            return original(*args)

        return counting

    def is_native(self, function, *args, **kwargs):
        """Whether a call, once it has been seen, no longer takes the general route."""
        function(*args, **kwargs)
        before = self.general
        function(*args, **kwargs)
        return self.general == before

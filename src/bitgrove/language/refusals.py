"""Errors that point at the line of the kernel being traced."""

import os
import sys
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from types import FrameType
from typing import TypeVar

import numpy as np

from bitgrove import errors
from bitgrove.errors import ArgumentTypeError, Error, InputError

T = TypeVar("T")

_NOT_THE_USERS = tuple(os.path.dirname(module.__file__ or "") + os.sep for module in (errors, np))


class KindError(InputError, ArgumentTypeError):
    """A value is not of the kind that is needed."""


class FieldError(InputError, AttributeError, KeyError):
    """A record has no such field."""

    __str__ = Exception.__str__  # a KeyError would quote its message


def without_lines(trace: Callable[[], T]) -> T:
    """Traces a program that no user wrote. Its code must not depend on where it was called from."""
    return trace()


def here() -> str:
    """The file and line of the innermost call that the user wrote."""
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_code.co_filename.startswith(_NOT_THE_USERS):
        if frame.f_code is without_lines.__code__:
            return ""
        frame = frame.f_back
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}" if frame else ""


def refuse(message: str, error: type[Error] = InputError) -> Error:
    return error(f"{here()}: {message}")


def suggest(name: str, known: Iterable[str]) -> str:
    names = list(known)
    if close := get_close_matches(name, names, 1):
        return f"did you mean {close[0]!r}?"
    return f"write one of {', '.join(map(repr, names[:20]))}" + (", ..." if names[20:] else "")

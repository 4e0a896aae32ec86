"""The model that a command is given. Only here is a pickle loaded, and only if the user asks."""

import io
import pickle
import sys
import warnings
from collections.abc import Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

import bitgrove
from bitgrove.cli.messages import say
from bitgrove.errors import ModelError, OptionError, UnsupportedError
from bitgrove.lazy import cached_property
from bitgrove.options import Options
from bitgrove.program import saved
from bitgrove.program.saved.kernels import SavedKernel
from bitgrove.readers.archives import model_content, naming
from bitgrove.readers.formats import OBJECT_FORMATS, format_of


@dataclass(frozen=True)
class ModelFile:
    path: Path
    trust_pickle: bool = False
    rounds: range | Literal["best"] | None = None
    missing: float | None = None
    unseen: Literal["error", "missing"] = "error"

    @cached_property
    def content(self) -> bytes:
        return model_content(self.path)

    @cached_property
    def format(self) -> str | None:
        return format_of(self.content)

    @cached_property
    def _saved(self) -> saved.Contents | None:
        with naming(self.path):
            return saved.read_any(self.content) if self.format == "saved" else None

    def kernel(
        self,
        threads: int | None = None,
        options: Options | None = None,
        refused: Mapping[str, object] = {},
    ) -> Any:
        """None if it is a model. `refused` are the command's options for models, by name."""
        if not isinstance(self._saved, SavedKernel):
            return None
        own = {
            "--rounds": self.rounds is not None,
            "--missing": self.missing is not None,
            "--unseen": self.unseen != "error",
        }
        for option in (name for name, is_given in {**own, **refused}.items() if is_given):
            raise OptionError(f"{self.path} holds a kernel, and {option} is for a model")
        with naming(self.path):
            return bitgrove.load(self.content, threads, options=options)

    def compile(self, options: Options | None = None) -> "bitgrove.Model":
        source = self._saved or self.content
        with naming(self.path):
            if self.format in OBJECT_FORMATS:
                source = self._load_object()
            if isinstance(source, SavedKernel):
                raise ModelError("it holds a kernel, and this command takes a model")
            return bitgrove.compile(
                source,
                missing=self.missing,
                options=options,
                rounds=self.rounds,
                unseen=self.unseen,
            )

    def _load_object(self) -> Any:
        if not self.trust_pickle:
            raise UnsupportedError(
                f"it looks like a {self.format} file, and loading one runs its code; if you trust "
                "it, add --trust-pickle"
            )
        try:
            # Standard output may be carrying the scores.
            with warnings.catch_warnings(record=True) as caught, redirect_stdout(sys.stderr):
                loaded = _LOADERS[str(self.format)](self.content)
        except ImportError as error:
            raise UnsupportedError(
                f"loading it needs the module {error.name}; install it, or add its folder to "
                "PYTHONPATH"
            ) from None
        except Exception as error:
            raise ModelError(f"it cannot be loaded: {_explained(error)}") from None
        for message in dict.fromkeys(" ".join(str(each.message).split()) for each in caught):
            say(f"note: {self.path}: {message:.300}")
        if isinstance(loaded, str | bytes | Path | dict | list | tuple):
            raise ModelError(f"it holds a {type(loaded).__name__}, not a model")
        return loaded


def _explained(error: Exception) -> str:
    reason = f"{type(error).__name__}: {' '.join(str(error).split()):.300}"
    if isinstance(error, AttributeError) and "__main__" in reason:
        return (
            f"{reason}. It uses code of the script that saved it; move that to a module, or save "
            "the file with cloudpickle"
        )
    return reason


def _load_joblib(content: bytes) -> Any:
    return import_module("joblib").load(io.BytesIO(content))


def _load_pickle(content: bytes) -> Any:
    """A joblib file begins as a pickle does, and joblib reads both."""
    return _load_joblib(content) if find_spec("joblib") else pickle.loads(content)


def _load_skops(content: bytes) -> Any:
    skops = import_module("skops.io")
    return skops.loads(content, trusted=skops.get_untrusted_types(data=content))


_LOADERS = {"pickle": _load_pickle, "joblib": _load_joblib, "skops": _load_skops}

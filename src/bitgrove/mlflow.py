"""An MLflow flavour for models and kernels. A stored one needs no training library."""

import json
import os
import platform
import sys
import tempfile
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import mlflow.pyfunc
from mlflow.models import Model as MlflowModel
from mlflow.models import infer_signature

import bitgrove
from bitgrove.errors import FileError, ModelError, OptionError
from bitgrove.language.kernels import Kernel

__all__ = ["FLAVOR_NAME", "load_model", "log_model", "save_model"]

FLAVOR_NAME = "bitgrove"

_FILE = "model.bitgrove"
_METHODS = (
    "predict",
    "predict_proba",
    "predict_raw",
    "decision_function",
    "score_samples",
    "contributions",
)


def save_model(
    model: Any,
    path: str | os.PathLike[str],
    *,
    input_example: Any = None,
    signature: Any = None,
    method: str = "predict",
    mlflow_model: Any = None,
) -> None:
    """Writes MLflow's folder for a model, a kernel of one table, or anything that `compile` takes.

    `method` is the one that the pyfunc flavour calls. Unless there is a `signature`, it is inferred
    from `input_example`.
    """
    model = model if isinstance(model, bitgrove.Model | Kernel) else bitgrove.compile(model)
    flavour, folder = _Pyfunc(model, method), Path(path)
    if folder.exists() and any(folder.iterdir()):
        raise FileError(f"{folder} is not empty")
    if input_example is not None:
        answer = flavour.predict(input_example)  # which also gives a kernel its types
        signature = signature or infer_signature(input_example, answer)
    folder.mkdir(parents=True, exist_ok=True)
    model.save(folder / _FILE)
    requirement = f"bitgrove[mlflow]=={version('bitgrove')}"
    (folder / "requirements.txt").write_text(f"{requirement}\n")
    environment = {"python": platform.python_version(), "dependencies": ["-r requirements.txt"]}
    (folder / "python_env.yaml").write_text(json.dumps(environment))  # JSON is YAML
    description = mlflow_model or MlflowModel()
    description.signature = signature
    description.add_flavor(FLAVOR_NAME, data=_FILE, method=method)
    mlflow.pyfunc.add_to_model(description, loader_module=__name__, python_env="python_env.yaml")
    description.save(str(folder / "MLmodel"))


def log_model(
    model: Any, name: str = "model", *, registered_model_name: str | None = None, **settings: Any
) -> Any:
    """Logs it to the active run, and returns a `ModelInfo`. `settings` are `save_model`'s."""
    return MlflowModel.log(
        artifact_path=None,
        name=name,
        flavor=sys.modules[__name__],
        registered_model_name=registered_model_name,
        model=model,
        **settings,
    )


def load_model(model_uri: str | os.PathLike[str], **settings: Any) -> Any:
    """The model or kernel itself, with all its speed. `settings` are those of `bitgrove.load`."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = mlflow.artifacts.download_artifacts(os.fspath(model_uri), dst_path=scratch)
        _flavour_of(folder)
        return bitgrove.load(Path(folder, _FILE), **settings)


def _load_pyfunc(path: str) -> "_Pyfunc":
    """MLflow calls this by name."""
    return _Pyfunc(bitgrove.load(Path(path, _FILE)), _flavour_of(path)["method"])


def _flavour_of(folder: str) -> Mapping[str, Any]:
    flavours: dict[str, Any] = MlflowModel.load(folder).flavors
    if FLAVOR_NAME not in flavours:
        raise ModelError(f"the MLflow model has the flavours {', '.join(flavours)}, and not ours")
    return dict(flavours[FLAVOR_NAME])


class _Pyfunc:
    def __init__(self, model: Any, method: str) -> None:
        if not isinstance(model, Kernel) and not (method in _METHODS and hasattr(model, method)):
            known = ", ".join(name for name in _METHODS if hasattr(model, name))
            raise OptionError(f"the model has no method {method!r}; use {known}")
        self._call = model if isinstance(model, Kernel) else getattr(model, method)

    def predict(self, table: Any, params: Any = None) -> Any:
        return self._call(table)

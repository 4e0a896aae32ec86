"""How a kernel leaves its process: as a file, a pickle or C. Pickles name `restore_kernel`."""

import pickle
import sys
from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module
from typing import Any

import cloudpickle

from bitgrove.errors import Error, ModelError
from bitgrove.language.kernels import Kernel
from bitgrove.language.shipping.recording import record
from bitgrove.language.shipping.replay import Replay
from bitgrove.program import saved
from bitgrove.program.saved.kernels import SavedKernel


def saved_form(kernel: Kernel, *args: Any, **kwargs: Any) -> tuple[SavedKernel, bool]:
    """The second is whether its function chose anything by the types of this example."""
    if isinstance(function := kernel._function, Replay):
        return function.saved, False
    variant, _ = kernel._variant_for(args, kwargs)
    return record(
        kernel._name, kernel._run_python, kernel._parameters, kernel._declared, variant.schemas
    )


def save_kernel(kernel: Kernel, path: object, args: Any, kwargs: Any) -> None:
    saved.write(saved_form(kernel, *args, **kwargs)[0], path)


def example_of(function: object) -> dict[str, Any]:
    return function.example() if isinstance(function, Replay) else {}


def reduce_kernel(kernel: Kernel) -> Any:
    """Holds a saved file, which needs no source. That takes an example, and may be tied to it."""
    module, name = kernel.__module__, kernel._name
    data, is_tied, source = None, True, None
    with suppress(Error):
        contents, is_tied = saved_form(kernel)
        data = saved.to_bytes(contents)
    if module != "__main__" and getattr(sys.modules.get(module), name, None) is kernel:
        return (restore_kernel, (data, (module, name), *kernel._settings)) if data else name
    if not data:
        source = {sys.implementation.cache_tag: cloudpickle.dumps(kernel._function)}
    elif is_tied:
        with suppress(pickle.PicklingError, TypeError):  # say, it refers to an open file
            source = {sys.implementation.cache_tag: cloudpickle.dumps(kernel._function)}
    return restore_kernel, (data, source, *kernel._settings)


def restore_kernel(
    data: bytes | None, source: tuple[str, str] | Mapping[str, bytes] | None, *settings: Any
) -> Kernel:
    """`source` is the kernel's module and name, or its function for the Python that it suits."""
    with suppress(*(ImportError, AttributeError) * bool(data)):
        if isinstance(source, tuple):
            if isinstance(found := getattr(import_module(source[0]), source[1]), Kernel):
                return found
        elif source and sys.implementation.cache_tag in source:
            return Kernel(pickle.loads(source[sys.implementation.cache_tag]), *settings)
    if not data or not isinstance(contents := saved.read_any(data), SavedKernel):
        raise ModelError("this kernel was pickled by another Python, before its first call")
    return Kernel(Replay(contents), *settings)

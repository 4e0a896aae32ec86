"""`@bg.kernel`: traces a function for each schema of its arguments, compiles it and runs it."""

import functools
import inspect
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any, overload

from bitgrove.dataflow.schema import Blank, Opaque, Schema, completed, contains
from bitgrove.errors import ArgumentTypeError
from bitgrove.inputs.call import BoundCall
from bitgrove.inputs.columns.python_frames import snapshot
from bitgrove.inputs.nested.arguments import Arguments
from bitgrove.language.annotations import add_declared, declared, expected
from bitgrove.language.imports import import_kernel
from bitgrove.language.refusals import refuse, suggest
from bitgrove.language.requests import DECLINED, Call, Requests, may_be_fast
from bitgrove.language.tracing import trace
from bitgrove.language.usage import Usage
from bitgrove.language.values import is_traced
from bitgrove.language.variants import Schemas, Variant, first_accepting, loosened, widened
from bitgrove.lazy import cached_property
from bitgrove.options import Options
from bitgrove.program.compiled import Compiled, counts_of, new_arguments
from bitgrove.program.explain import explain
from bitgrove.runtime.arena import ARENA
from bitgrove.runtime.threads import thread_count
from bitgrove.runtime.toolchain import LOCK
from bitgrove.targets import target_named

_Parameter = inspect.Parameter
_ROWS_WITHOUT_DATA = 1 << 20  # `explain` then shows the plan for a large batch


class Kernel:
    """A compiled function. Called from another kernel, it becomes a part of that one."""

    def __init__(
        self,
        function: Callable[..., Any],
        threads: int | None = None,
        target: str = "cpu",
        options: Options | None = None,
    ) -> None:
        if not callable(function):
            raise ArgumentTypeError(f"bg.kernel takes a function, not {function!r}")
        functools.update_wrapper(self, function, updated=())
        self._function, self._settings = function, (threads, target, options)
        self._name = getattr(function, "__name__", "kernel")
        self._parameters = inspect.signature(function).parameters
        for each in self._parameters.values():
            if each.kind in (_Parameter.VAR_POSITIONAL, _Parameter.VAR_KEYWORD):
                raise ArgumentTypeError(f"a kernel names each argument; replace {each} with a dict")
        self._positional = [k for k, p in self._parameters.items() if p.kind != p.KEYWORD_ONLY]
        self._defaults = {
            k: p.default for k, p in self._parameters.items() if p.default is not p.empty
        }
        self._threads = thread_count(threads)
        self._target = target_named(target, options)
        self._variants: list[Variant] = []
        self._latest: Variant | None = None
        self._requests: dict[Variant, Requests | None] = {}
        self._fast: Callable[[Call, int], Any] = _decline  # the latest variant's fast call

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if (result := self._fast((args, kwargs, self._defaults), ARENA.start)) is DECLINED:
            return self._answer((args, kwargs, self._defaults))
        return result

    def _answer(self, given: Call) -> Any:
        """Answers whatever the latest fast call does not."""
        for other in filter(None, list(self._requests.values())):
            is_untried = other.answer is not self._fast
            if is_untried and (result := other.answer(given, ARENA.start)) is not DECLINED:
                self._use(other.variant)
                return result
        args, kwargs, defaults = given
        given = (*map(snapshot, args),), {k: snapshot(x) for k, x in kwargs.items()}, defaults
        named = self._by_name(*given[:2])
        if is_traced(named):
            missing = [name for name in self._parameters if name not in named]
            return import_kernel(self._name, self._run_python, named, missing)
        variant, arguments = self._for_data(named)
        compiled, call = variant.compiled, variant.compiled.open(arguments)
        executable = compiled.executable(call)
        result = compiled.assemble(call, executable.run(call, self._threads))
        if requests := self._requests_for(variant):
            requests.offer(given, self._positional, call, executable)
            self._use(variant)
        return result

    def warm_up(self, /, *args: Any, **kwargs: Any) -> None:
        """Compiles all that calls like this one need, whatever their number of rows."""
        self(*args, **kwargs)
        compiled, call = self.inspect(*args, **kwargs)
        assert call is not None
        compiled.prepare_every_size(call)

    def explain(self, stage: str = "dataflow", /, *args: Any, **kwargs: Any) -> str:
        """One stage of compilation as text: for the given arguments, or else for the latest call.

        The stages are "plan", "trace", each dataflow pass, "dataflow", "schedule", "loops", each
        LoopIR pass, "llvm" and "asm". The text is for people, and may change.
        """
        compiled, call = self.inspect(*args, **kwargs)
        count = counts_of(call) if call else lambda axes: _ROWS_WITHOUT_DATA if axes else 1
        return explain(compiled, stage, count, self._threads, "A kernel, compiled")

    def inspect(self, /, *args: Any, **kwargs: Any) -> tuple[Compiled, BoundCall | None]:
        """Internal: the compiled form that `explain` describes, and the data if any was given."""
        variant, arguments = self._variant_for(args, kwargs)
        return variant.compiled, variant.compiled.open(arguments) if arguments else None

    def save(self, path: str | os.PathLike[str], /, *args: Any, **kwargs: Any) -> None:
        """Writes a file for `bitgrove.load`, with the kernel's models and without its source.

        The function runs once, on the types of the given arguments, or else of the latest call.
        """
        _shipping().save_kernel(self, path, args, kwargs)

    def export(
        self,
        folder: str | os.PathLike[str],
        /,
        *args: Any,
        prefix: str = "kernel",
        cpu: str | None = None,
        triple: str | None = None,
    ) -> list[Path]:
        """Writes native code and a C header, for the types of these arguments or the latest."""
        with LOCK:
            from bitgrove.program.export import export_kernel

        traced, (variant, _) = (
            functools.partial(trace, self._name, self._run_python),
            self._variant_for(args, {}),
        )
        return export_kernel(
            traced, variant.schemas, folder, prefix, self._settings[2], cpu, triple
        )

    def _variant_for(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Variant, Arguments | None]:
        if args or kwargs or not self._parameters:
            return self._for_data(self._by_name(args, kwargs))
        if self._latest:
            return self._latest, None
        if example := self._example():
            return self._for_data(example)[0], None
        for name in self._parameters.keys() - self._declared.keys():
            raise ArgumentTypeError(
                f"the type of {name} is not known yet; call {self._name} first, give its arguments "
                "here too, or annotate them"
            )
        return self._for_schemas(self._declared), None

    def _example(self) -> dict[str, Any]:
        """A loaded kernel knows the types that it was saved for."""
        example: dict[str, Any] = _shipping().example_of(self._function)
        return example

    def with_threads(self, threads: int | None) -> "Kernel":
        """The same kernel, sharing its compiled code, on another number of threads."""
        other = Kernel(self._function, threads, *self._settings[1:])
        other._variants = self._variants
        return other

    def __reduce__(self) -> Any:
        return _shipping().reduce_kernel(self)

    def __repr__(self) -> str:
        return f"<kernel {self._name}({', '.join(self._parameters)})>"

    @cached_property
    def _annotations(self) -> dict[str, Any]:
        scope, found = getattr(self._function, "__globals__", {}), {}
        for name, parameter in self._parameters.items():
            annotation = parameter.annotation
            with suppress(NameError):  # such as one imported only for a type checker
                found[name] = eval(annotation, scope) if isinstance(annotation, str) else annotation
        return found

    @cached_property
    def _declared(self) -> dict[str, Schema]:
        return {name: x for name, each in self._annotations.items() if (x := declared(each))}

    def _by_name(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        if len(args) > len(self._positional):
            raise refuse(f"{self} takes {len(self._positional)} arguments", ArgumentTypeError)
        given = dict(zip(self._positional, args, strict=False))
        for name in kwargs:
            if name in given or name not in self._parameters:
                hint = "give it once" if name in given else suggest(name, self._parameters)
                raise refuse(f"{self} cannot take the argument {name!r}; {hint}", ArgumentTypeError)
        return self._defaults | given | kwargs

    def _run_python(self, arguments: Mapping[str, Any]) -> Any:
        named = dict(arguments)
        positional = [named.pop(name) for name in self._positional]
        return self._function(*positional, **named)

    def _for_data(self, given: Mapping[str, Any]) -> tuple[Variant, Arguments]:
        arguments, schemas = new_arguments(self._target), {}
        for name in self._parameters:
            if name not in given:
                raise refuse(
                    f"{self} needs its argument {name!r}; pass {name}=...", ArgumentTypeError
                )
            schemas[name] = loosened(self._add(arguments, name, given[name]), given[name])
        self._use(variant := self._for_schemas(schemas))
        return variant, arguments

    def _add(self, arguments: Arguments, name: str, value: Any) -> Schema:
        """Plain lists that are empty show no type, so they take that of an earlier call."""
        if name in self._declared:
            return add_declared(arguments, (name,), value, self._declared[name])
        schema = arguments.add((name,), value)
        if isinstance(value, list) and contains(schema, Blank):
            for earlier in reversed(self._variants[:]):
                if earlier.accepts({**earlier.schemas, name: loosened(schema, value)}):
                    break
                whole = completed(schema, earlier.schemas[name])
                if not contains(whole, Blank) and not contains(whole, Opaque):
                    arguments.forget(name)
                    return add_declared(arguments, (name,), value, whole)
        return schema

    def _for_schemas(self, found: Schemas) -> Variant:
        if variant := first_accepting(self._variants, found):
            return variant
        schemas, usage = {}, Usage()
        for name, schema in found.items():
            known = (
                expected(self._annotations.get(name)),
                *(x.schemas[name] for x in self._variants),
            )
            schemas[name] = functools.reduce(widened, known, schema)
        traced = trace(self._name, self._run_python, schemas, usage)
        self._variants.append(variant := Variant(schemas, usage, Compiled(traced, self._target)))
        return first_accepting(self._variants, found) or variant  # threads may have raced

    def _requests_for(self, variant: Variant) -> Requests | None:
        """One whose strings have filled its tables makes way for a new one."""
        requests = self._requests.get(variant)
        if variant not in self._requests or (
            requests and requests.labels and requests.labels.is_full
        ):
            fast_call = may_be_fast(variant) and self._target.fast_call(DECLINED, self._threads)
            earlier = self._variants[: self._variants.index(variant)]
            self._requests[variant] = Requests(variant, earlier, fast_call) if fast_call else None
        return self._requests[variant]

    def _use(self, variant: Variant) -> None:
        requests = self._requests.get(variant)
        self._latest, self._fast = variant, requests.answer if requests else _decline


def _shipping() -> Any:
    with LOCK:
        return import_module("bitgrove.language.shipping")


def _decline(given: Call, arena: int) -> object:
    return DECLINED


@overload
def kernel(
    function: Callable[..., Any],
    /,
    *,
    threads: int | None = None,
    target: str = "cpu",
    options: Options | None = None,
) -> Kernel: ...
@overload
def kernel(
    *, threads: int | None = None, target: str = "cpu", options: Options | None = None
) -> Callable[[Callable[..., Any]], Kernel]: ...
def kernel(
    function: Callable[..., Any] | None = None,
    /,
    *,
    threads: int | None = None,
    target: str = "cpu",
    options: Options | None = None,
) -> Any:
    """Compiles a function of arrays, on its first call with each schema of arguments."""
    decorate = functools.partial(Kernel, threads=threads, target=target, options=options)
    return decorate if function is None else decorate(function)

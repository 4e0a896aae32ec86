"""`@bg.kernel`: traces a function for each schema of its arguments, compiles it and runs it."""

import functools
import inspect
import sys
from collections.abc import Callable, Mapping
from typing import Any, overload

from bitgrove.dataflow.schema import Blank, Opaque, Schema, completed, contains
from bitgrove.errors import ArgumentTypeError
from bitgrove.inputs.call import BoundCall
from bitgrove.inputs.nested.arguments import Arguments
from bitgrove.language.annotations import add_declared, declared
from bitgrove.language.imports import import_kernel
from bitgrove.language.refusals import refuse, suggest
from bitgrove.language.tracing import trace
from bitgrove.language.values import is_traced
from bitgrove.lazy import cached_property
from bitgrove.options import Options
from bitgrove.program.compiled import Compiled, counts_of, new_arguments
from bitgrove.program.explain import explain
from bitgrove.runtime.threads import thread_count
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
        self._compiled: dict[tuple[Schema, ...], Compiled] = {}
        self._latest: Compiled | None = None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        given = self._by_name(args, kwargs)
        if is_traced(given):
            missing = [name for name in self._parameters if name not in given]
            return import_kernel(self._name, self._run_python, given, missing)
        compiled, arguments = self._for_data(given)
        return compiled.run(compiled.open(arguments), self._threads)

    def explain(self, stage: str = "dataflow", /, *args: Any, **kwargs: Any) -> str:
        """One stage of compilation as text: for the given arguments, or else for the latest call.

        The stages are "plan", "trace", each dataflow pass, "dataflow", "schedule", "loops", each
        LoopIR pass, "llvm" and "asm". The text is for people, and may change.
        """
        compiled, call = self.inspect(*args, **kwargs)
        count = counts_of(call) if call else lambda _: _ROWS_WITHOUT_DATA
        return explain(compiled, stage, count, self._threads, "A kernel, compiled")

    def inspect(self, /, *args: Any, **kwargs: Any) -> tuple[Compiled, BoundCall | None]:
        """Internal: the compiled form that `explain` describes, and the data if any was given."""
        if args or kwargs or not self._parameters:
            compiled, arguments = self._for_data(self._by_name(args, kwargs))
            return compiled, compiled.open(arguments)
        if self._latest:
            return self._latest, None
        for name in self._parameters.keys() - self._declared.keys():
            raise ArgumentTypeError(
                f"the type of {name} is not known yet; call {self._name} first, give its arguments "
                "here too, or annotate them"
            )
        return self._for_schemas(tuple(self._declared.values())), None

    def with_threads(self, threads: int | None) -> "Kernel":
        """The same kernel, sharing its compiled code, on another number of threads."""
        other = Kernel(self._function, threads, *self._settings[1:])
        other._compiled = self._compiled
        return other

    def __reduce__(self) -> Any:
        """By name where it can be imported, and otherwise as its function and settings."""
        module = sys.modules.get(self.__module__)
        if self.__module__ != "__main__" and getattr(module, self._name, None) is self:
            return self._name
        return Kernel, (self._function, *self._settings)

    def __repr__(self) -> str:
        return f"<kernel {self._name}({', '.join(self._parameters)})>"

    @cached_property
    def _declared(self) -> dict[str, Schema]:
        scope, found = getattr(self._function, "__globals__", {}), {}
        for name, parameter in self._parameters.items():
            annotation = parameter.annotation
            try:
                annotation = eval(annotation, scope) if isinstance(annotation, str) else annotation
            except NameError:  # such as one imported only for a type checker
                continue
            if schema := declared(annotation):
                found[name] = schema
        return found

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

    def _for_data(self, given: Mapping[str, Any]) -> tuple[Compiled, Arguments]:
        arguments = new_arguments(self._target)
        schemas, declared = [], self._declared
        for name in self._parameters:
            if name not in given:
                raise refuse(
                    f"{self} needs its argument {name!r}; pass {name}=...", ArgumentTypeError
                )
            if name in declared:
                schemas.append(add_declared(arguments, (name,), given[name], declared[name]))
            else:
                schemas.append(self._add(arguments, name, given[name], position=len(schemas)))
        self._latest = compiled = self._for_schemas(tuple(schemas))
        return compiled, arguments

    def _add(self, arguments: Arguments, name: str, value: Any, position: int) -> Schema:
        """Plain lists that are empty show no type, so they take that of an earlier call."""
        schema = arguments.add((name,), value)
        if isinstance(value, list) and contains(schema, Blank):
            for earlier in reversed(list(self._compiled)):
                whole = completed(schema, earlier[position])
                if not contains(whole, Blank) and not contains(whole, Opaque):
                    arguments.forget(name)
                    return add_declared(arguments, (name,), value, whole)
        return schema

    def _for_schemas(self, schemas: tuple[Schema, ...]) -> Compiled:
        if compiled := self._compiled.get(schemas):
            return compiled
        traced = trace(
            self._name, self._run_python, dict(zip(self._parameters, schemas, strict=True))
        )
        return self._compiled.setdefault(schemas, Compiled(traced, self._target))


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

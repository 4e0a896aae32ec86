"""Lists the public surface, a fact to a line. Run on commit dd0a3ff, it wrote `released.txt`."""

import inspect
import pickle
import re
import tempfile
import typing
from enum import EnumType
from importlib import import_module, metadata
from pathlib import Path

import numpy as np
import typer

import bitgrove as bg

PICKLES = Path(__file__).with_name("pickles")
INTERNAL = {"Kernel.inspect", "Model.trained", "traced.term"}
OPERATORS = re.compile(
    "__(r?(add|sub|mul|matmul|truediv|floordiv|mod|divmod|pow|and|or|xor|lshift|rshift)"
    "|neg|pos|abs|invert|round|lt|le|eq|ne|gt|ge|getitem|call)__"
)


def arguments(label, function):
    """Each argument's kind and default, and its position if it can be given by one."""
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for position, each in enumerate(parameters):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            yield f"{label}: {each.kind.description}"
            continue
        place = "" if each.kind is each.KEYWORD_ONLY else f" {position}"
        name = "_" if each.kind is each.POSITIONAL_ONLY else each.name
        is_plain = isinstance(each.default, str | int | float | type | None)
        default = repr(each.default) if is_plain else "..."
        default = "" if each.default is each.empty else f"={default}"
        yield f"{label}: {name}{default}, {each.kind.description}{place}"


def members(label, kind):
    for name in dir(kind):
        member = getattr(kind, name)
        is_operator = OPERATORS.fullmatch(name) and inspect.isfunction(member)
        if is_operator:
            yield f"{label}.{name}"
        elif not name.startswith("_") and f"{label}.{name}" not in INTERNAL:
            yield f"{label}.{name}"
            if inspect.isfunction(member):
                yield from arguments(f"{label}.{name}", member)


def python_names():
    for module in (import_module(f"bitgrove{x}") for x in ("", ".dask", ".mlflow", ".spark")):
        for name in module.__all__:
            label, value = f"{module.__name__}.{name}", getattr(module, name)
            yield label
            # A Model comes from `compile`, and an Error takes what any exception does.
            if callable(value) and name not in ("Model", "Error"):
                yield from arguments(label, value)
    yield from members("Model", bg.Model)
    yield from members("Kernel", bg.Kernel)


def traced_names():
    """The members of the values that a kernel's function is given, and makes."""
    found = []

    def function(x):
        case = bg.when(x > 0)
        on_values = list(members("traced", type(x)))
        found.extend([*on_values, *members("when", type(case))])
        for line in members("traced", type(case.then(x))):
            if line not in on_values:
                found.append(line.replace("traced", "then", 1))
        return x

    bg.kernel(function).explain("trace", np.zeros(1))
    return found


def choices(hint):
    kinds = [kind for kind in (hint, *typing.get_args(hint)) if isinstance(kind, EnumType)]
    return [member.value for kind in kinds for member in kind]


def command_line():
    (script,) = metadata.entry_points(group="console_scripts", name="bitgrove")
    yield f"command {script.name}: {script.value}"  # installed scripts import this by name
    for name, command in typer.main.get_command(import_module(script.module).app).commands.items():
        yield f"command {name}"
        positional = [each for each in command.params if each.param_type_name == "argument"]
        for each in command.params:
            default = "required" if each.required else f"default {each.default}"
            if each in positional:
                yield f"command {name}: argument {positional.index(each)}, {default}"
                continue
            kind = "switch" if each.is_flag else "values" if each.multiple else "value"
            for flag in (*each.opts, *each.secondary_opts):
                yield f"command {name}: {flag}, {kind}, {default}"
                for choice in choices(typing.get_type_hints(command.callback)[each.name]):
                    yield f"command {name}: {flag} may be {choice}"


def c_names():
    """The declarations in the headers of two models, which between them have every method."""
    for name in ("xgboost", "isolation"):
        model = pickle.loads((PICKLES / f"{name}.pickle").read_bytes())
        with tempfile.TemporaryDirectory() as folder:
            bg.compile(model, options=bg.Options(strategy="walk")).export(folder)
            header = Path(folder, "model.h").read_text()
        for found in re.finditer(
            r"^\w.*;$|^#define MODEL_\w+( \d+$)?|MODEL_\w+ = \d+", header, re.M
        ):
            yield f"C, {name}: {found[0]}"


def surface():
    return [*python_names(), *traced_names(), *command_line(), *c_names()]


if __name__ == "__main__":
    print("\n".join(surface()))

"""LoopIR as text. Equal text means equal code, so the text also keys the caches."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from weakref import WeakKeyDictionary

from bitgrove.loops import ir


def print_function(function: ir.Function) -> str:
    """The function, after every function that it calls."""
    return "\n\n".join(print_alone(each) for each in call_order(function))


def print_alone(function: ir.Function) -> str:
    return "\n".join(_Printer().function(function))


def call_order(function: ir.Function) -> list[ir.Function]:
    """Each function that `function` reaches, once, with callees before their callers."""
    calls = {node.function: None for node in function.body.walk() if isinstance(node, ir.Call)}
    reached = {each: None for callee in calls for each in call_order(callee)}
    return [*reached, function]


class _Printer:
    def __init__(self) -> None:
        self.names: dict[ir.Value, str] = {}
        self.uses_of_name: Counter[str] = Counter()

    def function(self, function: ir.Function) -> Iterator[str]:
        yield f"function {function.name}({self.define(function.params)}):"
        yield from self.region(function.body)

    def define(self, values: Iterable[ir.Value]) -> str:
        definitions = []
        for value in values:
            repeat = self.uses_of_name[value.name]
            self.uses_of_name[value.name] += 1
            suffix = f".{repeat}" if repeat else ""
            self.names[value] = f"%{value.name}{suffix}" if value.name else f"%{repeat}"
            definitions.append(f"{self.names[value]}: {_type(value)}")
        return ", ".join(definitions)

    def use(self, *values: ir.Value) -> str:
        return ", ".join(
            _literal(value) if isinstance(value, ir.Const) else self.names.get(value, "%undefined")
            for value in values
        )

    def region(self, region: ir.Region) -> Iterator[str]:
        for node in region.nodes:
            results = f"{self.define(node.results)} = " if node.results else ""
            yield f"  {results}{self.head(node)}{_origin(node.origin)}"
            for position, inner in enumerate(node.regions):
                if position and (inner.nodes or inner.yields):
                    yield "  else:"
                yield from ("  " + line for line in self.region(inner))
        if region.yields:
            yield f"  yield {self.use(*region.yields)}"

    def head(self, node: ir.Node) -> str:
        operands = self.use(*node.operands)
        match node:
            case ir.Compute():
                return f"{node.op} {operands}"
            case ir.Shuffle():
                return f"shuffle {operands}, {list(node.lanes)}"
            case ir.Load():
                return f"load {self.place(node, node.mask)}"
            case ir.Store():
                return f"store {self.use(node.value)} to {self.place(node, node.mask)}"
            case ir.View():
                return f"{'disjoint ' * node.disjoint}view {operands}"
            case ir.For():
                counter, *carried = node.body.params
                bounds = self.use(node.start, node.stop, node.step)
                header = f"for {self.define([counter])} in range({bounds})"
                return f"{header}{self.carried(carried, node.inits)}{_marks(node)}:"
            case ir.While():
                enter = self.use(node.operands[0])
                return f"while {enter}{self.carried(node.body.params, node.inits)}:"
            case ir.If():
                return f"if {operands}:"
            case ir.Call():
                return f"call {node.function.name}({operands})"
            case ir.Check():
                return f"check {operands} {_failure(node.failure)}"
            case ir.Assume():
                return f"assume {operands} in {node.low}..{node.high} {_failure(node.failure)}"
        return f"{type(node).__name__.lower()} {operands}".rstrip()

    def place(self, node: ir.Access, mask: ir.Value | None) -> str:
        place = f"{self.use(node.buffer)}[{self.use(node.index)}]"
        return place if mask is None else f"{place} where {self.use(mask)}"

    def carried(self, params: Iterable[ir.Value], inits: Iterable[ir.Value]) -> str:
        pairs = [f"{self.define([p])} = {self.use(i)}" for p, i in zip(params, inits, strict=False)]
        return f" carrying {', '.join(pairs)}" if pairs else ""


def _type(value: ir.Value) -> str:
    if not isinstance(value, ir.Buffer):
        return str(value.type)
    extent = "" if value.extent is None else value.extent
    return f"{'const ' * value.read_only}{value.type}[{extent}]"


def _literal(const: ir.Const) -> str:
    number = const.number
    text = str(const.data.tolist() if number is None else number)
    if "nan" in text:
        text = "0x" + const.data.tobytes().hex()
    return text if str(const.type) in ("i64", "bool") else f"{text}:{const.type}"


def _marks(loop: ir.For) -> str:
    unroll = {1: "", ir.UNROLL_FULLY: " unroll"}.get(loop.unroll, f" unroll({loop.unroll})")
    lanes = {None: "", True: " in-lanes", False: " scalar"}[loop.vectorise]
    return " parallel" * loop.parallel + " unit-stride" * loop.unit_stride + lanes + unroll


def _failure(failure: ir.Failure) -> str:
    return f"else {failure.error.__name__}({failure.message!r})"


def _origin(origin: ir.Origin) -> str:
    if origin is ir.NOWHERE:
        return ""
    notes = [f"{key} {text}" for key, text in vars(origin).items() if text]
    return "  # " + ", ".join(notes) if notes else ""


_fingerprints: WeakKeyDictionary[ir.Function, str] = WeakKeyDictionary()


def fingerprint(function: ir.Function) -> str:
    """Equal for functions with equal text, their callees' included."""
    if function not in _fingerprints:
        calls = (node.function for node in function.body.walk() if isinstance(node, ir.Call))
        text = "\n".join([print_alone(function), *map(fingerprint, calls)])
        _fingerprints[function] = hashlib.sha256(text.encode()).hexdigest()
    return _fingerprints[function]

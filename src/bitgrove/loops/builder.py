"""Writes LoopIR with Python's operators and `with` blocks.

    b = Builder("total")
    values, count = b.array("values", F32), b.scalar("count", I64)
    total = b.variable(b.const(0, F32))
    with b.loop(0, count) as i:
        total.value += values[i]
    b.array("out", F32, writable=True)[0] = total.value
    function = b.finish()

A variable is only a name for its latest SSA value: loops and branches that set it carry it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from bitgrove.errors import Error, InputError
from bitgrove.loops import ir
from bitgrove.loops.handles import Array, Expr, Operand, Variable
from bitgrove.loops.ops import Op
from bitgrove.loops.types import BOOL, I64, U32, Type

_COMPARISONS = (Op.EQ, Op.NE, Op.LT, Op.LE)


@dataclass
class _Scope:
    """A region under construction."""

    repeats: bool = False
    nodes: list[ir.Node] = field(default_factory=list)
    latest: dict[Variable, ir.Value] = field(default_factory=dict)
    declared: set[Variable] = field(default_factory=set)
    carried: dict[Variable, ir.Value] = field(default_factory=dict)  # a loop's parameters


class Builder:
    def __init__(self, name: str) -> None:
        self.name = name
        self.origin = ir.NOWHERE  # given to every node written from now on
        self._params: list[ir.Value] = []
        self._scopes = [_Scope()]
        self._last_branch: tuple[ir.Node, _Scope, dict[Variable, ir.Value]] | None = None

    def finish(self) -> ir.Function:
        (scope,) = self._scopes
        return ir.Function(self.name, ir.Region(tuple(self._params), tuple(scope.nodes)))

    def add(self, node: ir.Node) -> None:
        if self.origin is not ir.NOWHERE and node.origin is ir.NOWHERE:
            node = replace(node, origin=self.origin)
        self._scopes[-1].nodes.append(node)

    @contextmanager
    def at(self, **origin: str) -> Iterator[None]:
        """Marks the nodes written inside with a `line`, `axis` or `plan`."""
        outer, self.origin = self.origin, replace(self.origin, **origin)
        yield
        self.origin = outer

    # Parameters and memory. A parameter may be declared at any depth, and is bound by name.

    def scalar(self, name: str, type: Type = I64) -> Expr:
        self._params.append(ir.Value(type, name))
        return Expr(self, self._params[-1])

    def array(
        self, name: str, type: Type, *, writable: bool = False, extent: int | None = None
    ) -> Array:
        buffer = ir.Buffer(type, name, not writable, extent)
        self._params.append(buffer)
        return Array(self, buffer)

    def scratch(self, name: str, type: Type, extent: Operand) -> Array:
        """Memory that lasts until the enclosing block ends, aligned for any vector."""
        buffer = ir.Buffer(type, name, extent=extent if isinstance(extent, int) else None)
        self.add(ir.Alloc((buffer,), (self.operand(extent, I64),)))
        return Array(self, buffer)

    def attach(self, name: str, type: Type, address: Expr, *, writable: bool = False) -> Array:
        buffer = ir.Buffer(type, name, not writable)
        self.add(ir.Attach((buffer,), (address.value,)))
        return Array(self, buffer)

    # Values

    def const(self, value: Any, type: Type = I64) -> Expr:
        return Expr(self, ir.Const(type, value))

    def operand(self, operand: Operand, type: Type) -> ir.Value:
        """A literal takes `type`, and a scalar is repeated to fill its lanes."""
        if not isinstance(operand, Expr):
            return ir.Const(type, operand)
        return operand.splat(type.lanes).value if type.is_vector else operand.value

    def compute(self, op: Op, type: Type, *operands: Expr) -> Expr:
        result = ir.Value(type)
        self.add(ir.Compute((result,), tuple(operand.value for operand in operands), op=op))
        return Expr(self, result)

    def apply(self, op: Op, *operands: Operand) -> Expr:
        """A lanewise operation on operands that literals and scalars are widened to match."""
        type = common_type(operands)
        values = [Expr(self, self.operand(operand, type)) for operand in operands]
        return self.compute(op, BOOL.times(type.lanes) if op in _COMPARISONS else type, *values)

    def select(self, condition: Expr, if_true: Operand, if_false: Operand) -> Expr:
        type = common_type((if_true, if_false))
        type = type.times(max(type.lanes, condition.type.lanes))
        arms = (Expr(self, self.operand(arm, type)) for arm in (if_true, if_false))
        return self.compute(Op.SELECT, type, condition, *arms)

    def pack(self, scalars: Sequence[Expr]) -> Expr:
        if len(scalars) == 1:
            return scalars[0]
        return self.compute(Op.PACK, scalars[0].type.times(len(scalars)), *scalars)

    def shuffle(self, first: Expr, second: Expr, lanes: Sequence[int]) -> Expr:
        result = ir.Value(first.type.times(len(lanes)))
        self.add(ir.Shuffle((result,), (first.value, second.value), lanes=tuple(lanes)))
        return Expr(self, result)

    # Effects

    def call(self, function: ir.Function, **arguments: Operand | Array) -> None:
        operands = []
        for param in function.params:
            argument = arguments[param.name]
            is_array = isinstance(argument, Array)
            operands.append(argument.buffer if is_array else self.operand(argument, param.type))  # type: ignore[union-attr,arg-type]
        self.add(ir.Call((), tuple(operands), function=function))

    def check(self, condition: Expr, message: str, error: type[Error] = InputError) -> None:
        self.add(ir.Check((), (condition.value,), failure=ir.Failure(error, message)))

    def assume(self, value: Expr, low: int, high: int, message: str) -> Expr:
        result, failure = value.value.fresh(), ir.Failure(InputError, message)
        self.add(ir.Assume((result,), (value.value,), low=low, high=high, failure=failure))
        return Expr(self, result)

    def pause(self) -> None:
        self.add(ir.Barrier((), ()))

    def ballot(self, condition: Expr) -> Expr:
        result = ir.Value(U32)
        self.add(ir.Ballot((result,), (condition.value,)))
        return Expr(self, result)

    # Variables

    def variable(self, initial: Expr, name: str = "") -> Variable:
        variable = Variable(self, initial.type, name)
        self._scopes[-1].declared.add(variable)
        self._scopes[-1].latest[variable] = initial.value
        return variable

    def read(self, variable: Variable, depth: int = -1) -> ir.Value:
        scope = self._scopes[depth]
        if variable not in scope.latest:
            if not scope.repeats:
                return self.read(variable, depth - 1)
            scope.latest[variable] = ir.Value(variable.type, variable.name)
            scope.carried[variable] = scope.latest[variable]
        return scope.latest[variable]

    def write(self, variable: Variable, value: ir.Value) -> None:
        if self._scopes[-1].repeats:
            self.read(variable)  # the loop carries it, since it may run no iteration
        self._scopes[-1].latest[variable] = value

    # Control flow

    @contextmanager
    def loop(
        self,
        start: Operand,
        stop: Operand,
        step: Operand = 1,
        *,
        name: str = "i",
        parallel: bool = False,
        unroll: int = 1,
        vectorise: bool | None = None,
    ) -> Iterator[Expr]:
        type = common_type((start, stop, step))
        bounds = tuple(self.operand(bound, type) for bound in (start, stop, step))
        counter = ir.Value(type, name)
        with self._scope(repeats=True) as scope:
            yield Expr(self, counter)
        inits, body, results = self._close_loop(scope)
        body = ir.Region((counter, *body.params), body.nodes, body.yields)
        loop = ir.For(
            results, bounds + inits, (body,), parallel=parallel, unroll=unroll, vectorise=vectorise
        )
        self.add(loop)

    @contextmanager
    def repeat_while(self, condition: Variable) -> Iterator[None]:
        """Repeats while a boolean variable, which the body sets, holds."""
        enter = self.read(condition)
        with self._scope(repeats=True) as scope:
            yield
            again = self.read(condition)
        inits, body, results = self._close_loop(scope)
        body = ir.Region(body.params, body.nodes, (again, *body.yields))
        self.add(ir.While(results, (enter, *inits), (body,)))

    @contextmanager
    def when(self, condition: Expr) -> Iterator[None]:
        with self._scope() as taken:
            yield
        self._close_branch(condition.value, taken, _Scope())

    @contextmanager
    def otherwise(self) -> Iterator[None]:
        """The other arm of the `when` block that has just ended."""
        outer = self._scopes[-1]
        assert self._last_branch and outer.nodes[-1] is self._last_branch[0], "no `when` before"
        branch, taken, outer.latest = self._last_branch
        outer.nodes.pop()
        with self._scope() as other:
            yield
        self._close_branch(branch.operands[0], taken, other)

    @contextmanager
    def _scope(self, repeats: bool = False) -> Iterator[_Scope]:
        self._scopes.append(_Scope(repeats))
        yield self._scopes[-1]
        self._scopes.pop()

    def _close_loop(
        self, scope: _Scope
    ) -> tuple[tuple[ir.Value, ...], ir.Region, tuple[ir.Value, ...]]:
        inits = tuple(self.read(variable) for variable in scope.carried)
        yields = tuple(scope.latest[variable] for variable in scope.carried)
        body = ir.Region(tuple(scope.carried.values()), tuple(scope.nodes), yields)
        return inits, body, self._redefine(list(scope.carried))

    def _close_branch(self, condition: ir.Value, *arms: _Scope) -> None:
        changed = list({v: None for arm in arms for v in arm.latest if v not in arm.declared})
        before = {variable: self.read(variable) for variable in changed}
        regions = tuple(
            ir.Region((), tuple(arm.nodes), tuple((before | arm.latest)[v] for v in changed))
            for arm in arms
        )
        latest = dict(self._scopes[-1].latest)
        self.add(ir.If(self._redefine(changed), (condition,), regions))
        self._last_branch = self._scopes[-1].nodes[-1], arms[0], latest

    def _redefine(self, variables: Sequence[Variable]) -> tuple[ir.Value, ...]:
        results = tuple(ir.Value(variable.type, variable.name) for variable in variables)
        for variable, result in zip(variables, results, strict=True):
            self.write(variable, result)
        return results


def common_type(operands: Sequence[Operand]) -> Type:
    """The widest type among the operands that are not literals; an index if all are."""
    types = [operand.type for operand in operands if isinstance(operand, Expr)]
    return max(types, key=lambda type: type.lanes, default=I64)

"""Estimates a traced program's working memory: the most bytes that are live at one time."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

from jax.extend.core import Var

from vwjax.rl.plan.jaxprs import bodies_of, bytes_of, without_dead_code

# XLA never stores these: they are another view of their operand, or are cheap to make again.
_FREE = {"reshape", "squeeze", "stop_gradient", "broadcast_in_dim", "iota", "copy"}
# It computes these inside the operation that reads them, so they are stored only if several do.
_FUSED = {
    *("add", "add_any", "sub", "mul", "div", "neg", "max", "exp", "logistic", "tanh", "square"),
    *("integer_pow", "eq", "le", "and", "select_n", "convert_element_type", "slice", "pad"),
}
_INLINED = ("jit", "custom_jvp_call", "custom_vjp_call", "closed_call", "shard_map")


@dataclass(eq=False)
class _Value:
    size: int  # bytes


@dataclass
class _Operation:
    name: str
    reads: set[_Value]
    writes: list[_Value]
    bodies: list["_Program"]  # of a loop, or of a layer that is recomputed


_Program = tuple[list[_Operation], set[_Value]]  # and its results


def peak_bytes(jaxpr: Any) -> int:
    """Returns the most bytes that are live at once on one device. It counts results, and not
    arguments."""
    return _peak(_program(without_dead_code(jaxpr)))


def _program(jaxpr: Any) -> _Program:
    operations: list[_Operation] = []

    def inline(jaxpr: Any, arguments: list[_Value]) -> list[_Value]:
        values = dict(zip(jaxpr.invars, arguments, strict=True))

        def read(atoms: list[Any]) -> list[_Value]:
            return [values.get(a, _Value(0)) if isinstance(a, Var) else _Value(0) for a in atoms]

        for equation in jaxpr.eqns:
            name, inputs = equation.primitive.name, read(equation.invars)
            bodies = bodies_of(equation)
            if name in _INLINED:
                made = inline(bodies[0], inputs)
            else:
                made = [_Value(bytes_of(each)) for each in equation.outvars]
                operations.append(_Operation(name, set(inputs), made, list(map(_program, bodies))))
            values |= zip(equation.outvars, made, strict=True)
        return read(jaxpr.outvars)

    return operations, set(inline(jaxpr, [_Value(0) for _ in jaxpr.invars]))


def _peak(program: _Program) -> int:
    operations, results = program
    readers = defaultdict[_Value, list[str]](list)
    for operation in reversed(operations):
        through = readers[operation.writes[0]] if operation.name in _FREE else [operation.name]
        for value in operation.reads:
            readers[value] += through
    unread = Counter(value for each in operations for value in each.reads) + Counter(results)
    stored: set[_Value] = set()
    deferred: dict[_Value, set[_Value]] = {}  # a fused value keeps its operands alive in its place

    def release(values: set[_Value]) -> None:
        for value in values:
            unread[value] -= 1
            if not unread[value]:
                stored.discard(value)
                release(deferred.pop(value, set()))

    peak = 0
    for operation in operations:
        name, made = operation.name, operation.writes
        is_unstored = name in _FREE or (name in _FUSED and _is_fused_into(readers[made[0]]))
        if is_unstored and made[0] not in results:
            deferred[made[0]] = operation.reads
            continue
        inner = max(map(_peak, operation.bodies), default=0)
        outputs = sum(value.size for value in made) if name in ("scan", "while") or not inner else 0
        before = sum(value.size for value in stored)
        release(operation.reads)
        if name in _FUSED:  # it is written over an operand that nothing else will read
            outputs = max(outputs - before + sum(value.size for value in stored), 0)
        peak = max(peak, before + outputs + inner)
        stored.update(value for value in made if unread[value])
    return peak


def _is_fused_into(readers: list[str]) -> bool:
    return len(readers) == 1 and (readers[0] in _FUSED or readers[0].startswith("reduce_"))

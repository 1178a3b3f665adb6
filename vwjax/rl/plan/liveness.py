"""Estimates a traced program's working memory: the most bytes that are live at one time."""

from collections import Counter
from typing import Any

from jax.extend.core import Var

# XLA computes these inside the operation that reads them, so they are stored only if several do.
_FUSED = {
    *("add", "add_any", "sub", "mul", "div", "neg", "max", "exp", "logistic", "tanh", "square"),
    *("integer_pow", "eq", "le", "and", "select_n", "convert_element_type", "iota", "slice", "pad"),
    *("broadcast_in_dim", "reshape", "squeeze", "stop_gradient"),
}
_LOOPS = ("scan", "while")


def peak_bytes(jaxpr: Any) -> int:
    """Returns the most bytes that are live at once on one device. It counts results, and not
    arguments."""
    equations = _needed(jaxpr)
    readers: dict[Var, list[str]] = {}
    for equation in equations:
        for var in _variables(equation.invars):
            readers.setdefault(var, []).append(equation.primitive.name)
    results = _variables(jaxpr.outvars)
    unread = Counter({var: len(names) for var, names in readers.items()}) + Counter(results)
    stored: dict[Var, int] = {}
    deferred: dict[Var, set[Var]] = {}  # a fused value keeps its operands alive in its place

    def release(operands: set[Var]) -> None:
        for var in operands:
            unread[var] -= 1
            if not unread[var]:
                stored.pop(var, None)
                release(deferred.pop(var, set()))

    peak = 0
    for equation in equations:
        name, made = equation.primitive.name, [var for var in equation.outvars if unread[var]]
        if name in _FUSED and made[0] not in results and _is_fused_into(readers[made[0]]):
            deferred[made[0]] = _variables(equation.invars)
            continue
        sizes = {var: var.aval.size * var.aval.dtype.itemsize for var in made}
        bodies = [getattr(value, "jaxpr", value) for value in equation.params.values()]
        inner = [peak_bytes(body) for body in bodies if hasattr(body, "eqns")]
        outputs = sum(sizes.values()) if name in _LOOPS or not inner else 0
        peak = max(peak, sum(stored.values()) + outputs + max(inner, default=0))
        stored |= sizes
        release(_variables(equation.invars))
    return peak


def _is_fused_into(readers: list[str]) -> bool:
    return len(readers) == 1 and (readers[0] in _FUSED or readers[0].startswith("reduce_"))


def _needed(jaxpr: Any) -> list[Any]:
    wanted, kept = _variables(jaxpr.outvars), []
    for equation in reversed(jaxpr.eqns):
        if wanted.intersection(equation.outvars):
            wanted |= _variables(equation.invars)
            kept.append(equation)
    return kept[::-1]


def _variables(atoms: list[Any]) -> set[Any]:
    return {atom for atom in atoms if isinstance(atom, Var)}

"""Reads the parts of a traced program."""

from typing import Any

from jax.interpreters.partial_eval import dce_jaxpr


def without_dead_code(jaxpr: Any) -> Any:
    return dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars))[0]


def bodies_of(equation: Any) -> list[Any]:
    """Returns the programs that an equation calls, such as a loop's body."""
    values = (getattr(each, "jaxpr", each) for each in equation.params.values())
    return [each for each in values if hasattr(each, "eqns")]


def bytes_of(variable: Any) -> int:
    return variable.aval.size * variable.aval.dtype.itemsize

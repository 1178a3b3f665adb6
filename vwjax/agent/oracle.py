"""The policy that reads a generated case's solution."""

from collections.abc import Sequence
from typing import Any

from vwjax.agent.calls import format_call
from vwjax.agent.episode import Episode, Reply
from vwjax.data.case import Case, Step

_NUMBERS = {"add": ("x", "y"), "delete": (), "rotate": ("degrees",), "translate": ("dx", "dy")}


class OraclePolicy:
    """Makes every edit in its first turn, and then stops."""

    def respond(self, episodes: Sequence[Episode]) -> list[Reply]:
        return [Reply("Done." if each.replies else solution_text(each.case)) for each in episodes]


def solution_text(case: Case) -> str:
    if not case.solution:
        raise ValueError(f"case {case.id} has no known solution")
    # A name just before its id, as in the map, lets a small model look the id up by copying.
    thought = ";".join(
        f" {step.kind} {step.name}" + ("" if step.kind == "add" else f" {step.instance_id}")
        for step in case.solution
    )
    return f"<think>{thought}</think>" + "".join(map(_call, case.solution))


def _call(step: Step) -> str:
    subject: dict[str, Any] = {"asset": step.name} if step.kind == "add" else {"id": step.instance_id}
    numbers = dict(zip(_NUMBERS[step.kind], step.vector, strict=True))
    return format_call(f"asset_{step.kind}", subject | numbers)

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
    thought = ";".join(map(_thought, case.solution))
    return f"<think>{thought}</think>" + "".join(map(_call, case.solution))


def _thought(step: Step) -> str:
    """Restates the request in its own words, with the name just before its id, as in the map.

    A small model can learn each of these words by copying, and then the call from them.
    """
    words = (step.kind, step.name, step.instance_id, step.manner)
    return "".join(f" {word}" for word in words if word is not None)


def _call(step: Step) -> str:
    subject: dict[str, Any] = (
        {"asset": step.name} if step.kind == "add" else {"id": step.instance_id}
    )
    numbers = dict(zip(_NUMBERS[step.kind], step.vector, strict=True))
    return format_call(f"asset_{step.kind}", subject | numbers)

"""The buckets that a curriculum chooses among: the cases of one type, level and size of world."""

from collections.abc import Callable
from dataclasses import dataclass

from vwjax.data.case import Case
from vwjax.data.maps import MAX_ELEMENTS

SIZES = ((0, 12), (13, 20), (21, 32), (33, 64), (65, 128), (129, MAX_ELEMENTS))


@dataclass(frozen=True)
class Bucket:
    """The cases of one type, level and size, with the policy's recent results on them.

    Attributes:
        type: The type of query, or the name of a generated task.
        level: The level of a hard type. Other types have none.
        objects: The fewest and the most objects in its worlds. Hard types and generated tasks have
            none.
        attempts: The number of its cases in this stage's last 50 steps.
        successes: The sum of their successes. In SFT that is 1 if every token was predicted, and in
            GRPO it is the group's mean reward before shaping.
    """

    type: str
    level: int | None = None
    objects: tuple[int, int] | None = None
    attempts: int = 0
    successes: float = 0.0

    @property
    def name(self) -> str:
        """Its key in a step's metrics, such as `precise_edit 13-20` or `pointing level 2`."""
        level = f" level {self.level}" if self.level else ""
        return self.type + level + (" {}-{}".format(*self.objects) if self.objects else "")


# For each bucket, what makes its case of an index and a seed.
Buckets = dict[Bucket, Callable[[int, int], Case]]


def size_of(objects: int) -> tuple[int, int]:
    return next((each for each in SIZES if objects <= each[1]), SIZES[-1])

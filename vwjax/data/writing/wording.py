"""Fills in the templates of `wording.toml`."""

import functools
import random
import tomllib
from dataclasses import dataclass
from importlib import resources

from vwjax.data.queries import TRAINING_SPLITS
from vwjax.utils.files import JsonObject


@functools.cache
def templates() -> JsonObject:
    return tomllib.loads((resources.files(__package__) / "wording.toml").read_text("utf-8"))


@dataclass(frozen=True)
class Wording:
    """The wording of one split. No template of a training split is used in any other."""

    split: str
    draw: random.Random

    def __call__(self, kind: str, table: JsonObject | None = None, /, **fields: object) -> str:
        own = (table or templates())[kind][
            "taught" if self.split in TRAINING_SPLITS else "held_out"
        ]
        return str(self.draw.choice(own).format(**fields))

"""What a tool that does not edit tells the agent: text, and perhaps a picture."""

from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageOps

from vwjax.agent.tools import WorldTool
from vwjax.data.case import Case
from vwjax.sim.world import World

_PICTURE_FOLLOWS = "its picture follows the views"


@dataclass(frozen=True, eq=False)
class ToolAnswer:
    text: str
    picture: np.ndarray | None = None  # [H, W, 3] uint8, at the size of the policy's images


def answer_of(call: WorldTool, case: Case, world: World, size: tuple[int, int]) -> ToolAnswer:
    given = call.answer(case, world)
    if isinstance(given, str):
        return ToolAnswer(given)
    text, picture = given if isinstance(given, tuple) else (_PICTURE_FOLLOWS, given)
    picture = np.asarray(picture)
    if not isinstance(text, str) or picture.dtype != np.uint8 or picture.shape[2:] != (3,):
        raise TypeError("answer must return text, a uint8 picture [H, W, 3], or both")
    return ToolAnswer(text, np.asarray(ImageOps.pad(Image.fromarray(picture), size)))

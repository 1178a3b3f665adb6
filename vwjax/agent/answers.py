"""What a tool that does not edit tells the agent: text, and perhaps a picture."""

from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageOps

from vwjax.agent.tools import WorldTool
from vwjax.data.case import Case
from vwjax.sim.world import World

MOST_PICTURES = 2  # in one answer
_PICTURE_FOLLOWS = "its picture follows the views"


@dataclass(frozen=True, eq=False)
class ToolAnswer:
    text: str
    pictures: tuple[np.ndarray, ...] = ()  # [H, W, 3] uint8, at the size of the policy's images


def answer_of(call: WorldTool, case: Case, world: World, size: tuple[int, int]) -> ToolAnswer:
    given = call.answer(case, world)
    if isinstance(given, str):
        return ToolAnswer(given)
    text, picture = given if isinstance(given, tuple) else (_PICTURE_FOLLOWS, given)
    pictures = np.asarray(picture)
    pictures = pictures[None] if pictures.ndim == 3 else pictures
    is_drawn = pictures.dtype == np.uint8 and pictures.shape[3:] == (3,)
    if not (isinstance(text, str) and is_drawn and len(pictures) <= MOST_PICTURES):
        raise TypeError("answer must return text, a uint8 picture [H, W, 3], or both")
    return ToolAnswer(text, tuple(fitted(each, size) for each in pictures))


def fitted(picture: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return np.asarray(ImageOps.pad(Image.fromarray(picture), size))

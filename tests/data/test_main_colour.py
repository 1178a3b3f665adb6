import numpy as np
import pytest
import trimesh
from PIL import ImageColor

from vwjax.data.cards import COLOURS, plain_card
from vwjax.data.main_colour import colour_names, main_colour
from vwjax.render.meshes import Mesh, Surface, fit_to_unit_box

BOX = fit_to_unit_box(trimesh.creation.box().triangles)


def names_of(*codes):
    return colour_names(np.array([ImageColor.getrgb(code) for code in codes]))


def painted(*boxes):
    """From pairs of triangles and a colour."""
    colours = [[ImageColor.getrgb(code)] * len(triangles) for triangles, code in boxes]
    return Mesh((Surface.plain(np.concatenate([b[0] for b in boxes]), np.concatenate(colours)),))


def test_plain_colours_have_their_names_and_disputed_ones_have_none():
    assert names_of(*COLOURS.values()) == list(COLOURS)
    web = {"sienna": "brown", "navy": "blue", "darkgreen": "green", "gold": "yellow"}
    assert names_of(*web, "#b27052") == [*web.values(), "brown"]
    assert set(names_of("beige", "wheat", "tan", "olive", "teal", "salmon", "#e8d8c0")) == {""}


def test_what_is_hidden_or_underneath_does_not_count():
    inside = [(BOX * 0.8 + (0, 0, 0.1), "gray")] * 3
    assert main_colour(painted((BOX, "sienna"), *inside), (1, 1, 1)) == "brown"
    underside = BOX[..., 2].max(1) == 0
    slab = painted((BOX[underside], "gray"), (BOX[~underside], "green"))
    assert main_colour(slab, (4, 4, 0.2)) == "green"


@pytest.mark.parametrize("other", ["blue", "wheat"])
def test_a_model_of_two_halves_has_no_colour(other):
    half = BOX * (0.5, 1, 1)
    mesh = painted((half - (0.25, 0, 0), "red"), (half + np.array([0.25, 0, 0]), other))
    assert main_colour(mesh, (1, 1, 1)) is None


def test_a_card_does_not_contradict_the_colour_in_a_name():
    found = [plain_card(name, (1, 1, 1), "grey").colour for name in ("tower_blue", "tower_grey")]
    assert found == [None, "grey"]

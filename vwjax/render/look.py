"""What a picture shows, and what a rasteriser returns."""

from dataclasses import dataclass

import jax
from flax import struct

GROUND_ID, SKY_ID = 0, -1


@dataclass(frozen=True, kw_only=True)
class Look:
    """The lighting and overlays of a picture."""

    textures: bool = True
    """Draw textures. Without them, a textured face has its mean colour."""
    vertex_colours: bool = True
    """Draw vertex colours. Without them, an untextured face is grey."""
    sun: bool = True
    """Light the world with the sun."""
    sky_light: bool = True
    """Light the world with ambient light from the sky."""
    ground: bool = True
    """Draw the ground."""
    shadows: bool = True
    """Draw the sun's shadows on the ground and on flat terrain."""
    levels_of_detail: bool = True
    """Use fewer triangles for objects that are small on screen."""
    antialias: bool = False
    """Take four samples in each pixel."""
    axes: bool = False
    """Show the directions of x, y and z in a corner."""
    grid: bool = False
    """Draw a line every metre on the ground."""
    ids: bool = False
    """Write each visible object's instance id above it."""

    @property
    def has_overlays(self) -> bool:
        """Whether any axes, grid or ids are drawn over the picture."""
        return self.axes or self.grid or self.ids


class Layers(struct.PyTreeNode):
    """The colour, depth and instance id of every pixel, as `render_layers` returns them."""

    colour: jax.Array  # [..., H, W, 3] uint8
    depth: jax.Array  # [..., H, W] float32 metres along the camera's axis; infinite on the sky
    instance: jax.Array  # [..., H, W] int32 instance id; 0 on the ground and -1 on the sky

"""What a picture shows, and what a rasteriser returns."""

from dataclasses import dataclass

import jax
from flax import struct

GROUND_ID, SKY_ID = 0, -1


@dataclass(frozen=True, kw_only=True)
class Look:
    textures: bool = True
    """Off, a textured face has its mean colour."""
    vertex_colours: bool = True
    """Off, an untextured face is grey."""
    sun: bool = True
    sky_light: bool = True
    ground: bool = True
    shadows: bool = True
    """The sun's shadows on the ground."""
    levels_of_detail: bool = True
    """Fewer triangles for an object that is small on screen."""
    antialias: bool = False
    """Four samples a pixel."""
    axes: bool = False
    """The directions of x, y and z, in a corner."""
    grid: bool = False
    """A line every metre on the ground."""
    ids: bool = False
    """Each visible object's instance id, above it."""

    @property
    def has_overlays(self) -> bool:
        return self.axes or self.grid or self.ids


class Layers(struct.PyTreeNode):
    colour: jax.Array  # [..., H, W, 3] uint8
    depth: jax.Array  # [..., H, W] float32 metres along the camera's axis; infinite on the sky
    instance: jax.Array  # [..., H, W] int32 instance id; 0 on the ground and -1 on the sky

"""Five views of triangle meshes, batched, from interchangeable rasterisers."""

from vwjax.render.cameras import VIEWS, Cameras, fit_cameras
from vwjax.render.draw import render, render_layers
from vwjax.render.film import Film
from vwjax.render.look import Layers, Look
from vwjax.render.meshes import MeshTable

__all__ = [
    "VIEWS",
    "Cameras",
    "Film",
    "Layers",
    "Look",
    "MeshTable",
    "fit_cameras",
    "render",
    "render_layers",
]

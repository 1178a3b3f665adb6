"""Five views of triangle meshes, batched, from interchangeable rasterisers."""

from vwjax.render.cameras import VIEWS, Cameras, fit_cameras
from vwjax.render.draw import render

__all__ = ["VIEWS", "Cameras", "fit_cameras", "render"]

"""`nvdiffrast.torch` in range mode, on the CPU, as its documentation describes it.

Positions are in OpenGL clip space. Row 0 is at y = -1, both sides of a face are drawn, the
smaller float32 z / w wins, and a pixel is (u, v, z / w, triangle id + 1), or zeros if empty.
"""

import numpy as np
import torch


class RasterizeCudaContext:
    def __init__(self, device=None):
        self.device = device


def rasterize(glctx, pos, tri, resolution, ranges=None, grad_db=True):
    assert glctx.device == pos.device == tri.device
    assert (pos.dtype, pos.shape[1:], tri.dtype, tri.shape[1:]) == (
        torch.float32,
        (4,),
        torch.int32,
        (3,),
    )
    assert (ranges.dtype, ranges.shape[1:], ranges.device.type) == (torch.int32, (2,), "cpu")
    assert all(tensor.is_contiguous() for tensor in (pos, tri, ranges))
    assert ranges.min() >= 0
    assert ranges.sum(1).max() <= len(tri) <= 2**24

    height, width = resolution
    rows, columns = np.indices(resolution).reshape(2, -1)
    centres = np.stack([(2 * columns + 1) / width - 1, (2 * rows + 1) / height - 1, 1 + 0 * rows])
    corners = pos.numpy().astype(float)[tri.numpy()]
    images = [_image(corners, first, count, centres) for first, count in ranges.tolist()]
    raster = torch.from_numpy(np.array(images, np.float32).reshape(-1, height, width, 4))
    return raster, torch.zeros(*raster.shape[:3], 4 * grad_db)


def _image(corners, first, count, centres):
    ids = np.arange(first, first + count)
    ids = ids[np.abs(np.linalg.det(corners[ids][..., [0, 1, 3]])) > 1e-12]
    if not len(ids):
        return np.zeros((centres.shape[1], 4))
    weights = np.linalg.inv(corners[ids][..., [0, 1, 3]].swapaxes(1, 2)) @ centres  # [T, 3, pixels]
    depth = (corners[ids][:, None, :, 2] @ weights)[:, 0].astype(np.float32)
    depth[(weights < 0).any(1) | (np.abs(depth) > 1)] = np.inf
    winner, pixel = depth.argmin(0), np.arange(centres.shape[1])
    chosen, nearest = weights[winner, :, pixel], depth[winner, pixel]
    image = np.column_stack(
        [chosen[:, :2] / chosen.sum(1, keepdims=True), nearest, ids[winner] + 1]
    )
    return np.where(np.isfinite(nearest)[:, None], image, 0)

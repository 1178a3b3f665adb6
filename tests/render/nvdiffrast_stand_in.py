"""`nvdiffrast.torch` in range mode, on the CPU, as its documentation and source describe it.

Positions are in OpenGL clip space. Row 0 is at y = -1, both sides of a face are drawn, the
smaller float32 z / w wins, and a pixel is (u, v, z / w, triangle id + 1), or zeros if empty.
Corners are snapped to 1/16 pixel.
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
    assert ranges.sum(1).max() <= len(tri)
    assert ranges[:, 1].max() <= 2**24

    height, width = resolution
    corners = pos.numpy().astype(float)[tri.numpy()]
    steps = 8 * np.array([width, height]) / corners[..., 3:]
    is_unclipped = (corners[..., 2] >= -corners[..., 3]).all(1)
    corners[is_unclipped, :, :2] = (np.round(corners[..., :2] * steps) / steps)[is_unclipped]
    images = [_image(corners, first, count, width, height) for first, count in ranges.tolist()]
    raster = torch.from_numpy(np.array(images))
    return raster, torch.zeros(*raster.shape[:3], 4 * grad_db)


def _image(corners, first, count, width, height):
    ids, size = np.arange(first, first + count), np.array([width, height])
    matrices = corners[ids][..., [0, 1, 3]]
    has_area = np.abs(np.linalg.det(matrices)) > 1e-14 * np.abs(matrices).max((1, 2)) ** 3
    rows, columns = np.indices((height, width))
    centres = np.stack(
        [(2 * columns + 1) / width - 1, (2 * rows + 1) / height - 1, 1 + 0 * rows], -1
    )
    image, nearest = np.zeros((height, width, 4), np.float32), np.full((height, width), np.inf)
    for number, inverse in zip(ids[has_area], np.linalg.inv(matrices[has_area]), strict=True):
        own, box = corners[number], np.s_[:, :]
        if (own[:, 3] > 0).all():
            pixels = ((own[:, :2] / own[:, 3:] + 1) / 2 * size).clip(0, size).astype(int)
            (left, top), (right, bottom) = pixels.min(0), pixels.max(0) + 1
            box = np.s_[top:bottom, left:right]
        weights = centres[box] @ inverse
        depth = (weights @ own[:, 2]).astype(np.float32)
        wins = (weights >= 0).all(-1) & (np.abs(depth) <= 1) & (depth < nearest[box])
        won = weights[wins]
        nearest[box][wins] = depth[wins]
        image[box][wins] = np.c_[
            won[:, :2] / won.sum(1)[:, None], depth[wins], 0 * won[:, 0] + number + 1
        ]
    return image

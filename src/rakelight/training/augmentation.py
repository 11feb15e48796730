"""Random turns, shifts and crops of a batch of square photos."""

import math

import torch
from torch import Tensor
from torch.nn import functional


def augment(photos: Tensor, rotation: float, shift: float, crop: float) -> Tensor:
    """Turn each photo by up to `rotation` degrees, and shift and crop it by up to those shares."""
    if not (rotation or shift or crop):
        return photos
    turn, across, down, zoom = torch.rand(4, len(photos), device=photos.device) * 2 - 1
    turn, zoom = turn * math.radians(rotation), 1 - crop * zoom.abs()
    cos, sin = zoom * turn.cos(), zoom * turn.sin()
    warps = torch.stack([cos, -sin, 2 * shift * across, sin, cos, 2 * shift * down], 1).view(-1, 2, 3)
    grid = functional.affine_grid(warps, list(photos.shape), align_corners=False)
    return functional.grid_sample(photos, grid, padding_mode="reflection", align_corners=False)

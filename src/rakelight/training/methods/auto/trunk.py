"""The frozen, pretrained front of every `auto` network."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from rakelight.core.errors import ConfigError
from rakelight.training.backbones import pretrained

STRIDES = (4, 8, 16)
_MID_GREY = 0.45
_RELIEF = 3


class Trunk(nn.Module):
    """A backbone cut at stride 16. Deeper layers know about objects; surfaces are told apart before them."""

    def __init__(self, name: str, weights: str | None, lean: bool = False) -> None:
        """`lean` leaves out the last block, which has half of a MobileNet's weights."""
        super().__init__()
        # TensorFlow's padding depends on the photo's size, which an export cannot follow.
        whole = pretrained(name, weights, **({"pad_type": ""} if "tf_" in name else {}))
        self.register_buffer("mean", torch.tensor(whole.pretrained_cfg["mean"]).view(1, 3, 1, 1))
        self.register_buffer("deviation", torch.tensor(whole.pretrained_cfg["std"]).view(1, 3, 1, 1))
        self.blocks = self.stages = None
        if hasattr(whole, "conv_stem") and hasattr(whole, "bn1") and hasattr(whole, "blocks"):
            # The MobileNet and EfficientNet families: every block's output is of use, not only each stage's.
            self.blocks = nn.ModuleList()
            grid = torch.zeros(1, 3, 64, 64)
            for block in (
                nn.Sequential(whole.conv_stem, whole.bn1),
                *(b for stage in whole.blocks for b in stage),
            ):
                grid = block.eval()(grid)
                if 64 // grid.shape[3] > STRIDES[-1]:
                    break
                self.blocks.append(block)
            if lean:
                del self.blocks[-1]
        else:
            self.stages = _stages(name, weights)
        self.eval().requires_grad_(False)
        self.strides = [64 // grid.shape[3] for grid in self._grids(torch.zeros(1, 3, 64, 64))]

    def _grids(self, image: Tensor) -> list[Tensor]:
        grid = (image - self.mean) / self.deviation
        if self.stages is not None:
            return self.stages(grid)
        return [grid := block(grid) for block in self.blocks or ()]

    def forward(self, image: Tensor) -> list[list[Tensor]]:
        """The grids at each of STRIDES."""
        grids = list(zip(self.strides, self._grids(image), strict=True))
        return [[grid for stride, grid in grids if stride == wanted] for wanted in STRIDES]


def _stages(name: str, weights: str | None) -> nn.Module:
    unfit = ConfigError(
        f"--backbone: auto needs a convolutional network with strides 4, 8 and 16, unlike {name}."
    )
    try:
        strides = pretrained(name, "none", features_only=True).feature_info.reduction()
    except RuntimeError:
        raise unfit from None
    if not set(STRIDES) <= set(strides):
        raise unfit
    return pretrained(name, weights, features_only=True, out_indices=[strides.index(s) for s in STRIDES])


def pooled(stage: Tensor) -> Tensor:
    """Each channel's mean, deviation, maximum and minimum."""
    cells = stage.flatten(2)
    mean = cells.mean(2, keepdim=True)
    centred = cells - mean
    deviation = ((centred * centred).mean(2) + 1e-6).sqrt()
    return torch.cat([mean[..., 0], deviation, cells.amax(2), cells.amin(2)], 1)


class SurfaceNetwork(nn.Module):
    """Describes a photo as a whole. With `relief` it looks again at raised contrast, for faint texture."""

    def __init__(self, trunk: Trunk, relief: bool) -> None:
        super().__init__()
        self.trunk, self.relief = trunk, relief

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        seen = self.trunk(image)
        if self.relief:
            raised = _MID_GREY * (1 + _RELIEF * (image / (image.mean() + 0.01) - 1))
            seen = [plain + again for plain, again in zip(seen, self.trunk(raised), strict=True)]
        stages = {f"stage{i}": torch.cat(grids, 1) for i, grids in enumerate(seen)}
        return {"features": torch.cat([pooled(stage) for stage in stages.values()], 1)} | stages


class CellNetwork(nn.Module):
    """Describes each 8 × 8 cell of a photo by its fine detail, its own texture and its surroundings."""

    def __init__(self, trunk: Trunk) -> None:
        super().__init__()
        self.trunk = trunk

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        fine, middle, coarse = self.trunk(image)
        near = torch.cat(
            [functional.avg_pool2d(fine[-1], 2), functional.max_pool2d(fine[-1], 2), middle[-1]], 1
        )
        wide = torch.cat([coarse[len(coarse) // 2], coarse[-1]] if len(coarse) > 1 else coarse, 1)
        features = [pooled(near), pooled(wide)]
        near, wide = (_with_contrast(*pair) for pair in zip((near, wide), features, strict=True))
        cells = torch.cat([near, functional.interpolate(wide, scale_factor=2.0, mode="bilinear")], 1)
        return {"features": torch.cat(features, 1), "cells": cells}


def _with_contrast(grid: Tensor, features: Tensor) -> Tensor:
    """One more channel: how far each cell stands out from the rest of its own photo."""
    mean, deviation = features[..., None, None].chunk(4, 1)[:2]
    standard = (grid - mean) / deviation
    return torch.cat([grid, ((standard * standard).mean(1, keepdim=True) + 0.1).log()], 1)

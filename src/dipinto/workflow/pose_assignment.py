"""Poses by example: a linear classifier on the mean patch feature inside a box.

The mean ignores the layout of the patches, so a pose is recognized in either facing direction.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from dipinto.core.arrays import Floats
from dipinto.core.config import ProjectConfig
from dipinto.core.detections import CORNERS
from dipinto.core.images import LazyImage
from dipinto.core.provenance import PoseModel
from dipinto.store.cache import Cache
from dipinto.utils.errors import InputError


@dataclass(frozen=True)
class PatchGrid:
    """One vector per patch of an image: its features, or its score for each pose."""

    values: Floats  # (rows, columns, channels)
    box_scale: Floats  # see `LazyImage`

    def pool_box(self, xyxy: Floats) -> Floats:
        """Return the mean vector (channels,) of the patches inside `xyxy`, in pixels."""
        size = np.array(self.values.shape[1::-1])
        corners = np.rint((xyxy / self.box_scale).reshape(2, 2) * size).astype(int)
        x0, y0 = start = np.clip(corners[0], 0, size - 1)
        x1, y1 = np.maximum(corners[1], start + 1)
        return np.asarray(self.values[y0:y1, x0:x1].mean((0, 1)))


def load_grid(image: LazyImage, patch_count: int, cache: Cache, config: ProjectConfig) -> PatchGrid:
    """Return the patch features of `image`."""
    from dipinto.features.patches import extract_patches  # it loads the backbone's runtime

    return PatchGrid(extract_patches(image, cache, config, patch_count).features, image.box_scale)


def score_poses(
    image: LazyImage, model: PoseModel, cache: Cache, config: ProjectConfig
) -> PatchGrid:
    """Return each patch's score for each pose. Pooling commutes with the linear classifier."""
    grid, weights = load_grid(image, model.patch_count, cache, config), np.array(model.weights).T
    if len(weights) != grid.values.shape[2] + 1:
        raise InputError("the stored pose weights do not fit the backbone: run `dipinto learn`")
    return PatchGrid(grid.values @ weights[:-1] + weights[-1], grid.box_scale)


def assign_poses(
    table: pl.DataFrame, rows: pl.Expr, model: PoseModel, grids: Mapping[str, PatchGrid]
) -> pl.DataFrame:
    """Set the pose of the selected `rows`. `grids` holds `score_poses` by image name."""
    selected = table.with_row_index().filter(rows).select("index", "image", *CORNERS)
    poses = table["pose"].to_list()
    for index, image_name, *xyxy in selected.iter_rows():
        poses[index] = model.poses[grids[image_name].pool_box(np.array(xyxy)).argmax()]
    return table.with_columns(pose=pl.Series(poses, dtype=pl.String))

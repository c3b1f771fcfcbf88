"""One image's patch features, with the class-agnostic maps that every class shares."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dipinto.core.arrays import Floats
from dipinto.features.patches import PatchFeatures


@dataclass(frozen=True)
class FeatureMap:
    """The coefficients here define the box head's input."""

    patches: Floats  # (rows * columns, channels), row by row
    mean: Floats  # (channels,), of `patches`
    # (4, rows, columns): edge strength along x and y, attention, and 1 inside the image.
    generic_maps: Floats

    @property
    def shape(self) -> tuple[int, ...]:
        """(rows, columns)."""
        return self.generic_maps.shape[1:]

    @classmethod
    def from_patches(cls, patches: PatchFeatures) -> Self:
        """Compute the class-agnostic maps of the backbone's output."""
        grid, attention = patches.features, patches.log_attention
        maps = np.zeros((4, *attention.shape), np.float32)
        for edges, rows in ((maps[0].T, grid.swapaxes(0, 1)), (maps[1], grid)):
            distances = 2 - 2 * np.einsum("ijk,ijk->ij", rows[1:], rows[:-1])
            edges[1:] += distances - 0.3
            edges[:-1] += distances - 0.3
        maps[2], maps[3] = np.maximum(attention, -3) / 3, 0.5
        flat = grid.reshape(attention.size, -1)
        return cls(flat, np.full(len(flat), 1 / len(flat), np.float32) @ flat, maps)

import numpy as np

from dipinto.workflow import near_duplicates
from dipinto.workflow.near_duplicates import group_images


def test_image_joins_all_of_its_near_duplicates():
    base = np.random.default_rng(0).normal(size=256)
    thumbnails = np.array([base - 0.3, base + 0.3, base, -base, base[::-1]], np.float32)
    assert group_images([0, 1, 2, 3, 3], thumbnails).tolist() == [0, 0, 0, 1, 1]


def test_pairs_are_found_across_many_leaves(monkeypatch):
    monkeypatch.setattr(near_duplicates, "LEAF_SIZE", 64)
    rng = np.random.default_rng(0)
    originals = rng.normal(size=(500, 256))
    thumbnails = np.concatenate([originals, originals + rng.uniform(-0.2, 0.2, originals.shape)])
    assert group_images(range(1000), thumbnails).tolist() == [*range(500)] * 2

import numpy as np
import pytest

from dipinto.core.images import LazyImage, open_image
from dipinto.drawn import draw_collection
from dipinto.features import views
from dipinto.features.views import relate_views
from dipinto.store.cache import Cache


@pytest.fixture(scope="module")
def vases(tmp_path_factory):
    """Two vases: the detail of A, A, the detail of B, and B."""
    directory = tmp_path_factory.mktemp("vases")
    draw_collection(directory, records=2, details=1)
    return [open_image(path, path.name) for path in sorted(directory.glob("learn/images/*"))]


def test_single_views_are_not_read(tmp_path):
    missing_images = [LazyImage(name, tmp_path / name, name, 9, 9) for name in "ab"]
    relations = relate_views(missing_images, np.arange(2), Cache())
    assert (relations.subset.tolist(), relations.zoom.tolist()) == ([0, 1], [1, 1])
    assert relations.distinguished.all()


def test_each_side_is_a_subset_represented_by_its_detail(vases, tmp_path, monkeypatch):
    relations = relate_views(vases, np.repeat([0, 1], 4), Cache(tmp_path))
    assert relations.subset.tolist() == [0, 0, 1, 1, 2, 2, 3, 3]
    assert relations.distinguished.tolist() == [True, False] * 4
    assert relations.zoom == pytest.approx([2.175, 1] * 4, abs=0.1)
    monkeypatch.delattr(views, "extract_keypoints")
    cached = relate_views(vases, np.repeat([0, 1], 4), Cache(tmp_path))
    assert cached.zoom.tolist() == relations.zoom.tolist()


def test_downscaled_copy_has_no_zoom_and_blank_image_has_no_match(vases):
    downscaled, blank = vases[1].load(480, 384), np.zeros((40, 40, 3), np.uint8)
    images = [vases[1], open_image(downscaled, "copy"), open_image(blank, "blank")]
    relations = relate_views(images, np.zeros(3, int), Cache())
    assert relations.subset.tolist() == [0, 0, 1]
    assert relations.zoom == pytest.approx(1, abs=0.02)


def test_record_with_many_views_is_split_into_chunks(vases, monkeypatch):
    monkeypatch.setattr(views, "MAX_VIEWS_PER_CHUNK", 2)
    relations = relate_views([vases[0]] * 5, np.zeros(5, int), Cache())
    assert relations.subset.tolist() == [0, 0, 1, 1, 2]

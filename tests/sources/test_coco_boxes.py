import json

import pytest

from dipinto.sources.coco_boxes import read_coco_boxes
from dipinto.utils.errors import InputError


def test_annotations_become_corner_rows_without_crowds(tmp_path):
    annotation = {"image_id": 1, "category_id": 7, "bbox": [10, 20, 30, 40]}
    document = {
        "images": [
            {"id": 1, "file_name": "a.jpg", "width": 200, "height": 100},
            {"id": 2, "file_name": "b.jpg"},
        ],
        "categories": [{"id": 7, "name": "dog"}],
        "annotations": [
            annotation | {"attributes": {"pose": "left", "verdict": "wrong"}},
            annotation | {"iscrowd": 1},
            annotation | {"image_id": 2},
        ],
    }
    (path := tmp_path / "boxes.json").write_text(json.dumps(document))
    assert read_coco_boxes(path).rows() == [
        ("a.jpg", "dog", 10, 20, 40, 60, "left", "wrong", 200, 100),
        ("b.jpg", "dog", 10, 20, 40, 60, "", "", 0, 0),
    ]


@pytest.mark.parametrize("text", ["{", "[]", '{"images": []}'])
def test_invalid_document_raises_input_error(tmp_path, text):
    (path := tmp_path / "boxes.json").write_text(text)
    with pytest.raises(InputError, match="not COCO detection JSON"):
        read_coco_boxes(path)

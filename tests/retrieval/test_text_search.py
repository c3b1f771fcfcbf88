"""Search by text, with the real models."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

from dipinto.core.boxes import compute_iou
from dipinto.core.config import NO_TEXT_MODEL, ProjectConfig
from dipinto.core.images import open_image
from dipinto.features import text_image
from dipinto.retrieval.text_search import search_by_text
from dipinto.store.cache import Cache
from dipinto.utils.errors import InputError

CONFIG = ProjectConfig(device="cpu")
CIRCLE_BOX, SQUARE_BOX = [30, 40, 150, 160], [240, 150, 360, 270]


def test_described_object_is_ranked_first_and_boxed(tmp_path, monkeypatch):
    canvas = Image.new("RGB", (400, 300), "white")
    ImageDraw.Draw(canvas).rectangle(SQUARE_BOX, "blue")
    canvas.save(tmp_path / "square.png")
    ImageDraw.Draw(canvas).ellipse(CIRCLE_BOX, "red")
    canvas.save(tmp_path / "both.png")
    (tmp_path / "broken.png").write_text("not an image")

    def search_files(*names):
        def open_file(name):
            return open_image(tmp_path / name, name)

        return search_by_text("A red circle", names, open_file, Cache(tmp_path), CONFIG, 1)

    results = search_files("broken.png", "square.png", "both.png")
    assert results["image"].to_list() == ["both.png"]
    assert compute_iou(results[:, 2:].to_numpy(), np.array([CIRCLE_BOX])) > 0.5
    monkeypatch.delattr(text_image, "load_model")  # a repeated search needs only the cache
    assert search_files("square.png", "both.png").equals(results)
    assert search_files("broken.png").is_empty()


@pytest.mark.parametrize(
    ("text", "config", "max_results", "message"),
    [
        (" ? ", CONFIG, 1, "a letter or a digit"),
        ("lyre", CONFIG, 0, "max_results"),
        ("lyre", ProjectConfig(text_model=NO_TEXT_MODEL), 1, "no text model"),
    ],
)
def test_invalid_search_is_rejected(text, config, max_results, message):
    with pytest.raises(InputError, match=message):
        search_by_text(text, [], None, Cache(), config, max_results)

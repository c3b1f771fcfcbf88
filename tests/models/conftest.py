import pytest
import torch
from transformers import Dinov2Config, Dinov2Model

from dipinto.core.images import list_image_files, open_image
from dipinto.drawn import draw_collection
from dipinto.models import user_cache


@pytest.fixture
def model_directory(tmp_path, monkeypatch):
    """A small DINOv2 without registers, as transformers saves it, and an empty user cache."""
    monkeypatch.setattr(user_cache, "user_cache_path", lambda _: tmp_path / "user-cache")
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "image_size": 84}
    Dinov2Model(Dinov2Config(**sizes, initializer_range=0.1)).save_pretrained(tmp_path / "model")
    return tmp_path / "model"


@pytest.fixture(scope="session")
def collection_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("collection")
    draw_collection(directory, records=2, unseen=1, details=0.0)
    return directory


@pytest.fixture(scope="session")
def image(collection_directory):
    return open_image(list_image_files(collection_directory / "unseen")[0], "vase")

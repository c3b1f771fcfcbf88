"""SigLIP 2's towers against transformers, and its pin, on a small model with random weights."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import SiglipConfig, SiglipModel

from dipinto.core.config import NO_TEXT_MODEL, ProjectConfig
from dipinto.core.images import PADDING_VALUE, open_image
from dipinto.features.text_image import embed_crop, embed_texts, get_logit_parameters
from dipinto.models.weights import pin_models
from dipinto.store.cache import Cache
from dipinto.utils.errors import InputError

VOCABULARY = {"<pad>": 0, "a": 1, "lyre": 2}


@pytest.fixture
def reference_model(tmp_path):
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2}
    sizes["num_attention_heads"] = 2
    torch.manual_seed(0)
    model = SiglipModel(
        SiglipConfig(
            text_config=sizes | {"vocab_size": len(VOCABULARY), "max_position_embeddings": 4},
            vision_config=sizes | {"image_size": 32, "patch_size": 8},
        )
    ).requires_grad_(False)
    for parameter in model.parameters():  # biases are initialized to zero
        parameter += 0.05 * torch.randn_like(parameter)
    model.save_pretrained(tmp_path / "siglip")
    tokenizer = Tokenizer(models.WordLevel(VOCABULARY, "<pad>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "siglip" / "tokenizer.json"))
    return model.eval()


@pytest.fixture
def config(reference_model, model_directory, tmp_path):
    directories = {"backbone": model_directory, "segmenter": model_directory}
    directories["text_model"] = tmp_path / "siglip"
    return ProjectConfig(**{key: str(path) for key, path in directories.items()}, device="cpu")


def test_embeddings_and_logits_match_transformers(reference_model, config):
    pixels = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)
    pixels[:, :8] = PADDING_VALUE
    expected = reference_model(
        input_ids=torch.tensor([[1, 2, 0, 0], [2, 2, 2, 2]]),
        pixel_values=torch.tensor(pixels).permute(2, 0, 1)[None] / 127.5 - 1,
    )
    texts = embed_texts(["A Lyre", "lyre " * 9], Cache(), config)
    crop = embed_crop(open_image(pixels[:, 8:], "noise"), (-1 / 3, 0, 1, 1), Cache(), config)
    scale, bias = get_logit_parameters(Cache(), config)
    np.testing.assert_allclose(texts, expected.text_embeds, atol=1e-5)
    np.testing.assert_allclose(crop, expected.image_embeds[0], atol=0.01)
    logits = scale * texts @ expected.image_embeds[0].numpy() + bias
    np.testing.assert_allclose(logits, expected.logits_per_image[0], atol=1e-4)


def test_pin_covers_the_tokenizer(config, tmp_path):
    pinned = pin_models(config)
    (tmp_path / "siglip" / "tokenizer.json").write_text("{}")
    with pytest.raises(InputError, match="not the one that this project"):
        pin_models(pinned, is_retraining=True)
    with pytest.raises(InputError, match=r"tokenizer\.json of the model .* can't be read"):
        embed_texts(["lyre"], Cache(), config)


def test_missing_text_model_is_an_error_except_when_retraining_without_its_pin(config, tmp_path):
    assert pin_models(config, is_retraining=True).text_model_digest
    (tmp_path / "siglip" / "tokenizer.json").unlink()
    with pytest.raises(InputError, match=r"has no tokenizer\.json.*--text-model none"):
        pin_models(config)
    expected = pin_models(replace(config, text_model=NO_TEXT_MODEL))
    assert pin_models(config, is_retraining=True) == expected


def test_other_architecture_is_rejected(config, model_directory):
    (model_directory / "tokenizer.json").touch()
    with pytest.raises(InputError, match="is not a SigLIP 2 model"):
        embed_crop(
            open_image(np.zeros((8, 8), np.uint8), "black"),
            (0, 0, 1, 1),
            Cache(),
            replace(config, text_model=config.backbone),
        )

"""The user's training options, stored with the project."""

from dataclasses import dataclass

CAPTION_METHODS = ("auto", "regions", "parts", "graph")
EXEMPLAR_METHOD = "exemplar"
METHODS = (*CAPTION_METHODS, EXEMPLAR_METHOD)
NO_TEXT_MODEL = "none"


@dataclass(frozen=True)
class ProjectConfig:
    """The keyword arguments of `dipinto.learn`."""

    method: str = "auto"
    seed: int = 0
    language: str = "en"
    split_by: str | None = None  # a catalogue column whose values are styles, trained separately
    persons: tuple[str, ...] | None = None  # words that end a subject's keywords
    backbone: str = "facebook/dinov2-with-registers-small"  # a hub name or a directory
    segmenter: str = "facebook/sam2.1-hiera-tiny"
    text_model: str = "google/siglip2-base-patch16-224"  # or NO_TEXT_MODEL
    device: str = "auto"  # or cpu, cuda, mps
    # Set by `models.weights.pin_models`. An empty digest is not checked.
    backbone_digest: str = ""  # SHA-256 over the model's configuration and all its weights
    backbone_revision: str = ""  # the hub commit; empty for a model directory
    segmenter_digest: str = ""
    segmenter_revision: str = ""
    text_model_digest: str = ""
    text_model_revision: str = ""

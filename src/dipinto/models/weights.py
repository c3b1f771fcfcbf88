"""Location and download of pretrained models, and the digests that identify them."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from dipinto.core.config import NO_TEXT_MODEL, ProjectConfig
from dipinto.models.user_cache import get_cached_bytes
from dipinto.store.cache import compute_cache_key
from dipinto.utils.errors import InputError

CONFIG_FILE, WEIGHTS_FILE, TOKENIZER_FILE = "config.json", "model.safetensors", "tokenizer.json"
MODEL_FILES = (CONFIG_FILE, WEIGHTS_FILE)
METHODS_WITHOUT_MODELS = ("parts", "graph")


class ModelPin(NamedTuple):
    """A reference to a pretrained model."""

    name: str  # a Hugging Face model ID or a directory
    digest: str = ""  # the expected `compute_digest`; if empty, it is not verified
    revision: str = ""  # the hub commit; if empty, "main"
    file_names: tuple[str, ...] = MODEL_FILES


def get_backbone_pin(config: ProjectConfig) -> ModelPin:
    """Return the pin of the project's patch feature model."""
    return ModelPin(config.backbone, config.backbone_digest, config.backbone_revision)


def get_segmenter_pin(config: ProjectConfig) -> ModelPin:
    """Return the pin of the project's segmenter."""
    return ModelPin(config.segmenter, config.segmenter_digest, config.segmenter_revision)


def get_text_model_pin(config: ProjectConfig) -> ModelPin:
    """Return the pin of the project's text model. Raises `InputError` if it has none."""
    if config.text_model == NO_TEXT_MODEL:
        raise InputError(
            f"this project has no text model (text_model is {NO_TEXT_MODEL!r}); "
            "run `dipinto learn` again with one"
        )
    file_names = (*MODEL_FILES, TOKENIZER_FILE)
    return ModelPin(
        config.text_model, config.text_model_digest, config.text_model_revision, file_names
    )


def pin_models(config: ProjectConfig, *, is_retraining: bool = False) -> ProjectConfig:
    """Return `config` with each model's digest and hub revision, and with absolute directories.

    Missing models are downloaded, unless the method uses none. An existing pin is verified.

    Args:
        is_retraining: `config` is a stored project's. If that was trained without a text model
            (format 1) and none is available, the result has `NO_TEXT_MODEL`.
    """
    backbone_name, segmenter_name, text_model_name = (
        str(Path(name).resolve()) if name != NO_TEXT_MODEL and Path(name).is_dir() else name
        for name in (config.backbone, config.segmenter, config.text_model)
    )
    config = replace(
        config, backbone=backbone_name, segmenter=segmenter_name, text_model=text_model_name
    )
    if config.method in METHODS_WITHOUT_MODELS:
        return config
    backbone, segmenter = map(resolve_pin, (get_backbone_pin(config), get_segmenter_pin(config)))
    return replace(
        _pin_text_model(config, is_optional=is_retraining and not config.text_model_digest),
        backbone_digest=backbone.digest,
        backbone_revision=backbone.revision,
        segmenter_digest=segmenter.digest,
        segmenter_revision=segmenter.revision,
    )


def _pin_text_model(config: ProjectConfig, *, is_optional: bool) -> ProjectConfig:
    if config.text_model == NO_TEXT_MODEL:
        return replace(config, text_model_digest="", text_model_revision="")
    try:
        pin = resolve_pin(get_text_model_pin(config))
    except InputError as error:
        if is_optional:
            return replace(config, text_model=NO_TEXT_MODEL)
        if config.text_model_digest:
            raise
        raise InputError(f"{error}. `--text-model {NO_TEXT_MODEL}` trains without it") from error
    return replace(config, text_model_digest=pin.digest, text_model_revision=pin.revision)


def resolve_pin(pin: ModelPin) -> ModelPin:
    """Return `pin` with the digest and the hub revision of the model's files."""
    directory = locate_model(pin)
    # The hub's cache names each snapshot directory after its commit.
    revision = "" if Path(pin.name).is_dir() else pin.revision or directory.name
    return pin._replace(digest=compute_digest(directory, pin.file_names), revision=revision)


def locate_model(pin: ModelPin) -> Path:
    """Return the directory of the model's files. A hub model is downloaded once.

    Raises `InputError` if `pin.digest` is set and the files have another digest.
    """
    directory = Path(pin.name)
    if not directory.is_dir():
        directory = _fetch_snapshot(pin)
    elif missing := [name for name in pin.file_names if not (directory / name).is_file()]:
        raise InputError(f"the model directory {pin.name} has no {' or '.join(missing)}")
    if pin.digest and (actual := compute_digest(directory, pin.file_names)) != pin.digest:
        raise InputError(
            f"the model {pin.name} is not the one that this project was trained with: the files in "
            f"{directory} have the digest {actual[:12]}, expected {pin.digest[:12]}. "
            "Restore the original files, or run `dipinto learn` again"
        )
    return directory


def compute_digest(directory: Path, file_names: Sequence[str] = MODEL_FILES) -> str:
    """Return the SHA-256 of the SHA-256s of a model's files, in hexadecimal."""
    return hashlib.sha256(b"".join(_hash_file(directory / name) for name in file_names)).hexdigest()


def _hash_file(path: Path) -> bytes:
    """Return a file's SHA-256, which is recomputed only when its size or timestamps change."""

    def compute_hash() -> bytes:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()

    # `cp -p` and `rsync -t` preserve the mtime of a replaced file, but cannot preserve its ctime.
    status = path.stat()
    key = compute_cache_key(
        (str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    )
    return get_cached_bytes("digests", key, compute_hash)


def _fetch_snapshot(pin: ModelPin) -> Path:
    """Return a snapshot in the hub's cache with `pin.digest`, or download `pin.revision`."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    revision = pin.revision or "main"
    try:
        for candidate in (revision, "main"):
            paths = [
                try_to_load_from_cache(pin.name, name, revision=candidate)
                for name in pin.file_names
            ]
            if all(isinstance(path, str) for path in paths):
                directory = Path(str(paths[0])).parent
                if candidate == revision or compute_digest(directory, pin.file_names) == pin.digest:
                    return directory
        paths = [hf_hub_download(pin.name, name, revision=revision) for name in pin.file_names]
    except Exception as error:  # the hub raises the errors of whichever HTTP library it uses
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"the model {pin.name} is not a directory and its revision {revision} can't be "
            f"downloaded ({cause}). Without a connection, give a directory that contains its "
            f"{' and '.join(pin.file_names)}"
        ) from error
    return Path(str(paths[0])).parent

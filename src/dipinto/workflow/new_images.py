"""Annotation of images from outside the project's collection."""

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TypeAlias

import numpy as np
from PIL import Image

from dipinto.core.detections import Detections
from dipinto.core.images import ImageLike, list_image_files, open_image
from dipinto.utils.errors import InputError
from dipinto.utils.ray_backend import connect_cluster
from dipinto.visualization.notebook import add_preview
from dipinto.workflow.annotate import DEFAULT_SCORE_THRESHOLD, Annotator

Images: TypeAlias = ImageLike | Iterable[ImageLike]


def resolve_min_score(min_score: float | None) -> float:
    """Return `min_score` after checking its range, or the default threshold for None."""
    if min_score is not None and not 0 <= min_score <= 1:
        raise InputError(f"min_score must be in [0, 1], got {min_score}")
    return DEFAULT_SCORE_THRESHOLD if min_score is None else min_score


def annotate_images(
    annotator: Annotator, sources: Mapping[str, ImageLike], min_score: float, cluster: str | None
) -> Detections:
    """Detect objects in the result of `list_named_images`."""
    with connect_image_cluster(cluster, sources.values()):
        detections = annotator.annotate(
            list(sources.items()), lambda item: open_image(item[1], item[0]), min_score
        )
    check_any_readable(len(sources), detections.skipped)
    return add_preview(detections, lambda name: open_image(sources[name], name))


def connect_image_cluster(
    cluster: str | None, sources: Iterable[ImageLike]
) -> AbstractContextManager[None]:
    """Connect to `cluster`, if any, whose nodes must see the directories of `sources`."""
    directories = {source.parent for source in sources if isinstance(source, Path)}
    return connect_cluster(cluster, sorted(directories))


def check_any_readable(image_count: int, skipped: tuple[tuple[str, str], ...]) -> None:
    """Raise `InputError` if there are images and all of them were skipped."""
    if skipped and len(skipped) == image_count:
        raise InputError("no image could be read; {}: {}".format(*skipped[0]))


def list_named_images(images: Images, *, allow_empty: bool = False) -> dict[str, ImageLike]:
    """Expand directories, and key each image by its value in the detections' `image` column.

    Args:
        allow_empty: Whether a directory may contain no image.
    """
    is_single = isinstance(images, str | Path | Image.Image | np.ndarray)
    sources: list[ImageLike] = [images] if is_single else list(images)  # type: ignore[list-item,arg-type]
    items: list[tuple[str, ImageLike]] = []
    for index, source in enumerate(sources):
        if not isinstance(source, str | Path):
            items.append((str(index), source))
        elif (path := Path(source)).is_dir():
            image_paths = list_image_files(path)
            if not image_paths and not allow_empty:
                raise InputError(f"there is no image in {path}")
            items += [(file.relative_to(path).as_posix(), file) for file in image_paths]
        else:
            items.append((path.as_posix(), path))
    if len(dict(items)) == len(items):
        return dict(items)
    # Two directories contain the same relative path, so only the full paths are unique.
    return {
        source.as_posix() if isinstance(source, Path) else name: source for name, source in items
    }

"""Search by text: whole images are ranked by the text model, and the best are boxed."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from dipinto.core.arrays import Floats
from dipinto.core.boxes import compute_intersection, expand_boxes
from dipinto.core.config import ProjectConfig
from dipinto.core.images import LazyImage
from dipinto.features.patches import extract_patches
from dipinto.features.proposals import propose_regions
from dipinto.features.text_image import WHOLE_IMAGE, embed_crop, embed_texts
from dipinto.retrieval.similarity import RESULT_SCHEMA
from dipinto.store.cache import Cache
from dipinto.utils.errors import InputError, UnreadableImageError
from dipinto.utils.parallel import map_threaded

DEFAULT_MAX_RESULTS = 12
PROPOSALS_PER_IMAGE = 150
CROPS_PER_IMAGE = 20  # each costs one pass of the image tower, once for all queries
CROP_MARGIN = 0.12  # the context on each side of a proposal, relative to its size
RIDGE_STRENGTH = 0.3  # relative to the variance of the crops' features
SCORE_RANGE_QUANTILES = (0.02, 0.98)  # of the patch scores, which are mapped to 0 and 1
FOREGROUND_EXPONENT = 3  # suppresses the background, whose scores are in the middle of the range


def search_by_text(
    text: str,
    image_names: Sequence[str],
    open_image: Callable[[str], LazyImage],
    cache: Cache,
    config: ProjectConfig,
    max_results: int = DEFAULT_MAX_RESULTS,
) -> pl.DataFrame:
    """Return one box in each of the best `max_results` images, as `RESULT_SCHEMA`, best first.

    A score is the cosine similarity of `text` and the whole image: it orders the results of one
    query, and is not a probability. Corners are in pixels. Unreadable images are skipped.
    """
    if not any(map(str.isalnum, text)):
        raise InputError(f"a search text must contain a letter or a digit, got {text!r}")
    if max_results < 1:
        raise InputError(f"max_results must be at least 1, got {max_results}")
    (query,) = embed_texts([" ".join(text.split())], cache, config)

    def score_image(image_name: str) -> float:
        try:
            return float(embed_crop(open_image(image_name), WHOLE_IMAGE, cache, config) @ query)
        except UnreadableImageError:
            return np.nan

    def locate_query(index: int) -> tuple[object, ...]:
        image = open_image(image_names[index])
        xyxy = _select_proposal(image, query, cache, config) * image.box_scale
        return image_names[index], scores[index], *xyxy.round(1)

    scores = np.fromiter(map_threaded(score_image, image_names, "Ranking pictures"), float)
    best_indices = np.argsort(-scores, kind="stable")[:max_results]  # NaN sorts last
    readable_indices = best_indices[~np.isnan(scores[best_indices])].tolist()
    rows = list(map_threaded(locate_query, readable_indices, "Boxing the best pictures"))
    return pl.DataFrame(rows, RESULT_SCHEMA, orient="row")


def _select_proposal(
    image: LazyImage, query: Floats, cache: Cache, config: ProjectConfig
) -> Floats:
    """Return the normalized box (4,) of the region that best matches the embedding `query`.

    Any crop that shows some of an object scores high, so the best crop is usually a part or a
    scene. Instead, ridge regression attributes the crops' scores to the patches that they contain.
    """
    features = extract_patches(image, cache, config).features
    proposals = propose_regions(features, PROPOSALS_PER_IMAGE)
    crops = expand_boxes(proposals.xyxy[:CROPS_PER_IMAGE], CROP_MARGIN).clip(0, 1)
    similarities = np.stack([embed_crop(image, crop, cache, config) for crop in crops]) @ query

    rows, columns = np.indices(features.shape[:2]).reshape(2, -1)
    patch_boxes = np.column_stack([columns, rows, columns + 1, rows + 1])
    areas = compute_intersection(crops * np.tile(features.shape[1::-1], 2), patch_boxes)
    patches = features.reshape(len(rows), -1)
    crop_features = areas @ patches / areas.sum(1, keepdims=True)
    crop_features -= crop_features.mean(0)
    gram = crop_features @ crop_features.T
    gram += (RIDGE_STRENGTH * gram.diagonal().mean() + 1e-12) * np.eye(len(gram))
    coefficients = np.linalg.solve(gram, similarities - similarities.mean())
    patch_scores = patches @ (coefficients @ crop_features)
    score_range = np.quantile(patch_scores, SCORE_RANGE_QUANTILES)
    foreground = np.interp(patch_scores, score_range, (0, 1)) ** FOREGROUND_EXPONENT
    dice = 2 * (proposals.masks @ foreground) / (proposals.masks.sum(1) + foreground.sum())
    return np.asarray(proposals.xyxy[dice.argmax()])

"""Search by example: the `exemplar` detector, trained on the query's boxes."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import polars as pl
from scipy.special import expit

from dipinto.core.arrays import Floats
from dipinto.core.collection import Entry
from dipinto.core.detections import CORNERS
from dipinto.learners.exemplar.config import DEFAULT_CONFIG
from dipinto.learners.exemplar.detection import detect_boxes, locate_peak
from dipinto.learners.exemplar.feature_source import FeatureSource
from dipinto.learners.exemplar.training import ClassTrainer, LabeledBox
from dipinto.utils.errors import InputError, UnreadableImageError
from dipinto.utils.parallel import map_threaded

RESULT_SCHEMA = {"image": pl.String, "score": pl.Float64, **dict.fromkeys(CORNERS, pl.Float64)}
MIN_SHORTLIST_SIZE = 120  # images
SHORTLIST_FRACTION = 0.25  # of a larger collection


def search_entries(
    entries: Sequence[Entry],
    source: FeatureSource,
    boxes: Sequence[LabeledBox],
    *,
    is_exhaustive: bool,
) -> pl.DataFrame:
    """Return at least one box in each readable entry, as rows of `RESULT_SCHEMA`, best first.

    A score is the probability that the box is right, and corners are in pixels. Unless
    `is_exhaustive`, the detector runs only on a shortlist: the images with the highest patch
    responses. The others follow in that order, each with one rough box and the score 0.
    """
    if not any(box.is_positive for box in boxes):
        raise InputError("a search by example needs at least one accepted box")
    model = ClassTrainer(source, boxes, {}, DEFAULT_CONFIG).fit_model()

    def locate_entry(entry: Entry) -> tuple[Entry, Floats, float] | None:
        with suppress(UnreadableImageError):
            feature_map = source.load_features(entry.content_key, model.patch_count)
            return entry, *locate_peak(model, feature_map)
        return None

    def detect_entry(entry: Entry) -> list[tuple[object, ...]]:
        feature_map = source.load_features(entry.content_key, model.patch_count)
        xyxy, logits = detect_boxes(model, feature_map, DEFAULT_CONFIG)
        return _build_rows(entry, xyxy, expit(logits))

    peaks = filter(None, map_threaded(locate_entry, entries, "Comparing pictures"))
    ranked = sorted(peaks, key=lambda peak: -peak[2])
    fraction = 1 if is_exhaustive else SHORTLIST_FRACTION
    size = max(MIN_SHORTLIST_SIZE, int(fraction * len(ranked)))
    shortlist = [entry for entry, _, _ in ranked[:size]]
    groups = list(map_threaded(detect_entry, shortlist, "Boxing the best pictures"))
    groups += [_build_rows(entry, xyxy[None], np.zeros(1)) for entry, xyxy, _ in ranked[size:]]
    table = pl.DataFrame([row for rows in groups for row in rows], RESULT_SCHEMA, orient="row")
    return table.sort("score", descending=True, maintain_order=True)


def _build_rows(entry: Entry, normalized_xyxy: Floats, scores: Floats) -> list[tuple[object, ...]]:
    xyxy = (normalized_xyxy * np.array((entry.size or (0, 0)) * 2, float)).round(1)
    return [(entry.image, *row) for row in np.column_stack([scores, xyxy]).tolist()]

"""Fusion of a class's exemplar boxes with the boxes of its caption-trained detector."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from dipinto.core.arrays import Floats, Ints
from dipinto.core.boxes import compute_iou
from dipinto.core.detections import CORNERS, Detections
from dipinto.core.provenance import Fusion

FUSION_IOU_THRESHOLD = 0.5  # below it, the two boxes remain as alternative extents
NO_MATCH = -1


def fuse_detections(
    caption_table: pl.DataFrame, exemplar_table: pl.DataFrame, fusions: Sequence[Fusion]
) -> pl.DataFrame:
    """Return the fused boxes of the classes of `fusions`, and `caption_table`'s other classes."""
    is_fused = pl.col("label").is_in([fusion.label for fusion in fusions])
    tables = [caption_table.filter(~is_fused)]
    for fusion in fusions:
        is_class = pl.col("label") == fusion.label
        tables.append(
            fuse_class(caption_table.filter(is_class), exemplar_table.filter(is_class), fusion)
        )
    return pl.concat(tables)


def fuse_class(
    caption_table: pl.DataFrame, exemplar_table: pl.DataFrame, fusion: Fusion
) -> pl.DataFrame:
    """Fuse the boxes of one class, image by image. A box takes its caption-trained match's pose."""
    if fusion.caption_weight == 1:
        return caption_table
    table = pl.concat([caption_table, exemplar_table]).with_row_index("row")
    boxes = table.select(*CORNERS, "score").to_numpy()
    results: list[Floats] = [np.empty((0, 5))]
    source_rows = [np.empty(0, int)]
    for image_rows in table.group_by("image", maintain_order=True).agg("row")["row"].to_list():
        rows = np.array(image_rows)
        caption_rows, exemplar_rows = (
            rows[rows < len(caption_table)],
            rows[rows >= len(caption_table)],
        )
        fused, indices = fuse_boxes(boxes[caption_rows], boxes[exemplar_rows], fusion)
        results.append(fused)
        source_rows.append(np.concatenate([caption_rows, exemplar_rows])[indices])
    *corners, scores = np.concatenate(results).T.copy()
    fused_table = table[np.concatenate(source_rows)].select("image", "label", "pose")
    columns = dict(zip(CORNERS, np.round(corners, 1), strict=True), score=scores)
    return Detections.from_dataframe(fused_table.with_columns(**columns)).table


def fuse_boxes(caption: Floats, exemplar: Floats, fusion: Fusion) -> tuple[Floats, Ints]:
    """Average one image's matched boxes and scores. An unmatched box has the partner score 0.

    Args:
        caption: (n, 5): xyxy and score.
        exemplar: (m, 5), likewise.

    Returns:
        The fused rows (k, 5), and for each the index of its source in the n + m input rows, which
        is a row of `caption` wherever one matched.
    """
    presence = min(caption[:, 4].max(initial=0) * fusion.presence_scale, 1)
    presence_factor = 1 - fusion.presence_weight * (1 - presence)
    exemplar_scores = (1 - fusion.caption_weight) * presence_factor * exemplar[:, 4]
    caption_scores = fusion.caption_weight * caption[:, 4]
    matches = _match_boxes(exemplar, caption)
    is_matched = matches != NO_MATCH
    fused = np.column_stack([exemplar[:, :4], exemplar_scores])
    partner_scores = caption_scores[matches[is_matched], None]
    fractions = partner_scores / (partner_scores + fused[is_matched, 4:] + 1e-12)
    fused[is_matched, :4] += fractions * (caption[matches[is_matched], :4] - fused[is_matched, :4])
    fused[is_matched, 4:] += partner_scores
    unmatched = np.setdiff1d(np.flatnonzero(caption_scores), matches)
    fused = np.vstack([fused, np.column_stack([caption[unmatched, :4], caption_scores[unmatched]])])
    fused[:, 4] *= fusion.odds_ratio / (1 + (fusion.odds_ratio - 1) * fused[:, 4])
    fused[:, 4] = fusion.score_scale * np.minimum(fused[:, 4], 1)
    indices = np.where(is_matched, matches, len(caption) + np.arange(len(exemplar)))
    return fused, np.concatenate([indices, unmatched])


def _match_boxes(first: Floats, second: Floats) -> Ints:
    """Return each `first` row's match in `second` or `NO_MATCH`, greedily by the sum of scores."""
    matches = np.full(len(first), NO_MATCH)
    is_overlapping = compute_iou(first[:, :4], second[:, :4]) > FUSION_IOU_THRESHOLD
    priorities = is_overlapping * (first[:, 4:] + second[:, 4])
    while priorities.any():
        row, column = np.unravel_index(priorities.argmax(), priorities.shape)
        matches[row] = column
        priorities[row], priorities[:, column] = 0, 0
    return matches

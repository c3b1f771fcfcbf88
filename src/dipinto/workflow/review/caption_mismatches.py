"""Disagreements between the detections and the captions."""

import polars as pl

from dipinto.workflow.annotate import DEFAULT_SCORE_THRESHOLD
from dipinto.workflow.review.collection_index import CollectionIndex

# Caption rescoring lowers the `score` of an unmentioned class, but not its `picture_score`.
PICTURE_SCORE_THRESHOLD = 0.7


def find_unmentioned_detections(index: CollectionIndex, detections: pl.DataFrame) -> pl.DataFrame:
    """Return the `detections` that no caption of their record mentions, best first.

    They are those at `DEFAULT_SCORE_THRESHOLD`, then those at `PICTURE_SCORE_THRESHOLD`.
    """
    is_confident = pl.col("score") >= DEFAULT_SCORE_THRESHOLD
    captioned_images = _build_caption_table(index).filter(pl.col("caption") != "")
    return (
        detections.filter(is_confident | (pl.col("picture_score") >= PICTURE_SCORE_THRESHOLD))
        .join(captioned_images, "image")
        .join(index.mentions, ["record_index", "label"], "anti")
        .sort(-pl.col("score"), "image", "label", "x0")
        .drop("record_index")
    )


def find_undetected_mentions(index: CollectionIndex, detections: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each record and learnt class that is mentioned but detected in no view.

    `image` is the record's best-scoring view and `score` its best box's. Lowest scores come first.
    """
    max_scores = detections.group_by("image", "label").agg(pl.col("score").max())
    mentions = index.mentions.filter(
        pl.col("label").is_in(index.learnt_labels), pl.col("weight") == 1
    )
    return (
        mentions.select("record_index", "label")
        .unique()
        .join(_build_caption_table(index), "record_index")
        .join(max_scores, ["image", "label"], "left")
        .with_columns(pl.col("score").fill_null(0))
        .sort("score", "image", descending=[True, False])
        .unique(["record_index", "label"], keep="first")
        .filter(pl.col("score") < DEFAULT_SCORE_THRESHOLD)
        .sort("score", "image", "label")
        .select("image", "label", "score", "record", "caption")
    )


def _build_caption_table(index: CollectionIndex) -> pl.DataFrame:
    columns = index.get_column("record"), index.captions
    return index.image_table.select("image", "record_index", *columns)

"""The review queue: active-learning order of the detections."""

import polars as pl

from dipinto.workflow.review.collection_index import CollectionIndex
from dipinto.workflow.review_labels import drop_covered_boxes

# Per class. These alternate with the uncertain detections, since they show the object's extent.
TOP_DETECTION_COUNT = 8


def rank_for_review(index: CollectionIndex) -> pl.DataFrame:
    """Return all detections and their `record_index` in review order, round-robin over classes.

    The top detections of the classes with an uncertain box come first: a few corrections fix those.
    """
    image_score, score = pl.col("picture_score"), pl.col("score")
    # The probability that a label drawn from `score` differs from one drawn from `image_score`.
    # It is high where the detector is uncertain, and where the caption contradicts it.
    disagreement = image_score * (1 - score) + score * (1 - image_score)
    table = index.stored_detections.join(index.image_table.select("image", "record_index"), "image")
    table = table.sort("score", "image", "x0", "y0", "label", descending=True)

    def rank_descending(value: pl.Expr, *group_columns: str) -> pl.Expr:
        return value.rank("ordinal", descending=True).over(group_columns)

    # Each record's best box comes first, because its other views are largely redundant.
    table = table.with_columns(rank_in_record=rank_descending(score, "label", "record_index"))
    table = table.with_columns(
        score_rank=rank_descending(score, "label", "rank_in_record"),
        disagreement_rank=rank_descending(disagreement, "label", "rank_in_record"),
    )
    score_rank = pl.col("score_rank")
    odd_position = pl.when(score_rank <= TOP_DETECTION_COUNT).then(2 * score_rank - 1)
    position = pl.min_horizontal(odd_position, 2 * pl.col("disagreement_rank"))
    is_urgent = pl.col("label").is_in(index.uncertain_box_labels)
    is_urgent &= score_rank <= TOP_DETECTION_COUNT
    table = table.sort("rank_in_record", ~is_urgent, position, "label")
    return table.drop("rank_in_record", "score_rank", "disagreement_rank")


def select_unreviewed(
    index: CollectionIndex, ranked: pl.DataFrame, review_labels: pl.DataFrame
) -> pl.DataFrame:
    """Return the rows of `ranked`, from `rank_for_review`, that no review label covers.

    Rows whose record already has a review label for their class move to the end.
    """
    reviewed_records = (
        review_labels.join(index.image_table, "image")
        .select("record_index", "label", is_record_reviewed=True)
        .unique()
    )
    return (
        drop_covered_boxes(ranked, review_labels)
        .join(reviewed_records, ["record_index", "label"], "left", maintain_order="left")
        .sort(pl.col("is_record_reviewed").is_not_null(), maintain_order=True)
        .drop("record_index", "is_record_reviewed")
    )

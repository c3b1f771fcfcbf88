"""Spatial joins of detection tables. A joined row holds two boxes, told apart by a suffix."""

import polars as pl

RIGHT_SUFFIX = "_other"


def compute_intersection_area(first_suffix: str, second_suffix: str) -> pl.Expr:
    """Intersect the two boxes whose coordinate columns end in these suffixes."""
    width, height = (
        pl.min_horizontal(f"{axis}1{first_suffix}", f"{axis}1{second_suffix}")
        - pl.max_horizontal(f"{axis}0{first_suffix}", f"{axis}0{second_suffix}")
        for axis in "xy"
    )
    return width.clip(0) * height.clip(0)


def join_by_iou(
    left: pl.DataFrame, right: pl.DataFrame, iou_threshold: float, *keys: str
) -> pl.DataFrame:
    """Pair the boxes that have the same image and `keys`, and an IoU above `iou_threshold`."""
    intersection = compute_intersection_area("", RIGHT_SUFFIX)
    left_area = compute_intersection_area("", "")
    right_area = compute_intersection_area(RIGHT_SUFFIX, RIGHT_SUFFIX)
    pairs = left.join(right, ["image", *keys], suffix=RIGHT_SUFFIX)
    return pairs.filter(intersection > iou_threshold * (left_area + right_area - intersection))


def join_across_classes(
    left: pl.DataFrame, right: pl.DataFrame, iou_threshold: float
) -> pl.DataFrame:
    """Return the pairs of `join_by_iou` whose labels differ."""
    pairs = join_by_iou(left, right, iou_threshold)
    return pairs.filter(pl.col("label") != pl.col(f"label{RIGHT_SUFFIX}"))

"""Stored review labels as training boxes for the learners, and as overrides of detections."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import polars as pl

from dipinto.core.arrays import Floats
from dipinto.core.categories import Category
from dipinto.core.collection import Collection
from dipinto.core.detections import CORNERS, Detections
from dipinto.core.images import LazyImage
from dipinto.learners.protocol import BoxAnnotation, Target
from dipinto.store.project import ProjectStore
from dipinto.store.review_labels import ACCEPTED, REJECTED, SCHEMA, ReviewLabelLog
from dipinto.workflow.box_joins import join_by_iou
from dipinto.workflow.labels import LabelResolver

PERSON_ORIGIN = "person"
COVER_IOU_THRESHOLD = 0.5  # above it, two boxes of one class are on the same object
# Above it, two rows of the log are the same box. A step lists the other boxes that it replaces.
REPLACE_IOU_THRESHOLD = 0.85
ASPECT_RATIO_TOLERANCE = 0.01  # relative, for an image that was saved again at another size


def load_reviewed_boxes(
    store: ProjectStore,
    images: Sequence[LazyImage],
    targets: Sequence[Target],
    image_labels: Floats | None = None,
    categories: Sequence[Category] = (),
) -> list[BoxAnnotation]:
    """Convert the review labels of `images` to `TrainingSet.reviewed_boxes`.

    A pose or style target gets all rejected boxes of its class, and the accepted boxes that have
    its pose or lie in one of its positive images. A box with another pose is a negative for it.

    Args:
        image_labels: (images, targets), as in `TrainingSet`.
        categories: Resolves the labels that were stored under another spelling.
    """
    image_table = _to_image_table((i.name, i.content_key, i.width, i.height) for i in images)
    reviewed = resolve_review_labels(
        ReviewLabelLog(store.path).read_rows(), image_table, categories
    )
    accepted, rejected = reviewed.filter(verdict=ACCEPTED), reviewed.filter(verdict=REJECTED)
    reviewed = pl.concat([accepted, drop_covered_boxes(rejected, accepted)])
    index_by_image = {image.name: index for index, image in enumerate(images)}
    boxes = []
    for target_index, target in enumerate(targets):
        rows = reviewed.filter(label=target.name).select("image", "pose", "verdict", *CORNERS)
        for image_name, pose, review_label, *xyxy in rows.iter_rows():
            image_index, is_positive = index_by_image[image_name], review_label == ACCEPTED
            matches_pose = not target.style and target.pose in ("", pose)
            is_mentioned = image_labels is not None and image_labels[image_index, target_index] > 0
            if pose and target.pose not in ("", pose):
                is_positive = False
            if not is_positive or matches_pose or is_mentioned:
                boxes.append(BoxAnnotation(image_index, target_index, tuple(xyxy), is_positive))
    return boxes


def load_reviewed_detections(store: ProjectStore) -> Detections:
    """Load the training collection's detections, and apply the review labels to them."""
    detections, log = store.load_detections(), ReviewLabelLog(store.path).read_rows()
    if log.is_empty():
        return detections
    image_table = build_image_table(store.load_collection())
    reviewed = resolve_review_labels(log, image_table, store.load_summary().categories)
    return replace(detections, table=apply_review_labels(detections.table, reviewed))


def find_accepted_labels(
    store: ProjectStore, collection: Collection, categories: Sequence[Category]
) -> list[str]:
    """Return the sorted, resolved labels that have an accepted box in `collection`."""
    log = ReviewLabelLog(store.path).read_rows()
    reviewed = resolve_review_labels(log, build_image_table(collection), categories)
    return sorted(set(reviewed.filter(verdict=ACCEPTED)["label"]))


def build_image_table(collection: Collection) -> pl.DataFrame:
    """Return the columns `image`, `key`, `width` and `height` for a project's collection."""
    return _to_image_table(
        (entry.image, entry.content_key, *(entry.size or (0, 0))) for entry in collection.entries
    )


def resolve_review_labels(
    log: pl.DataFrame, image_table: pl.DataFrame, categories: Sequence[Category]
) -> pl.DataFrame:
    """Return the rows of `log` that no later row replaces, mapped to the current images.

    A row is matched by content key, at any path. If that content is gone, as after an embedded
    caption was edited, it is matched by path and aspect ratio, and rescaled. Its label is resolved
    against `categories`, so it also survives a change of spelling.
    """
    log = LabelResolver(categories).resolve_table(log).with_row_index("order")
    by_content = log.drop("image").join(image_table, "key", suffix="_current")
    by_path = log.join(image_table, "key", "anti").join(image_table, "image", suffix="_current")
    x_scale, y_scale = (pl.col(f"{side}_current") / pl.col(side) for side in ("width", "height"))
    matched = (
        pl.concat([by_content, by_path], how="diagonal")
        .filter((x_scale / y_scale - 1).abs() <= ASPECT_RATIO_TOLERANCE)
        .with_columns(pl.col("x0", "x1") * x_scale, pl.col("y0", "y1") * y_scale)
        .select("order", "image", "label", *CORNERS, "pose", "verdict")
    )
    pairs = join_by_iou(matched, matched, REPLACE_IOU_THRESHOLD, "label")
    replaced = pairs.filter(pl.col("order") < pl.col("order_other"))
    return matched.join(replaced, ["order", "image"], "anti").sort("order", "image").drop("order")


def apply_review_labels(table: pl.DataFrame, reviewed: pl.DataFrame) -> pl.DataFrame:
    """Drop the reviewed detections and add the accepted boxes, keeping each image contiguous."""
    accepted = reviewed.filter(verdict=ACCEPTED)
    accepted = accepted.with_columns(score=1.0, origin=pl.lit(PERSON_ORIGIN))
    rows = pl.concat(
        [Detections.from_dataframe(accepted).table, drop_covered_boxes(table, reviewed)]
    )
    image_order = pl.concat([table["image"], accepted["image"]]).unique(maintain_order=True)
    return image_order.to_frame().join(rows, "image", maintain_order="left_right")


def drop_covered_boxes(table: pl.DataFrame, covering: pl.DataFrame) -> pl.DataFrame:
    """Drop the rows that match a box of `covering` in image, label and `COVER_IOU_THRESHOLD`."""
    rows = table.with_row_index("row")
    covered_rows = join_by_iou(rows, covering, COVER_IOU_THRESHOLD, "label")["row"]
    return rows.filter(~pl.col("row").is_in(covered_rows.implode())).drop("row")


def _to_image_table(rows: Iterable[tuple[str, str, int, int]]) -> pl.DataFrame:
    schema = {column: SCHEMA[column] for column in ("image", "key", "width", "height")}
    return pl.DataFrame(list(rows), schema, orient="row")

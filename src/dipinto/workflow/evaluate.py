"""`evaluate`: score detections against ground-truth boxes."""

import unicodedata
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from dipinto.core.arrays import Floats, Ints
from dipinto.core.detections import CORNERS, Detections
from dipinto.evaluation.metrics import MatchResult, compute_average_precision, match_detections
from dipinto.reporting.precision_recall import plot_curves
from dipinto.sources.detections import read_detections
from dipinto.sources.path_matching import match_paths
from dipinto.utils.errors import InputError
from dipinto.workflow.ground_truth import read_ground_truth

MACRO_AVERAGED_METRICS = ("ap50", "point", "corloc", "tag", "ap50_95")
OVERALL_ROW_LABEL = "(all)"


@dataclass(frozen=True)
class Evaluation:
    """The result of `evaluate`. docs/evaluation.md defines the metrics, which are percentages."""

    matches: Mapping[str, MatchResult]  # by label, for each class that has a ground-truth box
    unknown_tag_count: int  # distinct (image, label) pairs whose label the ground truth lacks
    unknown_box_count: int  # detections with such a label
    ignored_detection_count: int  # on images that the ground truth does not list

    def by_name(self) -> dict[str, dict[str, float]]:
        """Return the metrics of each class, by label."""
        return {label: _compute_class_metrics(match) for label, match in self.matches.items()}

    def overall(self) -> dict[str, float]:
        """Return the means over classes, with micro-averaged precision and recall."""
        rows = self.by_name().values()
        means = {key: sum(row[key] for row in rows) / len(rows) for key in MACRO_AVERAGED_METRICS}
        return means | _compute_precision_recall(
            self.matches.values(), self.unknown_tag_count, self.unknown_box_count
        )

    def to_dataframe(self) -> pl.DataFrame:
        """Return one row per class and a last row for all classes, rounded to one decimal."""
        box_counts = [match.true_box_count for match in self.matches.values()]
        rows = [*self.by_name().items(), (OVERALL_ROW_LABEL, self.overall())]
        return pl.DataFrame(
            {"name": label, "boxes": count, **{key: round(value, 1) for key, value in row.items()}}
            for (label, row), count in zip(rows, [*box_counts, sum(box_counts)], strict=True)
        )

    def plot(self, path: str | Path) -> None:
        """Write each class's precision-recall curve to a PNG, JPEG or PDF file."""
        plot_curves(self.matches, Path(path))


def evaluate(detections: str | Path | Detections, truth: str | Path) -> Evaluation:
    """Score detections, or a CSV file of them, against ground-truth boxes in CSV or COCO JSON."""
    if not isinstance(detections, Detections):
        if Path(detections).suffix.lower() == ".json":
            raise InputError(f"the detections must be a CSV file with scores, got {detections}")
        detections = read_detections(Path(detections))
    ground_truth = read_ground_truth(Path(truth))
    predicted_indices, true_indices = _assign_image_indices(
        detections.table["image"].unique(maintain_order=True),
        ground_truth["image"].unique(maintain_order=True).to_list(),
    )
    predictions = _add_join_keys(detections.table, predicted_indices)
    ground_truth = _add_join_keys(ground_truth, true_indices)
    ranked = predictions.drop_nulls("image_index")
    ranked = ranked.sort("score", descending=True, maintain_order=True)
    ranked_by_class = ranked.partition_by("label_key", as_dict=True)
    matches = {}
    for key, true_boxes in sorted(ground_truth.partition_by("label_key", as_dict=True).items()):
        is_difficult = true_boxes["difficult"].to_numpy()
        if not is_difficult.all():
            class_boxes = ranked_by_class.get(key, ranked.clear())
            matches[true_boxes["label"][0]] = match_detections(
                *_to_arrays(class_boxes), *_to_arrays(true_boxes), is_difficult
            )
    if not matches:
        raise InputError(f"{truth} has no ground-truth box to score against")
    unknown = ranked.join(ground_truth, on="label_key", how="anti")
    unknown_tag_count = unknown.n_unique(["label_key", "image_index"])
    return Evaluation(
        matches, unknown_tag_count, unknown.height, predictions.height - ranked.height
    )


def _compute_class_metrics(match: MatchResult) -> dict[str, float]:
    aps = [
        100 * compute_average_precision(hits, match.true_box_count)
        for hits in match.hits_by_threshold
    ]
    return {
        "ap50": aps[0],
        "point": 100 * compute_average_precision(match.center_hits, match.true_box_count),
        "corloc": 100 * match.localized_image_count / match.positive_image_count,
        "tag": 100 * compute_average_precision(match.image_hits, match.positive_image_count),
        **_compute_precision_recall([match], 0, 0),
        "ap50_95": sum(aps) / len(aps),
    }


def _compute_precision_recall(
    matches: Collection[MatchResult], unknown_tag_count: int, unknown_box_count: int
) -> dict[str, float]:
    """Compute image-level and box-level precision and recall, pooled over `matches`."""
    true_positive_count = sum(int(match.image_hits.sum()) for match in matches)
    predicted_count = sum(len(match.image_hits) for match in matches) + unknown_tag_count
    positive_count = sum(match.positive_image_count for match in matches)
    matched_box_count = sum(int(match.iou_hits.sum()) for match in matches)
    predicted_box_count = sum(len(match.iou_hits) for match in matches) + unknown_box_count
    return {
        "precision": 100 * true_positive_count / max(predicted_count, 1),
        "recall": 100 * true_positive_count / positive_count,
        "box_precision": 100 * matched_box_count / max(predicted_box_count, 1),
        "box_recall": 100 * matched_box_count / sum(match.true_box_count for match in matches),
    }


def _to_arrays(table: pl.DataFrame) -> tuple[Ints, Floats]:
    return table["image_index"].to_numpy(), table.select(CORNERS).to_numpy()


def _add_join_keys(table: pl.DataFrame, index_by_path: Mapping[str, int]) -> pl.DataFrame:
    """Keep the rows with a box, and add a nullable `image_index` and a case-folded `label_key`."""
    boxes = table.filter(pl.col("label") != "")
    keys = {text: unicodedata.normalize("NFC", text).casefold() for text in boxes["label"].unique()}
    return boxes.with_columns(
        image_index=pl.Series([index_by_path.get(path) for path in boxes["image"]], dtype=pl.Int64),
        label_key=pl.Series([keys[label] for label in boxes["label"]], dtype=pl.String),
    )


def _assign_image_indices(
    predicted_paths: Iterable[str], true_paths: list[str]
) -> tuple[dict[str, int], dict[str, int]]:
    """Map the matched predicted paths, and all ground-truth paths, to shared image indices."""
    result = match_paths(predicted_paths, true_paths)
    if result.ambiguous:
        path, candidates = next(iter(result.ambiguous.items()))
        raise InputError(
            f"{path} could be {' or '.join(candidates[:2])}: use the same image paths in both files"
        )
    indices = {path: index for index, path in enumerate(true_paths)}
    first_spellings = match_paths(true_paths, true_paths).matches
    return (
        {path: indices[true_path] for path, true_path in result.matches.items()},
        {path: indices[true_path] for path, true_path in first_spellings.items()},
    )

"""`find`: search a project's collection by example boxes or by words."""

from pathlib import Path

import polars as pl

from dipinto.core.detections import CORNERS, Detections
from dipinto.retrieval.text_search import DEFAULT_MAX_RESULTS, search_by_text
from dipinto.store.review_labels import ACCEPTED, REJECTED
from dipinto.utils.errors import InputError
from dipinto.workflow.project import open as open_project
from dipinto.workflow.review.collection_index import CollectionIndex
from dipinto.workflow.review.example_search import Example, search_by_examples
from dipinto.workflow.review.label_import import read_label_file
from dipinto.workflow.review_labels import drop_covered_boxes


def find(
    project: str | Path,
    words: str | None = None,
    *,
    like: str | Path | None = None,
    max_results: int | None = None,
) -> Detections:
    """Return the collection's matches, best first, with the query as their label.

    Args:
        project: A project directory. It needs no captions and no names, and is not changed.
        words: A description of what to find.
        like: Instead of `words`, a CSV or COCO file of boxes in the collection's images. Each of
            its labels is one query, and a row whose `verdict` is "wrong" is a counterexample.
        max_results: The number of boxes for each query. The default is all for `like`, and
            `DEFAULT_MAX_RESULTS` for `words`, where each box takes seconds.
    """
    if (words is None) == (like is None):
        raise InputError("find needs either words or a file of boxes (--like), and not both")
    if max_results is not None and max_results < 1:
        raise InputError(f"max_results must be at least 1, got {max_results}")
    index = CollectionIndex(open_project(project))
    if like is not None:
        return _find_by_examples(index, Path(like), max_results)
    return _find_by_text(index, str(words), max_results or DEFAULT_MAX_RESULTS)


def _find_by_text(index: CollectionIndex, text: str, max_results: int) -> Detections:
    cache, config = index.project.store.cache, index.project.summary.config
    table = search_by_text(text, list(index.entries), index.open_image, cache, config, max_results)
    return Detections.from_dataframe(table.with_columns(label=pl.lit(text)))


def _find_by_examples(index: CollectionIndex, path: Path, max_results: int | None) -> Detections:
    file = read_label_file(path, index.entries)

    def search_label(rows: pl.DataFrame) -> pl.DataFrame:
        accepted, rejected = rows.filter(verdict=ACCEPTED), rows.filter(verdict=REJECTED)
        label = rows["label"][0]
        if accepted.is_empty():
            raise InputError(f"{path.name} has no accepted box of {label!r} in the collection")
        matches = search_by_examples(
            index, open_examples(accepted), open_examples(rejected), is_exhaustive=True
        )
        matches = drop_covered_boxes(matches.with_columns(label=pl.lit(label)), rejected)
        return matches.slice(0, max_results)

    def open_examples(rows: pl.DataFrame) -> list[Example]:
        boxes = rows.select("image", *CORNERS).rows()
        return [(index.open_image(image), xyxy) for image, *xyxy in boxes]

    table = pl.concat(map(search_label, pl.DataFrame(file.rows).partition_by("label")))
    ranked = Detections.from_dataframe(table.sort("score", descending=True, maintain_order=True))
    skipped = tuple((image, "it is not in the collection") for image in file.unmatched_images)
    return Detections(ranked.table, skipped)

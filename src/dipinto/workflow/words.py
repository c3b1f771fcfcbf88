"""`words` and `poses`: caption statistics. Neither reads an image."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from dipinto.core.categories import Category
from dipinto.core.config import ProjectConfig
from dipinto.core.source_options import SourceOptions
from dipinto.sources import Source, read_source
from dipinto.text.candidates import propose_categories
from dipinto.text.language import fold_text, load_language
from dipinto.text.mentions import compute_sparse_labels, count_mentions
from dipinto.workflow.targets import (
    LineSource,
    cluster_categories,
    make_unmentioned_error,
    read_categories,
    read_lines,
)

MAX_LISTED_WORDS = 500  # when there is no names file


def words(
    source: Source,
    *,
    names: LineSource | None = None,
    language: str = ProjectConfig.language,
    image_column: str | None = None,
    caption_column: str | Sequence[str] | None = None,
    record_column: str | None = None,
    image_root: str | Path | None = None,
    encoding: str | None = None,
) -> pl.DataFrame:
    """Count the images that mention each category, most frequent first.

    `names` is a names file or its lines; without it the categories come from the captions.
    The result has the columns `name` and `images`.
    """
    language_rules = load_language(language)
    categories = [] if names is None else read_categories(names)
    collection = read_source(
        source,
        SourceOptions.from_keywords(
            image_column, caption_column, record_column, image_root, encoding
        ),
        language=language,
        need_images=False,
    )
    categories = categories or propose_categories(collection, language_rules)[:MAX_LISTED_WORDS]
    columns = {
        "name": pl.Series([category.label for category in categories], dtype=pl.String),
        "images": count_mentions(compute_sparse_labels(collection, categories, language_rules)[0]),
    }
    return pl.DataFrame(columns).sort("images", "name", descending=[True, False])


def poses(
    source: Source,
    name: str,
    *,
    names: LineSource | None = None,
    persons: LineSource | None = None,
    split_by: str | None = None,
    language: str = ProjectConfig.language,
    image_column: str | None = None,
    caption_column: str | Sequence[str] | None = None,
    record_column: str | None = None,
    image_root: str | Path | None = None,
    encoding: str | None = None,
) -> pl.DataFrame:
    """List the keyword clusters of the category `name`, most frequent first.

    The column `mentions` counts the records that have the `keyword`, and `records` those that no
    higher keyword has taken. With `split_by` there is a row for each `style`. An animal has one
    cluster, with no keyword.
    """
    person_lines = None if persons is None else read_lines(persons)
    config = ProjectConfig(language=language, split_by=split_by, persons=person_lines)
    listed_categories = [] if names is None else read_categories(names)
    subject = _resolve_subject(read_categories([name])[0], listed_categories)
    collection = read_source(
        source,
        SourceOptions.from_keywords(
            image_column, caption_column, record_column, image_root, encoding
        ),
        language=language,
        need_images=False,
    )
    categories = [subject, *(category for category in listed_categories if category != subject)]
    clusters = cluster_categories(collection, categories, config)[0]
    if not clusters:
        labels, _ = compute_sparse_labels(collection, categories, load_language(language))
        if not count_mentions(labels)[0]:
            raise make_unmentioned_error([subject])
    table = pl.DataFrame(
        [(c.keyword, c.mention_count, len(c.record_indices), c.style) for c in clusters],
        {"keyword": pl.String, "mentions": pl.Int64, "records": pl.Int64, "style": pl.String},
        orient="row",
    ).sort("mentions", descending=True, maintain_order=True)
    return table if split_by else table.drop("style")


def _resolve_subject(query: Category, categories: list[Category]) -> Category:
    """Return the category that matches `query` by label, else by alias, else `query` itself."""
    key = fold_text(query.label)
    by_label = [category for category in categories if fold_text(category.label) == key]
    by_alias = [category for category in categories if key in map(fold_text, category.aliases)]
    return [*by_label, *by_alias, query][0]

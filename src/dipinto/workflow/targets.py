"""From captions to training targets and their image-level labels."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from dipinto.core.arrays import Floats
from dipinto.core.categories import Category
from dipinto.core.collection import Collection
from dipinto.core.config import ProjectConfig
from dipinto.core.plaintext import read_text
from dipinto.learners.protocol import Target
from dipinto.text.candidates import propose_categories
from dipinto.text.keywords import KeywordCluster, find_keyword_clusters, group_records_by_style
from dipinto.text.language import fold_text, load_language
from dipinto.text.mentions import compute_image_labels, compute_sparse_labels
from dipinto.text.names import load_default_persons, parse_names
from dipinto.utils.errors import InputError
from dipinto.workflow.labels import LabelResolver
from dipinto.workflow.source_summary import log_source_summary

MAX_PROPOSED_CATEGORIES = 100  # trained when there is no names file
MIN_VARIANT_RECORDS = 10  # for a pose or a style to become a target
MAX_POSES_PER_CLASS = 8
MAX_VARIANTS = 48  # poses and styles of all classes together

LineSource = str | Path | Iterable[str]  # the path of a text file, or its lines


def read_lines(source: LineSource) -> tuple[str, ...]:
    """Return the lines of a names or persons file."""
    return tuple(read_text(Path(source)).splitlines() if isinstance(source, str | Path) else source)


def read_categories(source: LineSource) -> list[Category]:
    """Parse a names file or its lines. Raises `InputError` if it defines no category."""
    if categories := parse_names(read_lines(source)):
        return categories
    raise InputError(f"{source if isinstance(source, str | Path) else 'the list'} contains no name")


def resolve_categories(
    collection: Collection, names: LineSource | None, config: ProjectConfig
) -> list[Category]:
    """Read the categories from `names`, or propose them from the captions if it is None."""
    language = load_language(config.language)
    read_record_styles(collection, config)  # validates `split_by` before any image is read
    log_source_summary(collection)
    if names is None:
        return select_proposed_categories(collection, config)
    categories = read_categories(names)
    if not compute_sparse_labels(collection, categories, language)[0].nnz:
        raise make_unmentioned_error(categories)
    return categories


def select_proposed_categories(collection: Collection, config: ProjectConfig) -> list[Category]:
    """Return the most frequent proposals, followed by the rarer ones that are known persons."""
    proposals = propose_categories(collection, load_language(config.language))
    person_keys = {
        fold_text(text)
        for person in _load_persons(config)
        for text in (person.label, *person.aliases)
    }
    rare_proposals = proposals[MAX_PROPOSED_CATEGORIES:]
    persons = [category for category in rare_proposals if fold_text(category.label) in person_keys]
    return proposals[:MAX_PROPOSED_CATEGORIES] + persons[:MAX_PROPOSED_CATEGORIES]


def extend_categories(
    categories: Sequence[Category], labels: Iterable[str], previous_categories: Sequence[Category]
) -> list[Category]:
    """Append a category for each of `labels` that `categories` lacks, with its previous aliases."""
    extended = list(categories)
    previous_by_label = {category.label: category for category in previous_categories}
    for label in map(LabelResolver(previous_categories).resolve_label, labels):
        resolver = LabelResolver(extended)
        if resolver.find_label(label) is None:
            category = previous_by_label.get(label, Category(label))
            aliases = tuple(a for a in category.aliases if resolver.find_label(a) is None)
            extended.append(replace(category, aliases=aliases))
    return extended


def make_unmentioned_error(categories: Sequence[Category]) -> InputError:
    """Create the error for categories that occur in no caption."""
    labels = ", ".join(repr(category.label) for category in categories[:5])
    if len(categories) > 1:
        labels = f"any of {labels}{', ...' * (len(categories) > 5)}"
    return InputError(f"no caption mentions {labels}; `dipinto words` lists what they name")


def read_record_styles(collection: Collection, config: ProjectConfig) -> dict[int, str]:
    """Map record indices to their non-empty value in the column `config.split_by`."""
    if not config.split_by:
        return {}
    styles: dict[int, str] = {}
    first_spellings: dict[str, str] = {}
    for record_index, style in zip(
        collection.get_record_indices(), collection.get_column(config.split_by), strict=True
    ):
        if style:
            styles.setdefault(record_index, first_spellings.setdefault(style.casefold(), style))
    return styles


def cluster_categories(
    collection: Collection,
    categories: Sequence[Category],
    config: ProjectConfig,
    *,
    poses_only: bool = False,
) -> list[list[KeywordCluster]]:
    """Return the keyword clusters of each category."""
    language, styles = load_language(config.language), read_record_styles(collection, config)
    return find_keyword_clusters(
        collection, categories, _load_persons(config), language, styles, poses_only=poses_only
    )


def build_targets(
    collection: Collection, categories: Sequence[Category], config: ProjectConfig
) -> tuple[list[Target], Floats]:
    """Build one target per category, followed by the pose and style variants.

    Returns:
        The targets, and their float32 labels (images, targets) as in `TrainingSet.image_labels`.
    """
    class_labels = compute_image_labels(collection, categories, load_language(config.language))
    record_indices = np.array(collection.get_record_indices(), np.int64)
    styles = read_record_styles(collection, config)
    variants: list[tuple[int, KeywordCluster]] = []
    clusters_by_class = cluster_categories(collection, categories, config, poses_only=True)
    for class_index, clusters in enumerate(clusters_by_class):
        poses = _select_trainable_clusters(c for c in clusters if c.keyword)[:MAX_POSES_PER_CLASS]
        positive_records = set(record_indices[class_labels[:, class_index] > 0].tolist())
        class_variants = _split_by_style(positive_records, styles) + poses
        variants += [(class_index, cluster) for cluster in class_variants]
    variants.sort(key=lambda variant: -len(variant[1].record_indices))

    targets = [Target(category.label, aliases=category.aliases) for category in categories]
    columns = [class_labels]
    image_styles = np.array([styles.get(index, "") for index in record_indices.tolist()], object)
    for class_index, cluster in sorted(variants[:MAX_VARIANTS], key=lambda variant: variant[0]):
        # Images with the class in another pose, or of another style, are ignored, not negative.
        column = class_labels[:, class_index]
        is_labeled = np.isin(record_indices, list(cluster.record_indices)) | (column == 0)
        targets.append(Target(categories[class_index].label, cluster.keyword, cluster.style))
        columns.append(np.where(is_labeled & (image_styles == cluster.style), column, np.nan))
    return targets, np.column_stack(columns).astype(np.float32)


def _load_persons(config: ProjectConfig) -> list[Category]:
    return parse_names(load_default_persons() if config.persons is None else config.persons)


def _split_by_style(record_indices: set[int], styles: Mapping[int, str]) -> list[KeywordCluster]:
    """Return one cluster per style, or none if all records have the same style."""
    clusters = group_records_by_style(sorted(record_indices), styles)
    return _select_trainable_clusters(c for c in clusters if c.style) if len(clusters) > 1 else []


def _select_trainable_clusters(clusters: Iterable[KeywordCluster]) -> list[KeywordCluster]:
    """Return the clusters with at least `MIN_VARIANT_RECORDS` records, largest first."""
    trainable = (
        cluster for cluster in clusters if len(cluster.record_indices) >= MIN_VARIANT_RECORDS
    )
    return sorted(trainable, key=lambda cluster: -len(cluster.record_indices))

"""`learn`: from a collection to a project, training every class anew."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from dipinto.core.categories import Category
from dipinto.core.collection import Collection
from dipinto.core.config import EXEMPLAR_METHOD, METHODS, ProjectConfig
from dipinto.core.images import LazyImage
from dipinto.core.provenance import SourceRecord
from dipinto.core.source_options import SourceOptions
from dipinto.features.patches import extract_patches
from dipinto.learners.protocol import TrainingSet
from dipinto.models.weights import pin_models
from dipinto.sources import Source, read_source
from dipinto.sources.directory import METADATA_SUFFIXES
from dipinto.store.project import ProjectStore, Summary
from dipinto.utils.errors import InputError, UnreadableImageError
from dipinto.utils.parallel import map_distributed
from dipinto.utils.ray_backend import connect_cluster
from dipinto.workflow.image_scan import scan_images
from dipinto.workflow.project import Project
from dipinto.workflow.project_report import write_project_report
from dipinto.workflow.regression_checks import Baseline
from dipinto.workflow.review_labels import find_accepted_labels
from dipinto.workflow.targets import (
    LineSource,
    extend_categories,
    read_categories,
    read_lines,
    resolve_categories,
)
from dipinto.workflow.training.caption_training import train_on_captions
from dipinto.workflow.training.class_results import merge_class_results
from dipinto.workflow.training.commit import commit_state, rescore_collection
from dipinto.workflow.training.examples import import_examples
from dipinto.workflow.training.exemplar_training import train_on_examples
from dipinto.workflow.training.inputs import TrainingInputs
from dipinto.workflow.training.source_record import create_record, register_record
from dipinto.workflow.training.state import TrainingState


def learn(
    source: Source,
    project: str | Path,
    *,
    names: LineSource | None = None,
    examples: str | Path | None = None,
    method: str = ProjectConfig.method,
    seed: int = ProjectConfig.seed,
    language: str = ProjectConfig.language,
    split_by: str | None = None,
    persons: LineSource | None = None,
    image_column: str | None = None,
    caption_column: str | Sequence[str] | None = None,
    record_column: str | None = None,
    image_root: str | Path | None = None,
    encoding: str | None = None,
    backbone: str | Path = ProjectConfig.backbone,
    segmenter: str | Path = ProjectConfig.segmenter,
    text_model: str | Path = ProjectConfig.text_model,
    device: str = ProjectConfig.device,
    cluster: str | None = None,
    force: bool = False,
) -> Project:
    """Train a detector for each category, annotate the collection and write the report.

    `names` is a names file or its lines; without it the categories come from the captions.
    `examples` is a CSV or COCO file of boxes, whose labels become categories too. The other
    keywords are the options of `dipinto learn`.

    Raises:
        InputError: The input is unusable, or `force` is false and the training would lose
            learned classes or most of the images.
    """
    if method not in METHODS:
        raise InputError(f"method must be one of {', '.join(METHODS)}, got {method!r}")
    config = ProjectConfig(
        method=method,
        seed=seed,
        language=language,
        split_by=split_by,
        persons=None if persons is None else read_lines(persons),
        backbone=str(backbone),
        segmenter=str(segmenter),
        text_model=str(text_model),
        device=device,
    )
    options = SourceOptions.from_keywords(
        image_column, caption_column, record_column, image_root, encoding
    )
    if examples is not None and not Path(examples).is_file():
        raise InputError(f"the examples file {examples} does not exist")
    uses_examples = examples is not None or method == EXEMPLAR_METHOD
    need_captions = not uses_examples and (names is not None or not _is_image_directory(source))
    collection = read_source(source, options, language=language, need_captions=need_captions)
    if uses_examples and names is not None:
        categories = read_categories(names)
    else:
        categories = (
            [] if method == EXEMPLAR_METHOD else resolve_categories(collection, names, config)
        )
    with connect_cluster(cluster, [collection.root, Path(project)]):
        store = ProjectStore.create_or_open(Path(project))
        record = create_record(source, options, store.path)
        record = register_record(record, names, examples, store.path)
        with store.lock_for_writing():
            config = pin_models(config)
            scan = scan_images(collection, store.cache)
            if examples is not None:
                import_examples(Path(examples), scan.collection, categories, store)
            baseline = Baseline.load(store)
            categories = _add_retained_categories(categories, baseline, scan.collection, store)
            inputs = TrainingInputs.build(scan, categories, config, store)
            return _train_project(inputs, Baseline() if force else baseline, record, store)


def _train_project(
    inputs: TrainingInputs, baseline: Baseline, record: SourceRecord, store: ProjectStore
) -> Project:
    """Train every class, and commit the result unless it fails the checks of `baseline`."""
    categories, training_set, state = inputs.categories, inputs.training_set, TrainingState()
    baseline.check_inputs(categories, training_set)
    _, figures = train_on_captions(state, inputs, inputs.labels)
    train_on_examples(state, inputs, inputs.labels, inputs.review_labels)
    if not state.runs and inputs.uses_exemplars:
        _cache_patches(training_set)
    class_results = merge_class_results(state, inputs)
    baseline.check_class_results(categories, class_results)
    config, skipped = training_set.config, inputs.scan.skipped
    summary = Summary(config, categories, class_results, skipped, source=record)
    table = rescore_collection(state, inputs)
    project = commit_state(store, state, inputs, summary, table, inputs.mentions)
    write_project_report(project, figures)
    store.archive_report()
    return project


def _is_image_directory(source: Source) -> bool:
    """Whether `source` is a directory with no table that the user may have meant instead."""
    if not isinstance(source, str | Path):
        return False
    table_suffixes = (*METADATA_SUFFIXES, ".xlsx")
    path = Path(source)
    return path.is_dir() and not any(p.suffix in table_suffixes for p in path.iterdir())


def _cache_patches(training_set: TrainingSet) -> None:
    """Compute the features that a search by example reads, so that the first search is fast."""

    def cache_image(image: LazyImage) -> None:
        with suppress(UnreadableImageError):
            extract_patches(image, cache, config)

    cache, config = training_set.cache, training_set.config
    list(map_distributed(cache_image, training_set.images, "Computing features"))


def _add_retained_categories(
    categories: list[Category], baseline: Baseline, collection: Collection, store: ProjectStore
) -> list[Category]:
    """Add the labels that have accepted boxes and, without a names file, the learned words."""
    labels = find_accepted_labels(store, collection, categories)
    if not any(category.listed for category in categories):
        # In a larger collection, a learned word can drop out of the most frequent candidates.
        unlisted_labels = {c.label for c in baseline.categories if not c.listed}
        labels += [label for label in baseline.learned_labels if label in unlisted_labels]
    return extend_categories(categories, labels, baseline.categories)

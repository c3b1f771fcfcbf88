"""`update`: take in what changed since the last training, and retrain only what it affects."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from dipinto.core.categories import Category
from dipinto.core.collection import Collection, Entry
from dipinto.core.config import EXEMPLAR_METHOD
from dipinto.core.detections import Detections
from dipinto.core.provenance import SourceRecord
from dipinto.models.weights import pin_models
from dipinto.store.project import ProjectStore
from dipinto.store.roots import select_root
from dipinto.store.schema.update_state import APPLIED_REVIEW_LABEL_COLUMNS
from dipinto.store.update_state import UpdateState
from dipinto.workflow.image_scan import ImageScan, scan_images
from dipinto.workflow.project import Project
from dipinto.workflow.project_report import write_project_report
from dipinto.workflow.regression_checks import Baseline
from dipinto.workflow.review_labels import find_accepted_labels
from dipinto.workflow.targets import (
    LineSource,
    extend_categories,
    read_categories,
    select_proposed_categories,
)
from dipinto.workflow.training import change_detection, source_record
from dipinto.workflow.training.caption_training import train_on_captions
from dipinto.workflow.training.change_description import describe_changes, mark_report_outdated
from dipinto.workflow.training.class_results import merge_class_results
from dipinto.workflow.training.commit import commit_state, rescore_collection
from dipinto.workflow.training.examples import import_examples
from dipinto.workflow.training.exemplar_training import train_on_examples
from dipinto.workflow.training.inputs import TrainingInputs, find_mentions
from dipinto.workflow.training.plan import UpdatePlan, plan_update
from dipinto.workflow.training.state import TrainingState, drop_labels


def update(
    project: Project | str | Path,
    *,
    names: LineSource | None = None,
    examples: str | Path | None = None,
    force: bool = False,
    report: bool = False,
) -> Project:
    """Take in new images, captions, names, examples and review labels, with the project's options.

    The result's `changes` lists what changed. If it is empty, no training was stored.

    Args:
        names: A names file or its lines, to add to the project's names.
        examples: A CSV or COCO file of boxes, to add to the review labels.
        force: Accept an update that loses learned classes or most of the images.
        report: Rewrite `report.html` even if no detector is trained on captions.
    """
    store = ProjectStore.open(project.path if isinstance(project, Project) else Path(project))
    with store.lock_for_writing():
        previous = Project(ProjectStore.open(store.path))  # keeps its snapshot after the commit
        record = source_record.verify_record(previous.summary.source)
        if record:
            names = names or source_record.find_path(record.names, store.path)
            examples = examples or source_record.find_path(record.examples, store.path)
        listed = [] if names is None else read_categories(names)
        scan = scan_images(_read_collection(previous, record), store.cache)
        categories = _collect_categories(previous, scan, listed, examples)
        inputs = TrainingInputs.build(scan, categories, previous.summary.config, store)
        stored = store.load_update_state() or _infer_update_state(previous)
        state = TrainingState.load(store, stored.caption_detections)
        plan = plan_update(previous, stored, state, inputs, listed)
        updated = previous
        if not plan.is_empty:
            record = record and source_record.register_record(record, names, examples, store.path)
            updated = _apply_plan(plan, previous, stored, state, inputs, store, record, force=force)
        if report or plan.caption_labels:
            write_project_report(updated)
        elif not plan.is_empty:
            mark_report_outdated(store.path)
        if report or not plan.is_empty:
            store.archive_report()
    return updated


def _apply_plan(
    plan: UpdatePlan,
    previous: Project,
    stored: UpdateState,
    state: TrainingState,
    inputs: TrainingInputs,
    store: ProjectStore,
    record: SourceRecord | None,
    *,
    force: bool,
) -> Project:
    """Train what `plan` lists, and commit the result."""
    baseline, scan = Baseline() if force else Baseline.load(store), inputs.scan
    baseline.check_images(inputs.training_set)
    config = previous.summary.config
    if plan.caption_labels:
        config = pin_models(config, is_retraining=True)
        inputs = replace(inputs, training_set=replace(inputs.training_set, config=config))
    state.remove_exemplar_detectors(plan.retracted_labels)
    state.map_images(previous.collection, scan.collection)
    known_keys = {entry.content_key for entry in previous.collection.entries}
    if new_images := [image for image in scan.images if image.content_key not in known_keys]:
        state.add_images(new_images, store)
    failed_labels, _ = train_on_captions(state, inputs, plan.caption_labels, force=force)
    trained_labels = plan.reviewed_labels | (set(plan.caption_labels) - failed_labels)
    kept_labels = train_on_examples(state, inputs, trained_labels, plan.new_review_labels)
    class_results = merge_class_results(state, inputs)
    baseline.check_class_results(inputs.categories, class_results)

    # Rescoring couples the classes, so the stored scores are kept wherever nothing changed.
    images = change_detection.find_unchanged_images(previous.collection, scan.collection)
    changed_labels = trained_labels | plan.edited_labels
    is_unchanged = pl.col("image").is_in(images) & ~pl.col("label").is_in(list(changed_labels))
    table = pl.concat(
        [
            previous.store.load_detections().table.filter(is_unchanged),
            rescore_collection(state, inputs).filter(~is_unchanged),
        ]
    )
    new_labels = set(inputs.labels) - {c.label for c in previous.summary.categories}
    reset_labels = [*plan.caption_labels, *new_labels]
    new_mentions = inputs.mentions.filter(pl.col("label").is_in(reset_labels))
    mentions = pl.concat([drop_labels(stored.mentions, reset_labels), new_mentions])
    summary = replace(
        previous.summary,
        config=config,
        categories=inputs.categories,
        class_results=class_results,
        skipped=scan.skipped,
        source=record or previous.summary.source,
    )
    # The project may hold the only copy of an unreadable image's captions.
    skipped_images = {image_name for image_name, _ in scan.skipped}
    unreadable = [entry for entry in _list_entries(previous) if entry.image in skipped_images]
    updated = commit_state(store, state, inputs, summary, table, mentions, unreadable)
    updated.changes = describe_changes(plan, previous, updated, failed_labels, kept_labels)
    return updated


def _list_entries(project: Project) -> tuple[Entry, ...]:
    return project.collection.entries + project.store.load_unreadable_entries()


def _read_collection(project: Project, record: SourceRecord | None) -> Collection:
    """Read the recorded source if that is possible, and else the project's own entries."""
    entries, language = _list_entries(project), project.summary.config.language
    has_captions = any(entry.captions for entry in entries)
    if record and (
        collection := source_record.read_recorded_source(
            record, language, project.path, need_captions=has_captions
        )
    ):
        # The app can point a project at images that were moved away from their source.
        root = select_root([collection.root, project.collection.root], collection.entries)
        return replace(collection, root=root or collection.root)
    # Images that were never read stay in the report's list of skipped images.
    known_images = {entry.image for entry in entries}
    skipped_entries = tuple(
        Entry(image_name, problem=reason)
        for image_name, reason in project.summary.skipped
        if image_name not in known_images
    )
    return replace(project.collection, entries=entries + skipped_entries)


def _collect_categories(
    project: Project, scan: ImageScan, listed: Sequence[Category], examples: str | Path | None
) -> list[Category]:
    """Import `examples`, and return the project's categories followed by the new ones."""
    summary, collection = project.summary, scan.collection
    categories = change_detection.merge_categories(summary.categories, listed)
    is_proposing = not summary.categories or not all(c.listed for c in summary.categories)
    captions = [
        {text for e in c.entries for text in e.captions} for c in (collection, project.collection)
    ]
    if is_proposing and summary.config.method != EXEMPLAR_METHOD and captions[0] - captions[1]:
        proposed = select_proposed_categories(collection, summary.config)
        categories = change_detection.merge_categories(categories, proposed)
    if examples is not None:
        import_examples(Path(examples), collection, categories, project.store)
    labels = find_accepted_labels(project.store, collection, categories)
    return extend_categories(categories, labels, ())


def _infer_update_state(project: Project) -> UpdateState:
    """Return the state of a training of format 1, for which every review label counts as new."""
    summary, collection = project.summary, project.collection
    mentions = find_mentions(collection, summary.categories, summary.config.language)
    review_labels = pl.DataFrame(schema=APPLIED_REVIEW_LABEL_COLUMNS)
    return UpdateState(mentions, review_labels, Detections.create_empty())

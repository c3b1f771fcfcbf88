"""What an update changed, in words for a curator."""

from collections.abc import Collection as Labels
from pathlib import Path

from dipinto.store.schema.layout import REPORT_FILE
from dipinto.utils.files import write_bytes
from dipinto.workflow.project import Project
from dipinto.workflow.training.class_results import describe_fusion
from dipinto.workflow.training.plan import UpdatePlan

OUTDATED_NOTICE = (
    b'<p class="lead"><b>This report predates the last update.</b>'
    b" <code>dipinto update PROJECT --report</code> rewrites it.</p>"
)


def describe_changes(
    plan: UpdatePlan,
    previous: Project,
    updated: Project,
    failed_labels: Labels[str],
    kept_labels: Labels[str],
) -> list[str]:
    """Return a line for the images, and one for each class that the update affected.

    Args:
        failed_labels: The classes whose new caption-trained detector was discarded.
        kept_labels: The classes whose new exemplar detector was discarded.
    """
    counts_before, counts_after, added_counts, removed_counts = (
        dict(table["label"].value_counts().rows())
        for table in (
            previous.annotate().table,
            updated.annotate().table,
            plan.new_review_labels,
            plan.removed_review_labels,
        )
    )
    previous_labels = {category.label for category in previous.summary.categories}
    learned_labels = {result.name for result in updated.outcomes if result.learnt}
    fusions = {fusion.label: fusion for fusion in updated.summary.fusions}
    lines = list(plan.image_changes)
    for result in updated.outcomes[: len(updated.summary.categories)]:
        label, parts = result.name, []
        if label in plan.edited_labels:
            parts.append("new aliases" if label in previous_labels else "new name")
        if count := added_counts.get(label):
            parts.append(f"{count} new verdict{'s' * (count > 1)}")
        elif count := removed_counts.get(label):
            parts.append(f"{count} verdict{'s' * (count > 1)} undone")
        if label in failed_labels:
            parts.append(
                "kept its detector, because it could not be learnt from its captions again"
            )
        elif label in plan.caption_labels:
            parts.append("trained on its captions")
        if label in kept_labels:
            parts.append("kept its detector, because the new one did worse on the verdicts")
        elif parts and label not in learned_labels:
            parts.append(f"not learnt ({result.reason})")
        elif parts:
            parts.append(f"boxes from {describe_fusion(fusions.get(label))}")
        if parts and label in fusions and fusions[label].pose_model:
            parts.append("poses from examples")
        count_before, count = counts_before.get(label, 0), counts_after.get(label, 0)
        if parts or count != count_before:
            comparison = "as before" if count == count_before else f"before {count_before}"
            parts.append(f"{count} confident box{'es' * (count != 1)}, {comparison}")
            lines.append(f"{label}: {'; '.join(parts)}.")
    return lines


def mark_report_outdated(project_path: Path) -> None:
    """Add a notice to the header of `report.html`. Rewriting it would decode many images."""
    path = project_path / REPORT_FILE
    if path.is_file() and not path.is_symlink():
        content = path.read_bytes().replace(OUTDATED_NOTICE, b"")
        write_bytes(path, content.replace(b"</header>", OUTDATED_NOTICE + b"</header>", 1))

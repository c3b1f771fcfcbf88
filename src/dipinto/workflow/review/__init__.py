"""Browse a project's detections, correct them and retrain. docs/review.md is the manual."""

from dipinto.workflow.review.api import DetectionRow, Review, review

__all__ = ["DetectionRow", "Review", "review"]

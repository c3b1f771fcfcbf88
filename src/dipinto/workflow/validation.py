"""Significance testing and score calibration of each target, on out-of-fold scores."""

import numpy as np

from dipinto.core.arrays import Floats, Ints
from dipinto.core.class_results import ClassResult
from dipinto.evaluation.calibration import fit_calibration
from dipinto.evaluation.correspondence import compute_corr
from dipinto.evaluation.metrics import compute_image_level_ap
from dipinto.evaluation.significance import compute_p_value
from dipinto.learners.bags import compute_bag_weights, describe_mention_count, pool_bag_scores
from dipinto.learners.protocol import TrainingResult, TrainingSet

# Stricter than the usual 0.05, because the folds of a cross-validation are not independent.
SIGNIFICANCE_LEVEL = 0.001
# With fewer positive records, even a good detector may miss that level.
MIN_CONCLUSIVE_RECORDS = 10


def validate_classes(
    training_set: TrainingSet, group_indices: Ints, method: str, result: TrainingResult
) -> list[ClassResult]:
    """Return one `ClassResult` per target. `group_indices` is that of `ImageScan`."""
    class_results, record_indices = [], training_set.record_indices
    for target_index, target in enumerate(training_set.targets):
        image_labels = training_set.image_labels[:, target_index]
        _, bag_scores, bag_labels = pool_bag_scores(
            result.out_of_fold_scores[:, target_index], image_labels, record_indices
        )
        weights = compute_bag_weights(bag_labels, image_labels, record_indices)
        slope, offset = fit_calibration(bag_scores, bag_labels, weights)
        # The final detector must pass, and so must the first stage, which alone has no leakage
        # across folds. The factor is the Bonferroni correction.
        p_value = len(training_set.targets) * max(
            _compute_p_value(scores[:, target_index], image_labels, record_indices, group_indices)
            for scores in (result.out_of_fold_scores, result.first_stage_scores)
            if scores is not None
        )
        reason = result.failures.get(target_index, "")
        if not reason and p_value > SIGNIFICANCE_LEVEL:
            record_count = len(np.unique(record_indices[image_labels > 0]))
            evidence = (
                "too few to rule out chance"
                if record_count < MIN_CONCLUSIVE_RECORDS
                else "but its detector agrees with them no better than chance could"
            )
            reason = f"{describe_mention_count(record_count)}, {evidence}; draw a few boxes"
        class_results.append(
            ClassResult(
                name=target.name,
                pose=target.pose,
                style=target.style,
                image_count=int((image_labels > 0).sum()),
                learnt=not reason,
                reason=reason,
                method="" if target_index in result.failures else method,
                choices=result.choices.get(target_index, ""),
                image_level_ap=compute_image_level_ap(bag_scores, bag_labels, weights),
                positive_rate=float(weights @ bag_labels / max(weights.sum(), 1)),
                corr=float(compute_corr(bag_labels, slope * bag_scores + offset > 0)),
                p_value=min(p_value, 1.0),
                slope=slope,
                offset=offset,
                box_probability=result.box_probabilities.get(target_index, 1.0),
            )
        )
    return class_results


def _compute_p_value(
    scores: Floats, image_labels: Floats, record_indices: Ints, group_indices: Ints
) -> float:
    first_images, bag_scores, bag_labels = pool_bag_scores(scores, image_labels, record_indices)
    # Near-duplicates are not independent samples, so each group counts once.
    bag_indices = np.unique(group_indices[first_images], return_index=True)[1]
    return compute_p_value(bag_scores[bag_indices], bag_labels[bag_indices])

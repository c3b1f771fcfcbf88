"""Stage 4: a multilayer perceptron that regresses a box onto its object and predicts its fit."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, huber

from dipinto.core.arrays import Floats, Ints
from dipinto.learners.regions.config import RegionsConfig
from dipinto.learners.regions.optimizer import Adam
from dipinto.learners.regions.roi import compute_flip_permutation
from dipinto.utils.progress import track_progress

HIDDEN_SIZE = 192
OUTPUT_SIZE = 5  # four box deltas and the fit logit
HUBER_DELTA = 0.05
FLIPPED_TARGET_ORDER, FLIPPED_TARGET_SIGNS = [2, 1, 0, 3, 4], np.array([-1, 1, -1, 1, 1], "f")


@dataclass(frozen=True)
class BoxRegressionHead:
    """Two hidden layers shared by all classes. Only the first layer's bias is per class."""

    input_weights: Floats  # (ROI features, hidden)
    class_bias: Floats  # (classes, hidden)
    hidden_weights: Floats  # (hidden, hidden)
    hidden_bias: Floats  # (hidden,)
    output_weights: Floats  # (hidden, OUTPUT_SIZE)
    output_bias: Floats  # (OUTPUT_SIZE,)

    def predict_deltas(self, roi_features: Floats, class_indices: Ints) -> tuple[Floats, Floats]:
        """Return the box deltas (n, 4), as fractions of each box's sides, and fit logits (n,)."""
        output = self.compute_activations(roi_features, class_indices)[2]
        return output[:, :4], output[:, 4]

    def compute_activations(
        self, roi_features: Floats, class_indices: Ints
    ) -> tuple[Floats, Floats, Floats]:
        """Return the output of each layer."""
        first = np.maximum(roi_features @ self.input_weights + self.class_bias[class_indices], 0)
        second = np.maximum(first @ self.hidden_weights + self.hidden_bias, 0)
        return first, second, second @ self.output_weights + self.output_bias


def train_box_head(
    roi_features: Floats,
    class_indices: Ints,
    regression_targets: Floats,
    class_count: int,
    seed: int,
    config: RegionsConfig,
) -> BoxRegressionHead:
    """Train with horizontal flips. `compute_box_loss` documents the arrays."""
    rng = np.random.default_rng(seed)

    def initialize_weights(input_size: int, output_size: int) -> Floats:
        weights = rng.uniform(-1, 1, (input_size, output_size)) / input_size**0.5
        return np.asarray(weights, np.float32)

    parameters = [
        initialize_weights(roi_features.shape[1], HIDDEN_SIZE),
        np.zeros((class_count, HIDDEN_SIZE), np.float32),
        initialize_weights(HIDDEN_SIZE, HIDDEN_SIZE),
        np.zeros(HIDDEN_SIZE, np.float32),
        initialize_weights(HIDDEN_SIZE, OUTPUT_SIZE),
        np.zeros(OUTPUT_SIZE, np.float32),
    ]
    head, flip = BoxRegressionHead(*parameters), compute_flip_permutation()
    optimizer = Adam(parameters, config.head_learning_rate, config.head_steps)
    mean = (roi_features.mean(0) + roi_features.mean(0)[flip]) / 2
    for step in track_progress(
        range(config.head_steps), "Learning to fit boxes", config.head_steps
    ):
        rows = rng.integers(len(roi_features), size=config.head_batch_size)
        batch, targets = roi_features[rows] - mean, regression_targets[rows]
        if step % 2:
            batch, targets = batch[:, flip], targets[:, FLIPPED_TARGET_ORDER] * FLIPPED_TARGET_SIGNS
        optimizer.apply_gradients(compute_box_loss(head, batch, class_indices[rows], targets)[1])
        for parameter in parameters:
            parameter *= 1 - config.head_weight_decay
    head.class_bias[:] -= mean @ head.input_weights  # so that inference needs no centering
    return head


def compute_box_loss(
    head: BoxRegressionHead, roi_features: Floats, class_indices: Ints, regression_targets: Floats
) -> tuple[float, list[Floats]]:
    """Return the mean loss, and its gradients in the order of the head's fields.

    The loss is a Huber loss on the deltas, weighted down for distant boxes, plus the cross-entropy
    of the fit logit with a target that rises from 0 to 1 between IoU 0.3 and 0.8.

    Args:
        head: the parameters.
        roi_features: (n, ROI features).
        class_indices: (n,).
        regression_targets: (n, 5), the box deltas to the nearest instance and the IoU with it.
    """
    first, second, output = head.compute_activations(roi_features, class_indices)
    residuals, fit_logits = output[:, :4] - regression_targets[:, :4], output[:, 4:]
    iou = regression_targets[:, 4:]
    delta_weights, fit_targets = np.minimum(iou, 0.5), np.clip((iou - 0.3) / 0.5, 0, 1)
    loss = (huber(HUBER_DELTA, residuals) / HUBER_DELTA * delta_weights).sum()
    loss += (np.logaddexp(0, fit_logits) - fit_targets * fit_logits).sum()
    delta_gradient = np.clip(residuals / HUBER_DELTA, -1, 1) * delta_weights
    output_gradient = np.hstack([delta_gradient, expit(fit_logits) - fit_targets]) / len(output)
    second_gradient = output_gradient @ head.output_weights.T * (second > 0)
    first_gradient = second_gradient @ head.hidden_weights.T * (first > 0)
    one_hot = np.eye(len(head.class_bias), dtype=np.float32)[class_indices]
    return float(loss) / len(output), [
        roi_features.T @ first_gradient,
        one_hot.T @ first_gradient,
        first.T @ second_gradient,
        second_gradient.sum(0),
        second.T @ output_gradient,
        output_gradient.sum(0),
    ]

"""From one class's labeled boxes to its model. The learner and search by example share this."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dipinto.core.arrays import Floats
from dipinto.core.boxes import compute_area
from dipinto.core.images import LazyImage
from dipinto.learners.exemplar.background import load_background
from dipinto.learners.exemplar.config import ExemplarConfig
from dipinto.learners.exemplar.detection import detect_boxes
from dipinto.learners.exemplar.examples import ExampleImage
from dipinto.learners.exemplar.extent import estimate_extent_deltas, measure_deltas
from dipinto.learners.exemplar.feature_map import FeatureMap
from dipinto.learners.exemplar.feature_source import FeatureSource
from dipinto.learners.exemplar.model import ClassModel
from dipinto.learners.exemplar.patch_classifier import PatchClassifierTrainer
from dipinto.learners.exemplar.template import TemplateTrainer
from dipinto.learners.exemplar.windows import clamp_boxes, compute_box_weights, compute_log_shapes


class LabeledBox(NamedTuple):
    """An accepted or rejected box."""

    image: LazyImage
    xyxy: Floats  # (4,), in pixels
    is_positive: bool

    @property
    def normalized_xyxy(self) -> Floats:
        """The box (4,) in [0, 1]."""
        return clamp_boxes(self.xyxy / self.image.box_scale)


class ClassTrainer:
    """Fits one class's model to all its labeled images, or to all but one."""

    def __init__(
        self,
        source: FeatureSource,
        boxes: Sequence[LabeledBox],
        image_labels: Mapping[str, float],
        config: ExemplarConfig,
        pseudo_labels: Sequence[LabeledBox] = (),
    ) -> None:
        """At least one of `boxes` is accepted. `image_labels` is as for `load_background`."""
        self.patch_count = select_patch_count(source, boxes, config)
        self.examples = _load_examples(source, boxes, self.patch_count, config)
        labeled_keys = {box.image.content_key for box in boxes}
        background = load_background(source, self.patch_count, labeled_keys, image_labels, config)
        examples, rng = (
            list(self.examples.values()),
            np.random.default_rng(source.project_config.seed),
        )
        self._background, self._config = background, config
        unreviewed = [box for box in pseudo_labels if box.image.content_key not in labeled_keys]
        embeddings = [
            _pool_box(source.load_features(box.image, self.patch_count), box)
            for box in _sort_boxes(unreviewed)[: config.max_pseudo_labels]
        ]
        self._patch_trainer = PatchClassifierTrainer(
            examples,
            np.array(embeddings, np.float32).reshape(-1, len(background.mean)),
            background,
            config,
        )
        patch_filter = self._patch_trainer.fit_filter()
        self._template_trainer = TemplateTrainer(examples, background, patch_filter, rng, config)

    def fit_model(self, omitted_key: str | None = None) -> ClassModel:
        """Return the model, trained without the image of `omitted_key` if that is in `examples`."""
        deltas = [rows for key, rows in self._deltas.items() if key != omitted_key]
        extent_deltas = estimate_extent_deltas(np.vstack(deltas), self._config)
        return replace(self.fit_filters(omitted_key), extent_deltas=extent_deltas)

    @cached_property
    def _deltas(self) -> dict[str, Floats]:
        """By content key, how the accepted boxes differ from the detections on them."""
        model, config = self.fit_filters(), self._config
        return {
            key: measure_deltas(detect_boxes(model, e.feature_map, config)[0], e.accepted, config)
            for key, e in self.examples.items()
            if len(e.accepted)
        }

    def fit_filters(self, omitted_key: str | None = None) -> ClassModel:
        """Like `fit_model`, without the extent correction, which needs the box head."""
        index = list(self.examples).index(omitted_key) if omitted_key in self.examples else None
        patch_filter, mean = self._patch_trainer.fit_filter(index), self._background.mean
        template_filters, template_bias = self._template_trainer.fit_filters(index)
        filters = np.column_stack([patch_filter, template_filters])
        examples = [example for key, example in self.examples.items() if key != omitted_key]
        shapes = np.vstack([compute_log_shapes(e.accepted, e.feature_map.shape) for e in examples])
        scores = [m.patches @ patch_filter - mean @ patch_filter for m in self._background.images]
        scores = scores or [np.zeros(1, np.float32)]
        return ClassModel(
            self.patch_count,
            filters,
            -mean @ filters,
            template_bias,
            shapes.mean(0),
            extent_deltas=np.zeros(4),
            example_count=len(shapes),
            background_rms=float(np.sqrt(np.mean(np.concatenate(scores) ** 2))),
            background_peak=float(np.median([image_scores.max() for image_scores in scores])),
        )


def select_patch_count(
    source: FeatureSource, boxes: Sequence[LabeledBox], config: ExemplarConfig
) -> int:
    """Return the fine patch count for small boxes, or for a collection that has only it cached."""
    areas = compute_area(np.array([box.normalized_xyxy for box in boxes if box.is_positive]))
    is_small = np.median(areas) * config.patch_count < config.min_box_side**2
    # Background samples have the smallest keys, so the largest tell if all images are cached.
    keys = sorted(source.content_keys)[-config.probed_image_count :]

    def is_cached(patch_count: int) -> bool:
        return 2 * sum(source.is_cached(key, patch_count) for key in keys) > len(keys)

    if is_small or (not is_cached(config.patch_count) and is_cached(config.fine_patch_count)):
        return config.fine_patch_count
    return config.patch_count


def _sort_boxes(boxes: Sequence[LabeledBox]) -> list[LabeledBox]:
    return sorted(boxes, key=lambda box: (box.image.content_key, box.xyxy.tolist()))


def _pool_box(feature_map: FeatureMap, box: LabeledBox) -> Floats:
    return compute_box_weights(box.normalized_xyxy[None], feature_map.shape) @ feature_map.patches


def _load_examples(
    source: FeatureSource, boxes: Sequence[LabeledBox], patch_count: int, config: ExemplarConfig
) -> dict[str, ExampleImage]:
    """Group `boxes` by content key, independently of their order, and bound their number."""
    groups: dict[str, list[LabeledBox]] = {}
    for box in _sort_boxes(boxes):
        groups.setdefault(box.image.content_key, []).append(box)
    positive = [key for key, group in groups.items() if any(box.is_positive for box in group)]
    negative = sorted(groups.keys() - positive)

    def stack_boxes(key: str, is_positive: bool) -> Floats:
        xyxy = [box.normalized_xyxy for box in groups[key] if box.is_positive == is_positive]
        return np.reshape(xyxy[: config.max_boxes_per_image], (-1, 4))

    return {
        key: ExampleImage(
            source.load_features(groups[key][0].image, patch_count),
            stack_boxes(key, True),
            stack_boxes(key, False),
        )
        for key in positive[: config.max_example_images] + negative[: config.max_example_images]
    }

"""The interface of a learner: its inputs and its results.

A learner is a package with the functions `learn` and `load` of `Learner`. It receives images and
image-level labels, never a caption or a ground-truth file.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from dipinto.core.arrays import Array, Floats, Ints, Pixels
from dipinto.core.config import ProjectConfig
from dipinto.core.images import LazyImage
from dipinto.store.cache import Cache


@dataclass(frozen=True)
class Target:
    """A class to train a detector for: a category, or one pose or style of it."""

    name: str  # the category's label
    pose: str = ""
    style: str = ""
    aliases: tuple[str, ...] = field(default=(), compare=False)

    @property
    def is_base_class(self) -> bool:
        """Whether this is the category itself, with no pose or style."""
        return not self.pose and not self.style


@dataclass(frozen=True)
class BoxAnnotation:
    """A box labeled by a reviewer or by a learner."""

    image_index: int
    target_index: int
    xyxy: tuple[float, float, float, float]  # in pixels
    is_positive: bool = True  # False for a rejected detection


@dataclass(frozen=True)
class TrainingSet:
    """The complete input of a learner."""

    images: Sequence[LazyImage]
    targets: Sequence[Target]
    # (images, targets): 1 positive, 0.5 doubtful, 0 negative, NaN unknown.
    image_labels: Floats
    # (images,): the views of a record share an index, and any one of them may show the object.
    record_indices: Ints
    # (images,): from 0. The views of a record and near-duplicates are in one fold.
    fold_indices: Ints
    config: ProjectConfig = field(default_factory=ProjectConfig)
    cache: Cache = field(default_factory=Cache)
    reviewed_boxes: Sequence[BoxAnnotation] = ()  # from the review labels
    pseudo_labels: Sequence[BoxAnnotation] = ()  # another learner's boxes, many of them inaccurate


@dataclass(frozen=True)
class RawDetections:
    """The uncalibrated detections in one image, after per-target NMS."""

    xyxy: Floats  # (n, 4), pixel edges of the upright original
    score: Floats  # (n,), on any scale that is roughly linear in the log odds
    target_index: Ints  # (n,), indices into `TrainingSet.targets`
    # (n,): P(the box is right | the image shows the class). It multiplies the calibrated `score`.
    box_probability: Floats | float = 1.0


class Detector(Protocol):
    """A trained detector for all targets of a training set."""

    def detect(self, image: LazyImage, cache: Cache) -> RawDetections:
        """Return ranked boxes, including low-scoring ones. Must be thread-safe."""

    def to_tensors(self) -> Mapping[str, Array]:
        """Return the contiguous arrays from which `Learner.load` restores this detector."""

    def get_target_indices(self) -> Mapping[str, Ints]:
        """Return the possible values of `RawDetections.target_index`, by tensor key."""


@dataclass(frozen=True)
class Figure:
    """An image for the report that illustrates a target's training. `draw` is called lazily."""

    target_index: int
    caption: str
    draw: Callable[[], Pixels]


@dataclass(frozen=True)
class TrainingResult:
    """A detector, and the scores that validate and calibrate it."""

    detector: Detector | None  # None only if every target is in `failures`
    # (images, targets): each image's top score, on the scale of `RawDetections.score`, from a
    # detector trained without the labels of that image's fold. -inf if it detected nothing;
    # NaN if the image was not scored.
    out_of_fold_scores: Floats
    choices: Mapping[int, str] = field(default_factory=dict)  # hyperparameters, by target index
    failures: Mapping[int, str] = field(default_factory=dict)  # reasons, by target index
    figures: Sequence[Figure] = ()
    # Like `out_of_fold_scores`, on any scale, from a first stage. If later stages train on that
    # stage's boxes from all folds, only these scores are free of leakage, so validation uses them.
    first_stage_scores: Floats | None = None
    training_boxes: Sequence[BoxAnnotation] = ()  # usable as another learner's `pseudo_labels`
    box_probabilities: Mapping[int, float] = field(default_factory=dict)  # see `ClassResult`


class Learner(Protocol):
    """The two functions of a learner's package."""

    def learn(self, training_set: TrainingSet) -> TrainingResult:
        """Train a detector for each target, deterministically."""

    def load(self, tensors: Mapping[str, Array], config: ProjectConfig) -> Detector:
        """Restore a detector. Raises `ValueError` that names an invalid tensor."""

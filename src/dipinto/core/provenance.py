"""Where a project's input is, and which detectors each of its classes uses."""

from dataclasses import dataclass, field

from dipinto.core.class_results import ClassResult
from dipinto.core.source_options import SourceOptions


@dataclass(frozen=True)
class SourceRecord:
    """The inputs of `learn` that `update` reads again.

    Each location lists its alternatives: a path relative to the project, then the absolute path.
    It is empty if that input was not given as a file.
    """

    source: tuple[str, ...]  # or one URL
    options: SourceOptions = field(default_factory=SourceOptions)  # except `image_root`
    image_root: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    examples: tuple[str, ...] = ()
    nonce: str = ""  # makes the record's hash unguessable


@dataclass(frozen=True)
class Run:
    """The detector from one call of a learner. It is immutable, and serves one or more classes."""

    name: str  # the stem of its tensors file
    method: str
    class_results: tuple[ClassResult, ...]  # by the detector's target index
    labels: tuple[str, ...]  # the classes that use it; a later run may have replaced the others

    @property
    def has_detector(self) -> bool:
        """Whether the learner could train any target, so that the tensors file exists."""
        return any(result.method for result in self.class_results)


@dataclass(frozen=True)
class PoseModel:
    """A linear classifier of one class's poses, trained on its accepted boxes."""

    patch_count: int  # per image
    poses: tuple[str, ...]  # the empty one stands for none of the others
    weights: tuple[tuple[float, ...], ...]  # (poses, channels + 1), with the bias last

    def __post_init__(self) -> None:
        if len(self.weights) != len(self.poses) or len(set(map(len, self.weights))) != 1:
            raise ValueError("weights must have one row for each pose, all of one length")
        if not 16 <= self.patch_count <= 10_000:
            raise ValueError(f"patch_count must be in [16, 10000], got {self.patch_count}")


@dataclass(frozen=True)
class Fusion:
    """How one class's exemplar boxes combine with the boxes of its caption-trained detector."""

    label: str
    caption_weight: float = 0.0  # of the caption-trained boxes; the exemplar's have the remainder
    presence_weight: float = 0.0  # the influence of the caption-trained image-level probability
    presence_scale: float = 1.0  # from an image's top caption-trained score to that probability
    odds_ratio: float = 1.0  # multiplies the odds of the averaged score
    score_scale: float = 1.0  # multiplies the result; below 1 for a class that failed validation
    pose_model: PoseModel | None = None  # overrides the caption-trained poses

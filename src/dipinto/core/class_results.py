"""The per-class result of a training."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ClassResult:
    """The validation metrics and calibration of one target: a category, or its pose or style."""

    name: str  # the category's label
    pose: str
    style: str
    image_count: int  # images with a positive label
    learnt: bool
    reason: str  # why validation failed; empty if `learnt`
    method: str  # the learner whose detector is used; empty when there is none
    choices: str  # a description of the selected hyperparameters
    image_level_ap: float  # of the out-of-fold scores against the image labels, in [0, 1]
    positive_rate: float  # the expected `image_level_ap` of a random ranking
    corr: float  # Jamieson et al. 2007, section 5.1
    p_value: float  # corrected for the number of classes tested
    slope: float  # score = sigmoid(slope * raw_score + offset)
    offset: float
    # The estimated probability that the top box is right, given that the image shows the class.
    box_probability: float = 1.0
    example_count: int = 0  # the accepted boxes that its exemplar detector was trained on

"""The constants of the `exemplar` learner."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ExemplarConfig:
    """The box head is calibrated for these defaults: refit it after a large change."""

    # Resolution
    patch_count: int = 780  # per image
    fine_patch_count: int = 1850
    min_box_side: float = 2.5  # in patches at `patch_count`; a smaller median needs the fine one
    probed_image_count: int = 5  # to tell which resolution is cached

    # Examples and background
    max_example_images: int = 40  # with an accepted box, and again with only rejected ones
    max_boxes_per_image: int = 20  # accepted, and again rejected
    background_image_count: int = 24
    covariance_shrinkage: float = 2.0  # times the mean variance

    # Patch classifier. The weights are of second moments, relative to the background's.
    ring_margin: float = 0.5  # in box lengths
    ring_weight: float = 0.3
    rejected_patch_weight: float = 0.05
    hard_patch_count: int = 16  # per image whose caption lacks the name
    hard_patch_weight: float = 0.03

    # Pseudo-labels, which only the patch classifier uses, because their extents are unreliable
    max_pseudo_labels: int = 16
    pseudo_label_weight: float = 0.25  # relative to an accepted box
    min_pseudo_label_response: float = 0.3  # of the classifier trained without pseudo-labels

    # Template
    template_channel_count: int = 192
    jittered_box_count: int = 30  # per example
    max_jittered_box_count: int = 400  # for all examples together
    background_window_count: int = 8  # per image
    rejected_box_weight: float = 5.0
    ridge: float = 0.1  # relative to the mean squared norm of a descriptor

    # Proposals
    mask_weight: float = 0.3
    size_prior_weight: float = 0.01
    aspect_prior_weight: float = 0.02
    candidate_count: int = 1500  # windows that enter NMS
    proposal_iou_threshold: float = 0.4
    proposal_count: int = 16

    # Detection
    refinement_steps: int = 2
    nms_iou_threshold: float = 0.3
    voting_iou_threshold: float = 0.55
    extent_tolerance: float = 0.3  # in units of the head's box deltas

    # Validation
    same_object_iou_threshold: float = 0.2
    # The patch classifier's mean response in held-out examples, over its RMS in the background.
    min_held_out_contrast: float = 1.0


DEFAULT_CONFIG = ExemplarConfig()

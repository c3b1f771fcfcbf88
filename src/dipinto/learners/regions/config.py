"""The hyperparameters of the `regions` learner, by stage."""

from collections.abc import Mapping
from dataclasses import dataclass, field

# Logits per unit of each proposal feature. docs/regions.md describes how they were fitted.
EXTENT_WEIGHTS = {
    "soft_iou": 4.0,
    "foreground_outside": -2.6,
    "background_inside": -1.8,
    "stability": 3.4,
    "is_part": -2.6,
    "has_parts": 2.6,
    "box_fill": -2.4,
    "is_segmenter_mask": -0.8,
    "is_first_mask": 1.4,
}
INSTANCE_WEIGHTS = {
    "intercept": -2.1,
    "detection_iou": 2.6,
    "foreground_recall": 1.3,
    "other_class_probability": -3.5,
    "is_first_mask": 0.8,
    "duplicate_count": 0.7,
    "is_part": -1.7,
    "box_delta_magnitude": -0.5,
}


@dataclass(frozen=True)
class RegionsConfig:
    """One set of defaults serves every collection.

    Constants that define the stored network's inputs and shapes are in `roi.py` and `box_head.py`.
    """

    # Stage 1: patch features
    patch_count: int = 780  # per image
    fine_patch_count: int = 1850  # used if the median normalized AP is below the next value
    min_coarse_normalized_ap: float = 0.5
    whitening_shrinkage: float = 0.3  # times the mean eigenvalue, added to each eigenvalue
    whitening_sample_size: int = 60_000  # patches
    max_dataset_patches: int = 3_000_000  # in memory, at one byte per channel
    max_class_images: int = 600  # positives per class, and as many negatives

    # Stage 2: multiple-instance learning (MIL)
    min_record_count: int = 3  # positive, and negative, for a target to be trained
    mil_top_k: int = 6  # an image's score is the mean of this many patches
    mil_steps: int = 80
    mil_batch_size: int = 72  # bags
    mil_max_views: int = 6  # per bag and step
    mil_group_count: int = 2  # the folds' models are trained in this many parallel groups
    mil_learning_rate: float = 0.2
    mil_weight_decay: float = 4e-3
    attention_penalty: float = 0.25  # per unit of log attention below the image's mean
    label_noise_rate: float = 0.02  # P(positive label | object absent)
    label_recall: float = 0.9  # P(positive label | object present)
    max_class_p_value: float = 0.01  # for a class to be significant, and so to be segmented
    peak_threshold: float = 0.45  # fraction of the heatmap's maximum that bounds the peak region
    min_top_positives: int = 8  # selected per class, whatever their probability
    min_positive_probability: float = 0.1  # for any further top positive

    # Stage 3: pseudo-labels
    pseudo_label_budget: int = 240  # images, divided among the significant classes
    min_pseudo_labels: int = 30  # the bounds of one class's part of that budget
    max_pseudo_labels: int = 120
    reference_image_count: int = 24  # images that co-saliency matches each patch in
    reference_patch_count: int = 64  # sampled per reference image
    assumed_pose_count: int = 3  # a class with poses counts only the best 1 / n of its references
    background_threshold: float = 0.3  # heatmap or co-saliency value that bounds the background
    foreground_threshold: float = 0.6  # heatmap value above which a patch is foreground
    cosaliency_thresholds: tuple[float, float] = (0.46, 0.64)  # the first is used for prompts
    prompt_point_count: int = 4  # in the multi-point prompt
    extent_context_margin: float = 0.35  # fraction of a box's sides
    extent_voting_iou_threshold: float = 0.4
    extent_weights: Mapping[str, float] = field(default_factory=EXTENT_WEIGHTS.copy)

    # Stage 3: competition between classes
    min_contested_images: int = 3  # in which both classes have a pseudo-label
    min_cooccurrence: float = 0.75  # the winner's positive rate in the loser's labeled images
    contest_iou_threshold: float = 0.5
    contest_pooled_fraction: float = 0.025  # of an image's patches, for the shared region's score
    min_contest_ap_margin: float = 0.05
    max_contests: int = 16  # bounds the number of crops that the text model embeds
    region_count: int = 100  # per image
    region_embedding_size: int = 128
    region_rank_penalty: float = 0.09  # per unit of log rank
    hypothesis_image_count: int = 40  # positives, and as many negatives
    hypothesis_seed_images: int = 10
    hypothesis_seed_regions: int = 40  # per seed image
    hypothesis_iterations: int = 4
    hypothesis_member_fraction: float = 0.6  # of the positives
    hypothesis_duplicate_cosine: float = 0.8
    max_hypotheses: int = 10
    text_crop_count: int = 6  # per hypothesis
    text_crop_margin: float = 0.12  # fraction of a box's sides
    max_text_aliases: int = 3
    text_logit_tolerance: float = 1.0  # within it of the best, hypotheses are tied
    whole_logit_tolerance: float = 1.5  # likewise, for the segmenter's extension of the chosen one

    # The segmenter, in stages 3 and 5
    crop_scale: float = 2.0  # the crop's side, over the longer side of the prompted region
    min_crop_area: float = 0.12  # fraction of the image
    max_crop_area: float = 0.55  # above it, the whole image is segmented
    min_component_area: float = 0.15  # fraction of a mask's largest connected component

    # Reviewed boxes
    reviewed_box_weight: float = 4.0  # relative to a pseudo-label
    box_border_margin: float = 0.4  # fraction of a given box's sides that is certain background
    distant_negative_weight: float = 0.3  # of the patches beyond that border
    min_reviewed_images: int = 3  # with an accepted box, to overrule pseudo-labels or stage 5
    agreement_iou_threshold: float = 0.5
    rejection_iou_threshold: float = 0.3  # above it, a rejected box also rejects a pseudo-label
    max_segmenter_validation_images: int = 20  # per class

    # Stage 4: patch classifier
    classifier_sample_size: int = 150_000  # patches
    classifier_batch_size: int = 3000
    classifier_steps: int = 100
    classifier_learning_rate: float = 0.25
    classifier_weight_decay: float = 2e-4
    total_positive_weight: float = 0.1  # per class
    total_negative_weight: float = 2.7
    # An object's own background is a harder negative than other images: it shares the context.
    context_negative_weight: float = 4.0

    # Stage 4: box regression head
    head_sample_size: int = 20_000  # jittered boxes
    min_jitter_count: int = 4  # per instance
    max_jitter_count: int = 120
    jitter_std_range: tuple[float, float] = (0.03, 0.4)  # fractions of a box's sides
    head_min_iou: float = 0.02  # a box below it may be on an unlabeled instance, and is not used
    head_batch_size: int = 256
    head_steps: int = 1000
    head_learning_rate: float = 1.5e-3
    head_weight_decay: float = 1e-4

    # Stage 4: inference
    max_components: int = 5  # proposals per logit threshold
    min_split_patches: int = 20  # a component's box of this area may hold touching instances
    min_refinement_logit: float = -2.5  # a class with a lower peak gets one unrefined box
    max_refined_classes: int = 12  # per image; a class with a positive peak logit is always refined
    refinement_iterations: int = 2
    nms_iou_threshold: float = 0.35
    voting_iou_threshold: float = 0.6
    nested_area_threshold: float = 0.8  # intersection over the smaller area
    nested_penalty: float = 2.0  # subtracted from the log probability

    # Stage 5: instance segmentation
    min_prompt_class_logit: float = -1.5  # the peak patch logit from which a class is prompted
    min_prompt_box_logit: float = -3.0
    max_box_prompts: int = 6  # per image
    max_point_prompts: int = 20
    max_point_distance: float = 8.0  # patches; points further apart are independent
    min_point_priority: float = 0.4  # squared probability times distance to the nearest point
    min_mask_purity: float = 0.2  # mean class probability inside a mask, for it to be a proposal
    instance_nms_iou_threshold: float = 0.45
    instance_nested_penalty: float = 0.7
    # Stage 4's weight in the top box's score, since it predicts a class's presence better.
    presence_weight: float = 0.75
    instance_weights: Mapping[str, float] = field(default_factory=INSTANCE_WEIGHTS.copy)

    # Poses and styles
    pose_ridge_penalty: float = 0.1
    max_pose_p_value: float = 0.01  # for a pose's boxes to differ from the class's other boxes


DEFAULT_CONFIG = RegionsConfig()

"""The hyperparameters of the graph learner."""

from dataclasses import dataclass

from dipinto.features.keypoints import DENSE_KEYPOINTS, KeypointDensity


@dataclass(frozen=True)
class GraphConfig:
    """The paper's values (section 6.1), then those of each stage that it leaves open.

    Constants that are compiled into a Numba kernel stay beside that kernel.
    """

    # Section 6.1.
    cluster_count: int = 4000
    neighbor_count: int = 50
    clusters_per_vertex: int = 10
    false_positive_rate: float = 0.01  # P(q = 1 | s = 0) for a graph
    min_model_corr: float = 10.0
    max_improvement_steps: int = 100

    # Image representation.
    keypoint_density: KeypointDensity = DENSE_KEYPOINTS  # stored with the detector
    feature_size: int = 48  # descriptor dimensions after PCA
    max_codebook_descriptors: int = 120_000
    min_descriptors_per_cluster: int = 10  # fewer would give singleton clusters
    kmeans_iterations: int = 3

    # Energy calibration.
    calibration_image_count: int = 12
    calibration_scale: float = 0.7
    calibration_skew: float = 0.2  # foreshortens one axis to 2/3, like a 48 degree viewpoint change
    calibration_recall: float = 0.9  # fraction of true correspondences with negative energy

    # Initialization.
    max_matched_images: int = 64  # positives per target; all their pairs are compared
    matched_negative_count: int = 10  # negatives that they are compared with too
    negative_match_penalty: float = 3.0  # on a seed's log weight, per negative that it recurs in
    nearby_word_count: int = 16  # the words among which a point's nearest feature is searched
    min_shared_neighbors: int = 2  # for two neighborhoods to be similar
    max_shared_neighbors: int = 6  # each one up to this count adds 1 to a match's weight
    min_match_weight: float = 0.25
    seed_weight_decay: float = 0.5  # for the matches between the bags of a tried seed
    max_seeds: int = 24  # per target
    max_improved_seeds: int = 6
    confined_step_count: int = 2  # expansions of a seed inside its neighborhoods
    min_seed_corr_fraction: float = 0.3  # of min_model_corr, for a seed to be improved
    min_corr_fraction: float = 0.5  # the same for a graph, on the positives not yet explained
    min_model_margin: float = 2.5  # median positive strength over background strength
    min_additional_model_margin: float = 5.0  # the same for all but the graph with the highest Corr

    # Iterative improvement.
    max_rejected_steps: int = 3  # consecutive
    corr_tolerance: float = 0.1  # fraction of the peak Corr that may be traded for lower energy
    min_strength_gain: float = 1.03  # factor by which total strength must rise to count as a gain
    max_vertices: int = 120
    min_vertex_frequency: float = 0.15  # fraction of the examples that must contain a new vertex
    max_vertex_candidates: int = 1200  # per step
    max_edge_candidates: int = 24  # the nearest vertices, per vertex
    degree_step: int = 4  # edges that a vertex selects initially, and adds per step
    max_degree: int = 12
    max_examples: int = 32  # instances from which a graph is estimated
    background_count: int = 5  # negative bags whose strengths are averaged into the background

    # Color.
    color_step_interval: int = 3  # improvement steps between attempts to enable color
    color_min_background: float = 6.0  # in links: a higher background is a similar object
    color_min_margin_gain: float = 1.2
    color_tolerance: float = 0.12  # chromaticity distance that cancels a vertex's reward

    # Merging.
    merge_min_corr_fraction: float = 0.9  # of the joint Corr of the two graphs

    # Outlines.
    outline_min_agreement: float = 0.25  # relative to the median agreement at the vertices
    outline_min_box_fraction: float = 0.75  # high, since boxes around a rotated object are loose
    pseudo_label_iou_threshold: float = 0.35  # above this median IoU the outline is kept
    pseudo_label_min_containment: float = 0.7  # intersection over the smaller area, for one object
    min_pseudo_label_count: int = 3
    # Pseudo-labels that are larger than the outline cover its context, unless both bounds hold.
    pseudo_label_max_area_ratio: float = 8.0
    pseudo_label_min_consistency: float = 0.6  # their median IoU with their own median outline

    # `training_boxes`.
    min_training_box_score: float = 0.4  # a log strength ratio
    min_training_box_corr_fraction: float = 0.5  # of the target's highest Corr

    # Detection, per graph and image.
    max_training_instances: int = 3
    max_instances: int = 12
    nms_iou_threshold: float = 0.3  # low, since leftover keypoints give weak, misaligned instances

    # Batching, which bounds time and memory.
    max_class_images: int = 100  # each of reviewed, positive and negative
    max_batch_images: int = 600

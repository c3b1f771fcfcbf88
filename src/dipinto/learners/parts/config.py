"""The hyperparameters of the `parts` learner. Sections are those of Crowley and Zisserman 2013."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class PartsConfig:
    """Where a comment names a section, the default is the paper's value."""

    # The paper's ablations (section 6).
    reduce_search_space: bool = True
    use_voting: bool = True
    use_further_positives: bool = True
    model_type: Literal["lda", "root", "dpm"] = "dpm"
    cross_validate: bool = True  # also train without each fold, for scores and for `consensus`

    # HOG pyramids.
    image_area: int = 250_000  # pixels
    levels_per_octave: int = 4

    # Bags.
    min_positive_bags: int = 5  # a smaller cluster is reported as a failure
    max_positive_images: int = 360
    max_negative_images: int = 560
    min_search_negatives: int = 64  # the search otherwise takes as many as there are positives
    max_reviewed_boxes: int = 50  # accepted or rejected, per fold

    # Reducing the search space.
    low_gradient_ratio: float = 0.25  # of the image's 95th percentile of gradient magnitude
    min_search_coverage: float = 0.65  # the fraction of a window inside the search area
    reference_image_count: int = 16  # negative images that are searched for repeated patterns
    unrepeated_fraction: float = 0.15  # of the sampled windows, kept for ranking

    # Finding candidate windows.
    min_zoom: float = 2.0  # section 4.2: such a view gives two central windows
    central_window_height: float = 0.8  # of the image height
    central_window_offset: float = 0.06  # of the image width, to each side
    window_shapes: tuple[tuple[int, int], ...] = ((11, 4), (9, 6), (8, 8), (6, 8), (5, 10), (4, 12))
    max_windows: int = 8000
    max_windows_per_image: int = 80
    max_windows_per_level: int = 3  # of each shape
    window_nms_iou: float = 0.55
    rank_decay: float = 0.03  # see `compute_ranking_scores`; 0 is the paper's count
    expansion_rounds: int = 2  # see `expand_candidates`; the paper has 0
    expansions_per_candidate: int = 6
    candidate_count: int = 20  # section 4.2

    # LDA (Hariharan et al. 2012).
    background_image_count: int = 48
    pca_channels: int = 10
    ridge: float = 0.005

    # Obtaining visual consistency.
    vote_iou: float = 0.5  # section 4.3
    voted_window_count: int = 4  # section 4.3

    # Obtaining further positives.
    max_errors: int = 2  # section 5
    label_noise_rate: float = 0.035  # errors per negative image, if that is more; the paper has 0
    further_positive_rounds: int = 2  # the paper has 1

    # Training a DPM (Felzenszwalb et al. 2010).
    part_count: int = 4  # section 5
    part_coverage: float = 0.8  # of the root's area, by all parts together
    root_cell_count: int = 64
    svm_cost: float = 0.5  # the SVM's C, times the number of positives
    mined_image_count: int = 160
    mined_peak_count: int = 8  # prefilter peaks per image
    hard_negatives_per_image: int = 4  # in each round
    root_rounds: int = 2  # of mining and training, for the root filter alone
    part_rounds: int = 2  # and then for the whole model
    latent_iou: float = 0.6  # of a root window with its example's box
    min_root_iou: float = 0.3  # a box that no root window overlaps by more is too small or thin

    # Steps that are not in the paper.
    extent_agreement_ratio: float = 0.3  # see `fit_extent`; 0 keeps the voted extent
    min_extent_agreement: float = 1.6  # the mean dot product of two examples' whitened cells
    consensus_iou: float = 0.25  # two boxes that overlap by more are on the same object

    # Training from another learner's pseudo-labels.
    alignment_ranges: tuple[tuple[int, int], ...] = ((0, 20), (0, 40), (20, 60))  # of their ranks
    alignment_margins: tuple[float, ...] = (0.0, 0.15, 0.3)  # pseudo-labels miss the extremities
    alignment_rounds: int = 5
    alignment_peak_count: int = 6
    alignment_iou: float = 0.15  # of an aligned box with its pseudo-label
    max_aligned_boxes: int = 30
    min_examples_per_split: int = 8


DEFAULT_CONFIG = PartsConfig()

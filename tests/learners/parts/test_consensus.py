from dipinto.learners.parts.config import DEFAULT_CONFIG
from dipinto.learners.parts.consensus import compute_consensus


def test_consensus_averages_the_majority_and_drops_the_rest(make_examples):
    box, shifted, outlier = [0, 0, 10, 10], [2, 0, 12, 10], [50, 50, 60, 60]
    runs = [
        make_examples([0, 1, 2], box),
        make_examples([0, 1], [shifted, outlier]),
        make_examples([0], outlier),
        make_examples([], box),
    ]
    consensus = compute_consensus(runs, DEFAULT_CONFIG.consensus_iou)
    assert (consensus.image_indices.tolist(), consensus.xyxy.tolist()) == ([0], [[1, 0, 11, 10]])
    assert not len(compute_consensus(runs[:1], DEFAULT_CONFIG.consensus_iou))

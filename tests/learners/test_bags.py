import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dipinto.learners.bags import (
    NO_BAG,
    compute_bag_weights,
    group_bags,
    group_certain_bags,
    pool_bag_scores,
)

LABELS = st.sampled_from([0, 0.5, 1, np.nan])


@given(st.lists(st.tuples(st.integers(0, 4), LABELS, LABELS), min_size=1, max_size=30))
def test_bags_group_equal_record_and_labels_in_order_of_appearance(rows):
    table = np.array(rows, float)
    bag_indices, first_images = group_bags(table[:, 1:], table[:, 0].astype(int))
    keys = [repr(row) for row in rows]  # NaN equals NaN
    distinct_keys = list(dict.fromkeys(keys))
    assert bag_indices.tolist() == [distinct_keys.index(key) for key in keys]
    assert first_images.tolist() == [keys.index(key) for key in distinct_keys]


def test_doubtful_and_unknown_images_have_no_certain_bag():
    image_labels = np.array([0.5, 1, np.nan, 0, 1, 0])
    bag_indices, first_images = group_certain_bags(image_labels, np.array([0, 1, 1, 1, 1, 2]))
    assert bag_indices.tolist() == [NO_BAG, 0, NO_BAG, 1, 0, 2]
    assert first_images.tolist() == [1, 3, 5]


def test_pooling_takes_the_maximum_and_excludes_doubtful_and_unscored_images():
    scores = np.array([1.0, 3.0, 2.0, 9.0, 9.0, np.nan])
    image_labels = np.array([1, 1, 0, 0.5, np.nan, 1])
    pooled = pool_bag_scores(scores, image_labels, np.array([0, 0, 1, 2, 3, 4]))
    assert [array.tolist() for array in pooled] == [[0, 2], [3, 2], [True, False]]


def test_pooling_keeps_a_bag_with_no_detection_or_one_unscored_view():
    pooled = pool_bag_scores(np.array([-np.inf, np.nan, -5]), np.ones(3), np.array([0, 1, 1]))
    assert [array.tolist() for array in pooled] == [[0, 2], [-np.inf, -5], [True, True]]


def test_pooling_without_certain_labels_gives_no_bags():
    pooled = pool_bag_scores(np.ones(2), np.array([0.5, np.nan]), np.arange(2))
    assert [len(array) for array in pooled] == [0, 0, 0]


def test_bag_weights_restore_the_collections_bag_counts():
    # Two views each: 4 positive records, 30 negative ones and 6 doubtful ones.
    image_labels = np.repeat([1, 0, 0.5], [8, 60, 12])
    is_positive = np.array([True, False, False, True, False])
    weights = compute_bag_weights(is_positive, image_labels, np.arange(80) // 2)
    assert weights.tolist() == [2, 10, 10, 2, 10]

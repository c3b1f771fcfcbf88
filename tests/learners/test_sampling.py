import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dipinto.core.config import ProjectConfig
from dipinto.learners.protocol import BoxAnnotation, TrainingSet
from dipinto.learners.sampling import MAX_CONSECUTIVE_VIEWS, sample_class, shuffle_images


def make_training_set(record_indices, image_labels=None, seed=0, reviewed_boxes=()):
    return TrainingSet(
        images=[],
        targets=[],
        image_labels=image_labels,
        record_indices=np.array(record_indices),
        fold_indices=None,
        config=ProjectConfig(seed=seed),
        reviewed_boxes=reviewed_boxes,
    )


@given(st.lists(st.integers(0, 5), min_size=1, max_size=60), st.integers(0, 9))
def test_shuffle_is_a_permutation(record_indices, seed):
    order = shuffle_images(make_training_set(record_indices, seed=seed))
    assert sorted(order) == list(range(len(record_indices)))


def test_shuffle_depends_only_on_the_seed():
    first, repeated, other = (
        shuffle_images(make_training_set(range(50), seed=seed)).tolist() for seed in (0, 0, 1)
    )
    assert first == repeated != other


def test_views_of_a_record_are_consecutive():
    record_indices = np.arange(30) % 10
    shuffled = record_indices[shuffle_images(make_training_set(record_indices))].reshape(10, 3)
    assert (shuffled == shuffled[:, :1]).all()


@given(st.integers(0, 9))
def test_large_record_does_not_displace_the_others(seed):
    record_indices = np.concatenate([np.zeros(100, int), np.arange(1, 6)])
    order = shuffle_images(make_training_set(record_indices, seed=seed))
    assert set(record_indices[order[: MAX_CONSECUTIVE_VIEWS + 5]]) == set(range(6))


def test_class_sample_follows_the_order_and_is_capped_per_kind():
    image_labels = np.column_stack([np.zeros(8), [1, 0, 0.5, np.nan, 1, 0, 0, 1]])
    boxes = [
        BoxAnnotation(3, 1, (0, 0, 1, 1)),
        BoxAnnotation(1, 1, (0, 0, 1, 1), is_positive=False),
        BoxAnnotation(5, 0, (0, 0, 1, 1)),  # another target
        BoxAnnotation(7, 1, (0, 0, 1, 1)),  # not in the order
    ]
    training_set = make_training_set(range(8), image_labels, reviewed_boxes=boxes)
    sample = sample_class(training_set, 1, np.array([5, 3, 2, 4, 1, 0, 6]), max_count=2)
    assert sample.reviewed.tolist() == [3, 1]
    assert sample.positive.tolist() == [2, 4]
    assert sample.negative.tolist() == [5, 1]

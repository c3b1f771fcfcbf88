import numpy as np

from dipinto.learners.graph.batching import build_batches
from dipinto.learners.graph.config import GraphConfig
from dipinto.learners.protocol import BoxAnnotation, Target, TrainingSet

CONFIG = GraphConfig()


def make_batches(labels, record_indices=None, boxes=()):
    image_count, target_count = labels.shape
    records = np.arange(image_count) if record_indices is None else record_indices
    targets = [Target(str(index)) for index in range(target_count)]
    training_set = TrainingSet(
        [None] * image_count, targets, labels, records, records % 4, reviewed_boxes=boxes
    )
    return build_batches(training_set, CONFIG, np.random.default_rng(0))


def test_small_collection_is_one_batch_without_unlabeled_images():
    labels = np.eye(300, 40)
    labels[7] = np.nan
    (batch,) = make_batches(labels)
    assert batch.target_indices == list(range(40))
    assert batch.image_indices.tolist() == [index for index in range(300) if index != 7]


def test_large_collection_gives_bounded_batches_with_positives_and_negatives():
    positive_rates = [0.0003, 0.998, *[0.01] * 20]
    labels = (np.random.default_rng(1).random((100_000, 22)) < positive_rates).astype(float)
    batches = make_batches(labels, boxes=[BoxAnnotation(99_999, 0, (0, 0, 1, 1))])
    assert [index for batch in batches for index in batch.target_indices] == list(range(22))
    assert 99_999 in batches[0].image_indices
    for batch in batches:
        assert len(batch.image_indices) == CONFIG.max_batch_images
        for target_index in batch.target_indices:
            for value in (0, 1):
                available_count = (labels[:, target_index] == value).sum()
                sampled_count = (labels[batch.image_indices, target_index] == value).sum()
                assert sampled_count >= min(available_count, CONFIG.max_class_images)


def test_every_record_is_sampled_when_records_have_many_views():
    record_indices = np.arange(40_000) // 1000
    (batch,) = make_batches((record_indices[:, None] % 2).astype(float), record_indices)
    assert len(set(record_indices[batch.image_indices])) == 40


def test_doubtful_labels_do_not_displace_certain_positives():
    labels = np.repeat([1, 0.5, 0], [20, 10_000, 10_000])[:, None]
    (batch,) = make_batches(labels)
    assert set(range(20)) <= set(batch.image_indices)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from dipinto.core.collection import Collection, Entry
from dipinto.evaluation.splits import FOLD_COUNT, assign_folds
from dipinto.store.cache import Cache
from dipinto.workflow.image_scan import scan_images

LABELS = st.sampled_from([0, 0.5, 1, np.nan])


@given(st.lists(st.tuples(st.integers(0, 9), LABELS, LABELS), min_size=1), st.integers(0, 9))
def test_no_group_spans_two_folds(rows, seed):
    table = np.array(rows, float)
    group_indices = table[:, 0].astype(int)
    fold_indices = assign_folds(group_indices, table[:, 1:], seed)
    assert set(fold_indices) <= set(range(FOLD_COUNT))
    assert len(set(zip(group_indices, fold_indices, strict=True))) == len(set(group_indices))


@pytest.mark.parametrize("seed", range(10))
def test_every_fold_gets_its_share_of_each_class(seed):
    rng, class_counts = np.random.default_rng(seed), [FOLD_COUNT, 3 * FOLD_COUNT, 80]
    group_labels = np.column_stack([rng.permutation(200) < count for count in class_counts])
    group_indices = np.repeat(np.arange(200), 2)
    fold_indices = assign_folds(group_indices, group_labels[group_indices] * 1.0, seed)[::2]
    counts = np.array([group_labels[fold_indices == i].sum(0) for i in range(FOLD_COUNT)])
    assert (counts[:, 0] == 1).all()
    assert (np.ptp(counts, axis=0) <= 2).all()
    assert np.ptp(np.bincount(fold_indices)) <= 1


def test_record_views_and_near_duplicates_share_a_fold(tmp_path):
    rng, entries = np.random.default_rng(0), []
    for index in range(12):
        front, back = (
            Image.fromarray(rng.integers(0, 200, (8, 8, 3), np.uint8)).resize((128, 128))
            for _ in range(2)
        )
        # A resized, brighter, recompressed copy that is catalogued as another record.
        duplicate = back.resize((96, 96)).point(lambda value: value + 20)
        for view, image, record in (("a", front, "r"), ("b", back, "r"), ("c", duplicate, "copy")):
            image.save(tmp_path / f"{index}{view}.jpg")
            entries.append(Entry(f"{index}{view}.jpg", record=f"{record}{index}"))
    scan = scan_images(Collection(tmp_path, tuple(entries)), Cache())
    fold_indices = assign_folds(scan.group_indices, np.ones((36, 1)), seed=0).reshape(12, 3)
    assert (fold_indices == fold_indices[:, :1]).all()
    assert np.bincount(fold_indices[:, 0]).tolist() == [12 // FOLD_COUNT] * FOLD_COUNT


def test_folds_depend_only_on_the_seed():
    first, repeated, other = (
        assign_folds(np.arange(40), np.ones((40, 1)), seed).tolist() for seed in (0, 0, 1)
    )
    assert first == repeated != other

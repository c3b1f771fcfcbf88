from pathlib import Path

import numpy as np
import pytest

from dipinto.core.categories import Category
from dipinto.core.collection import Collection, Entry
from dipinto.core.config import ProjectConfig
from dipinto.learners.protocol import Target
from dipinto.sources import read_source
from dipinto.utils.errors import InputError
from dipinto.workflow.targets import MAX_VARIANTS, build_targets, resolve_categories

NAN = np.nan


def make_collection(*groups):
    """Ten records of each caption and style."""
    rows = [(caption, style) for caption, style in groups for _ in range(10)]
    entries = (Entry(str(n), (text,), "", {"Style": style}) for n, (text, style) in enumerate(rows))
    return Collection(Path(), tuple(entries))


def test_other_poses_are_not_negatives():
    collection = make_collection(
        ("Zeus seated", ""), ("Zeus running", ""), ("Zeus", ""), ("goat lying", "")
    )
    targets, image_labels = build_targets(
        collection, [Category("zeus"), Category("goat")], ProjectConfig()
    )
    poses = [Target("zeus", "running"), Target("zeus", "seated")]
    assert targets == [Target("zeus"), Target("goat"), *poses]
    expected = [[1, 1, 1, 0], [0, 0, 0, 1], [NAN, 1, NAN, 0], [1, NAN, NAN, 0]]
    np.testing.assert_array_equal(image_labels[::10].T, expected)


def test_styles_become_separate_targets():
    collection = make_collection(
        ("Zeus seated", "red"), ("Zeus", "black"), ("owl", "RED"), ("owl", "black")
    )
    targets, image_labels = build_targets(
        collection, [Category("zeus")], ProjectConfig(split_by="style")
    )
    np.testing.assert_equal(
        dict(zip(targets, image_labels[::10].T.tolist(), strict=True)),
        {
            Target("zeus"): [1, 1, 0, 0],
            Target("zeus", "", "black"): [NAN, 1, NAN, 0],
            Target("zeus", "", "red"): [1, NAN, 0, NAN],
            Target("zeus", "seated", "red"): [1, NAN, 0, NAN],
        },
    )


def test_views_of_one_record_do_not_create_a_pose():
    views = tuple(Entry(str(n), ("Zeus seated",), "one") for n in range(20))
    assert build_targets(Collection(Path(), views), [Category("zeus")], ProjectConfig())[0] == [
        Target("zeus")
    ]


def test_a_list_of_labels_has_no_poses():
    categories = [Category("child"), Category("halo")]
    assert (
        len(build_targets(make_collection(("child, halo", "")), categories, ProjectConfig())[0])
        == 2
    )


def test_attributes_and_companions_are_not_poses():
    collection = make_collection(
        ("Athena with shield", ""),
        ("Virgin with saints", ""),
        ("Virgin holding book, seated", ""),
        ("Herakles and lion", ""),
    )
    categories = [Category("athena"), Category("virgin"), Category("herakles")]
    targets, _ = build_targets(collection, categories, ProjectConfig())
    assert targets[3:] == [Target("virgin", "seated"), Target("herakles", "lion")]


def test_rare_persons_are_proposed_beyond_the_limit(monkeypatch):
    monkeypatch.setattr("dipinto.workflow.targets.MAX_PROPOSED_CATEGORIES", 1)
    collection = make_collection(("owl", ""), ("owl", ""), ("stool", ""), ("Zeus", ""))
    assert resolve_categories(collection, None, ProjectConfig()) == [
        Category("owl"),
        Category("zeus"),
    ]


def test_variant_count_is_bounded():
    categories = [Category(f"god{n}") for n in range(10)]
    verbs = ["running", "sitting", "flying", "lying", "walking", "dancing"]
    collection = make_collection(
        *((f"{category.label} {verb}", "") for category in categories for verb in verbs)
    )
    assert (
        len(build_targets(collection, categories, ProjectConfig())[0])
        == len(categories) + MAX_VARIANTS
    )


def test_prose_has_few_poses(shared):
    collection = read_source(shared / "coco/learn/captions.csv")
    categories = resolve_categories(collection, shared / "coco/names.txt", ProjectConfig())
    assert len(build_targets(collection, categories, ProjectConfig())[0]) <= len(categories) + 3


def test_at_least_one_category_must_be_mentioned():
    collection = make_collection(("Zeus", ""))
    categories = resolve_categories(collection, ["zeus", "owl"], ProjectConfig())
    assert build_targets(collection, categories, ProjectConfig())[1].sum(0).tolist() == [10, 0]
    with pytest.raises(InputError, match="no caption mentions any of 'cat', 'owl'"):
        resolve_categories(collection, ["cat", "owl"], ProjectConfig())


def test_invalid_names_and_columns_are_rejected(tmp_path):
    collection = make_collection(("Zeus", "red"))
    with pytest.raises(InputError, match=r"absent\.txt"):
        resolve_categories(collection, tmp_path / "absent.txt", ProjectConfig())
    with pytest.raises(InputError, match="contains no name"):
        resolve_categories(collection, ["# nothing"], ProjectConfig())
    with pytest.raises(InputError, match="'shape'"):
        resolve_categories(collection, ["zeus"], ProjectConfig(split_by="shape"))

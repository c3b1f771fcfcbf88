import json
import math

import polars as pl
import pytest
import synthetic_project
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from synthetic_project import ATHENA, BOXES, COLUMNS, HERAKLES, OWL, collect_boxes

import dipinto
from dipinto import InputError
from dipinto.core import boxes
from dipinto.core.detections import CORNERS
from dipinto.exports.csv import write_table
from dipinto.workflow.review.image_root import is_root_missing, set_image_root

THIRD_RECORD_IMAGE = synthetic_project.ENTRIES[3].image


@pytest.fixture
def review(tmp_path):
    return dipinto.review(synthetic_project.create_project(tmp_path))


def list_images(table):
    return table["image"].to_list()


def test_non_project_directory_is_rejected(tmp_path):
    with pytest.raises(InputError, match="not a dipinto project"):
        dipinto.review(tmp_path)


def test_detections_are_sorted_by_score_and_filtered(review):
    assert list_images(review.finds("Athena")) == ["1a.png", "5.png", "1b.png", "2.png"]
    assert list_images(review.finds("athena", min_score=0))[-1] == THIRD_RECORD_IMAGE
    assert list_images(review.finds("athena", pose="seated")) == ["1a.png"]
    assert list_images(review.finds("hercules", where={"Fabric": "attic"})) == ["1a.png"]
    assert list_images(review.finds("herakles", where={"fabric": "Áttic"})) == ["1a.png"]
    assert list_images(review.finds("herakles", where={"fabric": "proto"})) == ["2.png"]
    assert list_images(review.finds("athena", where={"record": "v1"})) == ["1a.png", "1b.png"]
    with pytest.raises(InputError, match="'zeus' is not one of"):
        review.finds("zeus")
    with pytest.raises(InputError, match="no column 'shape'"):
        review.finds(where={"shape": "cup"})


@pytest.mark.parametrize(
    ("shows", "caption", "expected"),
    [
        ("athena and herakles", "", ["1a.png", "2.png"]),
        ("Hercules, Athena", "", ["1a.png", "2.png"]),
        ("athena without herakles", "", ["5.png", "1b.png"]),
        ("athena or herakles", "", ["1a.png", "2.png", "5.png", "1b.png"]),
        ("neither athena nor herakles", "", [THIRD_RECORD_IMAGE]),
        ("seated athena", "", ["1a.png"]),
        ("", "ATHENA dog", ["1a.png", "1b.png"]),
        ("herakles", "</script>", ["2.png"]),
        ("", "dogs", ["1a.png", "1b.png"]),
        ("", "hera", []),
        ("", '"with a dog"', ["1a.png", "1b.png"]),
        ("", '"dog with"', []),
        ("", "athena -dog", [THIRD_RECORD_IMAGE]),
    ],
)
def test_search_by_labels_and_caption(review, shows, caption, expected):
    assert list_images(review.search(shows, caption=caption)) == expected


@pytest.mark.parametrize(
    ("shows", "caption", "expected_message"),
    [
        ("athena without dog", "", "'dog' is not learnt, so nothing tells where it is absent"),
        ("dog", "", "'dog' is not learnt"),
        ("seated herakles", "", "'seated' is not one of"),
        ("", ".*", "has none"),
        ("", '"a dog', "not closed"),
    ],
)
def test_unanswerable_search_is_refused(review, shows, caption, expected_message):
    with pytest.raises(InputError, match=expected_message):
        review.search(shows, caption=caption)


def test_search_accepts_reviewed_label_and_rejects_unknown_label(review):
    review.draw("5.png", "winged horse", (1, 1, 50, 50))
    assert list_images(review.search("athena and winged horse")) == ["5.png"]
    with pytest.raises(InputError, match="'zeus' is not one of"):
        review.search("athena and zeus")


def test_caption_mismatches_reflect_review_labels(review):
    assert review.unnamed().select("image", "label").rows() == [("2.png", OWL), ("2.png", "athena")]
    assert review.unfound().select("record", "label").rows() == [("v3", "athena")]
    for detection in review.unnamed().to_dicts():
        review.reject(detection)
    review.draw(THIRD_RECORD_IMAGE, "athena", (5, 5, 50, 50))
    review.reject(HERAKLES)
    assert review.unnamed().is_empty()
    assert review.unfound().select("record", "label").rows() == [("v1", "herakles")]


def test_caption_is_split_at_matches_and_mentions(review):
    caption = "Athéna, <b>Hercules</b> and big dogs."
    segments = review.get_index().split_caption(caption, ["athena"], ["big dog"])
    assert "".join(text for text, _ in segments) == caption
    expected = [("Athéna", "match"), ("Hercules", "mention"), ("big dogs", "match")]
    assert [segment for segment in segments if segment[1]] == expected


def test_counts_by_column_count_each_record_once(review):
    expected = [
        ("", 1, 1, 1),
        ("Attic", 1, 1, 2),
        ("Corinthian", 1, 0, 0),
        ("Proto-Attic", 1, 1, 1),
    ]
    assert review.count_by_column("athena", "fabric").rows() == expected


def test_class_with_uncertain_box_comes_first_in_the_queue(review):
    assert review.queue()["label"].head(3).to_list() == [OWL, "athena", "dog"]
    synthetic_project.commit_detections(review.path, uncertain_label="herakles")
    assert review.queue()["label"].head(3).to_list() == ["herakles", "herakles", OWL]


def test_mistyped_name_is_renamed_merged_and_removed(review):
    review.draw("5.png", "hors", (1, 1, 50, 50))
    review.move_verdicts("hors", "horse")
    assert review.get_state().labels[4:] == ["horse"]
    review.move_verdicts("horse", "Dog")
    assert collect_boxes(review.finds("dog"), "image") == {("dog", 1, 1, 50, 50, "5.png")}
    assert review.get_state().labels[4:] == []
    review.undo()
    review.move_verdicts("horse", None)
    assert review.finds().filter(origin="person").is_empty()


def test_moved_image_directory_is_relocated_only_to_the_same_images(review, tmp_path):
    (tmp_path / "images").rename(tmp_path / "moved")
    assert is_root_missing(review.get_index())
    with pytest.raises(InputError, match="does not hold this project's images"):
        set_image_root(review.get_index(), tmp_path)
    set_image_root(review.get_index(), tmp_path / "moved")
    assert not is_root_missing(review.get_index())
    assert dipinto.open(review.path).store.has_intact_training()


def test_queue_interleaves_confident_and_uncertain_detections_without_repeats(review):
    # First the top score, then the box that its caption contradicts. A second view comes last.
    assert list_images(review.queue("athena")) == [
        "1a.png",
        "2.png",
        "5.png",
        THIRD_RECORD_IMAGE,
        "1b.png",
    ]
    assert review.queue().head(4)["label"].n_unique() == 4
    for remaining_count in reversed(range(len(BOXES))):
        review.reject(review.queue().row(0, named=True))
        assert len(review.queue()) == remaining_count


def test_label_resolves_to_existing_spelling(review):
    review.rename(ATHENA, " HERCULES ")
    review.draw("5.png", "Winged  horse", (1, 1, 50, 50))
    review.draw("2.png", "winged horse", (1, 1, 50, 50))
    labels = review.verdicts().filter(verdict="right")["label"].to_list()
    assert labels == ["herakles", "Winged horse", "Winged horse"]


@pytest.mark.parametrize(
    ("image", "name", "xyxy", "expected_message"),
    [
        ("../1a.png", "dog", (1, 1, 5, 5), "no image"),
        ("1a.png", " - ", (1, 1, 5, 5), "must contain a letter or a digit"),
        ("1a.png", "dog", (500, 1, 600, 5), "has no area inside"),
        ("1a.png", "dog", (9, 9, 5, 5), "has no area inside"),
        ("1a.png", "dog", (1, 1, math.nan, 5), "has no area inside"),
        ("1a.png", "dog", (1, 1, 5), "four numbers"),
    ],
)
def test_invalid_review_label_is_not_stored(review, image, name, xyxy, expected_message):
    with pytest.raises(InputError, match=expected_message):
        review.draw(image, name, xyxy)
    assert review.verdicts().is_empty()


ACTIONS = [
    lambda review, detection: review.accept(detection),
    lambda review, detection: review.reject(detection),
    lambda review, detection: review.rename(detection, "herakles"),
    lambda review, detection: review.adjust(detection, (30, 30, 150, 250)),
    lambda review, detection: review.adjust(detection, (-5, 0, 90, 999), "owl"),
]


@settings(max_examples=10, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.sampled_from(ACTIONS), st.sampled_from(BOXES[:4])), max_size=4))
def test_undo_reverts_any_action_sequence(review, steps):
    snapshots = []
    for action, box in steps:
        snapshots.append(review.finds(min_score=0))
        action(review, dict(zip(COLUMNS, box, strict=True)))
    for expected in reversed(snapshots):
        assert review.undo().height
        assert review.finds(min_score=0).equals(expected)
    assert review.undo().is_empty()


def test_review_labels_round_trip_through_csv(review, tmp_path):
    review.reject(HERAKLES)
    review.adjust(ATHENA, (40, 40, 140, 90))
    review.draw(THIRD_RECORD_IMAGE, "=cmd", (1, 1, 50, 50))
    write_table(review.verdicts(), tmp_path / "verdicts.csv")
    other = dipinto.review(synthetic_project.create_project(tmp_path / "other"))
    other.import_verdicts(tmp_path / "verdicts.csv")
    assert other.finds(min_score=0).equals(review.finds(min_score=0))
    assert other.undo().height == 4


def test_coco_import_rescales_boxes_and_reports_unmatched_images(review, tmp_path):
    files = ["photos/1a.png", "elsewhere.png"]
    coco = {
        "images": [{"id": f, "file_name": f, "width": 200, "height": 150} for f in files],
        "categories": [{"id": 7, "name": "Dog"}],
        "annotations": [{"image_id": f, "category_id": 7, "bbox": [5, 10, 20, 30]} for f in files],
    }
    (tmp_path / "boxes.json").write_text(json.dumps(coco))
    result = review.import_verdicts(tmp_path / "boxes.json")
    assert (result.box_count, result.unmatched_images) == (1, ["elsewhere.png"])
    assert collect_boxes(review.finds("dog"), "image") == {("dog", 10, 20, 50, 80, "1a.png")}


def test_own_export_imports_only_boxes_that_a_person_judged(review, tmp_path):
    project, path = dipinto.open(review.path), tmp_path / "coco.json"
    project.export("coco", path)
    for export_path in (path, review.path / "annotations.csv"):
        review.undo(review.accept(ATHENA))  # writes annotations.csv
        with pytest.raises(InputError, match="has the origin 'detector' and no verdict"):
            review.import_verdicts(export_path)
    coco = json.loads(path.read_text())
    coco["annotations"][0]["attributes"]["origin"] = "person"
    coco["annotations"][1]["attributes"]["verdict"] = False
    path.write_text(json.dumps(coco))
    result = review.import_verdicts(path)
    assert (result.box_count, result.unchecked_count) == (2, 5)
    assert review.verdicts()["verdict"].to_list() == ["right", "wrong"]


CSV_HEADER = "image,label,x0,y0,x1,y1,verdict\n"
COCO_TEMPLATE = """{"images": [{"id": 1, "file_name": "5.png"}],
"categories": [{"id": 1, "name": "dog"}], "annotations": [{"category_id": 1, %s}]}"""


def test_import_skips_distinct_paths_that_match_one_image(review, tmp_path):
    rows = [f"{image},dog,1,1,9,9,\n" for image in ("a/2.png", "b/2.png", "a/5.png")]
    (tmp_path / "boxes.csv").write_text(CSV_HEADER + "".join(rows))
    result = review.import_verdicts(tmp_path / "boxes.csv")
    assert result.unmatched_images == ["a/2.png", "b/2.png"]
    assert list_images(review.verdicts()) == ["5.png"]


@pytest.mark.parametrize(
    ("file_name", "text", "expected_message"),
    [
        ("a.csv", CSV_HEADER + "2.png,dog,1,1,9,9,yes\n5.png,dog,1,1,9,9,maybe", "got 'maybe'"),
        (
            "a.csv",
            CSV_HEADER + "2.png,dog,1,1,9,9,\n5.png,dog,9,9,1,1,",
            "has no area inside 5.png",
        ),
        ("a.csv", CSV_HEADER + "9.png,dog,1,1,9,9,", "no image of a.csv is in the collection"),
        ("a.json", "[1, 2]", "not COCO"),
        ("a.csv", CSV_HEADER + "\n2.png,dog,0.1,0.1,0.9,0.9,", "a.csv, row 3: .* in fractions"),
        ("a.json", COCO_TEMPLATE % '"image_id": 1', "annotations 1 bbox: Field required"),
        (
            "a.json",
            COCO_TEMPLATE % '"image_id": 2, "bbox": [1, 1, 5, 5]',
            "annotation 1: unknown image_id 2",
        ),
    ],
)
def test_invalid_import_stores_nothing(review, tmp_path, file_name, text, expected_message):
    (tmp_path / file_name).write_text(text)
    with pytest.raises(InputError, match=expected_message):
        review.import_verdicts(tmp_path / file_name)
    assert review.verdicts().is_empty()


def test_search_by_example_retrieves_same_class_in_other_images(demo_project, drawn):
    truth = pl.read_csv(drawn / "truth-learn.csv").filter(label="athena")
    truth = truth.with_columns(image="images/" + pl.col("image"))
    example = truth.filter(difficult=0).row(0, named=True)
    matches = dipinto.review(demo_project).similar(example["image"], [example[c] for c in CORNERS])
    assert matches["image"][0] == example["image"]
    ious = []
    for match in matches.head(6).iter_slices(1):
        true_boxes = truth.filter(image=match["image"].item()).select(CORNERS).to_numpy()
        ious.append(boxes.compute_iou(match.select(CORNERS).to_numpy(), true_boxes).max(initial=0))
    assert min(ious) > 0.5

import json
import runpy

import numpy as np
import pytest
from PIL import Image

import dipinto
from dipinto.cli.evaluate import run_evaluate
from dipinto.utils.errors import InputError

DETECTIONS_HEADER, TRUTH_HEADER = (
    "image,label,score,x0,y0,x1,y1",
    "image,label,x0,y0,x1,y1,difficult",
)


@pytest.fixture
def write_inputs(tmp_path):
    def write_files(detections, truth):
        (tmp_path / "found.csv").write_text(
            "\n".join([DETECTIONS_HEADER, *detections]) + "\n", encoding="utf-8"
        )
        (tmp_path / "true.csv").write_text(
            "\n".join([TRUTH_HEADER, *truth]) + "\n", encoding="utf-8"
        )
        return tmp_path / "found.csv", tmp_path / "true.csv"

    return write_files


def test_no_detections_give_zero_metrics(write_inputs):
    assert set(dipinto.evaluate(*write_inputs([], ["a,dog,0,0,9,9,0"])).overall().values()) == {0}


def test_metrics_match_a_worked_example(write_inputs, capsys, tmp_path):
    truth = ["a,dog,0,0,10,10,0", "b,dog,0,0,10,10,0", "c,,,,,,", "d,dog,0,0,10,10,1"]
    detections = [
        "x/a,Dog,.9,0,0,10,10",
        "x/d,dog,.8,0,0,10,10",  # difficult: ignored
        "x/c,dog,.7,0,0,10,10",
        "x/b,dog,.6,4,4,6,6",  # low IoU, but its center is inside
        "x/unlisted,dog,1,0,0,10,10",
    ]
    run_evaluate(*write_inputs(detections, truth), plot=tmp_path / "curve.png")
    stdout, stderr = capsys.readouterr()
    assert stdout.splitlines()[:2] == [
        "name,boxes,ap50,point,corloc,tag,precision,recall,box_precision,box_recall,ap50_95",
        "dog,2,50.0,83.3,50.0,83.3,66.7,100.0,33.3,50.0,50.0",
    ]
    assert stderr.strip().endswith("doesn't list: 1")
    pixels = np.asarray(Image.open(tmp_path / "curve.png"), int)[44:]
    x = np.nonzero(pixels[..., 0] - pixels[..., 2] > 80)[1]
    assert (x.max() - x.min()) / 300 == pytest.approx(0.5, abs=0.03)  # the curve ends at its recall


@pytest.mark.parametrize("seed", range(12))
def test_metrics_match_the_reference_scorer(shared, write_inputs, seed):
    rng = np.random.default_rng(seed)

    def sample_box():
        top_left = rng.integers(0, 4, 2)
        return ",".join(map(str, [*top_left, *top_left + rng.integers(3, 7, 2)]))

    truth = [
        f"{rng.integers(9)},{rng.choice([*'abc'])},{sample_box()},{int(rng.random() < 0.2)}"
        for _ in range(40)
    ]
    detections = [
        f"in/{rng.integers(11)},{rng.choice([*'aBcd'])},{rng.random():.1f},{sample_box()}"
        for _ in range(150)
    ]
    detections_path, truth_path = write_inputs(detections, [*truth, "9,,,,,,"])
    score = runpy.run_path(shared.parent / "tools/score.py")["score"]
    overall, by_name = score(truth_path, detections_path, include_boxes=True)
    # The scorer's threshold is 0.5. Zeroing the IoUs below a higher one gives the AP at that one.
    compute_iou, aps = score.__globals__["overlap"], []
    for threshold in np.arange(50, 100, 5) / 100:
        score.__globals__["overlap"] = lambda a, b, t=threshold: (
            compute_iou(a, b) * (compute_iou(a, b) >= t)
        )
        aps.append(score(truth_path, detections_path)[0]["ap50"])
    overall["ap50_95"] = np.mean(aps)
    result = dipinto.evaluate(detections_path, truth_path)
    assert result.overall() == pytest.approx({key: 100 * value for key, value in overall.items()})
    for name, row in by_name.items():
        assert [result.by_name()[name][key] / 100 for key in row] == pytest.approx([*row.values()])


def test_coco_truth_scores_like_the_same_boxes_in_csv(write_inputs, tmp_path):
    detections, csv_truth = write_inputs(
        ["empty,dog,.9,0,0,9,9", "crowd,dog,.8,0,0,50,50", "a,dog,.7,10,20,40,60"],
        ["a,dog,10,20,40,60,0", "crowd,dog,0,0,50,50,1", "empty,,,,,,"],
    )
    document = {
        "images": [{"id": name, "file_name": name} for name in ("a", "crowd", "empty")],
        "categories": [{"id": 7, "name": "dog"}],
        "annotations": [
            {"image_id": "a", "category_id": 7, "bbox": [10, 20, 30, 40]},
            {"image_id": "crowd", "category_id": 7, "bbox": [0, 0, 50, 50], "iscrowd": 1},
        ],
    }
    (coco_truth := tmp_path / "truth.json").write_text(json.dumps(document))
    metrics = dipinto.evaluate(detections, coco_truth).overall()
    assert metrics == dipinto.evaluate(detections, csv_truth).overall()
    assert (metrics["box_precision"], metrics["box_recall"]) == (50, 100)
    with pytest.raises(InputError, match="detections must be a CSV file"):
        dipinto.evaluate(coco_truth, detections)
    coco_truth.write_text(json.dumps(document["annotations"]))
    with pytest.raises(InputError, match="not COCO detection JSON"):
        dipinto.evaluate(detections, coco_truth)


def test_equal_file_names_need_unambiguous_paths(write_inputs):
    detections = ["x/a,dog,1,0,0,9,9", "y/a,dog,1,20,20,29,29"]
    exact_paths = write_inputs(detections, ["x/a,dog,0,0,9,9,0", "y\\a,dog,20,20,29,29,0"])
    assert dipinto.evaluate(*exact_paths).overall()["ap50"] == 100
    with pytest.raises(InputError, match="a could be x/a or y/a"):
        dipinto.evaluate(*write_inputs(detections, ["a,dog,0,0,9,9,0"]))
    with pytest.raises(InputError, match="a could be x/a or y/a"):
        dipinto.evaluate(
            *write_inputs(["a,dog,1,0,0,9,9"], ["x/a,dog,0,0,9,9,0", "y/a,dog,0,0,9,9,0"])
        )


@pytest.mark.parametrize(
    ("detections", "truth", "message"),
    [
        ("a,dog,high,0,0,9,9", "a,dog,0,0,9,9,0", "score is 'high'"),
        ("a,dog,1,0,0,9,9", "a,dog,50,50,9,9,0", "not a width and a height"),
        ("a,dog,1,0,0,9,9", "a,,,,,,", "no ground-truth box"),
    ],
)
def test_invalid_files_are_rejected(write_inputs, detections, truth, message):
    with pytest.raises(InputError, match=message):
        dipinto.evaluate(*write_inputs([detections], [truth]))


def test_swapped_files_and_unknown_plot_formats_are_rejected(write_inputs, tmp_path):
    detections, truth = write_inputs([], ["a,dog,0,0,9,9,0"])
    with pytest.raises(InputError, match="score"):
        dipinto.evaluate(truth, detections)
    with pytest.raises(InputError, match="must end in"):
        dipinto.evaluate(detections, truth).plot(tmp_path / "curve.doc")

"""Fit the exemplar learner's class-agnostic box head, and write it into the package.

usage: python benchmarks/exemplar_head.py CACHE

CACHE is a directory for patch features. The data are learn splits and drawn vases. An episode
trains one name on a few random true boxes and detects it in other images. Each round runs one
episode a name with the latest head, so that the head is trained on the boxes that it moves. One
more round calibrates it.
"""

import argparse
import csv
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import save_file
from sets import DATA
from sklearn.linear_model import LogisticRegression

from dipinto.core.boxes import compute_area, compute_iou
from dipinto.core.config import ProjectConfig
from dipinto.core.detections import CORNERS
from dipinto.core.images import list_image_files, open_image
from dipinto.drawn import draw_collection
from dipinto.learners.exemplar.box_head import WEIGHTS_PATH, BoxHead, get_delta_units
from dipinto.learners.exemplar.config import DEFAULT_CONFIG
from dipinto.learners.exemplar.detection import detect_boxes
from dipinto.learners.exemplar.feature_source import FeatureMemory, FeatureSource
from dipinto.learners.exemplar.roi import ROI_CHANNEL_COUNT, ROI_FEATURE_COUNT, ROI_SIZE
from dipinto.learners.exemplar.training import ClassTrainer, LabeledBox
from dipinto.store.cache import Cache
from dipinto.utils.parallel import map_threaded

PATCH_COUNTS = {"voc": 780, "logos": 780, "thangka": 1850, "icons": 1850}
DRAWN_RECORD_COUNT = 64
EXAMPLE_COUNTS = (1, 5, 2, 5, 1, 3, 9)
POSITIVE_QUERY_COUNT, NEGATIVE_QUERY_COUNT = 14, 12  # images per episode
CAPTIONED_EPISODE_RATE = 0.25
EPOCHS_BY_ROUND = (4, 2, 0, 0, 6)  # of training on all samples so far, after each round
LAYER_SIZES = (ROI_FEATURE_COUNT, 96, 64, 5)
BATCH_SIZE = 256
MIN_REGRESSION_IOU = 0.2


@dataclass(frozen=True)
class Task:
    """One name of one set. `true_boxes` are normalized, with a fifth column: is difficult."""

    source: FeatureSource
    patch_count: int
    true_boxes: dict[str, np.ndarray]  # by content key


def load_tasks(directory, patch_count, cache):
    paths = list_image_files(directory / "learn")
    images = {path.name: open_image(path, path.name) for path in paths}
    by_key = {image.content_key: image for image in images.values()}
    source = FeatureSource(list(by_key), by_key.get, cache, ProjectConfig(), FeatureMemory())
    boxes = {}
    with (directory / "truth-learn.csv").open(newline="") as file:
        for row in filter(lambda row: row["label"], csv.DictReader(file)):
            image = images[row["image"]]
            xyxy = [float(row[corner]) for corner in CORNERS] / image.box_scale
            rows = boxes.setdefault(row["label"], {}).setdefault(image.content_key, [])
            rows.append([*xyxy, int(row["difficult"])])
    return [
        Task(source, patch_count, {key: np.array(rows) for key, rows in by_image.items()})
        for by_image in boxes.values()
    ]


def run_episode(task, example_count, rng):
    """Yield each query image's model, features, true boxes and weight in the collection."""
    source, true_boxes = task.source, task.true_boxes
    positives = rng.permutation([key for key, rows in true_boxes.items() if not rows[:, 4].all()])
    negatives = rng.permutation([key for key in source.content_keys if key not in true_boxes])
    example_count, examples = min(example_count, len(positives) // 2), []
    for key in positives[:example_count].tolist():
        rows, image = true_boxes[key], source.open_image(key)
        largest = rows[np.argmax(compute_area(rows[:, :4]) * (1 - rows[:, 4])), :4]
        examples.append(LabeledBox(image, largest * image.box_scale, True))
    labels = {key: float(key in true_boxes) for key in source.content_keys}
    config = replace(DEFAULT_CONFIG, patch_count=task.patch_count, min_box_side=0)
    is_captioned = rng.random() < CAPTIONED_EPISODE_RATE
    model = ClassTrainer(source, examples, labels if is_captioned else {}, config).fit_filters()
    for keys, count in (
        (positives[:1], 1),  # a search must also return its own example
        (positives[example_count:], POSITIVE_QUERY_COUNT),
        (negatives, NEGATIVE_QUERY_COUNT),
    ):
        for key in keys[:count].tolist():
            feature_map = source.load_features(key, model.patch_count)
            yield (
                model,
                feature_map,
                true_boxes.get(key, np.zeros((0, 5))),
                max(len(keys) / count, 1),
            )


def match_boxes(xyxy, true_boxes):
    """Return each box's best IoU, that true box, and whether it is not a difficult one's match."""
    true_boxes = np.vstack([np.zeros(5), true_boxes])
    iou = compute_iou(xyxy, true_boxes[:, :4])
    matched = true_boxes[iou.argmax(1)]
    return iou.max(1), matched[:, :4], (matched[:, 4] == 0) | (iou.max(1) < 0.3)


@dataclass(frozen=True)
class RecordingHead(BoxHead):
    """Appends the input and the targets of each call to `samples`."""

    true_boxes: np.ndarray
    samples: list

    def refine_boxes(self, roi_features, xyxy):
        iou, matched, is_valid = match_boxes(xyxy, self.true_boxes)
        targets = np.column_stack([iou, (matched - xyxy) / get_delta_units(xyxy)])
        self.samples.append((roi_features[is_valid].astype("f2"), targets[is_valid].astype("f4")))
        return super().refine_boxes(roi_features, xyxy)


def flip_samples(features, targets):
    """Mirror left and right. The scalar features are invariant."""
    cell_count = ROI_CHANNEL_COUNT * ROI_SIZE**2
    cells = features[:, :cell_count].reshape(len(features), -1, ROI_SIZE).flip(2).flatten(1)
    signs = torch.tensor([1, -1, 1, -1, 1])
    return torch.hstack([cells, features[:, cell_count:]]), targets[:, [0, 3, 2, 1, 4]] * signs


def train_network(network, samples, epoch_count):
    features, targets = (torch.from_numpy(np.vstack(part)) for part in zip(*samples, strict=True))
    step_count = epoch_count * len(features) // BATCH_SIZE
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, step_count, pct_start=0.1)
    for step in range(step_count):
        rows = torch.randint(len(features), (BATCH_SIZE,))
        batch = features[rows].float(), targets[rows]
        inputs, expected = flip_samples(*batch) if step % 2 else batch
        outputs, iou = network(inputs), expected[:, 0]
        labels = torch.sigmoid((iou - 0.5) / 0.06)
        errors = torch.nn.functional.smooth_l1_loss(
            outputs[:, 1:], expected[:, 1:], reduction="none", beta=0.2
        )
        loss = torch.nn.functional.binary_cross_entropy_with_logits(outputs[:, 0], labels)
        loss += (errors.sum(1) * iou * (iou > MIN_REGRESSION_IOU)).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()


def export_weights(network):
    return {
        f"{name}.{index}": np.ascontiguousarray(parameter.detach().numpy().T).copy()
        for index, layer in enumerate(network[::2])
        for name, parameter in layer.named_parameters()
    }


def run_round(tasks, round_index, process_query):
    """Run one episode a task, and concatenate the lists that `process_query` returns."""

    def run_task(index):
        count = EXAMPLE_COUNTS[(index + round_index) % len(EXAMPLE_COUNTS)]
        queries = run_episode(tasks[index], count, np.random.default_rng([round_index, index]))
        return [row for query in queries for row in process_query(*query)]

    return [row for rows in map_threaded(run_task, range(len(tasks)), "Episodes") for row in rows]


def collect_samples(tasks, round_index, weights):
    # The first round's head is untrained, so the boxes that it moves are of no use.
    config = DEFAULT_CONFIG if round_index else replace(DEFAULT_CONFIG, refinement_steps=1)

    def record_query(model, feature_map, true_boxes, _weight):
        head = RecordingHead(weights, true_boxes, [])
        detect_boxes(model, feature_map, config, head)
        return head.samples

    return run_round(tasks, round_index, record_query)


def calibrate_weights(tasks, weights):
    """Fold Platt scaling of the final detections, at the collections' base rates, into the head."""

    def score_query(model, feature_map, true_boxes, weight):
        xyxy, logits = detect_boxes(model, feature_map, DEFAULT_CONFIG, BoxHead(weights))
        iou, _, is_valid = match_boxes(xyxy, true_boxes)
        return [(*pair, weight) for pair in zip(logits[is_valid], iou[is_valid], strict=True)]

    logits, iou, sample_weights = np.array(run_round(tasks, len(EPOCHS_BY_ROUND), score_query)).T
    scaling = LogisticRegression().fit(logits[:, None], iou >= 0.5, sample_weights)
    slope, offset, last = scaling.coef_.item(), scaling.intercept_.item(), len(LAYER_SIZES) - 2
    print(f"calibration: slope {slope:.2f}, offset {offset:.2f}")
    weights[f"weight.{last}"][:, 0] *= slope
    weights[f"bias.{last}"][0] = slope * weights[f"bias.{last}"][0] + offset


def fit_head(tasks):
    torch.manual_seed(0)
    layers, samples = map(torch.nn.Linear, LAYER_SIZES, LAYER_SIZES[1:]), []
    network = torch.nn.Sequential(*[m for layer in layers for m in (layer, torch.nn.ReLU())][:-1])
    for round_index, epoch_count in enumerate(EPOCHS_BY_ROUND):
        samples += collect_samples(tasks, round_index, export_weights(network))
        if epoch_count:
            train_network(network, samples, epoch_count)
    weights = export_weights(network)
    calibrate_weights(tasks, weights)
    return {key: array.astype(np.float16) for key, array in weights.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cache", type=Path)
    cache = Cache(parser.parse_args().cache)
    with tempfile.TemporaryDirectory() as drawn_directory:
        draw_collection(Path(drawn_directory), records=DRAWN_RECORD_COUNT)
        sets = [(DATA / name, patch_count) for name, patch_count in PATCH_COUNTS.items()]
        sets.append((Path(drawn_directory), DEFAULT_CONFIG.patch_count))
        tasks = [task for item in sets for task in load_tasks(*item, cache)]
        save_file(fit_head(tasks), WEIGHTS_PATH)

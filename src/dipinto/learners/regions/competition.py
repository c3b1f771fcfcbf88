"""Stage 3: classes compete for a region that both have taken as their pseudo-label.

Two classes that usually co-occur, such as a mother and her child, both select the region that best
predicts the pair. The class that it predicts better keeps it, and the other takes a `Hypothesis`.
"""

from functools import partial
from itertools import compress, permutations

import numpy as np

from dipinto.core.arrays import Floats, Mask
from dipinto.core.boxes import compute_area, compute_iou
from dipinto.core.config import NO_TEXT_MODEL
from dipinto.evaluation.metrics import compute_normalized_ap
from dipinto.features.whitening import normalize_l2
from dipinto.learners.bags import pool_bag_scores
from dipinto.learners.protocol import BoxAnnotation, TrainingSet
from dipinto.learners.regions.hypotheses import RegionTable, build_region_table, propose_hypotheses
from dipinto.learners.regions.instance_labels import LabelSet, encode_annotations
from dipinto.learners.regions.localization import LocalizationResult
from dipinto.learners.regions.proposals import FULL_IMAGE, make_segmenter, segment_prompts
from dipinto.learners.regions.text_scoring import score_box_sets
from dipinto.utils.parallel import map_threaded


def reassign_contested_labels(
    training_set: TrainingSet, localization: LocalizationResult, label_set: LabelSet
) -> LabelSet:
    """Replace the pseudo-labels of each class that loses its region to another class."""
    if training_set.config.text_model == NO_TEXT_MODEL:
        return label_set  # the captions rank the winner's parts highest
    dataset, result = localization.dataset, label_set
    for loser, winner in find_contests(localization, label_set).items():
        if members := _select_hypothesis(training_set, localization, label_set, loser, winner):
            annotations = [
                BoxAnnotation(
                    int(dataset.source_indices[index]),
                    dataset.target_indices[loser],
                    tuple(xyxy * dataset.images[index].box_scale),
                )
                for index, xyxy in members.items()
            ]
            result = {key: labels for key, labels in result.items() if key[1] != loser}
            result |= encode_annotations(dataset, annotations, 1.0, localization.config)
    return result


def find_contests(localization: LocalizationResult, label_set: LabelSet) -> dict[int, int]:
    """Return the winning class by losing class, among the significant classes."""
    dataset, config, contests = localization.dataset, localization.config, {}
    class_boxes = {
        index: _get_class_boxes(label_set, index) for index in localization.normalized_aps
    }
    for loser, winner in permutations(class_boxes, 2):
        first, second = class_boxes[loser], class_boxes[winner]
        shared = [index for index in first if index in second]
        # Sharing an image now and then is no contest: the winner must accompany the loser.
        if (
            loser in contests
            or len(shared) < config.min_contested_images
            or np.mean(dataset.image_labels[list(first), winner] > 0) < config.min_cooccurrence
        ):
            continue
        iou = compute_iou(*(np.array([boxes[i] for i in shared]) for boxes in (first, second)))
        if np.median(iou.diagonal()) < config.contest_iou_threshold:
            continue
        scores = _score_shared_region(localization, label_set, (loser, winner))
        loser_ap, winner_ap = (
            compute_normalized_ap(*pool_bag_scores(scores, labels, dataset.record_indices)[1:])
            for labels in dataset.image_labels[:, [loser, winner]].T
        )
        if winner_ap - loser_ap > config.min_contest_ap_margin:
            contests[loser] = winner
    return dict(list(contests.items())[: config.max_contests])


def _get_class_boxes(label_set: LabelSet, class_index: int) -> dict[int, Floats]:
    return {key[0]: labels.xyxy[0] for key, labels in label_set.items() if key[1] == class_index}


def _score_shared_region(
    localization: LocalizationResult, label_set: LabelSet, class_indices: tuple[int, int]
) -> Floats:
    """Return how strongly each image (images,) shows what both classes' pseudo-labels contain."""
    dataset = localization.dataset
    prototype = np.concatenate(
        [
            normalize_l2(labels.masks @ dataset.get_feature_map(image_index).features)
            for (image_index, class_index), labels in label_set.items()
            if class_index in class_indices
        ]
    ).mean(0, dtype=np.float32)
    top_count = 1 + int(localization.config.contest_pooled_fraction * dataset.patch_count)
    feature_maps = map(dataset.get_feature_map, range(len(dataset)))
    return np.array([np.sort(m.features @ prototype)[-top_count:].mean() for m in feature_maps])


def _select_hypothesis(
    training_set: TrainingSet,
    localization: LocalizationResult,
    label_set: LabelSet,
    loser: int,
    winner: int,
) -> dict[int, Floats]:
    """Return the loser's new boxes by image index, or none to keep its old ones."""
    dataset, config = localization.dataset, localization.config
    contested = _get_class_boxes(label_set, loser)
    positives = localization.select_top_positives(loser)[: config.hypothesis_image_count]
    negatives = np.flatnonzero(dataset.image_labels[:, loser] == 0).tolist()
    negatives = negatives[:: 1 + len(negatives) // config.hypothesis_image_count]
    table = build_region_table(dataset, positives + negatives, config)
    claimed_boxes = contested | _get_class_boxes(label_set, winner)
    is_claimed = _find_claimed_regions(table, claimed_boxes, config.contest_iou_threshold)
    hypotheses = propose_hypotheses(table, len(positives), is_claimed, config)
    target = training_set.targets[dataset.target_indices[loser]]
    score_texts = partial(score_box_sets, training_set, target, dataset.images, config=config)
    contested_logit, *logits = score_texts([contested, *(h.members for h in hypotheses)])
    if max(logits) < contested_logit:
        return {}  # two labels may truly mean one region
    # The text model locates an object, but scores its most distinctive part as high as the whole.
    is_tied = np.array(logits) >= max(logits) - config.text_logit_tolerance
    members = max(compress(hypotheses, is_tied), key=lambda tied: tied.objectness).members
    wholes = _segment_whole_objects(training_set, localization, members)
    is_whole_better = score_texts([wholes])[0] >= max(logits) - config.whole_logit_tolerance
    return wholes if is_whole_better else members


def _segment_whole_objects(
    training_set: TrainingSet, localization: LocalizationResult, members: dict[int, Floats]
) -> dict[int, Floats]:
    """Extend each box to the segmenter's largest mask at its center."""
    dataset, config = localization.dataset, localization.config
    segmenter = make_segmenter(training_set.cache, training_set.config)

    def segment_member(index: int) -> Floats:
        image, shape = dataset.images[index], dataset.get_grid_shape(index)
        center = members[index].reshape(2, 2).mean(0, keepdims=True)
        masks = segment_prompts(image, shape, [center], FULL_IMAGE[None], segmenter, config)
        xyxy = np.vstack([members[index], masks.xyxy])
        return np.asarray(xyxy[compute_area(xyxy).argmax()])

    return dict(zip(members, map_threaded(segment_member, list(members), "Extending"), strict=True))


def _find_claimed_regions(
    table: RegionTable, claimed_boxes: dict[int, Floats], iou_threshold: float
) -> Mask:
    """Return (images, regions): the overlap with each image's best match of `claimed_boxes`."""
    examples = [
        table.embeddings[row, compute_iou(claimed_boxes[index][None], table.xyxy[row]).argmax()]
        for index, row in table.rows.items()
        if index in claimed_boxes
    ]
    scores = table.score_regions(normalize_l2(np.mean(examples, 0, keepdims=True)))[0]
    return np.concatenate(
        [
            compute_iou(
                claimed_boxes.get(index, table.xyxy[row, scores[row].argmax()])[None],
                table.xyxy[row],
            )
            > iou_threshold
            for index, row in table.rows.items()
        ]
    )

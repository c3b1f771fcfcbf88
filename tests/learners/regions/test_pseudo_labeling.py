"""Stage 3 on synthetic feature maps."""

import numpy as np
import pytest

from dipinto.learners.regions import grid
from dipinto.learners.regions.instance_labels import decode_annotations, encode_annotations
from dipinto.learners.regions.localization import localize_classes
from dipinto.learners.regions.proposals import make_segmenter, segment_prompts
from dipinto.learners.regions.pseudo_labeling import collect_proposals, select_pseudo_labels


@pytest.fixture(scope="module")
def localization(scenes):
    return localize_classes(scenes.make_training_set(), scenes.config)


@pytest.fixture(scope="module")
def proposal_set(localization):
    return collect_proposals(localization, [0, 1], make_segmenter(None, None), 0)


def test_cosaliency_is_high_on_the_whole_object_only(scenes, localization, proposal_set):
    assert len(proposal_set) == 2 * scenes.config.max_pseudo_labels
    for (image_index, _), (maps, _) in proposal_set.items():
        true_box = scenes.get_true_box(localization.dataset.images[image_index])
        coverage = grid.compute_coverage(true_box[None], maps.shape)[0]
        is_cosalient = maps.cosaliency > scenes.config.cosaliency_thresholds[0]
        assert is_cosalient[coverage == 1].all() and not is_cosalient[coverage == 0].any()
        assert maps.heatmap[coverage == 1].min() < scenes.config.peak_threshold


def test_pseudo_labels_cover_the_whole_object(scenes, localization, proposal_set):
    dataset = localization.dataset
    label_set = select_pseudo_labels(dataset, proposal_set, 0, scenes.config)
    ious = [scenes.compute_true_iou(dataset.images[i], v.xyxy) for (i, _), v in label_set.items()]
    assert len(ious) == len(proposal_set) and min(ious) > 0.8
    decoded = encode_annotations(dataset, decode_annotations(dataset, label_set), 1, scenes.config)
    for key, labels in label_set.items():
        assert decoded[key].xyxy == pytest.approx(labels.xyxy)


def test_masks_from_a_crop_are_in_image_coordinates(scenes):
    xyxy, views = np.array([[0.7, 0.2, 0.8, 0.3]]), []
    image = scenes.add_image((0, xyxy[0], False))

    def record_view(view, prompts):
        views.append(view)
        return scenes.predict_masks(view, prompts, None, None)

    proposals = segment_prompts(image, (20, 20), [xyxy[0]], xyxy, record_view, scenes.config)
    assert views[0].width < image.width / 2
    assert proposals.output_indices.tolist() == [0, 1]  # the third mask is empty
    assert proposals.xyxy[0] == pytest.approx(xyxy[0], abs=0.005)
    assert proposals.masks[0] == pytest.approx(grid.compute_coverage(xyxy, (20, 20))[0], abs=0.3)

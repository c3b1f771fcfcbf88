"""Synthetic patch features and masks, which replace DINOv2 and SAM 2 in `regions` and `auto`."""

import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from dipinto.core import boxes
from dipinto.core.images import LazyImage
from dipinto.features import masks
from dipinto.features.patches import PatchFeatures
from dipinto.features.whitening import normalize_l2
from dipinto.learners.protocol import BoxAnnotation, Target, TrainingSet
from dipinto.learners.regions import detector, feature_dataset, grid, proposals
from dipinto.learners.regions.config import RegionsConfig

IMAGE_SIDE, CHANNEL_COUNT, CLASS_COUNT = 100, 32, 2
# One axis for each class's top half and bottom half, the background, the pose and textures.
AXES = np.eye(CHANNEL_COUNT, dtype=np.float32)
BACKGROUND_AXIS, POSE_AXIS, TEXTURE_AXIS = 2 * CLASS_COUNT + np.arange(3)
MASK_DTYPE = np.dtype(
    [("bits", "u1", (masks.MASK_SIZE, masks.MASK_SIZE // 8)), ("quality", "f"), ("stability", "f")]
)


def get_top_half(xyxy):
    return np.array([*xyxy[:3], (xyxy[1] + xyxy[3]) / 2])


class SyntheticScenes:
    """Rectangular objects whose top half is more discriminative than their bottom half."""

    config = RegionsConfig(
        patch_count=144,
        fine_patch_count=576,
        mil_top_k=3,
        mil_steps=15,
        min_pseudo_labels=12,
        max_pseudo_labels=12,
        reference_patch_count=24,
        classifier_sample_size=4000,
        classifier_batch_size=400,
        classifier_steps=60,
        head_sample_size=800,
        head_batch_size=32,
        head_steps=120,
        max_point_prompts=8,
        min_prompt_class_logit=0.0,
    )

    def __init__(self):
        self.objects = {}  # by image name: (class index, normalized box, has pose)

    def add_image(self, *objects):
        name = str(len(self.objects))
        self.objects[name] = [(index, np.array(box), has_pose) for index, box, has_pose in objects]
        return LazyImage(name, Path(name), name, IMAGE_SIDE, IMAGE_SIDE)

    def make_training_set(self, size=(0.3, 0.5), image_count=48):
        """A third of the images show each class, and a third neither."""
        rng, indices = np.random.default_rng(0), np.arange(image_count)
        images, labels = [], 1.0 * (indices[:, None] % 3 == np.arange(CLASS_COUNT))
        for index in indices:
            origin = rng.uniform(0.05, 0.45, 2)
            instance = index % 3, [*origin, *origin + size], index % 6 == 0
            images.append(self.add_image(*[instance] * bool(labels[index].any())))
        return TrainingSet(images, [Target("cat"), Target("dog")], labels, indices, indices // 12)

    def add_pose_target(self, training_set, pose, class_index, has_pose):
        """Append a target that is positive in the class's images where `has_pose`."""
        labels = training_set.image_labels
        target = Target(training_set.targets[class_index].name, pose)
        labels = np.column_stack([labels, labels[:, class_index] * has_pose])
        return replace(training_set, targets=[*training_set.targets, target], image_labels=labels)

    def get_true_box(self, image):
        return self.objects[image.name][0][1]

    def compute_true_iou(self, image, xyxy):
        """Return the IoU of a normalized box with the image's first object."""
        return boxes.compute_iou(np.reshape(xyxy, (1, 4)), self.get_true_box(image)[None]).item()

    def annotate_top_halves(self, training_set, class_index, count):
        indices = np.flatnonzero(training_set.image_labels[:, class_index])[:count].tolist()
        halves = (get_top_half(self.get_true_box(training_set.images[i])) for i in indices)
        return [
            BoxAnnotation(index, class_index, tuple(IMAGE_SIDE * xyxy))
            for index, xyxy in zip(indices, halves, strict=True)
        ]

    def extract_patches(self, image, cache, project_config, patch_count):
        """A patch shows an object only if the object covers most of it."""
        shape = (round(patch_count**0.5),) * 2
        rng = np.random.default_rng(zlib.crc32(image.name.encode()))
        features = np.tile(AXES[BACKGROUND_AXIS], (patch_count, 1))
        log_attention = np.full(patch_count, -1, np.float32)
        for class_index, xyxy, has_pose in self.objects[image.name]:
            inside, top = grid.compute_coverage(np.array([xyxy, get_top_half(xyxy)]), shape) > 0.5
            # A zero-mean texture matches between images, but does not raise the smoothed heatmap.
            texture = rng.choice([-1, 1], (inside.sum(), 1)) * AXES[TEXTURE_AXIS + class_index]
            features[inside] = 0.9 * AXES[2 * class_index + 1] + 1.3 * texture
            features[top] = 1.5 * AXES[2 * class_index]
            features[inside] += 0.6 * has_pose * AXES[POSE_AXIS]
            log_attention[inside] = 0
        features += 0.06 * rng.standard_normal(features.shape, np.float32)
        return PatchFeatures(
            normalize_l2(features).reshape(*shape, -1), log_attention.reshape(shape)
        )

    def predict_masks(self, image, prompts, cache, project_config):
        """For the object at a prompt's center: the whole object, its top half, and no mask."""
        outputs = np.zeros((len(prompts), masks.MASKS_PER_PROMPT), MASK_DTYPE)
        outputs["quality"] = outputs["stability"] = 0.9
        shape = (masks.MASK_SIZE, masks.MASK_SIZE)
        for _, box, _ in self.objects[image.name]:
            xyxy = grid.map_points_to_crop(box, np.array(image.source_region))
            pixels = grid.compute_coverage(np.array([xyxy, get_top_half(xyxy)]), shape) > 0.5
            for output, prompt in zip(outputs, prompts, strict=True):
                center = prompt.reshape(-1, 2).mean(0)
                if (xyxy[:2] <= center).all() and (center <= xyxy[2:]).all():
                    output["bits"][:2] = np.packbits(pixels.reshape(2, *shape), axis=-1)
        return outputs


@pytest.fixture(scope="module")
def scenes():
    synthetic = SyntheticScenes()
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(feature_dataset, "extract_patches", synthetic.extract_patches)
        monkeypatch.setattr(detector, "extract_patches", synthetic.extract_patches)
        monkeypatch.setattr(proposals, "predict_masks", synthetic.predict_masks)
        yield synthetic

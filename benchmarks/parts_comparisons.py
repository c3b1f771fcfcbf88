"""The ablations of Crowley and Zisserman's section 6, and of the steps that are not in the paper.

usage: python benchmarks/parts_comparisons.py [SET...] [--seed N]

Variants that differ only in a later stage share the earlier ones. Scores are the detectors' own,
without caption rescoring.
"""

import argparse
import json
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from sets import DATA, score

from dipinto.core.boxes import clip_boxes
from dipinto.core.config import ProjectConfig
from dipinto.core.detections import CORNERS
from dipinto.core.images import list_image_files, open_image
from dipinto.evaluation.splits import assign_folds
from dipinto.learners.parts import pipeline
from dipinto.learners.parts.bags import sample_cluster
from dipinto.learners.parts.config import PartsConfig
from dipinto.learners.parts.detector import PartsDetector
from dipinto.learners.parts.pyramid_cache import PyramidCache
from dipinto.learners.protocol import TrainingSet
from dipinto.sources import read_source
from dipinto.store.cache import Cache
from dipinto.workflow.image_scan import scan_images
from dipinto.workflow.targets import build_targets, resolve_categories

# The variants of one group share their search.
VARIANT_GROUPS = (
    {
        "full model": PartsConfig(),
        "root filter": PartsConfig(model_type="root"),
        "LDA": PartsConfig(model_type="lda"),
        "no voting": PartsConfig(use_voting=False),
        "no further positives": PartsConfig(use_further_positives=False),
        "no refitted extent": PartsConfig(extent_agreement_ratio=0.0),
        "no consensus": PartsConfig(cross_validate=False),
    },
    {"no search reduction": PartsConfig(reduce_search_space=False)},
)


def load_training_set(set_name, seed):
    collection = read_source(DATA / set_name / "learn" / "captions.csv")
    config = ProjectConfig(seed=seed)
    categories = resolve_categories(collection, DATA / set_name / "names.txt", config)
    scan = scan_images(collection, Cache())
    targets, labels = build_targets(scan.collection, categories, config)
    records = np.array(scan.collection.get_record_indices())
    folds = assign_folds(scan.group_indices, labels, seed)
    return TrainingSet(scan.images, targets[: len(categories)], labels, records, folds, config)


def train_variants(training_set, variants):
    """Return a detector for each variant of one group."""
    search_config = next(iter(variants.values()))
    pyramids = PyramidCache(training_set.images, search_config, training_set.config.seed)
    models = {variant: {} for variant in variants}
    for target_index in range(len(training_set.targets)):
        cluster = sample_cluster(training_set, target_index, search_config)
        splits = [cluster, *pipeline.split_cluster(cluster, training_set.fold_indices).values()]
        results, examples = pipeline.search_splits(pyramids, splits, search_config, ""), {}
        for variant, config in variants.items():
            key, rows = (
                replace(config, model_type="dpm"),
                slice(None if config.cross_validate else 1),
            )
            if key not in examples:
                examples[key] = pipeline.collect_positives(
                    pyramids, splits[rows], results[rows], config, ""
                )
            if model := pipeline.train_models(pyramids, [cluster], examples[key][:1], config, "")[
                0
            ]:
                models[variant][target_index] = model
    return {
        variant: PartsDetector(models[variant], config.image_area, config.levels_per_octave)
        for variant, config in variants.items()
    }


def compute_ap50(set_name, split, detector, images, targets):
    rows = []
    for image in images:
        detections = detector.detect(image, Cache())
        xyxy = clip_boxes(detections.xyxy, image.width, image.height).tolist()
        for target_index, box_score, box in zip(
            detections.target_index, detections.score, xyxy, strict=True
        ):
            rows.append((image.name, targets[target_index].name, box_score, *box))
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "detections.csv"
        pl.DataFrame(rows, ["image", "label", "score", *CORNERS], orient="row").write_csv(path)
        return score(set_name, split, path)["ap50"]


def compare_variants(set_name, seed):
    training_set = load_training_set(set_name, seed)
    unseen_paths = list_image_files(DATA / set_name / "unseen")
    splits = {"unseen": [open_image(path, path.name) for path in unseen_paths]}
    if set_name == "vases":  # the paper's protocol
        annotated = set(pl.read_csv(DATA / set_name / "truth-learn.csv")["image"])
        splits["learn"] = [i for i in training_set.images if Path(i.name).name in annotated]
    for variants in VARIANT_GROUPS:
        for variant, detector in train_variants(training_set, variants).items():
            metrics = {
                split: compute_ap50(set_name, split, detector, images, training_set.targets)
                for split, images in splits.items()
            }
            print(json.dumps({"set": set_name, "variant": variant} | metrics), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=["vases", "logos"])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for set_name in options.sets:
        compare_variants(set_name, options.seed)


if __name__ == "__main__":
    main()

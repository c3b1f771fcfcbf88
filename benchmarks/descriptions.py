"""What the rest of a description adds to a collection's own boxes, on drawn vases.

usage: python benchmarks/descriptions.py WORK

On real vases many figures look alike, and only the description tells which is which. So here three
further names are painted exactly as three of the usual ones are, and every figure has a name.
Each such pair is learnt as one name, whose boxes are then offered for both.
"""

import sys
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import polars as pl

import dipinto
from dipinto import drawn
from dipinto.core.categories import Category
from dipinto.core.detections import Detections
from dipinto.drawn import scenes
from dipinto.text.language import load_language
from dipinto.text.relations import extract_relations
from dipinto.workflow import caption_rescoring
from dipinto.workflow.image_scan import scan_images
from dipinto.workflow.training.inputs import build_training_set

work_directory = Path(sys.argv[1]) / "descriptions"
LOOKALIKE_LABELS = {"poseidon": "nereus", "athena": "penthesilea", "herakles": "theseus"}
roles = [
    *scenes.SUBJECT_ROLES,
    *(
        replace(r, name=LOOKALIKE_LABELS[r.name])
        for r in scenes.SUBJECT_ROLES
        if r.name in LOOKALIKE_LABELS
    ),
]
with (
    patch.multiple(scenes, SUBJECT_ROLES=roles, FLANK_NAMED=1.0),
    patch.object(drawn, "SUBJECT_ROLES", roles),
):
    drawn.draw_collection(work_directory, records=100, details=0.0, seed=1)
names = [
    f"{name}: {LOOKALIKE_LABELS[name]}" if name in LOOKALIKE_LABELS else name
    for name in scenes.CLASS_NAMES
]
project = dipinto.learn(
    work_directory / "learn" / "captions.csv", work_directory / "project", names=names, force=True
)
store, summary = project.store, project.summary
scan = scan_images(project.collection, store.cache)
categories = [Category(name) for name in (*scenes.CLASS_NAMES, *LOOKALIKE_LABELS.values())]
training_set = build_training_set(scan, categories, summary.config, store)
relations = extract_relations(scan.collection, categories, load_language("en"))
detector_table = store.load_detections().table.with_columns(score=pl.col("picture_score"))
lookalike_table = detector_table.with_columns(
    pl.col("label").replace_strict(LOOKALIKE_LABELS, default=None)
)
detections = Detections(pl.concat([detector_table, lookalike_table.drop_nulls("label")]))
print("learnt:", *(result.name for result in project.outcomes if result.learnt and not result.pose))

for title, disabled_cases in (
    ("the image alone", ("MENTIONED", "UNMENTIONED", "RELATION", "EXCLUSION")),
    ("+ mentions", ("RELATION", "EXCLUSION")),
    ("+ between and with", ("EXCLUSION",)),
    ("+ one name a figure", ()),
):
    neutral_ratios = {f"{case}_ODDS_RATIO": 1.0 for case in disabled_cases}
    with patch.dict(vars(caption_rescoring), neutral_ratios):
        table = caption_rescoring.rescore_with_captions(detections, training_set, relations).table
    ranked, thresholded = (
        dipinto.evaluate(Detections(part), work_directory / "truth-learn.csv").overall()
        for part in (table, table.filter(pl.col("score") >= 0.5))
    )
    print(
        f"{title}: AP50 {ranked['ap50']:.1f}, "
        f"precision {thresholded['precision']:.1f}, recall {thresholded['recall']:.1f}"
    )

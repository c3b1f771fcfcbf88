"""The keys of `summary.json`. Each mapping goes from an attribute to its stored key."""

SUMMARY_KEYS = {
    "config": "settings",
    "categories": "names",
    "class_results": "outcomes",
    "skipped": "skipped",
    "runs": "runs",
    "fusions": "fusions",
    "source": "source",
}
CONFIG_KEYS = {
    "method": "method",
    "seed": "seed",
    "language": "language",
    "split_by": "split_by",
    "persons": "persons",
    "backbone": "backbone",
    "segmenter": "segmenter",
    "text_model": "text_model",
    "device": "device",
    "backbone_digest": "backbone_digest",
    "backbone_revision": "backbone_revision",
    "segmenter_digest": "segmenter_digest",
    "segmenter_revision": "segmenter_revision",
    "text_model_digest": "text_model_digest",
    "text_model_revision": "text_model_revision",
}
CATEGORY_KEYS = {
    "label": "label",
    "aliases": "aliases",
    "authority": "authority",
    "listed": "listed",
}
CLASS_RESULT_KEYS = {
    "name": "name",
    "pose": "pose",
    "style": "style",
    "image_count": "images",
    "learnt": "learnt",
    "reason": "reason",
    "method": "method",
    "choices": "choices",
    "image_level_ap": "agreement",
    "positive_rate": "chance",
    "corr": "corr",
    "p_value": "p_value",
    "slope": "slope",
    "offset": "offset",
    "box_probability": "box_probability",
    "example_count": "examples",
}
RUN_KEYS = {
    "name": "name",
    "method": "method",
    "class_results": "outcomes",
    "labels": "labels",
}
FUSION_KEYS = {
    "label": "label",
    "caption_weight": "caption_weight",
    "presence_weight": "presence_weight",
    "presence_scale": "presence_scale",
    "odds_ratio": "odds_ratio",
    "score_scale": "score_scale",
    "pose_model": "pose_model",
}
POSE_MODEL_KEYS = {
    "patch_count": "patches",
    "poses": "poses",
    "weights": "weights",
}
SOURCE_RECORD_KEYS = {
    "source": "source",
    "options": "options",
    "image_root": "image_root",
    "names": "names",
    "examples": "examples",
    "nonce": "nonce",
}
SOURCE_OPTION_KEYS = {
    "image_column": "image_column",
    "caption_columns": "caption_columns",
    "record_column": "record_column",
    "image_root": "image_root",
    "encoding": "encoding",
}

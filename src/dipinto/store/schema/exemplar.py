"""The tensor keys of an `exemplar` detector. Every tensor has one row per class."""

TARGET_INDICES_KEY = "targets"
# From an attribute of a class's model to its key.
MODEL_KEYS = {
    "patch_count": "patch_counts",
    "filters": "filters",
    "filter_bias": "filter_biases",
    "template_bias": "template_biases",
    "log_shape": "log_shapes",
    "extent_deltas": "extent_deltas",
    "example_count": "example_counts",
    "background_rms": "background_rms",
    "background_peak": "background_peaks",
}

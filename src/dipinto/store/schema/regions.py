"""The tensor keys of a `regions` detector. Each mapping goes from an attribute to its key."""

TARGET_INDICES_KEY = "layout.targets"
PATCH_COUNT_KEY = "layout.patches"
SEGMENTED_CLASSES_KEY = "layout.segmented"
WHITENING_KEYS = {
    "mean": "whitening.mean",
    "matrix": "whitening.matrix",
}
PATCH_CLASSIFIER_KEYS = {
    "weights": "dense.weights",
    "bias": "dense.bias",
}
BOX_HEAD_KEYS = {
    "input_weights": "refiner.first",
    "class_bias": "refiner.by_name",
    "hidden_weights": "refiner.second",
    "hidden_bias": "refiner.second_bias",
    "output_weights": "refiner.last",
    "output_bias": "refiner.last_bias",
}
POSE_CLASSIFIER_KEYS = {
    "target_indices": "poses.targets",
    "class_indices": "poses.names",
    "weights": "poses.weights",
}

"""The tensor keys of a `parts` detector."""

PYRAMID_KEY = "pyramid"  # the image area in pixels, and the levels per octave
# From a model's attribute to its stored key, which is formatted with the target index.
MODEL_KEYS = {
    "prefilter": "{}.scout",
    "root": "{}.root",
    "parts": "{}.parts",
    "anchors": "{}.anchors",
    "deformation_costs": "{}.costs",
    "bias": "{}.bias",
}

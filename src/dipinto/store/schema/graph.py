"""The tensor keys of a stored `graph` detector."""

TARGET_INDICES_KEY = "targets"
BACKGROUND_STRENGTHS_KEY = "backgrounds"
OUTLINES_KEY = "outlines"
ENERGY_KEY = "energy"
CODEBOOK_MEAN_KEY = "mean"
CODEBOOK_AXES_KEY = "axes"
CODEBOOK_CENTERS_KEY = "centres"
KEYPOINT_DENSITY_KEY = "keypoint_density"  # min_pixels and max_keypoints; absent in format 1

# The attribute that each element of the energy tensor holds, in stored order.
ENERGY_LAYOUT = ("delta_v", "delta_e", "alpha_f", "alpha_sigma", "alpha_x", "alpha_phi")

# From an attribute of a graph to the suffix of its stored key.
GRAPH_KEYS = {
    "features": "features",
    "cluster_indices": "clusters",
    "colors": "colours",
    "frames": "frames",
    "edges": "edges",
    "relations": "relations",
    "alpha_color": "alpha_colour",
}


def format_graph_key(model_index: int, attribute: str) -> str:
    """Return the stored key of one attribute of a model's graph."""
    return f"{model_index}.{GRAPH_KEYS[attribute]}"

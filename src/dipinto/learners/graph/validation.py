"""The constraints on a stored graph detector."""

from collections.abc import Mapping

import numpy as np

from dipinto.core.arrays import Array
from dipinto.features.keypoints import MAX_PIXELS
from dipinto.learners.graph.instance_detection import MAX_INDEX_SIZE
from dipinto.learners.tensors import (
    FLOAT,
    INTEGER,
    MAX_MAGNITUDE,
    MIN_POSITIVE,
    TensorSpec,
    require_tensor,
    validate_tensors,
)
from dipinto.store.schema import graph as schema

DESCRIPTOR_SIZE = 128
OUTLINE_SIZE = 32  # 16 complex corners


def validate_graph_tensors(tensors: Mapping[str, Array]) -> None:
    """Raise `ValueError`, naming the tensor, unless detection can safely use `tensors`."""
    model_count = np.size(tensors.get(schema.TARGET_INDICES_KEY, ()))
    specs = _build_specs(model_count)
    if schema.KEYPOINT_DENSITY_KEY in tensors:
        maximum = (MAX_PIXELS, np.iinfo(np.int16).max)  # a local point index is an int16
        specs[schema.KEYPOINT_DENSITY_KEY] = TensorSpec(INTEGER, (2,), minimum=1, maximum=maximum)
    validate_tensors(tensors, specs)
    for index in range(model_count):
        clusters_key = schema.format_graph_key(index, "cluster_indices")
        sizes = {
            clusters_key: tensors[clusters_key].size,
            schema.CODEBOOK_CENTERS_KEY: len(tensors[schema.CODEBOOK_CENTERS_KEY]),
        }
        for key, size in sizes.items():
            require_tensor(size <= MAX_INDEX_SIZE, key, f"has more than {MAX_INDEX_SIZE} entries")
        edges_key = schema.format_graph_key(index, "edges")
        first, second = tensors[edges_key].T
        is_valid = bool((np.diff(first) >= 0).all() and (first != second).all())
        require_tensor(is_valid, edges_key, "is unsorted or contains a self-loop")


def _build_specs(model_count: int) -> dict[str, TensorSpec]:
    specs = {
        schema.TARGET_INDICES_KEY: TensorSpec(INTEGER, (model_count,), minimum=0, allow_empty=True)
    }
    if model_count:
        specs |= {
            schema.BACKGROUND_STRENGTHS_KEY: TensorSpec(
                FLOAT, (model_count,), minimum=MIN_POSITIVE
            ),
            schema.OUTLINES_KEY: TensorSpec(("float64",), (model_count, OUTLINE_SIZE)),
            schema.ENERGY_KEY: TensorSpec(FLOAT, (len(schema.ENERGY_LAYOUT),)),
            schema.CODEBOOK_MEAN_KEY: TensorSpec(FLOAT, (DESCRIPTOR_SIZE,), minimum=0, maximum=1),
            schema.CODEBOOK_AXES_KEY: TensorSpec(FLOAT, (DESCRIPTOR_SIZE, "dimensions")),
            schema.CODEBOOK_CENTERS_KEY: TensorSpec(
                FLOAT, ("clusters", "dimensions"), minimum=-128, maximum=128
            ),
        }
    min_frame = (-MAX_MAGNITUDE, -MAX_MAGNITUDE, MIN_POSITIVE, -MAX_MAGNITUDE)  # sigma is a divisor
    for index in range(model_count):
        vertices, edges = f"{index}.vertices", f"{index}.edges"  # dimension names
        graph_specs = {
            "features": TensorSpec(("int8",), (vertices, "dimensions")),
            "cluster_indices": TensorSpec(INTEGER, (vertices, "nearest"), index_into="clusters"),
            "colors": TensorSpec(FLOAT, (vertices, 3), minimum=0, maximum=1),
            "frames": TensorSpec(FLOAT, (vertices, 4), minimum=min_frame),
            "edges": TensorSpec(INTEGER, (edges, 2), index_into=vertices, allow_empty=True),
            "relations": TensorSpec(FLOAT, (edges, 4), allow_empty=True),
            "alpha_color": TensorSpec(FLOAT, (1,), minimum=0),
        }
        for attribute, spec in graph_specs.items():
            specs[schema.format_graph_key(index, attribute)] = spec
    return specs

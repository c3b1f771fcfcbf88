"""The tensor keys of an `auto` detector."""

BASE_TARGETS_KEY = "whole"
# By method. A member's own tensors are stored under its prefix.
CALIBRATION_KEYS = {"regions": "regions", "parts": "parts", "graph": "graph"}
MEMBER_PREFIXES = {"regions": "regions/", "parts": "parts/", "graph": "graph/"}

"""Serialization and validation of `summary.json`."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from pydantic import TypeAdapter, ValidationError

from dipinto.core.categories import Category
from dipinto.core.class_results import ClassResult
from dipinto.core.config import METHODS, ProjectConfig
from dipinto.core.provenance import Fusion, PoseModel, Run, SourceRecord
from dipinto.core.source_options import SourceOptions
from dipinto.store.schema import summary as schema
from dipinto.store.schema.layout import RUN_NAME_PATTERN


@dataclass(frozen=True)
class Summary:
    """A training's config, categories and per-class results."""

    config: ProjectConfig
    categories: Sequence[Category]
    class_results: Sequence[ClassResult]  # the classes, then their poses and styles
    skipped: Sequence[tuple[str, str]]  # (image, reason)
    runs: Sequence[Run] | None = None  # None in format 1; read it through `list_runs`
    fusions: tuple[Fusion, ...] = ()  # one for each class of an exemplar run
    source: SourceRecord | None = None

    def list_runs(self) -> Sequence[Run]:
        """Return `runs`. A training without that list consists of one run."""
        if self.runs is not None:
            return self.runs
        labels = tuple(dict.fromkeys(result.name for result in self.class_results))
        return [Run(self.config.method, self.config.method, tuple(self.class_results), labels)]

    def to_json(self) -> bytes:
        """Return the bytes of `summary.json`."""
        return json.dumps(self, indent=1, default=_encode_object).encode()

    @classmethod
    def from_json(cls, content: bytes) -> Self:
        """Invert `to_json`. Raises `ValueError` for invalid contents."""
        data = _decode_keys(json.loads(content), Summary)
        try:
            summary = TypeAdapter(cls).validate_python(data)
        except ValidationError as error:
            detail = error.errors()[0]
            raise ValueError(f"{'.'.join(map(str, detail['loc']))}: {detail['msg']}") from error
        _validate_summary(summary)
        # The machine that opens a project may lack the accelerator that trained it.
        device = "cpu" if summary.config.device == "cpu" else ProjectConfig.device
        return replace(summary, config=replace(summary.config, device=device))


_KEYS_BY_TYPE: dict[type, Mapping[str, str]] = {
    Summary: schema.SUMMARY_KEYS,
    ProjectConfig: schema.CONFIG_KEYS,
    Category: schema.CATEGORY_KEYS,
    ClassResult: schema.CLASS_RESULT_KEYS,
    Run: schema.RUN_KEYS,
    Fusion: schema.FUSION_KEYS,
    PoseModel: schema.POSE_MODEL_KEYS,
    SourceRecord: schema.SOURCE_RECORD_KEYS,
    SourceOptions: schema.SOURCE_OPTION_KEYS,
}
# The type of each attribute that holds a dataclass, or a list of them.
_NESTED_TYPES: dict[tuple[type, str], type] = {
    (Summary, "config"): ProjectConfig,
    (Summary, "categories"): Category,
    (Summary, "class_results"): ClassResult,
    (Summary, "runs"): Run,
    (Summary, "fusions"): Fusion,
    (Summary, "source"): SourceRecord,
    (Run, "class_results"): ClassResult,
    (Fusion, "pose_model"): PoseModel,
    (SourceRecord, "options"): SourceOptions,
}


def _encode_object(value: Any) -> Any:
    """Convert a dataclass to a dict with its stored keys, or a NumPy scalar to a built-in type."""
    if keys := _KEYS_BY_TYPE.get(type(value)):
        return {key: getattr(value, attribute) for attribute, key in keys.items()}
    return value.item()


def _decode_keys(data: Any, value_type: type | None) -> Any:
    """Map stored keys to attribute names, recursively. Raises `ValueError` for an unknown key."""
    if value_type is None or data is None:
        return data
    if isinstance(data, list):
        return [_decode_keys(item, value_type) for item in data]
    attributes = {key: attribute for attribute, key in _KEYS_BY_TYPE[value_type].items()}
    if unknown_keys := data.keys() - attributes.keys():
        raise ValueError(f"unknown key {min(unknown_keys)!r}")
    return {
        attributes[key]: _decode_keys(value, _NESTED_TYPES.get((value_type, attributes[key])))
        for key, value in data.items()
    }


def _validate_summary(summary: Summary) -> None:
    runs = summary.list_runs()
    results = [*summary.class_results, *(result for run in runs for result in run.class_results)]
    # A method name selects the module that loads its tensors, so it must be one of `METHODS`.
    methods = {result.method for result in results if result.method} | {run.method for run in runs}
    if unknown_methods := (methods | {summary.config.method}) - set(METHODS):
        raise ValueError(f"there is no method {unknown_methods.pop()!r}")
    for run in runs:
        if not re.fullmatch(RUN_NAME_PATTERN, run.name):  # it becomes a file name
            raise ValueError(f"invalid run name {run.name!r}")
    labels = {category.label for category in summary.categories}
    for result in results:
        if result.name not in labels:
            raise ValueError(f"the class result's name {result.name!r} is not a category label")
        if result.method and not math.isfinite(result.slope + result.offset):
            raise ValueError(f"slope and offset of {result.name!r} must be finite")
    for fusion in summary.fusions:
        fractions = fusion.caption_weight, fusion.presence_weight, fusion.score_scale
        factors = fusion.presence_scale, fusion.odds_ratio
        if not all(0 <= x <= 1 for x in fractions) or not all(0 < x < 1e9 for x in factors):
            raise ValueError(f"a fusion weight of {fusion.label!r} is out of range")

"""`dipinto inspect`."""

import json
import logging
import math
import re
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import asdict
from itertools import groupby, islice
from typing import TYPE_CHECKING, Annotated

from typer import Option

import dipinto
from dipinto.cli import console, options
from dipinto.core.config import ProjectConfig

if TYPE_CHECKING:
    from dipinto.workflow.inspect import Inspection

MAX_CAPTION_LENGTH = 200


def run_inspect(
    source: options.Source,
    names: options.Names = None,
    language: options.Language = ProjectConfig.language,
    image_column: options.ImageColumn = None,
    caption_column: options.CaptionColumn = None,
    record_column: options.RecordColumn = None,
    image_root: options.ImageRoot = None,
    encoding: options.Encoding = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Show what would be read, and what can be learnt. Loads no model."""
    with nullcontext() if as_json else console.show_progress():
        inspection = dipinto.inspect(
            source,
            names=names,
            language=language,
            image_column=image_column,
            caption_column=caption_column,
            record_column=record_column,
            image_root=image_root,
            encoding=encoding,
        )
    if as_json:
        print(json.dumps(asdict(inspection), indent=1))
        return
    for line in _format_inspection(inspection):
        print(re.sub(r"[\0-\x1f\x7f-\x9f]", " ", line))  # a caption may contain terminal escapes


def show_source_summaries() -> None:
    """Print the summary of its source that a training logs."""
    logger = logging.getLogger("dipinto.workflow.source_summary")
    logger.handlers, logger.propagate = [_MessageHandler()], False
    logger.setLevel(logging.INFO)


class _MessageHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        console.print_message(record.getMessage())


def _format_inspection(inspection: "Inspection") -> Iterator[str]:
    from dipinto.workflow.source_summary import format_counts, format_layout

    yield format_counts(inspection.images, inspection.captioned, inspection.records)
    yield f"Image root: {inspection.image_root}"
    yield from format_layout(inspection.layout)
    if inspection.remote:
        yield f"Images to download, not checked: {inspection.remote:,}"
    yield from inspection.warnings[-console.MAX_SKIPPED_LINES :]
    if inspection.sample_captions:
        yield from ("", "Captions, as read:")
    for image, captions in inspection.sample_captions.items():
        text = " / ".join(captions)
        yield f"  {image}: {text[:MAX_CAPTION_LENGTH]}{'...' * (len(text) > MAX_CAPTION_LENGTH)}"
    if inspection.skipped:
        yield from ("", f"Skipped: {inspection.skipped:,}")
    for image, reason in islice(inspection.skipped_images.items(), console.MAX_SKIPPED_LINES):
        yield f"  {image}: {reason}"
    if inspection.skipped > console.MAX_SKIPPED_LINES:
        yield f"  and {inspection.skipped - console.MAX_SKIPPED_LINES:,} more, which --json lists"
    name_width = max([len("name"), *(len(count.name) for count in inspection.names)])
    for advice, counts in groupby(inspection.names, lambda count: count.advice):
        yield from ("", f"Names {advice}" if advice else "Names with enough records")
        yield f"  {'name':<{name_width}}  images  records"
        yield from (f"  {c.name:<{name_width}}  {c.images:>6}  {c.records:>7}" for c in counts)
    yield ""
    yield (
        f"Estimate for `learn`: about {math.ceil(inspection.estimated_seconds / 60):,} min on this"
        f" machine's CPU, and {math.ceil(inspection.estimated_disk_bytes / 10**6):,} MB of disk"
        " besides models and downloads."
    )

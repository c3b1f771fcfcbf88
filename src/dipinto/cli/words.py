"""`dipinto words`."""

import dipinto
from dipinto.cli import console, options
from dipinto.core.config import ProjectConfig


def run_words(
    source: options.Source,
    names: options.Names = None,
    language: options.Language = ProjectConfig.language,
    image_column: options.ImageColumn = None,
    caption_column: options.CaptionColumn = None,
    record_column: options.RecordColumn = None,
    image_root: options.ImageRoot = None,
    encoding: options.Encoding = None,
) -> None:
    """List what the captions name, with counts. Reads no image."""
    table = dipinto.words(
        source,
        names=names,
        language=language,
        image_column=image_column,
        caption_column=caption_column,
        record_column=record_column,
        image_root=image_root,
        encoding=encoding,
    )
    console.print_table(table)

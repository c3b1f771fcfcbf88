"""`dipinto poses`."""

from typing import Annotated

from typer import Option

import dipinto
from dipinto.cli import console, options
from dipinto.core.config import ProjectConfig


def run_poses(
    source: options.Source,
    name: Annotated[str, Option("--name", metavar="NAME", help="The subject, such as herakles.")],
    names: options.Names = None,
    persons: options.Persons = None,
    split_by: options.SplitBy = None,
    language: options.Language = ProjectConfig.language,
    image_column: options.ImageColumn = None,
    caption_column: options.CaptionColumn = None,
    record_column: options.RecordColumn = None,
    image_root: options.ImageRoot = None,
    encoding: options.Encoding = None,
) -> None:
    """List the keyword clusters of one name. Reads no image."""
    from dipinto.workflow.targets import MIN_VARIANT_RECORDS

    table = dipinto.poses(
        source,
        name,
        names=names,
        persons=persons,
        split_by=split_by,
        language=language,
        image_column=image_column,
        caption_column=caption_column,
        record_column=record_column,
        image_root=image_root,
        encoding=encoding,
    )
    console.print_table(table)
    if table.is_empty():
        console.print_message(f"No keyword follows {name} in any caption.")
    elif not table["keyword"][0]:
        console.print_message("An animal has one cluster, with no keyword.")
    elif small_cluster_count := int((table["records"] < MIN_VARIANT_RECORDS).sum()):
        console.print_message(
            f"Clusters too small to learn from (under {MIN_VARIANT_RECORDS} records):"
            f" {small_cluster_count}"
        )

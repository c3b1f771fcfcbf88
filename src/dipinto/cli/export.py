"""`dipinto export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import dipinto
from dipinto.cli import console, options
from dipinto.cli.annotate import Device, Images, Incremental, ModelDirectory

FORMAT_METAVAR = "coco|yolo|voc|iiif|label-studio|crops|drawn|xmp|site"


def run_export(
    project: options.ProjectPath,
    export_format: Annotated[
        str, Option("--format", metavar=FORMAT_METAVAR, help="What to write.")
    ],
    output: Annotated[
        Path,
        Option(
            "--output",
            "-o",
            metavar="PATH",
            help="A file for coco and label-studio, or a directory.",
        ),
    ],
    images: Images = None,
    min_score: options.MinScore = None,
    names: Annotated[
        list[str] | None, Option("--name", metavar="NAME", help="Only this name. Can be repeated.")
    ] = None,
    where: Annotated[
        list[str] | None,
        Option(metavar="COLUMN=VALUE", help="Only images with this value. Can be repeated."),
    ] = None,
    base_url: Annotated[
        str | None,
        Option(metavar="URL", help="Where a IIIF export will be served: localhost:8000 if absent."),
    ] = None,
    flip: Annotated[bool, Option(help="Mirror crops so that they face one way.")] = False,
    columns: Annotated[
        str | None,
        Option(
            metavar="A,B|all",
            help="Catalogue columns to add to caption, record, rights and credit.",
        ),
    ] = None,
    size: Annotated[
        str | None,
        Option(metavar="PIXELS|original", help="The crops' longer side, up to the original's."),
    ] = None,
    masks: Annotated[bool, Option("--masks", help="Add each object's mask to COCO.")] = False,
    split: Annotated[
        bool, Option("--split", help="Write COCO as a directory, with train and val.")
    ] = False,
    incremental: Incremental = False,
    device: Device = None,
    backbone: ModelDirectory = None,
    segmenter: ModelDirectory = None,
) -> None:
    """Write boxes in the format of another tool, as images or as a static site."""
    opened = dipinto.open(project, device=device, backbone=backbone, segmenter=segmenter)
    with console.show_progress():
        result = opened.export(
            export_format,
            output,
            min_score,
            images=images or None,
            incremental=incremental,
            names=names,
            where=where,
            columns=columns,
            base_url=base_url,
            flip=flip,
            size=size,
            masks=masks,
            split=split,
        )
    if result.instructions:
        console.print_message(result.instructions)
    console.print_skipped_images(result.skipped)
    console.print_message(
        f"Boxes: {result.box_count}, images: {result.image_count}, in {result.path}"
    )

"""`dipinto learn`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import dipinto
from dipinto.cli import console, options
from dipinto.core.config import METHODS, ProjectConfig

ModelOption = Annotated[str, Option(metavar="MODEL", help="A Hugging Face name or a directory.")]


def run_learn(
    source: options.Source,
    project: Annotated[
        Path, Option("--output", "-o", metavar="PROJECT", help="The directory to write.")
    ],
    names: options.Names = None,
    examples: options.Examples = None,
    method: Annotated[
        str, Option(metavar="|".join(METHODS), help="The learner.")
    ] = ProjectConfig.method,
    language: options.Language = ProjectConfig.language,
    split_by: options.SplitBy = None,
    persons: options.Persons = None,
    image_column: options.ImageColumn = None,
    caption_column: options.CaptionColumn = None,
    record_column: options.RecordColumn = None,
    image_root: options.ImageRoot = None,
    encoding: options.Encoding = None,
    backbone: ModelOption = ProjectConfig.backbone,
    segmenter: ModelOption = ProjectConfig.segmenter,
    text_model: Annotated[
        str, Option(metavar="MODEL|none", help="The model that knows what words mean.")
    ] = ProjectConfig.text_model,
    device: Annotated[
        str, Option(metavar="auto|cpu|cuda|mps", help="Where the models run.")
    ] = ProjectConfig.device,
    cluster: options.Cluster = None,
    seed: Annotated[
        int, Option(min=0, help="The same seed gives the same result.")
    ] = ProjectConfig.seed,
    force: options.Force = False,
) -> None:
    """Learn what each name looks like, and box it across the collection."""
    with console.show_progress():
        trained = dipinto.learn(
            source,
            project,
            names=names,
            examples=examples,
            method=method,
            seed=seed,
            language=language,
            split_by=split_by,
            persons=persons,
            image_column=image_column,
            caption_column=caption_column,
            record_column=record_column,
            image_root=image_root,
            encoding=encoding,
            backbone=backbone,
            segmenter=segmenter,
            text_model=text_model,
            device=device,
            cluster=cluster,
            force=force,
        )
    console.print_skipped_images(trained.summary.skipped)
    console.print_class_results(trained.outcomes)
    console.print_output_paths(project)

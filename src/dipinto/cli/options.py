"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Source = Annotated[str, Argument(help="A table of images and captions, or another source.")]
ProjectPath = Annotated[Path, Argument(help="A directory that `learn` wrote.")]
Names = Annotated[
    Path | None, Option(metavar="FILE", help="One name a line, with aliases after a colon.")
]
Examples = Annotated[
    Path | None, Option(metavar="FILE", help="Example boxes: CSV or COCO. Labels become names.")
]
Force = Annotated[bool, Option("--force", help="Accept losing learnt names or most of the images.")]
Language = Annotated[str, Option(help="The captions' language: en, de, fr, it, el, ...")]
SplitBy = Annotated[
    str | None, Option(metavar="COLUMN", help="Keep the styles in this column apart.")
]
Persons = Annotated[
    Path | None, Option(metavar="FILE", help="The words that stand for persons, one a line.")
]
ImageColumn = Annotated[str | None, Option(metavar="COLUMN", help="The column of image paths.")]
CaptionColumn = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="A column of captions. Can be repeated.")
]
RecordColumn = Annotated[
    str | None, Option(metavar="COLUMN", help="The column that groups the views of one object.")
]
ImageRoot = Annotated[
    Path | None, Option(metavar="DIR", help="The directory that image paths are relative to.")
]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="The source's encoding, if not UTF-8: cp1252, ...")
]
Cluster = Annotated[
    str | None, Option(metavar="ADDRESS", help="Work on the Ray cluster at HOST:PORT.")
]
MinScore = Annotated[
    float | None, Option(help="Keep boxes from this score up: 0.5 unless given, 0 for all.")
]

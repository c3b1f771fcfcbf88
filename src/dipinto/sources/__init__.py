"""Readers that convert a user's source into a `Collection`, one module per format."""

from pathlib import Path
from typing import TypeAlias

from dipinto.core.collection import Collection, is_url
from dipinto.core.source_options import SourceOptions
from dipinto.sources import dataframe
from dipinto.sources.columns import ReaderConfig
from dipinto.sources.directory import read_directory
from dipinto.sources.files import read_file
from dipinto.sources.iiif import read_iiif
from dipinto.sources.image_root import locate_images
from dipinto.sources.table_entries import read_table
from dipinto.utils.errors import InputError

Source: TypeAlias = str | Path | dataframe.DataFrameLike

DATAFRAME_PATH = Path("the DataFrame")  # its name in messages; its parent is the working directory


def read_source(
    source: Source,
    options: SourceOptions | None = None,
    *,
    need_images: bool = True,
    need_captions: bool = True,
    language: str = "en",
) -> Collection:
    """Read a table, a directory, COCO captions or a IIIF document, as docs/sources.md describes.

    If `need_images` is false, a source without an image column is accepted.
    If `need_captions` is false, one without captions is accepted. `language` selects among
    translations.
    """
    config = ReaderConfig(options or SourceOptions(), need_images, need_captions, language)
    image_root = config.options.image_root
    if image_root and not Path(image_root).is_dir():
        raise InputError(f"the image root {image_root} is not a directory")
    is_directory = (
        isinstance(source, str | Path) and not is_url(str(source)) and Path(source).is_dir()
    )
    if not isinstance(source, str | Path):
        collection = read_table(dataframe.read_grids(source), config, DATAFRAME_PATH)
        source = DATAFRAME_PATH
    elif is_url(str(source)):
        collection = read_iiif(str(source), config)
    elif is_directory:
        collection = read_directory(Path(source), config)
    else:
        collection = read_file(Path(source), config)
    if need_images and need_captions and not any(entry.captions for entry in collection.entries):
        raise InputError(f"{source} has no caption: all captions are empty or placeholders")
    return collection if is_directory else locate_images(collection, image_root, strict=need_images)

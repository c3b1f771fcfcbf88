"""The user's options for reading a source."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class SourceOptions:
    """How to read a source. An unset option is detected.

    `SourceOptions(**json.loads(json.dumps(asdict(options))))` equals `options`.
    """

    image_column: str | None = None
    caption_columns: tuple[str, ...] = ()
    record_column: str | None = None
    image_root: str | None = None  # the absolute directory that image paths are relative to
    encoding: str | None = None  # of the source's text files

    def __post_init__(self) -> None:
        object.__setattr__(self, "caption_columns", tuple(self.caption_columns))

    @classmethod
    def from_keywords(
        cls,
        image_column: str | None = None,
        caption_column: str | Sequence[str] | None = None,
        record_column: str | None = None,
        image_root: str | Path | None = None,
        encoding: str | None = None,
    ) -> "SourceOptions":
        """Convert the keywords of `learn`, where `caption_column` is one name or several."""
        caption_columns = [caption_column] if isinstance(caption_column, str) else caption_column
        return cls(
            image_column,
            tuple(filter(None, caption_columns or ())),
            record_column,
            None if image_root is None else str(Path(image_root).resolve()),
            encoding,
        )

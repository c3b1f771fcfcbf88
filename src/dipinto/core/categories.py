"""An object category that captions can mention."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Category:
    """A label as the user spells it, and its synonyms."""

    label: str
    aliases: tuple[str, ...] = ()
    authority: str = ""  # its URL in Iconclass, the Getty AAT, Wikidata or the like
    listed: bool = field(default=True, compare=False)  # False if proposed from the captions

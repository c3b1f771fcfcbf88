"""Whether a word denotes a boxable object, from the word lists and from its use in captions."""

from collections import Counter
from collections.abc import Sequence

from dipinto.text.language import Language, Word

MIN_HEAD_FRACTION = 0.2  # of a possible adjective's occurrences, that no noun follows
MAX_TRANSITIVE_FRACTION = 0.6  # of a noun's occurrences, that an article follows


class WordUsage:
    """Counts the grammatical contexts of each word, by its last singular form."""

    def __init__(self, language: Language) -> None:
        self._language = language
        self._total_counts: Counter[str] = Counter()
        self._modifier_counts: Counter[str] = Counter()  # before a noun: "funerary stele"
        self._transitive_counts: Counter[str] = Counter()  # before an article: "grips the"
        self._introduced: set[str] = set()  # the head after "a" or "with"

    def add_words(self, words: Sequence[Word]) -> None:
        """Count the contexts in one scene."""
        for index, word in enumerate(words):
            if not word.is_object:
                continue
            key, following = word.forms[-1], words[index + 1 : index + 2]
            self._total_counts[key] += 1
            if following and following[0].is_object:
                self._modifier_counts[key] += 1
            elif following and "article" in following[0].roles:
                self._transitive_counts[key] += 1
            elif index and (
                words[index - 1].text in ("a", "an") or "with" in words[index - 1].roles
            ):
                self._introduced.add(key)

    def is_introduced(self, word: Word) -> bool:
        """Whether `word` occurs as the noun of "a ..." or "with ..."."""
        return word.forms[-1] in self._introduced

    def can_be_boxed(self, words: Sequence[Word]) -> bool:
        """Whether a word or a collocation is an object, and not a scene, a quality or an action."""
        head = words[-1]
        if len(words) > 1:  # "living room" is a scene, but "Manchester City" is a name
            is_name = all(w.is_keyword for w in words) and any("proper" in w.roles for w in words)
            return is_name or head.roles.isdisjoint({"scene", "abstract"})
        if not head.is_object or not head.roles.isdisjoint({"scene", "abstract"}):
            return False
        key = head.forms[-1]
        total_count = self._total_counts[key]
        is_adjective = (
            self._language.is_adjective_form(head)
            and total_count - self._modifier_counts[key] < MIN_HEAD_FRACTION * total_count
        )
        is_verb = (
            "proper" not in head.roles  # "John the Baptist"
            and self._transitive_counts[key] > MAX_TRANSITIVE_FRACTION * total_count
        )
        return not is_adjective and not is_verb

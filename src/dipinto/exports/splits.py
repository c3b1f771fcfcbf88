"""The training and validation split of an exported dataset."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from dipinto.exports.dataset import DatasetItem, hash_text

VALIDATION_FRACTION = 0.1  # of the groups, overall and per class


def select_validation_stems(items: Sequence[DatasetItem]) -> set[str]:
    """Return the stems of the validation split, by greedy stratification from the rarest class.

    A group, which is a record's views and any copies of their files, stays in one split. Each class
    keeps a training group, and gets a validation group unless that would take another's last.
    """
    groups = _group_items([item for item in items if item.boxes])
    group_classes = [{box.class_index for item in group for box in item.boxes} for group in groups]
    class_groups = defaultdict(list)
    for group_index, classes in enumerate(group_classes):
        for class_index in classes:
            class_groups[class_index].append(group_index)
    training_counts = Counter({key: len(indices) for key, indices in class_groups.items()})
    selected: set[int] = set()

    def select_groups(group_indices: Sequence[int], target_count: int) -> None:
        missing_count = target_count - len(selected.intersection(group_indices))
        for index in group_indices:
            if missing_count <= 0:
                return
            if index not in selected and all(training_counts[c] > 1 for c in group_classes[index]):
                selected.add(index)
                training_counts.subtract(group_classes[index])
                missing_count -= 1

    by_rarity = sorted(class_groups.values(), key=lambda indices: (len(indices), indices))
    for group_indices in by_rarity:
        select_groups(group_indices, 1)
    for group_indices in [*by_rarity, list(range(len(groups)))]:
        select_groups(group_indices, round(VALIDATION_FRACTION * len(group_indices)))
    return {item.stem for index in selected for item in groups[index]}


def _group_items(items: Sequence[DatasetItem]) -> list[list[DatasetItem]]:
    """Join the items that share a record or their content, in a stable pseudo-random order."""
    parents: dict[str, str] = {}  # a union-find forest over records and content keys

    def find_root(key: str) -> str:
        while (parent := parents.setdefault(key, key)) != key:
            parents[key] = key = parents[parent]
        return key

    keys = [f"record {item.entry.record or item.entry.image}" for item in items]
    for key, item in zip(keys, items, strict=True):
        parents[find_root(item.image.content_key or key)] = find_root(key)
    groups = defaultdict(list)
    for key, item in zip(keys, items, strict=True):
        groups[find_root(key)].append(item)
    return [groups[root] for root in sorted(groups, key=hash_text)]

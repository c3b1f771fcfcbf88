"""Agreement of `relate_views` with the publisher's labels in ../shared/data/getty.

usage: python benchmarks/views.py [CACHE]
"""

import re
import sys
from itertools import combinations
from pathlib import Path

import numpy as np
from sets import DATA

from dipinto.features.views import relate_views
from dipinto.sources import read_source
from dipinto.sources.images import open_entry_image
from dipinto.store.cache import Cache


def main() -> None:
    cache = Cache(Path(sys.argv[1]) if sys.argv[1:] else None)
    collection = read_source(DATA / "getty" / "captions.csv")
    record_indices = np.array(collection.get_record_indices())
    images = [open_entry_image(collection, entry, cache) for entry in collection.entries]
    views = relate_views(images, record_indices, cache)

    labels = [entry.columns["view"] for entry in collection.entries]
    # A loose fragment is labelled with a side but is not in the photograph of that side.
    sides = {
        index: side[1]
        for index, label in enumerate(labels)
        if (side := re.search(r"side ([AB](/[AB])?)", label)) and "fragment" not in label
    }
    pairs = [(a, b) for a, b in combinations(sides, 2) if record_indices[a] == record_indices[b]]
    is_same_side = np.array([sides[a] == sides[b] for a, b in pairs])
    is_same_subset = np.array([views.subset[a] == views.subset[b] for a, b in pairs])
    is_detail = np.array([bool(re.search("detail|base", label)) for label in labels])
    detail_indices = [index for index in sides if is_detail[index]]
    full_view_indices = [index for index in sides if not is_detail[index]]
    indices_with_detail = [
        index
        for index in full_view_indices
        if any(
            record_indices[d] == record_indices[index] and sides[d] == sides[index]
            for d in detail_indices
        )
    ]
    for description, is_correct in {
        "pairs of views on which grouping and labels agree": is_same_side == is_same_subset,
        "pairs put in one subset that show one side": is_same_side[is_same_subset],
        "pairs that show one side and were put in one subset": is_same_subset[is_same_side],
        "whole views that gave way to a detail, where there is one": ~views.distinguished[
            indices_with_detail
        ],
        "details found to be zoomed": views.zoom[detail_indices] > 1.1,
        "whole views found not to be zoomed": views.zoom[full_view_indices] <= 1.1,
    }.items():
        print(f"{description}: {is_correct.sum()} of {len(is_correct)} ({is_correct.mean():.0%})")
    print(f"distinguished images: {views.distinguished.sum()} of {len(images)}")


if __name__ == "__main__":
    main()

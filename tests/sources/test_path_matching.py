import random

from dipinto.sources.path_matching import PathMatches, match_paths


def test_equal_paths_match_before_suffixes():
    result = match_paths(["a.jpg", "x/a.jpg"], ["a.jpg", "data/x/a.jpg"])
    assert result == PathMatches({"a.jpg": "a.jpg", "x/a.jpg": "data/x/a.jpg"}, {})


def test_matching_ignores_slash_style_and_unicode_form():
    queries = ["C:\\data\\cafe\u0301\\1.jpg", "./2.jpg", "2.jpg"]
    result = match_paths(queries, ["caf\u00e9/1.jpg", "x/2.jpg"])
    assert result.matches == dict(
        zip(queries, ["caf\u00e9/1.jpg", "x/2.jpg", "x/2.jpg"], strict=True)
    )


def test_suffix_must_consist_of_whole_components():
    assert match_paths(["1.jpg", "x/2.jpg"], ["11.jpg", "y/2.jpg"]) == PathMatches({}, {})


def test_ambiguity_is_reported_in_both_directions():
    expected = PathMatches({}, {"a": ["x/a", "y/a"]})
    assert match_paths(["a"], ["y/a", "x/a"]) == expected
    assert match_paths(["y/a", "x/a"], ["a"]) == expected


def test_many_paths_with_one_file_name_match():
    expected = {f"{index}/default.jpg": f"iiif/{index}/default.jpg" for index in range(5000)}
    assert match_paths(expected, expected.values()) == PathMatches(expected, {})


def test_matches_agree_with_exhaustive_comparison():
    rng = random.Random(0)
    for _ in range(200):
        queries, candidates = (
            {"/".join(rng.choices("abc", k=rng.randint(1, 3))) for _ in range(5)} for _ in range(2)
        )
        pairs = [
            (query, candidate)
            for query in queries - candidates
            for candidate in candidates - queries
            if query.endswith(f"/{candidate}") or candidate.endswith(f"/{query}")
        ]
        paths = [path for pair in pairs for path in pair]
        expected = {path: path for path in queries & candidates}
        expected.update(pair for pair in pairs if all(paths.count(path) == 1 for path in pair))
        result = match_paths(queries, candidates)
        assert result.matches == expected
        assert set(result.ambiguous) == {path for path in paths if paths.count(path) > 1}

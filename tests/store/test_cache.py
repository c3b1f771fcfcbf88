import numpy as np
import pytest

from dipinto.store.cache import Cache

KEY = "ab" * 16


def raise_cache_miss():
    raise AssertionError("expected a cache hit")


@pytest.mark.parametrize(
    "array",
    [np.arange(50_000.0).reshape(100, -1).T, np.zeros((0, 3), np.uint8), np.ones(3, np.float16)],
    ids=["mapped", "empty", "small"],
)
def test_an_array_is_computed_once(tmp_path, array):
    for compute in (lambda: array, raise_cache_miss):
        stored = Cache(tmp_path).get_array("kind", KEY, compute)
        np.testing.assert_array_equal(stored, array, strict=True)
        assert not stored.flags.writeable


@pytest.mark.parametrize("size", [40, 40_000])
@pytest.mark.parametrize(
    "corrupt",
    [
        lambda data: b"",
        lambda data: data[:-9],
        lambda data: data[:200] + bytes([data[200] ^ 1]) + data[201:],
        lambda data: data.replace(b"<f8", b"<i8"),
        lambda data: bytes(len(data)),
    ],
    ids=["emptied", "truncated", "one bit", "header", "zeroed"],
)
def test_corrupt_entry_is_recomputed(tmp_path, corrupt, size):
    array = np.arange(float(size))
    Cache(tmp_path).get_array("kind", KEY, lambda: array)
    (path,) = tmp_path.rglob("*.npy")
    path.write_bytes(corrupt(path.read_bytes()))
    assert (Cache(tmp_path).get_array("kind", KEY, lambda: array) == array).all()
    assert (Cache(tmp_path).get_array("kind", KEY, raise_cache_miss) == array).all()


def test_kinds_do_not_collide_or_escape_the_directory(tmp_path):
    cache, kinds = Cache(tmp_path / "cache"), ["../x", "x", "a/b", "a_b", str(tmp_path / "y")]
    for index, kind in enumerate(kinds):
        assert cache.get_array(kind, KEY, lambda index=index: np.array([index])) == index
    assert [path.name for path in tmp_path.iterdir()] == ["cache"]

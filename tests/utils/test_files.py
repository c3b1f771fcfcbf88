import pytest

from dipinto.utils.errors import InputError
from dipinto.utils.files import write_atomically, write_bytes


def test_a_failed_write_keeps_the_old_file(tmp_path):
    write_bytes(tmp_path / "a", b"old")
    with pytest.raises(KeyError), write_atomically(tmp_path / "a") as temporary_path:
        temporary_path.write_bytes(b"half")
        raise KeyError
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]
    with pytest.raises(InputError, match="directory"):
        write_bytes(tmp_path, b"")

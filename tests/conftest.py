from pathlib import Path

import pytest
from hypothesis import settings

import dipinto
from dipinto.drawn import draw_collection
from dipinto.exports import output_guard

SHARED_DIRECTORY = Path(__file__).parents[2] / "shared"
SEGMENTER_TEST_FILES = ("test_masks.py",)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Distribute whole files, but run the expensive session fixtures in one process only."""
    for item in items:
        is_expensive = "drawn" in item.fixturenames or item.path.name in SEGMENTER_TEST_FILES
        group = "expensive" if is_expensive else item.nodeid.split("::")[0]
        item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(scope="session", autouse=True)
def output_checksum_directory(tmp_path_factory):
    """Keep output checksums out of the user's cache. Exported models stay there, to save time."""
    directory = tmp_path_factory.mktemp("output-checksums")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(output_guard, "user_cache_path", lambda _: directory)
        yield directory


@pytest.fixture(scope="session")
def shared():
    """The directory of real collections, `../shared/data`."""
    if not (SHARED_DIRECTORY / "data").is_dir():
        pytest.skip("the real collections in ../shared/data are absent")
    return SHARED_DIRECTORY / "data"


@pytest.fixture(scope="session")
def drawn(tmp_path_factory):
    """A small synthetic collection, in the layout of the benchmark sets."""
    directory = tmp_path_factory.mktemp("drawn")
    draw_collection(directory, records=56, unseen=8, details=0.0)
    return directory


@pytest.fixture(scope="session")
def demo_project(drawn, tmp_path_factory):
    """A project trained once on `drawn` with the real models. Copy it before modifying it."""
    path = tmp_path_factory.mktemp("learnt") / "project"
    return dipinto.learn(drawn / "learn" / "captions.csv", path, names=drawn / "names.txt")

import subprocess
import sys

import numpy as np
import pytest

from dipinto.learners.graph.codebook import fit_codebook
from dipinto.learners.graph.config import GraphConfig

HASH_SCRIPT = """
import hashlib
import numpy as np
from dipinto.learners.graph.codebook import GraphConfig, fit_codebook
rng = np.random.default_rng(0)
codebook = fit_codebook(rng.random((3000, 128), np.float32) / 8, GraphConfig(), rng)
print(hashlib.sha256(codebook.axes.tobytes() + codebook.centers.tobytes()).hexdigest())
"""


def test_codebook_does_not_depend_on_the_thread_count(monkeypatch):
    digests = set()
    for thread_count in ("1", "4"):
        monkeypatch.setenv("OMP_NUM_THREADS", thread_count)
        digests.add(subprocess.check_output([sys.executable, "-c", HASH_SCRIPT]))
    assert len(digests) == 1


@pytest.mark.filterwarnings("error")
def test_duplicate_descriptors_get_exact_centers_without_a_warning():
    rng = np.random.default_rng(0)
    descriptors = rng.random((5, 128), np.float32) / 8
    codebook = fit_codebook(np.tile(descriptors, (100, 1)), GraphConfig(), rng)
    features = codebook.project_descriptors(descriptors)
    assert codebook.centers[codebook.assign_clusters(features)] == pytest.approx(features, abs=0.01)

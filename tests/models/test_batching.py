import numpy as np
import pytest

from dipinto.models.batching import Batcher


def test_batch_error_propagates_and_next_batch_succeeds():
    batcher = Batcher(lambda batch: [np.linalg.inv(batch)])
    with pytest.raises(np.linalg.LinAlgError):
        batcher(np.zeros((2, 2)))
    assert np.array_equal(batcher(np.eye(2))[0], np.eye(2))

"""Adam (Kingma and Ba 2015) on NumPy arrays, so that training needs no autograd library."""

from collections.abc import Sequence

import numpy as np

from dipinto.core.arrays import Floats

BETA1, BETA2 = 0.8, 0.99


class Adam:
    """Updates parameters in place. The learning rate decays to 0 over the second half of steps."""

    def __init__(self, parameters: Sequence[Floats], learning_rate: float, step_count: int) -> None:
        self._state = [(array, np.zeros_like(array), np.zeros_like(array)) for array in parameters]
        self._learning_rate, self._step_count, self._step = learning_rate, step_count, 0

    def apply_gradients(self, gradients: Sequence[Floats]) -> None:
        """Take one step. `gradients` has the order and shapes of `parameters`."""
        rate = self._learning_rate * min(1.0, 2 * (1 - self._step / self._step_count))
        self._step += 1
        rate *= (1 - BETA2**self._step) ** 0.5 / (1 - BETA1**self._step)
        for (parameter, mean, mean_square), gradient in zip(self._state, gradients, strict=True):
            mean += (1 - BETA1) * (gradient - mean)
            mean_square += (1 - BETA2) * (gradient * gradient - mean_square)
            parameter -= rate * mean / (np.sqrt(mean_square) + 1e-9)

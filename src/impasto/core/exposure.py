"""A photo's exposure, measured against a render."""

import numpy as np
from numpy.typing import NDArray

from impasto.core.camera import Array

_DARK = 0.02  # added to both, so that noise in black gives no large ratio


def median_gains(rendered: NDArray[np.float32], photo: NDArray[np.float32]) -> Array:
    """[3], from colours [3, N]. Whatever covers under half of them makes no difference."""
    if rendered.shape[1] == 0:
        return np.ones(3)
    gains: Array = np.median((photo + _DARK) / (rendered + _DARK), axis=1).astype(np.float64)
    return gains

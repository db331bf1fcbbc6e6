"""Array types."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]


def set_diagonal(matrix: Array, values: Array | float) -> None:
    """As `np.fill_diagonal` for a square matrix, whose checks take longer than the work on a small one."""
    matrix.flat[:: len(matrix) + 1] = values

"""Type aliases for NumPy arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[Any]  # double precision, or single inside a trainer
type Ints = NDArray[np.integer[Any]]
type Mask = NDArray[np.bool_]
type Objects = NDArray[Any]

NO_BOUND = 1e30  # stands for infinity, which a cell cannot hold

"""Round numbers, such as 0.5, 1, 2, 5 and 10."""

from collections.abc import Sequence

import numpy as np

from episodic.arrays import Floats


def list_round_numbers(
    minimum: float, maximum: float, digits: Sequence[float] = (1, 2, 5)
) -> Floats:
    """Return each of `digits` times each power of ten in [`minimum`, `maximum`], ascending."""
    first, last = np.floor(np.log10([minimum, maximum])).astype(int)
    powers = range(first - 1, last + 2)
    steps = np.array([float(f"{digit}e{power}") for power in powers for digit in digits])
    return steps[(minimum <= steps) & (steps <= maximum)]

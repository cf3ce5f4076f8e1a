"""Cross-validation folds."""

from collections.abc import Iterator

import numpy as np

from episodic.arrays import Ints
from episodic.model_selection.splits import Split

DEFAULT_FOLDS = 5
MIN_ROWS_TO_FOLD = 10
MAX_ROWS_TO_FOLD = 5000  # by default, a larger table has test rows instead


def iter_folds(split: Split, rows: Ints, fold_count: int) -> Iterator[tuple[Ints, Ints]]:
    """Yield the training and test rows of up to `fold_count` folds of `rows`."""
    ranks = split.ranks[rows]
    if fold_count < 2 or len(rows) < MIN_ROWS_TO_FOLD or not np.ptp(ranks):
        return
    folds = np.minimum((ranks - ranks.min()) / np.ptp(ranks) * fold_count, fold_count - 1).astype(
        int
    )
    for fold in np.unique(folds):
        if (folds != fold).sum() >= 2:
            yield rows[folds != fold], rows[folds == fold]

"""Features with one input column permuted."""

from collections.abc import Iterator
from dataclasses import replace

from episodic.arrays import Floats, Ints
from episodic.data.table import Table
from episodic.preprocessing.encoder import Encoder
from episodic.preprocessing.time_features import TimeFeature


def iter_permuted_features(encoder: Encoder, table: Table, order: Ints) -> Iterator[Floats]:
    """Yield the features with each input in turn reordered by `order`. The array is reused."""
    features = encoder.apply(table)
    # A trend or a season reads the series' columns as well as the time.
    time_indexes = [
        index for index, feature in enumerate(encoder.features) if isinstance(feature, TimeFeature)
    ]
    for name, indexes in encoder.feature_indices.items():
        changed = sorted({*indexes, *time_indexes}) if name in encoder.series else indexes
        shuffled = replace(table, columns=table.columns | {name: table.columns[name][order]})
        original = features[changed]
        features[changed] = [encoder.features[index].transform_table(shuffled) for index in changed]
        yield features
        features[changed] = original

"""Permutation importance of the input columns."""

import numpy as np

from episodic.arrays import Floats
from episodic.inspection.permutation import iter_permuted_features
from episodic.model.fitted import Model
from episodic.model.workbook_contents import has_target
from episodic.model_selection.sample_size import MIN_ROWS_TO_RANK
from episodic.model_selection.splits import NO_ROLE

_SAMPLE_SIZE = 600  # shuffled cases for each column; few rows are repeated, and many are sampled


def compute_permutation_importance(model: Model) -> dict[str, float]:
    """Return each column's share of the rise in validation MSE when permuted, largest first.

    If there are too few validation rows, every row is used.
    """
    data_rows, increases = model.contents.rows, dict.fromkeys(model.encoder.kinds, 0.0)
    if data_rows is None:
        return dict(model.report.importance or increases)
    if model.output_layer:
        rng, stack = np.random.default_rng(0), model.stack.truncate_to(model.output_layer)
        actual = model.target.extract_values(data_rows.targets)
        weights = np.ones(len(data_rows.roles)) if data_rows.weights is None else data_rows.weights
        is_counted = (weights > 0) & has_target(model.target, data_rows.targets)
        candidates = np.flatnonzero(
            is_counted & (data_rows.roles == model.report.split.selection_role)
        )
        if len(candidates) < MIN_ROWS_TO_RANK:
            candidates = np.flatnonzero(is_counted & (data_rows.roles != NO_ROLE))
        count = min(_SAMPLE_SIZE, max(100, 30 * _SAMPLE_SIZE // len(increases)))
        rows = np.resize(rng.permutation(candidates), count)
        cases = data_rows.inputs[rows]

        def compute_mse(features: Floats) -> float:
            predicted = model.target.predict(stack.compute_outputs(features))
            errors = model.target.compute_squared_errors(predicted, actual[:, rows])
            return float(np.average(errors, weights=weights[rows]))

        baseline_mse = compute_mse(model.encoder.apply(cases))
        permutations = iter_permuted_features(model.encoder, cases, rng.permutation(count))
        for name, features in zip(model.encoder.kinds, permutations, strict=True):
            increases[name] = max(compute_mse(features) - baseline_mse, 0.0)
    total = sum(increases.values()) or 1
    return {
        name: increases[name] / total
        for name in sorted(increases, key=lambda name: -increases[name])
    }

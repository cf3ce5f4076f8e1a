"""The prediction columns that the command appends and Predict displays."""

import numpy as np

from episodic.arrays import Mask, Objects
from episodic.model.predictor import PredictionResult, Predictor


def build_output_columns(
    predictor: Predictor, is_predicted: Mask, result: PredictionResult
) -> dict[str, Objects]:
    """Return predictions and any intervals, or the label and probabilities, by column name."""
    target = predictor.target
    columns = target.build_output_columns(result.values, predictor.cut_off)
    if result.interval is not None:
        lows, highs = result.interval
        for name, low, high in zip(target.names, lows, highs, strict=True):
            columns |= {f"low_{name}": low, f"high_{name}": high}
    return {
        title: np.where(is_predicted, values, "" if values.dtype == object else np.nan)
        for title, values in columns.items()
    }

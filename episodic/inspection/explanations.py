"""Explanations of a fitted model's predictions."""

from dataclasses import replace

import pandas as pd

from episodic.data.column_names import find_names
from episodic.data.table import Table, format_cell
from episodic.errors import Option, OptionHint, require
from episodic.formatting import format_list, quote_value
from episodic.inspection.explainer import Explainer
from episodic.inspection.permutation_importance import compute_permutation_importance
from episodic.model.fitted import Model

TYPICAL = "typical"


def create_explainer(model: Model) -> Explainer:
    def rank_inputs() -> list[str]:
        return list(model.report.importance or compute_permutation_importance(model))

    return Explainer.from_inputs(list(model.encoder.kinds), rank_inputs, model.target.size)


def resolve_output_index(model: Model, output: object) -> int:
    """Return the index of the target or class `output`; by default the only or the positive one."""
    names = model.target.predicted_names
    if output is not None:
        return find_names([format_cell(output)], names, "target or class")[0]
    require(
        len(model.target.output_names) == 1,
        f"This model predicts {format_list(map(quote_value, names))}. Say which one you mean.",
        OptionHint(Option.ABOUT, quote_value(names[0])),
    )
    return len(names) - 1


def explain_predictions(model: Model, table: Table, layer: int, output_index: int) -> pd.DataFrame:
    explainer, predictor = create_explainer(model), replace(model.predictor, novelty_detector=None)
    effects = explainer.explain(
        table,
        model.encoder.typical_row,
        lambda rows: predictor.predict(rows, layer).values[output_index],
    )
    return pd.DataFrame(effects.T, columns=[TYPICAL, *explainer.parts])

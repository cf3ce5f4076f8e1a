"""Exporting a fitted model in each format."""

from collections.abc import Sequence
from pathlib import Path

from episodic.errors import require_choice
from episodic.export.graph import ScoringGraph
from episodic.export.lambda_function import render_lambda
from episodic.export.scoring import build_scoring_graph
from episodic.export.scoring_sheet import render_scoring_sheet
from episodic.export.sql import render_sql
from episodic.export.sql_dialects import DIALECTS
from episodic.io.files import write_atomically
from episodic.model.fitted import Model
from episodic.model.label_sharing import validate_label_sharing

_SPREADSHEET_RENDERERS = {"sheet": render_scoring_sheet, "lambda": render_lambda}


def export_spreadsheet(
    model: Model, path: Path, format: str, shared_columns: Sequence[str]
) -> None:
    """Write `model` to `path` as a scoring sheet or a LAMBDA."""
    require_choice("format", format, _SPREADSHEET_RENDERERS)
    content = _SPREADSHEET_RENDERERS[format](_build_shareable_graph(model, shared_columns, False))
    with write_atomically(path) as file:
        file.write(content)


def export_sql(model: Model, table: str, dialect: str, shared_columns: Sequence[str]) -> str:
    """Return the SELECT that scores the rows of `table` with `model`."""
    require_choice("dialect", dialect, DIALECTS)
    graph = _build_shareable_graph(model, shared_columns, joins_dates=True)
    return render_sql(graph, table, DIALECTS[dialect])


def _build_shareable_graph(
    model: Model, shared_columns: Sequence[str], joins_dates: bool
) -> ScoringGraph:
    """Return the output layer's graph, under the privacy rules of a workbook without data."""
    validate_label_sharing(model.encoder, model.target, shared_columns, "The export")
    layer_number = model.resolve_layer_number(None)
    graph = build_scoring_graph(model.strip_row_data().predictor, layer_number, joins_dates)
    outputs = [  # an output's name is a prefix, an underscore and the target's name
        output._replace(source_format=model.report.get_number_format(output.name.partition("_")[2]))
        for output in graph.outputs
    ]
    return graph._replace(outputs=outputs)

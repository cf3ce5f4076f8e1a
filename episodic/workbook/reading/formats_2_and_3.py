"""Reads formats 2 and 3. Format 3 only adds names, methods and rows."""

import json
from collections.abc import Iterator
from dataclasses import fields, replace
from itertools import batched
from typing import Any

import numpy as np

from episodic.arrays import Floats
from episodic.data.column_status import ColumnStatus
from episodic.data.dataset import UnlabelledRows
from episodic.data.number_formats import NumberFormat
from episodic.data.row_matching import Checksum
from episodic.data.table import Table, TextFormat, format_cell
from episodic.diagnostics import Diagnostic, Severity
from episodic.errors import EpisodicError
from episodic.forecasting.horizon import ForecastPanel
from episodic.formatting import quote_value
from episodic.model.batches import get_auxiliary_columns
from episodic.model.diagnostics import report_added_rows
from episodic.model.fitted import FitReport, Model
from episodic.model.predictor import Predictor
from episodic.model.resampled_update import build_resampler
from episodic.model.settings import Settings
from episodic.model.settings_serialization import deserialize_settings
from episodic.model.workbook_contents import WorkbookContents
from episodic.model_selection.evaluation import Evaluation, ExamplePrediction, MetricResult
from episodic.model_selection.held_out import EvaluationBasis, EvaluationProtocol, NaiveMethod
from episodic.model_selection.layer_selection import LayerScores
from episodic.model_selection.metrics import METRICS
from episodic.model_selection.splits import Role, SplitRecord
from episodic.model_selection.thresholds import CalibrationCurve, ThresholdCounts
from episodic.uncertainty.extrapolation import InputMargin
from episodic.uncertainty.intervals import LEVELS, Intervals
from episodic.uncertainty.novelty import NoveltyDetector
from episodic.uncertainty.residual_scale import ResidualScaleModel
from episodic.uncertainty.variance_inflation import VarianceInflation
from episodic.workbook.grid.area import Area
from episodic.workbook.reading.cells import CellReader
from episodic.workbook.reading.layers import read_layers
from episodic.workbook.reading.predictor import read_design, read_preprocessing
from episodic.workbook.reading.rows import parse_cell_grid, read_data, read_unlabelled, to_integers
from episodic.workbook.schema import BY_PERIOD, BY_TIME, COLUMN_FIELDS, ENDS, Name

_FORMAT_2_TEXT_FIELDS = 9


def read_model(cells: CellReader, predict_rows: bool) -> Model:
    data_row_count, live_roles, predict_row_count, unlabelled_count = cells.get_area(
        Name.ROWS_SHOWN
    ).rows
    layer_count, wiring = read_design(cells, has_data=cells.read_number(data_row_count) > 0)
    _check_fixed_cells(cells)
    formats = [
        _read_text_format(cells, area) for area in cells.get_area(Name.INPUT_TEXT_FORMATS).columns
    ]
    predictor = _read_uncertainty(cells, read_preprocessing(cells, wiring, COLUMN_FIELDS, formats))
    report, rows = _read_report(cells, layer_count), None
    if count := int(cells.read_number(data_row_count)):
        table = cells.get_area(Name.DATA_TABLE)[1:, :]
        below = cells.get_area_below(table[:count, :])
        added_rows = [
            row for row in cells.read_values(below) if any(cell is not None for cell in row[2:])
        ]
        rows = read_data(
            cells,
            table[:count, :],
            predictor,
            report.split.selection_role,
            added_rows,
            report.weight_column,
        )
        if added_rows:
            report = replace(report, notes=(*report.notes, report_added_rows(len(added_rows))))
    contents = WorkbookContents(
        rows,
        tuple(role for role in Role if role.label in cells.read_texts(live_roles)[0].split()),
        _read_predict_rows(cells, predictor)
        if predict_rows
        else read_unlabelled([], [], predictor.encoder.kinds),
        (int(cells.read_number(predict_row_count)), int(cells.read_number(unlabelled_count))),
        max(int(to_integers(cells.read_flat_values(cells.get_area(Name.FOCUS_CASE)))[0]), 1),
        _read_forecast_panel(cells),
    )
    model = Model(_read_settings(cells), predictor, _read_evaluation(cells), contents, report)
    if predict_rows and cells.has_name(Name.DAILY_TOTALS):
        model = replace(model, contents=replace(contents, ledger=_read_ledger(cells, model)))
    if Name.DECISION_COSTS in cells:
        false_negative_cost, false_positive_cost = cells.read_numbers(
            cells.get_area(Name.DECISION_COSTS)
        ).flat
        model = replace(model, costs=(false_negative_cost, false_positive_cost))
    return read_layers(cells, model, layer_count)


def _read_ledger(cells: CellReader, model: Model) -> Table:
    kinds = model.encoder.kinds | get_auxiliary_columns(model)
    grid = cells.read_values(cells.get_area(Name.DAILY_TOTALS))
    table = parse_cell_grid(grid, {name: kinds[name] for name in build_resampler(model).columns})[0]
    return table[table.select_columns(model.target.names).filled_rows]


def _read_forecast_panel(cells: CellReader) -> ForecastPanel | None:
    if not all(map(cells.has_name, (Name.FORECAST_COLUMNS, Name.FORECAST_TABLE))):
        return None
    (time, *series), names = _read_json(cells, cells.get_area(Name.FORECAST_COLUMNS)), [""]
    if series:
        names = cells.read_texts(cells.get_area(Name.FORECAST_NAMES))
    history = np.empty((0, 1 + len(names)))
    if cells.has_name(Name.FORECAST_HISTORY):
        history = cells.read_numbers(cells.get_area(Name.FORECAST_HISTORY), np.nan)
    future_times = cells.read_numbers(cells.get_area(Name.FORECAST_TABLE)[:, 0])[:, 0]
    last_year, factors = (
        cells.read_numbers(cells.get_area(name), np.nan) if cells.has_name(name) else None
        for name in (Name.FORECAST_LAST_YEAR, Name.FORECAST_FACTORS)
    )
    return ForecastPanel(
        time,
        tuple(series),
        tuple(names),
        history[:, 0],
        history[:, 1:],
        future_times,
        last_year,
        factors,
    )


def locate_input_columns(cells: CellReader, names: list[str]) -> list[int] | None:
    """Return the column index of each of `names` on Predict, or None if a header was changed."""
    if not cells.has_name(Name.PREDICT_HEADINGS):
        return None
    area = cells.get_area(Name.PREDICT_HEADINGS)[:, 1:-1]
    headings = cells.read_texts(area)
    if not set(names) <= set(headings):
        return None
    return [area.left + headings.index(name) for name in names]


def _read_predict_rows(cells: CellReader, predictor: Predictor) -> UnlabelledRows:
    kinds = predictor.encoder.kinds
    columns = locate_input_columns(cells, list(kinds))
    if columns is None:
        return read_unlabelled([], [], kinds)
    rows = cells.get_area_below(cells.get_area(Name.PREDICT_HEADINGS))
    grid = zip(
        *(cells.read_flat_values(replace(rows, left=left, width=1)) for left in columns),
        strict=True,
    )
    source_rows = []
    if cells.has_name(Name.PREDICT_ROWS):
        source_rows = cells.read_flat_values(
            cells.get_area_below(cells.get_area(Name.PREDICT_ROWS))
        )
    return read_unlabelled(list(grid), source_rows, kinds)


def _check_fixed_cells(cells: CellReader) -> None:
    """Raise if a cell differs from the value for which the formulas were generated."""
    for row in cells.get_area(Name.FIXED_CELLS).rows:
        current, exported = cells.read_texts(row[:, 1:3])
        if current != exported:
            raise cells.make_cell_error(
                cells.find_referenced_cell(row[:, 1]) or row[:, 1],
                f"holds {quote_value(current)}, but the formulas were written for "
                f"{quote_value(exported)}, so the model is broken. Undo the change",
            )


def _read_json(cells: CellReader, cell: Area) -> Any:
    (text,) = cells.read_texts(cell)
    try:
        return json.loads(text) if text else None
    except ValueError:
        raise cells.make_cell_error(
            cell, f"holds {quote_value(text)}, which episodic did not write there"
        ) from None


def _read_text_format(cells: CellReader, area: Area) -> TextFormat:
    is_format_2 = cells.read_number(cells.get_area(Name.FORMAT_VERSION)) == 2
    stored_fields = fields(TextFormat)[: _FORMAT_2_TEXT_FIELDS if is_format_2 else None]
    if area.height != len(stored_fields):
        raise cells.make_cell_error(area, "starts a table whose rows were added to or deleted")
    values = {
        field.name: _read_json(cells, cell)
        for field, cell in zip(stored_fields, area.rows, strict=True)
    }
    arguments: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in values.items()
        if value
    }
    return TextFormat(**arguments)


def _read_settings(cells: CellReader) -> Settings:
    names, values = cells.get_area(Name.MODEL_SETTINGS).columns
    record = {
        name: _read_json(cells, cell)
        for name, cell in zip(cells.read_texts(names), values.rows, strict=True)
    }
    try:
        return deserialize_settings(record)
    except (TypeError, KeyError, AttributeError, EpisodicError) as error:
        raise cells.make_cell_error(names, f"starts settings that were changed ({error})") from None


def _read_uncertainty(cells: CellReader, predictor: Predictor) -> Predictor:
    def read_named_numbers(name: str, blank: float = 0.0) -> Floats:
        return cells.read_numbers(cells.get_area(name), blank)

    def read_intervals(number: int) -> Intervals:
        weights, line, bounds = (
            read_named_numbers(Name.INTERVAL.with_suffix(part, number))
            for part in ("weights", "line", "bounds")
        )
        (knots, heights, slopes), (min_log, max_log) = line.T, bounds.flat
        residual_scale = ResidualScaleModel(weights[0], knots, heights, slopes, min_log, max_log)
        lows, highs = (
            read_named_numbers(Name.INTERVAL.with_suffix(end, number), np.nan).T for end in ENDS
        )
        return Intervals(
            residual_scale,
            lows,
            highs,
            _read_variance_inflation(cells, number),
            _read_margins(cells, number),
        )

    predictor = replace(predictor, predicts_blank_rows=Name.PREDICTS_BLANK_ROWS in cells)
    if Name.INTERVAL_LEVEL in cells:
        predictor = replace(
            predictor,
            intervals=tuple(
                read_intervals(index + 1) for index in range(len(predictor.target.names))
            ),
            level=cells.read_bounded_number(
                cells.get_area(Name.INTERVAL_LEVEL), LEVELS[0], LEVELS[-1]
            ),
        )
    if Name.CUT_OFF in cells:
        predictor = replace(
            predictor, cut_off=cells.read_bounded_number(cells.get_area(Name.CUT_OFF), 0, 1)
        )
    if Name.FAMILIARITY.with_suffix("limit") in cells:
        weights, biases, centres, spreads, allowances, limit = (
            read_named_numbers(Name.FAMILIARITY.with_suffix(field.name))
            for field in fields(NoveltyDetector)
        )
        detector = NoveltyDetector(
            weights, biases[:, 0], centres, spreads[:, 0], allowances[0], limit.item()
        )
        predictor = replace(predictor, novelty_detector=detector)
    return predictor


def _read_margins(cells: CellReader, target_number: int) -> tuple[InputMargin, ...]:
    if (name := Name.INTERVAL.with_suffix("margins", target_number)) not in cells:
        return ()
    table = cells.get_area(name)
    return tuple(
        map(InputMargin, cells.read_texts(table[:, 0]), *cells.read_numbers(table[:, 1:]).T)
    )


def _read_variance_inflation(cells: CellReader, number: int) -> VarianceInflation:
    unknown = {}
    if (name := Name.INTERVAL.with_suffix("unknown", number)) in cells:
        columns, extra_variances = cells.get_area(name).columns
        unknown = dict(
            zip(cells.read_texts(columns), cells.read_numbers(extra_variances).flat, strict=True)
        )
    if (name := Name.INTERVAL.with_suffix("time", number)) in cells:
        column, start, growth = cells.get_area(name).columns
        return VarianceInflation(
            unknown,
            cells.read_texts(column)[0],
            cells.read_number(start),
            cells.read_number(growth),
        )
    return VarianceInflation(unknown)


def _read_protocol(cells: CellReader) -> EvaluationProtocol:
    if not cells.has_name(Name.EVALUATION_TRIAL):
        return EvaluationProtocol()
    naive, source_rows, horizon, period, groups, *findings = cells.get_area(
        Name.EVALUATION_TRIAL
    ).rows
    return EvaluationProtocol(
        NaiveMethod(cells.read_choice(naive, list(NaiveMethod))),
        int(cells.read_number(source_rows)),
        int(cells.read_number(horizon)),
        cells.read_texts(period)[0],
        cells.read_texts(groups)[0],
        *(cells.read_texts(cell)[0] for cell in findings),
    )


def _read_report(cells: CellReader, layer_count: int) -> FitReport:
    counts = cells.read_counts(cells.get_area(Name.ROW_COUNTS))
    method, column, fingerprint, groups = cells.read_flat_values(cells.get_area(Name.ROW_SPLIT))
    split = SplitRecord(
        counts,
        method in (BY_TIME, BY_PERIOD),
        format_cell(column) or None,
        _to_optional_int(fingerprint),
        method == BY_PERIOD,
        format_cell(groups) or None,
    )
    names, statuses, blanks = cells.get_area(Name.COLUMN_STATUS).columns
    status_by_name = {status.name.lower(): status for status in ColumnStatus}
    scores = cells.read_numbers(cells.get_area(Name.FITTED_SCORES), np.nan)
    rare_classes = checksum = None
    if cells.has_name(Name.RARE_CLASSES):
        rare_classes = _read_json(cells, cells.get_area(Name.RARE_CLASSES))
    if cells.has_name(Name.ROW_CHECKSUM):
        checksum = Checksum(*cells.read_counts(cells.get_area(Name.ROW_CHECKSUM)))
    return FitReport(
        split,
        {
            name: status_by_name[cells.read_choice(cell, status_by_name)]
            for name, cell in zip(cells.read_texts(names), statuses.rows, strict=True)
        },
        dict(zip(cells.read_texts(names), cells.read_counts(blanks), strict=True)),
        LayerScores(scores[:layer_count, :-1], scores[:layer_count, -1]),
        scores[layer_count:, :-1],
        _to_optional_int(cells.read_flat_values(cells.get_area(Name.EVALUATION_BASIS))[-1]),
        tuple(_read_notes(cells)),
        _read_paragraphs(cells, Name.INTRODUCTION),
        rare_classes=tuple(rare_classes or ()),
        checksum=checksum,
        number_formats={
            name: NumberFormat.from_code(code)
            for name, code in zip(
                cells.read_texts(names), cells.read_named_texts(Name.NUMBER_FORMATS), strict=False
            )
        },
    )


def _read_notes(cells: CellReader) -> Iterator[Diagnostic]:
    """Yield the stored notes. Format 2 has no severities, so its notes all count as findings."""
    kinds = list(batched(cells.read_named_texts(Name.NOTE_KINDS), 2, strict=True))
    for index, message in enumerate(cells.read_named_texts(Name.MODEL_NOTES)):
        code, severity = kinds[index] if index < len(kinds) else ("stored", "")
        if message:
            yield Diagnostic(
                code, message, Severity.__members__.get(severity.upper(), Severity.NOTICE)
            )


def _to_optional_int(value: Any) -> int | None:
    return int(value) if isinstance(value, int | float) else None


def _read_paragraphs(cells: CellReader, name: Name) -> tuple[str, ...]:
    return tuple(filter(None, cells.read_named_texts(name)))


def _read_evaluation(cells: CellReader) -> Evaluation:
    def iter_records(name: Name) -> Iterator[tuple[Any, ...]]:
        """Yield each row's two key texts, followed by its numbers."""
        for row in cells.get_area(name).rows if cells.has_name(name) else []:
            yield *cells.read_texts(row[:, :2]), *cells.read_numbers(row[:, 2:], np.nan).flat

    def read_examples(name: Name) -> tuple[ExamplePrediction, ...]:
        return tuple(
            ExamplePrediction(int(row), *rest)
            for row, *rest in iter_records(name)
            if row.isdecimal()
        )

    def read_matrix(name: Name) -> Floats | None:
        return cells.read_numbers(cells.get_area(name)) if cells.has_name(name) else None

    basis, row_count, layer, _ = cells.get_area(Name.EVALUATION_BASIS).rows
    cut_offs, calibration = read_matrix(Name.CUT_OFF_TABLE), read_matrix(Name.CALIBRATION)
    return Evaluation(
        EvaluationBasis(cells.read_choice(basis, list(EvaluationBasis))),
        int(cells.read_number(row_count)),
        int(cells.read_number(layer)) or None,
        tuple(
            MetricResult(*record)
            for record in iter_records(Name.EVALUATION)
            if record[1] in METRICS
        ),
        read_examples(Name.WORST_ROWS),
        read_examples(Name.EXAMPLE_ROWS),
        read_matrix(Name.CONFUSION),
        None if cut_offs is None else ThresholdCounts(*cut_offs.T),
        None if calibration is None else CalibrationCurve(*calibration.T),
        _read_protocol(cells),
    )

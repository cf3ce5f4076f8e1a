"""Reads format 1 (release 0.1), which stores some metadata only as English sentences."""

import re
from dataclasses import replace

import numpy as np

from episodic.arrays import Floats
from episodic.data.column_status import ColumnStatus
from episodic.diagnostics import Diagnostic, Severity
from episodic.formatting import quote_value
from episodic.model.fitted import FitReport, Model
from episodic.model.predictor import Predictor, compute_fingerprint
from episodic.model.settings import DEFAULT_TEST_FRACTION, Settings
from episodic.model.workbook_contents import DataRows, WorkbookContents
from episodic.model_selection.evaluation import Evaluation, MetricResult
from episodic.model_selection.held_out import EvaluationBasis
from episodic.model_selection.layer_selection import LayerScores
from episodic.model_selection.splits import Role, SplitRecord
from episodic.uncertainty.intervals import Intervals
from episodic.workbook.reading.cells import CellReader
from episodic.workbook.reading.layers import read_layers
from episodic.workbook.reading.predictor import read_design, read_preprocessing
from episodic.workbook.reading.rows import read_data, read_unlabelled, to_integers
from episodic.workbook.schema import Name

_COLUMN_FIELDS = ("kind", "lowest", "highest", "typical", "name")
_STATUSES = {
    "target": ColumnStatus.TARGET,
    "left out: empty": ColumnStatus.EMPTY,
    "left out: constant": ColumnStatus.CONSTANT,
    "left out: row number": ColumnStatus.ROW_NUMBER,
    "left out: identifier": ColumnStatus.IDENTIFIER,
    "left out: free text": ColumnStatus.FREE_TEXT,
}
_BY_TIME = ("The latest rows by", "The table's last rows")
_UNLABELLED = re.compile(r"(?:Of )?([\d,]+) rows? without a target")
_DERIVED_NOTE_PREFIXES = (*_BY_TIME, "No rows are held out", "To open quickly")


def read_model(cells: CellReader, predict_rows: bool) -> Model:
    has_data = cells.read_formula(cells.get_area(Name.LAYER_MSE)) is not None
    layer_count, wiring = read_design(cells, has_data)
    predictor = read_preprocessing(cells, wiring, _COLUMN_FIELDS)
    notes = _read_paragraphs(cells, Name.MODEL_NOTES)
    split, rows = _read_split(cells, predictor, notes), None
    if has_data:
        rows = read_data(cells, cells.get_area(Name.DATA_ROWS), predictor, split.selection_role)
        validation = predictor.target.extract_values(rows.targets[rows.roles == Role.VALIDATION])
        split = replace(split, fingerprint=compute_fingerprint(validation))

    source_rows = cells.read_named_values(Name.PREDICT_ROWS)
    grid = cells.read_values(cells.get_area(Name.PREDICT_INPUTS)) if predict_rows else []
    counts = [match[1].replace(",", "") for match in map(_UNLABELLED.match, notes) if match]
    contents = WorkbookContents(
        rows,
        tuple(split.roles) if rows else (),
        read_unlabelled(grid, source_rows, predictor.encoder.kinds),
        (int(np.count_nonzero(to_integers(source_rows))), sum(map(int, counts))),
    )
    report = _read_report(cells, predictor, split, layer_count, notes, has_data)
    settings = _infer_settings(cells, layer_count, wiring, split, notes)
    model = read_layers(
        cells,
        Model(settings, predictor, Evaluation(EvaluationBasis.TRAINING, 0, None), contents, report),
        layer_count,
    )
    if rows and len(rows.roles) < sum(split.counts):  # Data is a sample
        contents = replace(contents, live_roles=(split.selection_role,))
    return replace(
        model,
        predictor=replace(model.predictor, intervals=_read_intervals(cells, model, rows)),
        evaluation=_read_evaluation(cells, model),
        contents=contents,
        report=replace(report, scores=model.scores),
    )


def _read_paragraphs(cells: CellReader, name: Name) -> list[str]:
    """Return the paragraphs of the range `name`. Continuation lines are indented."""
    text = "\n".join(cells.read_named_texts(name))
    return text.replace("\n    ", " ").splitlines()


def _read_split(cells: CellReader, predictor: Predictor, notes: list[str]) -> SplitRecord:
    counts = cells.read_counts(cells.get_area(Name.ROW_COUNTS))
    note = next((note for note in notes if note.startswith(_BY_TIME)), "")
    column = next((name for name in predictor.encoder.kinds if quote_value(name) in note), None)
    return SplitRecord(counts, bool(note), column, None)


def _infer_settings(
    cells: CellReader, layer_count: int, wiring: str, split: SplitRecord, notes: list[str]
) -> Settings:
    """Infer the settings from the split; only the seed is stored. A warm start validates them."""
    row_count, test_count = sum(split.counts), split.counts[Role.TEST]
    settings = Settings(
        layers=layer_count,
        wiring=wiring,
        test=DEFAULT_TEST_FRACTION
        if test_count and abs(test_count - DEFAULT_TEST_FRACTION * row_count) < 2
        else min(round(test_count / row_count, 2), 0.5),
        split="time" if split.by_time else "random",
        seed=int(cells.read_number(cells.get_area("model_seed"))),
    )
    has_validation = split.counts[Role.VALIDATION] or any("a table needs" in note for note in notes)
    return replace(settings, validation=0.15 if has_validation else 0)  # that release's default


def _read_report(
    cells: CellReader,
    predictor: Predictor,
    split: SplitRecord,
    layer_count: int,
    notes: list[str],
    has_data: bool,
) -> FitReport:
    def read_role_scores(name: str) -> Floats:
        area = cells.get_area(name)
        scores = np.full((area.height, len(Role)), np.nan)
        scores[:, split.roles] = cells.read_numbers(area)
        return scores

    columns = dict(zip(*map(cells.read_texts, cells.get_area("column_fates").columns), strict=True))
    statuses = {
        name: _STATUSES.get(status_text, ColumnStatus.IGNORED)
        for name, status_text in columns.items()
    }
    blanks = {
        name: re.search(r"([\d,]+) blanks?$", status_text) for name, status_text in columns.items()
    }
    stored_notes = (
        note
        for note in notes
        if not (note.startswith(_DERIVED_NOTE_PREFIXES) or _UNLABELLED.match(note))
    )
    mses = (
        np.full((layer_count, len(Role)), np.nan) if has_data else read_role_scores("layer_scores")
    )
    return FitReport(
        split,
        statuses | dict.fromkeys(predictor.encoder.kinds, ColumnStatus.INPUT),
        {name: int(match[1].replace(",", "")) for name, match in blanks.items() if match},
        LayerScores(mses, np.zeros(layer_count)),
        read_role_scores("baseline_scores"),
        None,
        tuple(Diagnostic("stored", text, Severity.NOTICE) for text in stored_notes),
        tuple(_read_paragraphs(cells, Name.INTRODUCTION)),
    )


def _read_intervals(
    cells: CellReader, model: Model, rows: DataRows | None
) -> tuple[Intervals, ...]:
    """Return constant-width intervals, from stored margins or the validation rows on Data."""
    feature_count = len(model.encoder.features)
    if "stored_margins" in cells:
        margins = cells.read_numbers(cells.get_area("stored_margins"), np.nan)
        return tuple(
            Intervals.from_margins(feature_count, layer_values) for layer_values in margins.T
        )
    if not (rows and model.report.split.counts[Role.VALIDATION]) or model.target.labels:
        return ()
    validation = rows.roles == Role.VALIDATION
    by_layer = model.predictor.predict_by_layer(model.encoder.apply(rows.inputs[validation]))
    absolute_errors = np.abs(by_layer - model.target.extract_values(rows.targets[validation]))
    return tuple(
        Intervals.from_absolute_errors(feature_count, layer_values)
        for layer_values in absolute_errors.swapaxes(0, 1)
    )


def _read_evaluation(cells: CellReader, model: Model) -> Evaluation:
    split, names = model.report.split, model.target.names
    role, results = split.roles[-1], []
    if "quoted_errors" in cells:
        metric_names = ["accuracy", "log_loss"] if model.target.labels else ["rmse"] * len(names)
        errors = cells.read_numbers(cells.get_area("quoted_errors")[:, 1:])
        results = [
            MetricResult(names[index % len(names)], metric_name, *errors[index])
            for index, metric_name in enumerate(metric_names)
        ]
    if len(results) == 1:
        results[0] = results[0]._replace(naive=np.sqrt(model.report.baseline_mses[1, role]))
    return Evaluation(
        EvaluationBasis(role.label), split.counts[role], model.best_layer, tuple(results)
    )

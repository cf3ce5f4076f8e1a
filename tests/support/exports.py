"""Run an exported model on a DataFrame, in each database and spreadsheet engine."""

import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa

from episodic.data.table import Kind
from episodic.export.write import export_spreadsheet, export_sql
from episodic.model.output_columns import build_output_columns
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.engines import ENGINES, Formula, IronCalc

POSTGRESQL_TYPES = {"f": "float8", "i": "bigint", "b": "boolean", "M": "timestamp", "m": "interval"}


def predict_in_python(model, frame):
    """Return the columns that `episodic predict --interval` adds."""
    predictor, table = model.predictor, model.encoder.parse_frame(frame)
    has_intervals = predictor.has_intervals(model.output_layer, predictor.level)
    result = predictor.predict(
        table, model.output_layer, predictor.level if has_intervals else None
    )
    rows = predictor.get_predictable_rows(table)
    return pd.DataFrame(build_output_columns(predictor, rows, result))


def assert_outputs_equal(actual, expected):
    """Compare by position: numbers to 1e-9, labels as text, and blanks as blanks."""
    assert actual.shape == expected.shape
    for (_, values), (name, expected_values) in zip(actual.items(), expected.items(), strict=True):
        values = [None if pd.isna(value) or value == "" else value for value in values]
        if expected_values.dtype.kind == "f":
            numbers = np.array(values, dtype=float)
            np.testing.assert_allclose(numbers, expected_values, 1e-9, 1e-9, err_msg=name)
        else:
            assert values == [None if label == "" else label for label in expected_values]


def list_rows(frame):
    return [list(row.values()) for row in pa.Table.from_pandas(frame, None, False).to_pylist()]


def format_times(frame):
    """Return `frame` with its times of day as text, for an engine without such a type."""
    times = {
        name: (pd.Timestamp(0) + values).dt.strftime("%H:%M:%S")
        for name, values in frame.select_dtypes("timedelta").items()
    }
    return frame.assign(**times)


def query_duckdb(query, frame):
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.register("cases", pa.Table.from_pandas(frame, preserve_index=False))
        return fetch_frame(connection.execute(query))


def query_sqlite(query, frame):
    with closing(sqlite3.connect(":memory:")) as connection:
        format_times(frame).to_sql("stored", connection, index=False)
        connection.execute("CREATE VIEW cases AS SELECT * FROM stored")
        return fetch_frame(connection.execute(query))


def query_postgresql(connection, query, frame):
    columns = ", ".join(
        f'"{name.replace('"', '""')}" {POSTGRESQL_TYPES.get(dtype.kind, "text")}'
        for name, dtype in frame.dtypes.items()
    )
    with connection.transaction(force_rollback=True), connection.cursor() as cursor:
        cursor.execute(f"CREATE TEMPORARY TABLE cases ({columns})")
        with cursor.copy("COPY cases FROM STDIN") as copy:
            for row in list_rows(frame):
                copy.write_row(row)
        return fetch_frame(cursor.execute(query))


def query_spark(session, query, frame):
    table = pa.Table.from_pandas(format_times(frame), preserve_index=False)
    # Without a shuffle, Spark would evaluate the query on the rows while it plans.
    session.createDataFrame(table).repartition(1).createOrReplaceTempView("cases")
    result = session.sql(query)
    return pd.DataFrame(list(map(tuple, result.collect())), columns=result.columns, dtype=object)


def fetch_frame(cursor):
    columns = [description[0] for description in cursor.description]
    return pd.DataFrame(cursor.fetchall(), columns=columns, dtype=object)


def assert_query_matches_python(run_query, dialect, model, frame):
    expected = predict_in_python(model, frame)
    result = run_query(export_sql(model, "cases", dialect, ["all"]), frame)
    assert list(result) == [*frame, *expected]
    assert_outputs_equal(result.iloc[:, frame.shape[1] :], expected)


def list_cell_rows(model, frame):
    """Return the model's input columns as cell values, with None for a blank."""
    columns = []
    for name, parsed in model.encoder.parse_frame(frame).columns.items():
        values = parsed if model.encoder.kinds[name] in (Kind.DATE, Kind.TIME) else frame[name]
        columns.append([None if pd.isna(value) else value for value in values.tolist()])
    return list(map(list, zip(*columns, strict=True)))


def read_named_areas(path):
    """Return the areas of predict_inputs and predict_outputs."""
    with closing(openpyxl.load_workbook(path, read_only=True)) as book:
        areas = []
        for name in ("predict_inputs", "predict_outputs"):
            ((tab, reference),) = book.defined_names[name].destinations
            left, top, right, bottom = openpyxl.utils.range_boundaries(reference)
            areas.append(Area(tab, top - 1, left - 1, bottom - top + 1, right - left + 1))
        return areas


def read_frame(book, area):
    rows = [[book.get_value(*cell.corner) for cell in row.cells] for row in area.rows]
    return pd.DataFrame(rows, dtype=object)


def build_entries(area, rows):
    return {
        cell.corner: value
        for cells, row in zip(area.rows, rows, strict=False)
        for cell, value in zip(cells.cells, row, strict=True)
    }


def score_in_sheet(model, frame, path, engine="ironcalc"):
    """Return the outputs and then the note of each row."""
    export_spreadsheet(model, path, "sheet", ["all"])
    inputs, outputs = read_named_areas(path)
    book = ENGINES[engine](path, build_entries(inputs, list_cell_rows(model, frame)))
    return read_frame(
        book, outputs[: len(frame), :].extend_to(outputs[len(frame) - 1, -1].shift_by(right=1))
    )


def score_in_lambda(model, frame, path):
    """Return the outputs and then the note of each row, from the function that gives all."""
    export_spreadsheet(model, path, "lambda", ["all"])
    inputs, outputs = read_named_areas(path)
    cases = Area(inputs.sheet, 100_000, 0, len(frame), inputs.height)
    results = Area(inputs.sheet, cases.top, cases.right, len(frame), outputs.height + 1)
    entries = build_entries(cases, list_cell_rows(model, frame))
    for case, row in zip(cases.rows, results.rows, strict=True):
        call = f"={inputs.sheet}.ALL({','.join(map(str, case.cells))})"
        entries[row.corner] = Formula(call)
    return read_frame(IronCalc(path, entries), results)

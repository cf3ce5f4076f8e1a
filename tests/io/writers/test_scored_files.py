"""A scored file preserves the values and formats of its input columns."""

import codecs
import csv
import datetime
import io
from functools import partial
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.utils.escape import unescape
from openxml_audit import OpenXmlValidator
from sklearn.metrics import root_mean_squared_error

from episodic.cli.scoring import ScoringOptions, score_file
from episodic.errors import EpisodicError
from episodic.io import arrow_text
from episodic.io.readers.table_file import read_table
from episodic.io.source import ReadOptions
from episodic.io.writers.table import write_table
from episodic.workbook.reading.model import read_model


def run_predict(path, output):
    file = read_table(path, ReadOptions(), ["x"], rename_required=True)
    write_table(output, file, {"predicted": np.arange(len(file.frame)) + 0.5})
    return output


def read_second_column(path):
    return [
        (cell.value, cell.number_format) for cell in openpyxl.load_workbook(path).active["B"][1:]
    ]


def score_texts(texts, directory):
    pd.DataFrame({"x": [0.5, 7], "other": texts}).to_csv(directory / "t.csv", index=False)
    return read_second_column(run_predict(directory / "t.csv", directory / "out.xlsx"))


@pytest.mark.parametrize(
    "texts",
    [
        ["1.10", "1.1"],
        ["12E3", "14E2"],
        ["00042", "17"],
        ["1234567890123456789", "5"],
        ["+442079460000", "+15550100123"],
        ["1.2.3", "1.2.10"],
        ["2024-Q1", "2024-Q2"],
        ["2.5 mg", "3 mg"],
        ["01/02/2024", "03/02/2024"],
        ["2024-03-04T10:00+02:00", "2024-03-04T10:00Z"],
        ["1850-03-04", "1950-03-04"],
        ["=1+1", "NA"],
    ],
    ids=str,
)
def test_codes_and_ambiguous_values_remain_text(texts, tmp_path):
    assert [value for value, _ in score_texts(texts, tmp_path)] == texts


@pytest.mark.parametrize(
    ("texts", "cells"),
    [
        (["8%", "12.5%"], [(0.08, "0%"), (0.125, "0.0%")]),
        (["1.10", "NA"], [(1.1, "0.00"), ("NA", "General")]),
        (["$1,200.50", "3 €"], [(1200.5, '"$"#,##0.00'), (3, '0" €"')]),
        (["1.5E+03", "4006381333931"], [(1500, "General"), (4006381333931, "0")]),
        (
            ["25/03/2023", "04/03/2023"],
            [(datetime.datetime(2023, 3, day), "yyyy-mm-dd") for day in (25, 4)],
        ),
        (["6:00", "18:00"], [(datetime.timedelta(hours=n), "[h]:mm:ss") for n in (6, 18)]),
    ],
    ids=lambda value: str(value[0]),
)
def test_numbers_and_dates_become_typed_cells(texts, cells, tmp_path):
    assert score_texts(texts, tmp_path) == cells


STORED = [
    (0.08, "0.0%"),
    (42, "00000"),
    (1234.5, '#,##0.00 "€"'),
    (45000, "d mmm yy"),
    (-1000, "yyyy-mm-dd"),
    (60.5, "[h]:mm"),
    (1, "hh:mm"),
    ("007", "@"),
    ("Zürich", "General"),
]


@pytest.fixture
def spreadsheet(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row("C3", ["x", "other"])
        for row, (value, number_format) in enumerate(STORED, start=3):
            sheet.write(row, 2, row % 2)
            sheet.write(row, 3, value, book.add_format({"num_format": number_format}))
    return tmp_path / "t.xlsx"


def test_spreadsheet_keeps_its_values_and_number_formats(spreadsheet, tmp_path):
    before = openpyxl.load_workbook(spreadsheet).active["D"][3:]
    after = read_second_column(run_predict(spreadsheet, tmp_path / "out.xlsx"))
    assert after == [(cell.value, cell.number_format) for cell in before]


def test_csv_from_spreadsheet_has_bom_and_iso_dates(spreadsheet, tmp_path):
    output = run_predict(spreadsheet, tmp_path / "out.csv")
    assert output.read_bytes().startswith(codecs.BOM_UTF8)
    expected = ["2023-03-15", "1897-04-04", "1452:00:00", "24:00:00", "007", "Zürich"]
    assert pd.read_csv(output).other.tolist()[3:] == expected


def test_a_parquet_file_can_be_fitted(run):
    pd.DataFrame({"x": [0.5, 7, 1, 4], "y": [1, 14, 2, 8]}).to_parquet("t.parquet")
    assert run("fit t.parquet --target y --layers 1 --folds 0 -o model.xlsx").code == 0


def test_parquet_integers_keep_full_precision(tmp_path):
    other = pd.array([2**62 + 1, None, 3], "Int64")
    seen = pd.to_datetime(["2024-01-02", None, "2024-01-03"])
    pd.DataFrame({"x": [0.5, 7, 1], "other": other, "seen": seen}).to_parquet(
        tmp_path / "t.parquet"
    )
    lines = Path(run_predict(tmp_path / "t.parquet", tmp_path / "out.csv")).read_text().splitlines()
    assert lines[1:3] == ["0.5,4611686018427387905,2024-01-02,0.5", "7,,,1.5"]
    cells = read_second_column(run_predict(tmp_path / "t.parquet", tmp_path / "out.xlsx"))
    assert [value for value, _ in cells] == ["4611686018427387905", None, 3]


# Text that needs escaping. Surrounding letters keep it from being parsed as anything else.
SPECIAL_TEXTS = [
    '"',
    ",",
    ";",
    "\n",
    "\r\n",
    "\t",
    " ",
    "&",
    "<",
    "]]>",
    "é",
    "😀",
    "\x01",
    "_x0041_",
]
WORDS = st.lists(st.sampled_from(SPECIAL_TEXTS), max_size=4).map(
    lambda parts: f"a{''.join(parts)}z"
)


def write_cases(path, texts, separator=","):
    with path.open("w", encoding="utf-8", newline="") as file:
        rows = [(f"{n * n % 7}.50", text) for n, text in enumerate(texts)]
        csv.writer(file, delimiter=separator).writerows([("x", "other"), *rows])
    return path


@pytest.mark.slow
@settings(max_examples=15)
@given(st.lists(WORDS, min_size=1, max_size=6), st.sampled_from(",;"))
def test_any_text_passes_through_unchanged(tmp_path_factory, texts, separator):
    directory = tmp_path_factory.mktemp("texts")
    path = write_cases(directory / "t.csv", texts, separator)
    added = ["predicted", *(f"{n}.5" for n in range(len(texts)))]
    expected = io.StringIO()
    with path.open(encoding="utf-8", newline="") as file:
        rows = zip(csv.reader(file, delimiter=separator), added, strict=True)
        csv.writer(expected, delimiter=separator).writerows([*row, new] for row, new in rows)
    assert run_predict(path, directory / "out.csv").read_bytes() == expected.getvalue().encode()
    cells = read_second_column(run_predict(path, directory / "out.xlsx"))
    assert [unescape(value) for value, _ in cells] == texts


@settings(max_examples=100)
@given(st.lists(st.floats()))
def test_format_numbers_matches_repr(numbers):
    expected = [None if x != x else repr(x).removesuffix(".0") for x in numbers]
    assert arrow_text.format_numbers(np.array(numbers, float)).to_pylist() == expected


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_rows_stay_aligned_across_chunks(suffix, tmp_path, monkeypatch):
    monkeypatch.setattr(arrow_text, "_CELLS_PER_CHUNK", 6)
    lines = [f"{n * n % 7},v{n}" for n in range(20)]
    (tmp_path / "t.csv").write_text("\n".join(["x,other", *lines[:9], *[""] * 9, *lines[9:]]))
    file = read_table(tmp_path / "t.csv", ReadOptions(), ["x"], rename_required=True)
    labels = np.array([n % 3 == 0 for n in range(20)], dtype=object)
    amounts = np.where(labels, np.nan, np.arange(20) / 3)
    write_table(tmp_path / f"out{suffix}", file, {"label": labels, "amount": amounts})
    expected = pd.read_csv(tmp_path / "t.csv").assign(label=labels.astype(bool), amount=amounts)
    read = pd.read_csv if suffix == ".csv" else partial(pd.read_excel, engine="openpyxl")
    pd.testing.assert_frame_equal(read(tmp_path / f"out{suffix}"), expected)


def test_scored_sheet_is_valid_and_declares_its_dimension(spreadsheet, tmp_path):
    output = run_predict(spreadsheet, tmp_path / "out.xlsx")
    assert not OpenXmlValidator().validate(output).errors
    book = openpyxl.load_workbook(output, read_only=True)
    assert book.active.calculate_dimension() == "A1:C10"
    book.close()


def test_text_over_cell_limit_raises(tmp_path):
    path = write_cases(tmp_path / "t.csv", ["short", "long " * 7000])
    with pytest.raises(EpisodicError, match="35,000 characters"):
        run_predict(path, tmp_path / "out.xlsx")
    assert not (tmp_path / "out.xlsx").exists()


def test_file_metrics_use_the_weight_column(run):
    rng = np.random.default_rng(0)
    x, weight = rng.normal(size=80), rng.integers(1, 10, 80)
    table = pd.DataFrame({"x": x, "w": weight, "y": x + rng.normal(0, 3 / weight)})
    table.to_csv("with.csv", index=False)
    table.drop(columns="w").to_csv("without.csv", index=False)
    run("fit with.csv --target y --weight w --layers 1 --neurons 0 --predict-rows 1 -o model.xlsx")
    model = read_model(Path("model.xlsx"))
    for name, weights in (("with.csv", weight), ("without.csv", None)):
        output = Path(f"scored-{name}")
        scored = score_file(model, Path(name), output, ReadOptions(), None, ScoringOptions())
        (error,) = (metric for metric in scored.errors if metric.measured.measure == "rmse")
        predicted = pd.read_csv(output).predicted_y
        expected = root_mean_squared_error(table.y, predicted, sample_weight=weights)
        assert error.measured.model == pytest.approx(expected)
        assert (error.reported is None) == (weights is None)

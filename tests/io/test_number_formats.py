"""A source column's number format reaches the workbook."""

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from episodic.data.number_formats import NumberFormat
from episodic.io.loading import load_dataset
from episodic.io.source import ReadOptions
from episodic.model.pipeline import fit_model
from episodic.model.settings import Settings
from episodic.workbook.grid.styles import choose_number_format
from episodic.workbook.reading.model import read_model
from episodic.workbook.write import write_workbook


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ('_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)', '"$"#,##0.00'),
        ("#,##0.00\\ [$€-407];[Red]-#,##0.00", '#,##0.00" €"'),
        ('0.0" kg"', '0.0" kg"'),
        ("0.0%", "0.0%"),
        ('0.0"%"', "General"),
        ('#,##0,"K"', "General"),
        ("0.00E+00", "General"),
        ("# ?/?", "General"),
        ("@", "General"),
    ],
)
def test_format_code_is_reduced_to_affixes_and_digits(code, expected):
    assert NumberFormat.from_code(code).code == expected


@given(st.text(max_size=4), st.text(max_size=6))
def test_affixes_cannot_break_the_format_code(prefix, suffix):
    code = NumberFormat.from_texts([f"{prefix}12{suffix}"], np.array([12.0])).code
    assert ";" not in code and code.count('"') in (0, 2, 4)


@pytest.mark.parametrize(
    ("value", "expected"),
    [(4.615e9, '#,##0.000,,,"bn"'), (4.615e8, "#,##0"), (0.0004, "#,##0.0000000")],
)
def test_amounts_are_not_in_scientific_notation(value, expected):
    assert choose_number_format(value) == expected


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_workbook_keeps_the_source_formats(suffix, tmp_path, path):
    source, header = tmp_path / f"table{suffix}", ["rate", "year", "price"]
    rows = [(index % 7 / 200, 2000 + index % 5, 900 + index**2 * 1.25) for index in range(30)]
    if suffix == ".csv":
        lines = [f'{rate:.1%},{year},"${price:,.2f}"' for rate, year, price in rows]
        source.write_text("\n".join([",".join(header), *lines]))
    else:
        book = openpyxl.Workbook()
        for row in [header, *rows]:
            book.active.append(row)
        for rate, _, price in book.active.iter_rows(min_row=2):
            rate.number_format, price.number_format = "#,##0.0%", "$#,##0.00"
        book.save(source)
    model = fit_model(load_dataset(source, ["price"], ReadOptions()), Settings(layers=1))
    write_workbook(model, path, predict_rows=1)
    write_workbook(read_model(path), path, predict_rows=1)
    formats = [cell.number_format for cell in openpyxl.load_workbook(path)["Data"][6][2:6]]
    assert formats == ["#,##0.0%", "General", '"$"#,##0.00', '"$"#,##0']

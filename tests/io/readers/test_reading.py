"""Each variant of a file yields the clean dataset, or an error that names the cause."""

import datetime
import re
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from episodic import EpisodicError
from episodic.cli.option_hints import format_cli_message
from episodic.data.parsing.dates import parse_dates, parse_time
from episodic.data.parsing.numbers import parse_number
from episodic.data.table import Labels
from episodic.io.loading import load_dataset
from episodic.io.readers.encoding import detect_encoding
from episodic.io.source import ReadOptions
from episodic.workbook.grid.engines import convert_with_libreoffice

HEADER = ["Café size", "city", "sold", "share", "price"]
ROWS = [
    [12.5, "Très Bien", datetime.date(2024, 1, 2), 0.125, 1234.5],
    [-3.25, "São Paulo", datetime.date(2024, 3, 25), 0.5, 98765.25],
    [None, "Très Bien", datetime.date(2023, 12, 1), 0.07, 12.0],
    [1500.0, "São Paulo", datetime.date(2024, 2, 11), 0.33, 1000000.0],
    [7.0, "Très Bien", datetime.date(2024, 7, 4), 1.0, 450.75],
    [8.0, "São Paulo", datetime.date(2024, 8, 9), 0.2, 77.0],
]


def format_lines(separator=",", number=str, date=str, blank="", share=None, price=None):
    formatters = [number, str, date, share or number, price or number]
    body = [
        [
            blank if cell is None else format_value(cell)
            for format_value, cell in zip(formatters, row, strict=True)
        ]
        for row in ROWS
    ]
    return [
        separator.join(f'"{cell}"' if separator in cell else cell for cell in row)
        for row in [HEADER, *body]
    ]


def join_lines(rows, end="\n"):
    return end.join(rows) + end


def format_decimal_comma(value):
    return f"{value:,}".translate(str.maketrans(",.", ".,"))


def load_content(path, content=None, targets=("price",), **options):
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_dataset(path, targets, ReadOptions(**options))


def assert_is_the_clean_table(data):
    size, city, sold, share = data.inputs.columns.values()
    np.testing.assert_array_equal(size, [12.5, -3.25, np.nan, 1500, 7, 8])
    assert city.keys[city.codes].tolist() == ["très bien", "são paulo"] * 3
    np.testing.assert_array_equal(sold, [45293, 45376, 45261, 45333, 45477, 45513])
    np.testing.assert_array_equal(share, [row[3] for row in ROWS])
    np.testing.assert_array_equal(*data.targets.columns.values(), [row[4] for row in ROWS])
    assert len(data.unlabelled) == 0


TEXT_FILES = {
    "clean": join_lines(format_lines()),
    "windows": join_lines(format_lines(), "\r\n").encode("cp1252"),
    "old mac": join_lines(format_lines(), "\r"),
    "byte-order mark": join_lines(format_lines()).encode("utf-8-sig"),
    "unicode text": join_lines(format_lines("\t"), "\r\n").encode("utf-16"),
    "no last newline": join_lines(format_lines()).strip(),
    "pipes": join_lines(format_lines("|")),
    "semicolons": join_lines(format_lines(";")),
    "separator hint": join_lines(["sep=;", *format_lines(";")]),
    "decimal commas": join_lines(format_lines(";", format_decimal_comma)),
    "quoted decimal commas": join_lines(format_lines(",", format_decimal_comma)),
    "thousands": join_lines(format_lines(number="{:,}".format)),
    "spaced thousands": join_lines(
        format_lines(";", lambda value: format_decimal_comma(value).replace(".", "\u202f"))
    ),
    "currency and percent": join_lines(
        format_lines(share="{:.1%}".format, price="${:,.2f}".format)
    ),
    "euros": join_lines(
        format_lines(
            ";", format_decimal_comma, price=lambda value: format_decimal_comma(value) + " €"
        )
    ),
    "accounting": join_lines(
        format_lines(number=lambda value: f"({-value})" if value < 0 else str(value))
    ),
    "blank marker": join_lines(format_lines(blank="n/a")),
    "excel blank": join_lines(format_lines(blank="#N/A")),
    "day first": join_lines(format_lines(date="{:%d/%m/%Y}".format)),
    "month first": join_lines(format_lines(date="{:%m/%d/%y}".format)),
    "dotted dates": join_lines(format_lines(date="{:%d.%m.%Y}".format)),
    "month names": join_lines(format_lines(date="{:%d-%b-%y}".format)),
    "long dates": join_lines(format_lines(date="{:%A, %B %d, %Y}".format)),
    "timestamps": join_lines(format_lines(date="{:%Y-%m-%dT00:00:00Z}".format)),
    "titles": join_lines(["Sales, by city", "Exported:,today", "", *format_lines()]),
    "starts at B4": join_lines([",,,,,"] * 3 + ["," + line for line in format_lines()]),
    "empty rows and columns": join_lines(
        [line + ",," for line in [*format_lines()[:3], ",,,,", *format_lines()[3:], ",,,,"]] + [""]
    ),
    "spaces after commas": join_lines(format_lines(", ")),
    "case and spaces": join_lines(
        [
            format_lines()[0].upper().replace(",", " ,"),
            format_lines()[1].replace("Très Bien", " TRÈS  bien "),
            *format_lines()[2:],
        ]
    ),
    "lookalikes": join_lines(
        [
            *format_lines()[:5],
            format_lines()[5].replace("è", "e\u0300"),
            format_lines()[6].replace("o P", "o\u00a0P"),
        ]
    ),
    "total": join_lines([*format_lines(), "Total,,,,1100539.5"]),
    "footnote": join_lines([*format_lines(), "", "Source: our own survey"]),
    "joined files": join_lines([*format_lines()[:4], format_lines()[0], *format_lines()[4:]]),
    "index column": join_lines(
        [f"{n - 1 if n else ''},{line}" for n, line in enumerate(format_lines())]
    ),
}


@pytest.mark.parametrize("name", TEXT_FILES)
def test_text_files(name, tmp_path):
    assert_is_the_clean_table(load_content(tmp_path / "table.csv", TEXT_FILES[name]))


def write_spreadsheet(path, top=1, left=1, rows=ROWS, cover=False, from_1904=False):
    book = openpyxl.Workbook()
    if from_1904:
        book.epoch = datetime.datetime(1904, 1, 1)
    if cover:
        book.active["A1"] = "Read me first"
    sheet = book.create_sheet("Sales")
    sheet["A1"] = "Our sales"
    for row_offset, row in enumerate([HEADER, *rows]):
        for column_offset, value in enumerate(row):
            sheet.cell(top + row_offset, left + column_offset, value)
    book.save(path)
    return path


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"top": 4, "left": 2},
        {"cover": True},
        {"from_1904": True},
        {"rows": [list(map(str, ROWS[0])), *ROWS[1:]]},
    ],
    ids=["clean", "at B4", "cover sheet", "1904", "numbers as text"],
)
def test_spreadsheets(options, tmp_path):
    assert_is_the_clean_table(load_content(write_spreadsheet(tmp_path / "table.xlsx", **options)))


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["xls", "ods", "xlsm"])
def test_other_spreadsheet_formats(suffix, tmp_path, libreoffice):
    assert_is_the_clean_table(
        load_content(
            convert_with_libreoffice(write_spreadsheet(tmp_path / "t.xlsx"), tmp_path, suffix)
        )
    )


def test_sheet_is_named_and_can_be_chosen(tmp_path):
    path = write_spreadsheet(tmp_path / "table.xlsx", cover=True)
    assert "Read the sheet 'Sales'" in str(load_content(path).notes[0])
    assert_is_the_clean_table(load_content(path, sheet="sales"))
    with pytest.raises(EpisodicError, match="no sheet 'Sale'. Did you mean 'Sales'"):
        load_content(path, sheet="Sale")


@pytest.mark.parametrize(
    ("content", "message", "option", "values"),
    [
        (
            "x,price\n01/02/2024,1\n03/02/2024,2\n",
            "--dates day-first",
            {"dates": "day-first"},
            [45323, 45325],
        ),
        ("x;price\n1.234;1\n5;2\n", "--decimal", {"decimal": ","}, [1234, 5]),
        ("x\tprice\n1,234\t1\n5\t2\n", "--decimal", {"decimal": ","}, [1.234, 5]),
        (
            "x,x,price\n1,4,1\n3,8,2\n",
            "2 columns are named 'x'.*--rename-duplicates",
            {"rename_duplicates": True},
            [1, 3],
        ),
        (
            "x,price\n1,1\nlost,2\n3,3\n",
            "Row 3, column 'x': 'lost' is not a number.*--na",
            {"na": ("lost",)},
            [1, np.nan, 3],
        ),
        (
            "x,price\n1,1\n#DIV/0!,2\n3,3\n",
            "Row 3, column 'x': '#DIV/0!'.*--na",
            {"na": ("#DIV/0!",)},
            [1, np.nan, 3],
        ),
        ("x,price\n1,1\n-inf,2\n3,3\n", "Row 3, column 'x'", {"na": ("-inf",)}, [1, np.nan, 3]),
    ],
)
def test_ambiguity_error_names_the_resolving_option(content, message, option, values, tmp_path):
    with pytest.raises(EpisodicError) as error:
        load_content(tmp_path / "table.csv", content)
    assert re.search(message, format_cli_message(error.value.problem, error.value.hints, option))
    assert "--" not in str(error.value)
    np.testing.assert_array_equal(
        load_content(tmp_path / "table.csv", **option).inputs.columns["x"], values
    )


def test_last_row_rated_average_is_no_total(tmp_path):
    assert (
        len(load_content(tmp_path / "t.csv", "rating,price\ngood,1\ngood,2\naverage,3\n").inputs)
        == 3
    )


def test_coerce_extracts_no_number_from_an_error_value(tmp_path):
    data = load_content(tmp_path / "t.csv", "x,price\n1,1\n#DIV/0!,2\n~3,3\n", coerce=("x",))
    np.testing.assert_array_equal(data.inputs.columns["x"], [1, np.nan, 3])


def test_codes_keep_their_leading_zeros(tmp_path):
    data = load_content(tmp_path / "t.csv", "x,price\n01,1\n1,2\n01,3\n1,4\n")
    assert data.inputs.columns["x"].to_array().tolist() == ["01", "1", "01", "1"]


def test_numeric_na_marker_matches_any_format(tmp_path):
    data = load_content(
        tmp_path / "t.csv", "x;price\n-200;1\n-200,0;2\n2,5;3\n4;-200\n", na=("-200",)
    )
    np.testing.assert_array_equal(data.inputs.columns["x"], [np.nan, np.nan, 2.5])
    assert len(data.unlabelled) == 1


def test_error_cell_in_a_spreadsheet_is_named(tmp_path):
    with pytest.raises(EpisodicError, match="Row 7, column 'Café size': '#DIV/0!'"):
        load_content(
            write_spreadsheet(tmp_path / "t.xlsx", rows=[*ROWS[:5], ["#DIV/0!", *ROWS[5][1:]]])
        )


def test_text_in_late_chunk_is_reported_with_its_row(tmp_path):
    rows = [f"{n % 977}.5,{n % 13}" for n in range(400_000)]
    rows[390_000] = "oops,1"
    with pytest.raises(EpisodicError, match="Row 390002, column 'x': 'oops'"):
        load_content(tmp_path / "t.csv", join_lines(["x,price", *rows]))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "", "is empty"),
        ("t.csv", "x,price\n", "no rows below its header"),
        ("t.csv", "1,2\n3,4\n5,6\n", "has no header"),
        ("t.csv", "x,price\n1,2\n3,4,5\n6,7\n", "row 3 has more cells"),
        ("t.csv", "x,z,price\n1,2,3\n4,5,6\n7,8", "truncated"),
        ("t.csv", 'x,price\n1,2\n"3,4\n', "truncated"),
        ("t.csv", bytes(range(256)) * 9, "Cannot decode"),
        ("t.csv", "price," * 20_000 + "\n1\n", "columns; the limit is 16,384"),
        ("t.xlsx", b"PK\x03\x04 and no more", "corrupt, truncated"),
        (
            "t.xlsx",
            b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + "EncryptedPackage".encode("utf-16-le"),
            "encrypted",
        ),
    ],
    ids=lambda value: str(value)[:20],
)
def test_malformed_file_error_names_the_cause(name, content, message, tmp_path):
    with pytest.raises(EpisodicError, match=message):
        load_content(tmp_path / name, content)


def test_size_limits(tmp_path, monkeypatch):
    monkeypatch.setattr("episodic.io.files.MAX_UNZIPPED_BYTES", 10**6)
    monkeypatch.setattr("episodic.io.files.MAX_BYTES", 10**5)
    monkeypatch.setattr("episodic.io.source.MAX_ROWS", 100)
    with zipfile.ZipFile(tmp_path / "bomb.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", " " * 2 * 10**6)
    for name, content, message in [
        ("bomb.xlsx", None, "unzips to 2,000,000 bytes"),
        ("big.csv", "1" * 200_000, "has 200,000 bytes"),
        ("long.csv", "x,price\n" + "1,2\n" * 200, "has 201 rows"),
    ]:
        with pytest.raises(EpisodicError, match=message):
            load_content(tmp_path / name, content)


@given(
    st.decimals(-(10**9), 10**9, places=2),
    st.sampled_from(["{}", "{:,}", "${:,}", "{:,} USD", "{:+}"]),
    st.booleans(),
)
def test_formatted_numbers_round_trip(value, template, comma):
    text = template.format(value).translate(str.maketrans(",.", ".,") if comma else {})
    assert parse_number(text, "," if comma else ".") == float(value)


@pytest.mark.parametrize(
    "word",
    ["1,2,3", "1.2.3", "12 34", "--5", "(5", "<5", "5kg", "1e", "1_000", "2024-01-02", "$", "٣"],
)
def test_parse_number_rejects_non_numbers(word):
    assert parse_number(word, ".") is None


@given(
    st.datetimes(datetime.datetime(1950, 1, 1), datetime.datetime(2049, 1, 1)),
    st.sampled_from(
        [
            "%Y-%m-%d %H:%M",
            "%d/%m/%Y %H:%M",
            "%d.%m.%y %H:%M:00",
            "%b %d, %Y %I:%M %p",
            "%d %B %Y %H:%M",
            "%Y/%m/%dT%H:%M:00+02:00",
        ]
    ),
)
def test_formatted_dates_round_trip(timestamp, template):
    expected = (
        timestamp.replace(second=0, microsecond=0) - datetime.datetime(1899, 12, 30)
    ) / datetime.timedelta(1)
    assert parse_dates([timestamp.strftime(template)])[0, 0] == pytest.approx(
        expected, abs=1e-9, rel=0
    )


def test_times_are_fractions_of_a_day():
    np.testing.assert_array_equal(
        list(map(parse_time, ["18.00.00", "6:00", "12:00 AM", "6:00:00 pm", "18.00"])),
        [0.75, 0.25, 0, 0.75, np.nan],
    )


@settings(max_examples=25)
@given(
    st.lists(
        st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=12),
        min_size=1,
        max_size=4,
    )
)
def test_any_utf8_text_is_read_as_it_was_written(tmp_path_factory, words):
    path, cells = (
        tmp_path_factory.mktemp("text") / "t.csv",
        [f"w{word}" for word in words] * 3 + ["other"],
    )
    pd.DataFrame({"word": cells, "price": range(len(cells))}).to_csv(
        path, index=False, lineterminator="\r\n"
    )
    column = load_dataset(path, ["price"], ReadOptions(), inputs=["word"]).inputs.columns["word"]
    assert isinstance(column, Labels)
    assert column.to_array().tolist() == cells


def test_the_encoding_is_detected_from_text_that_follows_megabytes_of_ascii(tmp_path):
    text = "town,n\n" + "Praha,1\n" * 400_000 + "Příliš žluťoučký kůň úpěl ďábelské ódy,2\n"
    (path := tmp_path / "towns.csv").write_bytes(text.encode())
    assert path.read_bytes().decode(detect_encoding(path)) == text

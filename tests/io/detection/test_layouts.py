"""Every supported layout and file format yields the clean table, with diagnostics for the rest."""

import bz2
import datetime
import decimal
import gzip
import lzma
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from episodic import EpisodicError
from episodic.io.loading import load_dataset
from episodic.io.readers.table_file import read_table
from episodic.io.region import Region
from episodic.io.source import ReadOptions
from episodic.workbook.grid.engines import convert_with_libreoffice

HEADER = ["site", "temp", "dose", "crop"]
rng = np.random.default_rng(0)
ROWS = [
    [site, *rng.uniform(1, 30, 3).round(2).tolist()]
    for site in ("Nord", "Süd", "Ost")
    for _ in range(8)
]
UNITS = [None, "°C", "mg/L", "t/ha"]
CLEAN = [HEADER, *ROWS]
FIT = "--target crop --layers 1 --neurons 0 --folds 0 --predict-rows 1 -o m.xlsx --force"


def to_csv_text(rows, separator=","):
    lines = (separator.join("" if cell is None else str(cell) for cell in row) for row in rows)
    return "\n".join(lines) + "\n"


def save_rows(path, rows, merged=()):
    path = Path(path)
    if path.suffix == ".csv":
        path.write_text(to_csv_text(rows), "utf-8")
        return path
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(path)
    return path


def read_file(path, region=None, required_names=("crop",)):
    return read_table(path, ReadOptions(region=region and Region.from_text(region)), required_names)


def assert_clean(file, *notes):
    assert list(file.frame) == HEADER
    assert file.frame.astype(dict.fromkeys(HEADER[1:], float)).to_numpy().tolist() == ROWS
    messages = " ".join(map(str, file.notes))
    assert all(note in messages for note in notes), messages


def append_side_table(rows, side, start=0):
    side = [[]] * start + side + [[]] * len(rows)
    padded = rows + [[None] * 4] * (len(side) - 2 * len(rows))
    return [[*row, None, *side_cells] for row, side_cells in zip(padded, side, strict=False)]


LAYOUTS = {
    "units": ([HEADER, UNITS, *ROWS], "Joined rows 1 and 2"),
    "units in brackets": ([HEADER, ["[-]", "[°C]", "[m2]", "[1/s]"], *ROWS], "Joined"),
    "one unit": ([HEADER, [None, None, "%", None], *ROWS], "Joined"),
    "units and types": ([HEADER, UNITS, ["text", "real", "real", "real"], *ROWS], "1, 2 and 3"),
    "groups above": ([["Where", "Inputs", None, "Result"], *CLEAN], "row 1"),
    "names in two rows": (
        [["site", "Conditions", None, "crop"], [None, "temp", "dose", None], *ROWS],
        "Joined rows 1 and 2",
    ),
    "target below its group": (
        [["site", "temp", "Measured", None], [None, None, "dose", "crop"], *ROWS],
        "Joined rows 1 and 2",
    ),
    "title and units": ([["Trial 7"], HEADER, UNITS, *ROWS], "Joined rows 2 and 3"),
    "comments": (
        [["# columns: site", " temp", " dose", " crop"], *CLEAN[:9], ["# moved"], *CLEAN[9:]],
        "Skipped row 11: a note",
    ),
    "long comment": ([*CLEAN, ["# a", " b", " c", " d", " e", " f"]], "Skipped row 26: a note"),
    "notes below": (
        [*CLEAN, [], ["Notes:"], [None, "daily mean", None, "see 4"], ["Checked", None, "twice"]],
        "Skipped rows 27, 28 and 29",
    ),
    "figures below": ([*CLEAN, [], ["plots", 24], ["budget", 1500]], "Skipped rows 27 and 28"),
    "note without a gap": ([*CLEAN, ["Source: FAO"]], "Skipped row 26"),
    "notes in every column": ([*CLEAN, ["Notes", "a mean", "nominal", "see 4"]], "row 26"),
    "stamp below": ([*CLEAN, ["Exported", "2024-01-02"]], "row 26"),
    "table below": ([*CLEAN, [], ["where", "best"], ["Nord", 3], ["Ost", 4]], "rows 27, 28 and 29"),
    "units after a gap": ([HEADER, [], UNITS, *ROWS], "row 3"),
    "three header rows": (
        [["site", "Conditions", None, "crop"], [None, "temp", "dose", None], UNITS, *ROWS],
        "Joined rows 1, 2 and 3",
    ),
    "pages": ([HEADER, UNITS, *ROWS[:9], HEADER, UNITS, *ROWS[9:]], "rows 12 and 13: the header"),
    "side table": (
        append_side_table(CLEAN, [["what", "value"], ["n", 24]]),
        "Skipped columns F and G",
    ),
    "side table lower down": (
        append_side_table(CLEAN, [["rate", 3], ["tax", 4]], 9),
        "columns F and G",
    ),
    "side table with the target's name": (
        [
            [*side, None, *row]
            for side, row in zip([["crop"], [3], [4]] + [[None]] * 22, CLEAN, strict=True)
        ],
        "column A",
    ),
    "longer side table": (
        append_side_table(CLEAN, [["code"], *[[n] for n in range(40)]]),
        "column F",
    ),
    "side table with units": (
        append_side_table([HEADER, UNITS, *ROWS], [["what", "value"], ["n", 24], ["k", 3]]),
        "columns F and G",
    ),
}


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize("name", LAYOUTS)
def test_layouts(name, suffix, tmp_path):
    rows, note = LAYOUTS[name]
    assert_clean(read_file(save_rows(tmp_path / f"t.{suffix}", rows)), note)


def save_grouped_rows(path, group_sizes):
    labels = np.repeat(list("abcdefgh"[: len(group_sizes)]), group_sizes).tolist()
    rows = [
        [label if labels.index(label) == index else None, *row[1:]]
        for index, (label, row) in enumerate(zip(labels, ROWS, strict=True))
    ]
    return save_rows(path, [HEADER, *rows]), labels


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_evenly_spaced_labels_are_filled_down_unless_scoring(suffix, tmp_path):
    path, labels = save_grouped_rows(tmp_path / f"t.{suffix}", [4] * 6)
    file = read_file(path)
    assert file.frame.site.tolist() == labels
    assert [note.code for note in file.notes] == ["labels_filled_down"]
    scoring_file = read_table(path, ReadOptions(), ["crop"], is_scoring=True)
    assert scoring_file.frame.site.isin(labels).sum() == 6


@pytest.mark.parametrize("group_sizes", [[8, 8, 8], [4, 5, 3, 4, 4, 4]], ids=["few", "uneven"])
def test_ambiguous_fill_down_requires_an_option(group_sizes, tmp_path):
    path, labels = save_grouped_rows(tmp_path / "t.csv", group_sizes)
    with pytest.raises(EpisodicError) as error:
        read_file(path)
    assert error.value.hints[0].option == "fill_down"
    assert read_table(path, ReadOptions(fill_down=True), ["crop"]).frame.site.tolist() == labels
    unfilled = read_table(path, ReadOptions(fill_down=False), ["crop"]).frame.site
    assert unfilled.isin(labels).sum() == len(group_sizes)


def test_ambiguous_total_requires_a_range_unless_scoring(tmp_path):
    rows = [["x", "crop"], [1, 2], [2, 1], [1, 3], [4, 6]]
    path = save_rows(tmp_path / "t.csv", rows)
    with pytest.raises(EpisodicError, match="row 5 may be a total.*range A1:B4") as error:
        read_file(path)
    assert len(read_file(path, str(error.value.hints[0].value)).frame) == 4
    assert len(read_file(path, "A1:B4").frame) == 3
    assert len(read_table(path, ReadOptions(), ["x"], is_scoring=True).frame) == 4


KEPT = {
    "column beyond a gap": append_side_table(CLEAN, [["rain"], *[[n % 5] for n in range(24)]]),
    "sparse column beyond a gap": append_side_table(
        CLEAN, [["pest"], *[["aphid"] if n % 5 == 2 else [] for n in range(24)]]
    ),
    "rows to predict after a gap": [*CLEAN, [], ["West", 3, 4], ["Ost", 5], ["Nord"]],
    "first row of blanks": [HEADER, ["Nord", "NA", "n/a", "-"], *ROWS],
    "first row below a limit": [HEADER, ["West", "<0.1", "<0.1", "<0.1"], *ROWS],
    "first row of words": [HEADER, ["Nord", "lost", "lost", "lost"], *ROWS],
    "colours": [HEADER, *[[f"#{'abcdef'[n % 6] * 3}", *row[1:]] for n, row in enumerate(ROWS)]],
    "first header is #": [["#", *HEADER], *[[n, *row] for n, row in enumerate(ROWS)]],
    "a case holds the target's name": [*CLEAN[:5], ["crop", 1, 2, 3], *CLEAN[5:]],
}


@pytest.mark.parametrize("name", KEPT)
def test_unusual_data_rows_and_columns_are_kept(name, tmp_path):
    rows = [row for row in KEPT[name] if row]
    file = read_file(save_rows(tmp_path / "t.xlsx", KEPT[name]))
    assert file.frame.shape == (len(rows) - 1, sum(cell is not None for cell in rows[0]))
    assert not file.notes


@settings(max_examples=30)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["a", "b", "Total", "Average", "#7", "x", "two more words", None]),
            st.sampled_from([0, 1, 2, None]),
            st.sampled_from([0, 1]),
        ),
        min_size=1,
        max_size=12,
    )
)
def test_no_row_with_a_target_is_lost(tmp_path_factory, rows):
    path = save_rows(tmp_path_factory.mktemp("rows") / "t.csv", [["label", "x", "crop"], *rows])
    assert read_file(path).frame.crop.tolist() == [row[2] for row in rows]


@pytest.mark.parametrize(
    "cells", [["a", None, None, "b", None, None, "a", None], [3, None, 9.5] + [None] * 5]
)
def test_first_column_of_missing_values_is_not_filled(cells, tmp_path):
    rows = [["x", "crop"], *[[cell, row[3]] for cell, row in zip(cells, ROWS, strict=False)]]
    assert read_file(save_rows(tmp_path / "t.xlsx", rows)).frame.x.count() == len(
        list(filter(None, cells))
    )


def test_mistyped_target_does_not_select_a_data_row_as_header(tmp_path):
    rows = [["paved", "area"], ["N", 1.5], ["Y", 2.5], ["N", 4]]
    assert list(read_file(save_rows(tmp_path / "t.csv", rows), required_names=["y"]).frame) == [
        "paved",
        "area",
    ]


STORED = {
    "t.csv.gz": gzip.compress(to_csv_text(CLEAN).encode()),
    "t.csv.bz2": bz2.compress(to_csv_text(CLEAN).encode()),
    "t.csv.xz": lzma.compress(to_csv_text(CLEAN).encode()),
    "t.xls": to_csv_text(CLEAN, "\t").encode("utf-16"),
    "spaces.txt": to_csv_text(CLEAN, " ").encode(),
    "aligned.txt": pd.DataFrame(ROWS, columns=HEADER).to_string(index=False).encode(),
    "commented.txt": to_csv_text([["# trial 7, north field"], [], *CLEAN], "  ").encode(),
    "numpy.txt": ("# " + to_csv_text(CLEAN, " ")).encode(),
    "t.parquet": pd.DataFrame(ROWS, columns=HEADER).to_parquet(),
}


@pytest.mark.parametrize("name", STORED)
def test_storage_formats(name, tmp_path):
    (tmp_path / name).write_bytes(STORED[name])
    assert_clean(read_file(tmp_path / name))


def test_format_is_detected_regardless_of_extension(tmp_path):
    assert_clean(read_file(save_rows(tmp_path / "t.xlsx", CLEAN).rename(tmp_path / "t.csv")))


@pytest.mark.parametrize("separator", ", \t")
def test_row_names_from_r(separator, tmp_path):
    rows = [HEADER, *[[f'"plot {n}"', *row] for n, row in enumerate(ROWS)]]
    (tmp_path / "t.txt").write_text(to_csv_text(rows, separator), "utf-8")
    assert read_file(tmp_path / "t.txt").frame[HEADER].to_numpy().tolist() == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n", "is empty"),
        (",,\n,,\n", "has nothing to read"),
        ("id,crop\n1,2,5\n2,3,5\n", "row 2 has more cells"),
        (to_csv_text([*CLEAN[:5], ROWS[5][:3], *CLEAN[6:]], " "), "row 6 has fewer cells"),
        ("<html><table><tr><td>crop", "is a web page"),
        (
            gzip.compress(to_csv_text(CLEAN).encode(), mtime=0)[:-20],
            "corrupt, truncated or not a compressed",
        ),
        (STORED["t.parquet"][:-20], "corrupt, truncated or not a Parquet"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_read_error_names_the_cause(content, message, tmp_path):
    (tmp_path / "t").write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(EpisodicError, match=message):
        read_file(tmp_path / "t")


def test_decompressed_size_is_limited(tmp_path, monkeypatch):
    monkeypatch.setattr("episodic.io.files.MAX_UNZIPPED_BYTES", 10**6)
    (tmp_path / "t.gz").write_bytes(gzip.compress(b"1\n" * 10**6))
    with pytest.raises(EpisodicError, match="unzips to more than 1,000,000 bytes"):
        read_file(tmp_path / "t.gz")


def write_merged_sheet(path):
    rows = [["Trial 7"], ["site", "Conditions", None, "crop"], [None, "temp", "dose"], *ROWS]
    merged = ["A1:D1", "A2:A3", "B2:C2", "D2:D3", "A4:A11", "A12:A19", "A20:A27", "A29:D30"]
    return save_rows(path, [*rows, [], ["All plots were watered."]], merged)


def test_merged_cells_fill_their_range(tmp_path):
    assert_clean(
        read_file(write_merged_sheet(tmp_path / "t.xlsx")), "A4:A11, A12:A19 and A20:A27", "row 29"
    )


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["xls", "ods"])
def test_merged_cells_and_times_in_other_formats(suffix, tmp_path, libreoffice):
    book = openpyxl.load_workbook(write_merged_sheet(tmp_path / "t.xlsx"))
    sheet = book.create_sheet()
    for row in [["shift", "ends"], [1, 0.25], [2, 1]]:
        sheet.append(row)
        sheet.cell(sheet.max_row, 2).number_format = "hh:mm"
    book.save(tmp_path / "t.xlsx")
    path = convert_with_libreoffice(tmp_path / "t.xlsx", tmp_path, suffix)
    assert_clean(read_file(path))
    ends = read_file(path, required_names=["ends"]).frame.ends
    assert ends.tolist() == [datetime.time(6), datetime.timedelta(1)]


def test_duplicate_name_is_qualified_by_its_group(tmp_path):
    rows = [["site", "Sales", None, "Costs", None], [None, 2023, 2024, 2023, 2024]]
    rows += [[*row, 1.5] for row in ROWS]
    file = read_file(
        save_rows(tmp_path / "t.xlsx", rows, ["A1:A2", "B1:C1", "D1:E1"]),
        required_names=["Costs 2024"],
    )
    assert list(file.frame) == ["site", "Sales 2023", "Sales 2024", "Costs 2023", "Costs 2024"]
    assert len(file.frame) == len(ROWS)


@pytest.mark.parametrize("target", ["crop", "crop (t/ha)", "CROP t/ha"])
def test_joined_header_matches_each_alias(target, tmp_path):
    data = load_dataset(
        save_rows(tmp_path / "t.csv", [HEADER, UNITS, *ROWS]), [target], ReadOptions()
    )
    assert list(data.targets.columns) == ["crop"]


def test_model_scores_its_table_under_any_header(run):
    assert run(f"fit {save_rows('units.csv', [HEADER, UNITS, *ROWS])} {FIT}").code == 0
    save_rows("clean.csv", CLEAN)
    save_rows("inline.csv", [["site", "temp (°C)", "dose [mg]", "crop"], *ROWS])
    write_merged_sheet("merged.xlsx")
    scored = []
    for name in ("clean.csv", "units.csv", "inline.csv", "merged.xlsx"):
        assert run(f"predict m.xlsx {name} -o out.csv --force").code == 0
        scored.append(pd.read_csv("out.csv"))
        assert scored[-1].predicted_crop[: len(ROWS)].tolist() == scored[0].predicted_crop.tolist()
    footnote = scored[-1].iloc[len(ROWS)]
    assert footnote.iloc[0] == "All plots were watered." and np.isnan(footnote.predicted_crop)
    assert list(scored[1])[:4] == ["site", "temp (°C)", "dose (mg/L)", "crop (t/ha)"]


@pytest.mark.parametrize("cell", ["T1048576", "XFD1048576", "B90000", "E90000"])
def test_far_cell_is_skipped(cell, tmp_path):
    book = openpyxl.load_workbook(write_merged_sheet(tmp_path / "t.xlsx"))
    book.active[cell] = 1
    book.save(tmp_path / "t.xlsx")
    assert_clean(read_file(tmp_path / "t.xlsx"), "Skipped")


TWO_TABLES = [*CLEAN, [], ["farm", "cows", "pigs", "hens"], *[["Hof", 1, 2, n] for n in range(14)]]


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize("region", ["B3:E27", "$b$3:$e$27", "B1:E27"])
def test_range_is_read_and_nothing_around_it(region, suffix, tmp_path):
    rows = [["crop"], ["crop"], *[["left", *row, "right"] for row in TWO_TABLES]]
    assert_clean(read_file(save_rows(tmp_path / f"t.{suffix}", rows), region))


def test_suggested_range_works_in_each_command(run):
    save_rows("t.csv", TWO_TABLES)
    for command in (
        f"simulate t.csv {FIT} --epochs 1",
        f"fit t.csv {FIT}",
        "predict m.xlsx t.csv -o out.csv",
    ):
        assert "row 27. Pass --range A1:D25 " in run(command).err
        assert run(command, "--range", "A1:D25").code == 0
    assert len(pd.read_csv("out.csv")) == len(ROWS)


TOTAL = ["Alle", *np.sum([row[1:] for row in ROWS], axis=0).round(2).tolist()]


def test_range_keeps_a_row_that_looks_like_a_total(run):
    save_rows("t.csv", [*CLEAN, TOTAL])
    assert "--range A1:D26" in run(f"fit t.csv {FIT}").out
    assert "in row 26" in run("predict m.xlsx t.csv -o out.csv --range A1:D26").out
    assert pd.read_csv("out.csv").site.iloc[-1] == "Alle"
    assert_clean(read_file(Path("t.csv"), "A1:D"), "Skipped row 26")


def test_suggested_range_excludes_total_row(tmp_path):
    with pytest.raises(EpisodicError) as error:
        read_file(save_rows(tmp_path / "t.csv", [*CLEAN, TOTAL, *TWO_TABLES[len(CLEAN) :]]))
    assert str(error.value.hints[0].value) == "A1:D25"
    file = read_file(
        save_rows(tmp_path / "t.csv", append_side_table([*CLEAN, TOTAL], [["rate"], [0.2]]))
    )
    assert str(file.notes[-1].hints[0].value) == "A1:F"


def test_last_row_with_only_a_label_is_kept(tmp_path):
    assert (
        len(read_file(save_rows(tmp_path / "t.csv", [*CLEAN, ["West", None, None, None]])).frame)
        == 25
    )


def test_zip_archive_is_rejected(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("t.csv", to_csv_text(CLEAN))
    with pytest.raises(EpisodicError, match="Unpack it first"):
        read_file(tmp_path / "t.zip")


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_late_header_error_suggests_a_range(suffix, tmp_path):
    path = save_rows(tmp_path / f"t.{suffix}", [*([f"setting {n}", n] for n in range(300)), *CLEAN])
    with pytest.raises(EpisodicError, match="header seems to be in row 301") as error:
        read_file(path)
    assert_clean(read_file(path, error.value.hints[0].value))


@pytest.mark.parametrize(
    ("region", "message"),
    [
        ("here and there", "looks like A5:F90"),
        ("F90:A5", "top left cell first"),
        ("K5:M9", "The range K5:M9 of .* has nothing"),
        ("A500:D600", "has nothing"),
        ("A1:D1", "no rows below its header"),
    ],
)
@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_invalid_range_raises(region, message, suffix, tmp_path):
    with pytest.raises(EpisodicError, match=message):
        read_file(save_rows(tmp_path / f"t.{suffix}", CLEAN), region)


@pytest.mark.parametrize("from_1904", [False, True])
def test_dates_times_and_durations_are_values(from_1904, tmp_path):
    shift = 1462 * from_1904
    with xlsxwriter.Workbook(tmp_path / "t.xlsx", {"date_1904": from_1904}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["day", "clock", "lasted"])
        for column, (number_format, values) in enumerate(
            [
                ("d mmm yyyy", [-1000 - shift, 45000.5 - shift, 2958465 - shift]),
                ("hh:mm", [0, 0.75, 1]),
                ("[h]:mm", [0.5, 60, -0.25]),
            ]
        ):
            sheet.write_column(1, column, values, book.add_format({"num_format": number_format}))
    day, clock, lasted = (
        cells.tolist() for _, cells in read_file(tmp_path / "t.xlsx").frame.items()
    )
    timestamp = datetime.datetime
    assert day == [timestamp(1897, 4, 4), timestamp(2023, 3, 15, 12), timestamp(9999, 12, 31)]
    assert clock == [datetime.time(0), datetime.time(18), datetime.timedelta(1)]
    assert lasted == [datetime.timedelta(days) for days in (0.5, 60, -0.25)]


def test_parquet_types(tmp_path):
    pd.DataFrame(
        {
            "seen": pd.to_datetime(["2024-01-02 06:00", None, "2024-01-05 00:00"], utc=True),
            "day": [datetime.date(2024, 1, n) for n in (2, 3, 9)],
            "count": pd.array([1, None, 3], "Int64"),
            "cost": [decimal.Decimal("1.25"), None, decimal.Decimal(3)],
            "share": np.array([0.1, 0.2, 0.7], np.float32),
            "site": pd.Categorical(["a", None, "a"]),
            "tags": [["a"], [], None],
            "crop": [1.5, 2, 4],
        }
    ).set_index("day").to_parquet(tmp_path / "t.parquet")
    inputs = ["day", "seen", "count", "cost", "share", "site"]
    data = load_dataset(tmp_path / "t.parquet", ["crop"], ReadOptions(), inputs)
    *numbers, site = data.inputs.columns.values()
    expected = [[45293, 45294, 45300], [45293.25, np.nan, 45296], [1, np.nan, 3], [1.25, np.nan, 3]]
    np.testing.assert_array_equal(numbers, [*expected, [0.1, 0.2, 0.7]])
    assert site.to_array().tolist() == ["a", "", "a"]

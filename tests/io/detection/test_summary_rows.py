"""Summary rows are detected from their values, and data rows are never mistaken for them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from episodic.io.detection.column_profile import ColumnProfile
from episodic.io.detection.summary_rows import find_possible_summary_rows, find_summary_rows
from episodic.io.readers.table_file import read_table
from episodic.io.region import format_rows
from episodic.io.source import ReadOptions

AMOUNTS = ["temp", "dose", "crop"]
SITES = ["Nord", "Süd", "Ost", "West"]


def make_rows(seed=0, group_size=7):
    rng = np.random.default_rng(seed)
    rows = group_size * len(SITES)
    return pd.DataFrame(
        {
            "site": np.repeat(SITES, group_size),
            "plant": rng.choice(["rye", "oat", "pea"], rows),
            "temp": rng.normal(5, 8, rows).round(1),
            "dose": rng.integers(1, 40, rows),
            "crop": rng.uniform(10, 900, rows).round(2),
        }
    )


def make_summary_row(rows, statistic, columns=AMOUNTS, decimals=12, **labels):
    return pd.DataFrame([labels | dict(rows[columns].agg(statistic).round(decimals))], [-1])


def group_by_site(table, arrange):
    return [
        part for site, rows in table.groupby("site", sort=False) for part in arrange(site, rows)
    ]


def make_mixed_summary(rows):
    return make_summary_row(rows, "sum", site="All").assign(temp=round(rows.temp.mean(), 1))


LAYOUTS = {
    "total": lambda t: [t, make_summary_row(t, "sum", site="合計")],
    "total on top": lambda t: [make_summary_row(t, "sum", site="Insgesamt"), t],
    "total without a label": lambda t: [t, make_summary_row(t, "sum")],
    "total of one column": lambda t: [t, make_summary_row(t, "sum", ["dose"], site="Yhteensä")],
    "label among the numbers": lambda t: [t, make_summary_row(t, "sum", ["crop"], dose="Итого")],
    "total that is out of date": lambda t: [
        t,
        make_summary_row(t[1:], "sum", ["crop"], site="Total"),
    ],
    "sums and a mean": lambda t: [t, make_mixed_summary(t)],
    "rounded mean": lambda t: [t, make_summary_row(t, "mean", decimals=1, site="Moyenne")],
    "median": lambda t: [t, make_summary_row(t, "median", site="Mediana")],
    "described": lambda t: [
        t,
        t[AMOUNTS].describe().reset_index(names="site").set_axis([-1] * 8),
    ],
    "subtotals": lambda t: [
        *group_by_site(
            t, lambda site, rows: [rows, make_summary_row(rows, "sum", site=f"{site} Ergebnis")]
        ),
        make_summary_row(t, "sum", site="Gesamtergebnis"),
    ],
    "subtotals of one column": lambda t: group_by_site(
        t, lambda site, rows: [rows, make_summary_row(rows, "sum", ["dose"], site=site)]
    ),
    "subtotals under one label": lambda t: group_by_site(
        t, lambda site, rows: [rows, make_summary_row(rows, "sum", site=site, plant="小计")]
    ),
    "subtotals that look like cases": lambda t: group_by_site(
        t, lambda site, rows: [rows, make_summary_row(rows, "sum", site=site, plant="rye")]
    ),
    "tax below the total": lambda t: [
        t,
        make_summary_row(t, "sum", site="Netto"),
        make_summary_row(t, lambda x: 0.19 * x.sum(), site="MwSt."),
    ],
    "subtotal of a single row": lambda t: [
        *(
            part
            for rows in (t[:7], t[7:14], t[14:27], t[27:])
            for part in (rows, make_summary_row(rows, "sum", site="Summe"))
        ),
        make_summary_row(t, "sum", site="Gesamt"),
    ],
    "one subtotal": lambda t: [t[:14], make_summary_row(t[7:14], "sum", site="Sous-total"), t[14:]],
    "list of means": lambda t: [
        t,
        *group_by_site(t, lambda site, rows: [make_summary_row(rows, "mean", site=site)]),
    ],
    "subtotals on top": lambda t: [
        *group_by_site(t, lambda site, rows: [make_summary_row(rows, "sum", site=site), rows]),
        make_summary_row(t, "sum", site="Grand Total"),
    ],
    "means and deviations of groups": lambda t: group_by_site(
        t,
        lambda site, rows: [
            rows,
            make_summary_row(rows, "mean", decimals=2, site=site, plant="x̄"),
            make_summary_row(rows, "std", decimals=2, site=site, plant="s"),
        ],
    ),
    "subtotals of subtotals": lambda t: [
        *group_by_site(
            t,
            lambda site, rows: [
                rows[:3],
                make_summary_row(rows[:3], "sum", site=site, plant="early"),
                rows[3:],
                make_summary_row(rows[3:], "sum", site=site, plant="late"),
                make_summary_row(rows, "sum", site=f"Razem {site}"),
            ],
        ),
        make_summary_row(t, "sum", site="Razem"),
    ],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_summaries_are_skipped_and_named(layout, tmp_path):
    table = make_rows()
    saved = pd.concat(LAYOUTS[layout](table))[table.columns]
    saved.to_csv(tmp_path / "t.csv", index=False)
    file = read_table(tmp_path / "t.csv", ReadOptions(), ["crop"])
    assert file.frame.crop.tolist() == table.crop.tolist()
    (note,) = file.notes
    expected_rows = (np.flatnonzero(saved.index == -1) + 2).tolist()
    assert note.message.startswith(f"Skipped {format_rows(expected_rows)}: a total")


def detect_summaries(table, find_rows=find_summary_rows):
    return find_rows([ColumnProfile(cells) for _, cells in table.reset_index(drop=True).items()])


def test_subtotals_among_unique_labels_are_detected():
    table = make_rows().drop(columns="plant")
    saved = pd.concat(
        group_by_site(table, lambda site, rows: [rows, make_summary_row(rows, "sum")])
    )
    saved["site"] = [chr(0x4E00 + n) for n in range(len(saved))]
    assert detect_summaries(saved) == [7, 15, 23, 31]


@pytest.mark.parametrize("template", ["${:,.2f}", "{:.2f} kg"])
def test_total_of_money_or_measures_is_found(template):
    table = make_rows()[["site", "crop"]]
    saved = pd.concat([table, make_summary_row(table, "sum", ["crop"], site="Due")])
    assert detect_summaries(saved.assign(crop=saved.crop.map(template.format))) == [28]


@settings(max_examples=20)
@given(st.lists(st.tuples(st.integers(1, 5), st.integers(1, 9)), min_size=3, max_size=8))
def test_total_of_few_small_integers_is_detected_or_ambiguous(rows):
    names = [*"abcdefgh"[: len(rows)], "Totaal"]
    table = pd.DataFrame([*rows, np.sum(rows, axis=0)]).assign(name=names)
    assume(np.linalg.matrix_rank(rows) == 2)  # proportional columns count as one
    for ordered, expected in ((table, len(rows)), (table[::-1], 0)):
        assert expected in (
            detect_summaries(ordered) or detect_summaries(ordered, find_possible_summary_rows)
        )


def test_subtotals_of_one_integer_column_are_detected():
    table = make_rows(group_size=5).assign(dose=np.resize([3, 1, 6, 2, 8, 5, 4], 20))
    parts = group_by_site(
        table, lambda site, rows: [rows, make_summary_row(rows, "sum", ["dose"], site="Summa")]
    )
    assert detect_summaries(pd.concat(parts)) == [5, 11, 17, 23]


def test_label_total_alone_is_not_a_summary():
    table = make_rows()
    table.loc[27, "site"] = "Total"
    assert detect_summaries(table) == []


def test_sum_of_two_rows_is_not_a_summary():
    table = make_rows()
    table.loc[9, AMOUNTS] = table.loc[7:8, AMOUNTS].sum().tolist()
    assert (
        detect_summaries(
            table.assign(crop=table.crop * np.where(table.index.isin([7, 8, 9]), 9, 1))
        )
        == []
    )


def test_design_centre_point_is_not_a_summary():
    corners = np.array(np.meshgrid(*[[1.25, 3.75]] * 5)).reshape(5, -1).T
    table = pd.DataFrame([*corners, [2.5] * 5]).assign(run=[f"run {n}" for n in range(33)])
    assert detect_summaries(table) == []


DRAWS = {
    "0/1": lambda rng, n: rng.integers(0, 2, n),
    "mostly 0": lambda rng, n: (rng.random(n) < 0.1) * rng.integers(1, 4, n),
    "1 to 5": lambda rng, n: rng.integers(1, 6, n),
    "signed": lambda rng, n: rng.integers(-3, 4, n),
    "counts": lambda rng, n: rng.poisson(20, n),
    "sorted": lambda rng, n: np.sort(rng.integers(0, 100, n)),
    "counter": lambda rng, n: np.arange(n),
    "constant": lambda rng, n: np.full(n, 2024),
    "heavy tail": lambda rng, n: rng.pareto(1, n).round(1),
    "measured": lambda rng, n: rng.normal(10, 1, n).round(1),
}
LABELS = {
    "none": lambda rng, n: None,
    "shuffled": lambda rng, n: rng.choice(list("abc"), n),
    "runs": lambda rng, n: np.sort(rng.choice(list("abcd"), n)),
    "names": lambda rng, n: [chr(0x4E00 + row) for row in range(n)],
    "rare last": lambda rng, n: [*rng.choice(list("ab"), n - 1), "other"],
    "rare ones": lambda rng, n: [chr(0x4E00 + row) if row % 4 == 3 else "a" for row in range(n)],
}


def make_random_table(seed, rows, draws, label, blanks):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(np.array([DRAWS[draw](rng, rows) for draw in draws], dtype=float).T)
    return table.mask(rng.random(table.shape) < blanks).assign(label=LABELS[label](rng, rows))


@settings(max_examples=60)
@given(
    st.integers(0, 2**32),
    st.integers(3, 60),
    st.lists(st.sampled_from(list(DRAWS)), min_size=1, max_size=6),
    st.sampled_from(list(LABELS)),
    st.sampled_from([0, 0.05, 0.3]),
)
def test_random_tables_have_no_summary(seed, rows, draws, label, blanks):
    assert detect_summaries(make_random_table(seed, rows, draws, label, blanks)) == []


@settings(max_examples=20)
@example(69, 69, ["0/1", "0/1"], "rare last")  # the last data row equals the column minima
@given(
    st.integers(0, 2**32),
    st.integers(30, 90),
    st.lists(st.sampled_from(["0/1", "1 to 5", "counts", "measured"]), min_size=2, max_size=5),
    st.sampled_from(list(LABELS)),
)
def test_only_the_total_row_is_detected(seed, rows, draws, label):
    table = make_random_table(seed, rows, draws, label, 0.05)
    total = make_summary_row(table, "sum", list(range(len(draws))), label="Σ")
    assert detect_summaries(pd.concat([table, total])) == [rows]


@pytest.mark.parametrize("rows", [4, 6, 9])
def test_mean_of_few_rows_is_ambiguous(rows):
    table = make_rows()[:rows][["plant", "dose", "crop"]].round()
    average = make_summary_row(table, "mean", ["dose", "crop"], decimals=1, plant="rye")
    assert detect_summaries(pd.concat([table, average])) == []
    assert detect_summaries(pd.concat([table, average]), find_possible_summary_rows) == [rows]


def test_small_design_centre_point_is_not_ambiguous():
    table = pd.DataFrame({"heat": [1, 1, 2, 2, 1.5], "time": [2, 5, 2, 5, 3.5]})
    assert detect_summaries(table) == detect_summaries(table, find_possible_summary_rows) == []

"""Missing periods, resampling, and periods laid across the columns."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from episodic import EpisodicError, EpisodicRegressor, read_workbook
from episodic.data.dataset import build_dataset
from episodic.data.ledger import merge_transactions
from episodic.data.parsing.columns import parse_table
from episodic.data.parsing.dates import to_datetime_index
from episodic.data.period_options import PeriodOptions
from episodic.data.resampling import Resampler
from episodic.data.table import Labels
from episodic.io.loading import load_dataset
from episodic.io.source import ReadOptions

MONTHS = pd.date_range("2021-01", periods=24, freq="MS")
MONTH_NAMES = list(MONTHS[:12].strftime("%b"))
VALUES = np.random.default_rng(0).integers(100, 900, (4, 24))
RESAMPLER = Resampler("month", "date", ("shop",), ("amount",), fills_zeros=True)


def make_transactions(start="2022-01-01", end="2023-03-17", frequency="D", rows_per_day=4):
    rng = np.random.default_rng(0)
    dates = pd.date_range(start, end, freq=frequency).repeat(rows_per_day)
    return pd.DataFrame(
        {
            "invoice": [f"INV-{number}" for number in range(len(dates))],
            "date": dates,
            "shop": rng.choice(["north", "south"], len(dates)),
            "quantity": rng.integers(1, 5, len(dates)),
            "amount": rng.normal(40, 30, len(dates)).round(2),  # some are refunds
        }
    )


def build_series(frame, inputs=None, **options):
    return build_dataset(
        frame.drop(columns="amount"),
        frame[["amount"]],
        False,
        inputs,
        period_options=PeriodOptions(**{"horizon": 3} | options),
    )


def to_totals(inputs, targets):
    """Return the target by (date, series...), as `compute_monthly_totals` does."""
    keys = [
        values.to_array() if isinstance(values, Labels) else to_datetime_index(values)
        for values in sorted(inputs.columns.values(), key=lambda x: isinstance(x, Labels))
    ]
    (values,) = targets.columns.values()
    return dict(zip(zip(*keys, strict=True), values, strict=True))


def compute_monthly_totals(frame, end):
    frame = frame[frame.date < end]
    months = frame.date.dt.to_period("M").dt.start_time
    return pytest.approx(frame.groupby([months, "shop"]).amount.sum().to_dict())


def get_notes(data):
    return " ".join(map(str, data.notes))


def make_demand(probability, frequency="D", length=200):
    rng = np.random.default_rng(0)
    dates = pd.date_range("2022-01-03", periods=length, freq=frequency)
    frame = pd.DataFrame({"date": dates, "amount": rng.integers(1, 4, length)})
    return frame[(rng.random(length) < probability) | dates.isin(dates[[0, -1]])]


def test_material_missing_periods_stop_a_forecast():
    for probability in (0.75, 0.2):
        with pytest.raises(EpisodicError, match="missing_periods='zero' or"):
            build_series(make_demand(probability))
    one_zero = make_demand(0.75).assign(amount=lambda frame: frame.amount.mask(frame.index == 0, 0))
    with pytest.raises(EpisodicError, match="zero or unknown"):
        build_series(one_zero)
    assert "count as unknown" in get_notes(build_series(make_demand(0.75), horizon=0))


@pytest.mark.parametrize(
    "frame",
    [
        make_demand(0.96),
        make_demand(1, "B"),
        make_demand(1).drop(range(50, 110)),
        make_demand(0.75).eval("amount = amount - 1"),
        make_demand(0.75).eval("amount = amount - 1.5"),
    ],
    ids=["few", "weekends", "one outage", "zeros are recorded", "signed target"],
)
def test_immaterial_missing_periods_are_unknown(frame):
    data = build_series(frame)
    assert len(data.inputs) == len(frame) and not data.notes


@pytest.mark.parametrize("frequency", ["D", "W", "MS", "ME"])
def test_sparse_series_is_filled_with_zeros(frequency):
    frame = make_demand(0.2, frequency)
    data = build_series(frame, missing_periods="zero")
    expected = frame.set_index("date").amount.asfreq(frequency, fill_value=0)
    assert to_totals(data.inputs, data.targets) == {(day,): x for day, x in expected.items()}
    assert len(set(data.numbers)) == 200
    assert build_series(frame, missing_periods="unknown").timeline.step == data.timeline.step


def test_zeros_start_with_each_series_and_skip_blank_targets():
    early, late = make_demand(1).assign(shop="a"), make_demand(1)[100:150].assign(shop="b")
    early.loc[5, "amount"] = np.nan
    data = build_series(pd.concat([early, late]), missing_periods="zero")
    assert (len(data.inputs), len(data.unlabelled)) == (199 + 100, 1)


def test_intermittent_demand_is_forecast_at_its_mean():
    frame = make_demand(0.2, length=500)
    model = EpisodicRegressor(1, horizon=28, missing_periods="zero").fit(
        frame[["date"]], frame.amount
    )
    future = pd.DataFrame({"date": pd.date_range(frame.date.max(), periods=29)[1:]})
    assert model.predict(future).mean() == pytest.approx(frame.amount.sum() / 500, rel=0.25)


def test_transactions_are_totalled_without_incomplete_periods():
    frame = make_transactions("2021-12-20")
    data = build_series(frame.sample(frac=1, random_state=0), resample="month")
    expected = compute_monthly_totals(frame[frame.date >= "2022"], "2023-03")
    assert to_totals(data.inputs, data.targets) == expected
    assert "first month, from 2021-12-01" in get_notes(data)
    assert "last month, from 2023-03-01" in get_notes(data)
    assert build_series(frame, ["date"], resample="month").timeline.series == ()


@pytest.mark.parametrize(
    ("start", "end", "frequency", "period", "expected_count"),
    [
        ("2022-01-03", "2023-09-29", "B", "month", 21),  # both edges are weekends
        ("2022-01-03", "2023-08-30", "B", "month", 19),
        ("2022-01-03", "2022-04-01", "B", "week", 13),
        ("2022-01-04", "2022-03-31", "B", "week", 11),
        ("2020-01-01", "2022-12-01", "MS", "quarter", 12),
        ("2020-02-01", "2022-11-01", "MS", "quarter", 10),
        ("2015-01-31", "2022-12-31", "ME", "year", 8),
        ("2022-01-01", "2022-01-20 23:00", "h", "day", 20),
        ("2022-01-01 15:00", "2022-01-20 11:00", "h", "day", 18),
    ],
)
def test_edge_period_is_complete_if_its_gap_is_usual(start, end, frequency, period, expected_count):
    frame = make_transactions(start, end, frequency, 1)
    assert len(build_series(frame, ["date"], resample=period).inputs) == expected_count


def test_annual_closure_does_not_make_a_period_incomplete():
    frame = make_transactions("2021-01-01", "2022-12-31")
    frame = frame[frame.date.dt.day_of_year.between(2, 358)]
    assert len(build_series(frame, ["date"], resample="month").inputs) == 24


def test_blank_labels_are_a_series_and_undated_rows_are_reported():
    frame = make_transactions(end="2022-12-31")
    frame.loc[frame.shop == "south", "shop"], frame.loc[9, "date"] = None, pd.NaT
    data = build_series(frame, resample="month")
    assert data.targets.columns["amount"].sum() == pytest.approx(frame.amount.drop(9).sum())
    assert set(data.inputs.columns["shop"].to_array()) == {"north", "(blank)"}
    assert "1 row without a date" in get_notes(data)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "pass resample='day'"),
        ({"resample": "year"}, "1 complete year"),
        ({"resample": "fortnight"}, "resample must be one of"),
        ({"missing_periods": "zero"}, "pass resample='day'"),
    ],
)
def test_transactions_need_a_usable_period(options, message):
    frame = make_transactions()
    with pytest.raises(EpisodicError, match=message):
        EpisodicRegressor(horizon=3, **options).fit(frame[["date", "shop"]], frame.amount)


@pytest.mark.parametrize("date", ["2012-03-04", "2023-09-01"])
def test_stray_date_adds_no_periods_of_zeros(date):
    frame = make_transactions()
    frame.loc[50, "date"] = pd.Timestamp(date)
    with pytest.raises(EpisodicError, match=date):
        build_series(frame, resample="month")


def merge_frames(old, new, on_match=None):
    old, new = (parse_table(frame[RESAMPLER.columns], {}) for frame in (old, new))
    ledger, count = merge_transactions(RESAMPLER, RESAMPLER.build_ledger(old), new, on_match)
    totals = RESAMPLER.resample(ledger)[0]
    return to_totals(totals.drop_columns(["amount"]), totals.select_columns(["amount"])), count


@pytest.mark.slow
@settings(max_examples=25)
@given(st.integers(200, 1500), st.sampled_from([0, 1, 3, 9, 50, 10_000]))
def test_overlapping_exports_count_each_transaction_once(split, overlap):
    frame = make_transactions()
    totals, count = merge_frames(frame[:split], frame[max(split - overlap, 0) :])
    assert totals == compute_monthly_totals(frame, "2023-03")
    assert count == min(overlap, split)


def test_changed_transactions_need_on_match():
    old = make_transactions()
    corrected = old.assign(amount=old.amount.mask(old.index == 900, 5000))
    with pytest.raises(EpisodicError, match="transactions of 2022-08-14"):
        merge_frames(old, corrected[700:])
    assert merge_frames(old, corrected[700:], "replace")[0] == compute_monthly_totals(
        corrected, "2023-03"
    )
    late = corrected[900:901]
    with pytest.raises(EpisodicError, match="further transactions"):
        merge_frames(old, late)
    assert merge_frames(old, late, "append")[0] == compute_monthly_totals(
        pd.concat([old, late]), "2023-03"
    )


@pytest.mark.slow
def test_update_completes_an_incomplete_period(run, tmp_path):
    frame = make_transactions()
    frame[:1502].to_csv(tmp_path / "old.csv", index=False)
    frame[1502:].to_csv(tmp_path / "new.csv", index=False)
    fit = run("fit old.csv --target amount --resample month --horizon 2 --layers 1 -o a.xlsx")
    assert "last month, from 2023-01-01" in fit.out
    assert "last month, from 2023-03-01" in run("update a.xlsx new.csv -o b.xlsx").out
    rows = read_workbook("b.xlsx").model_.contents.rows
    assert to_totals(rows.inputs, rows.targets) == compute_monthly_totals(frame, "2023-03")


@pytest.mark.slow
def test_update_fills_missing_periods_of_a_grown_table(run, tmp_path):
    frame = make_demand(0.3)
    frame[:-9].to_csv(tmp_path / "old.csv", index=False)
    frame.to_csv(tmp_path / "all.csv", index=False)
    run("fit old.csv --target amount --missing-periods zero --horizon 2 --layers 1 -o a.xlsx")
    assert run("update a.xlsx all.csv -o b.xlsx").code == 0
    amounts = read_workbook("b.xlsx").model_.contents.rows.targets.columns["amount"]
    assert (len(amounts), amounts.sum()) == (200, frame.amount.sum())


def load_rows(tmp_path, rows, **options):
    pd.DataFrame(rows, dtype=object).to_csv(tmp_path / "wide.csv", header=False, index=False)
    return load_dataset(
        tmp_path / "wide.csv", ["sales"], ReadOptions(), period_options=PeriodOptions(**options)
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("headers", "dates"),
    [
        *(
            (MONTHS.strftime(pattern), MONTHS)
            for pattern in ["%Y-%m", "%b-%y", "%d/%m/%Y", "%Y%m", "Sales %B %Y"]
        ),
        (MONTHS.strftime("%b %Y").str.replace("Mar", "März").str.replace("Dec", "déc."), MONTHS),
        (
            [f"Q{index % 4 + 1} {2015 + index // 4}" for index in range(24)],
            pd.date_range("2015", periods=24, freq="QS"),
        ),
        (range(1990, 2014), pd.date_range("1990", periods=24, freq="YS")),
    ],
)
def test_period_columns_are_unpivoted_without_totals(tmp_path, headers, dates):
    rows = [[name, *row, row.sum()] for name, row in zip("ABCD", VALUES, strict=True)]
    total = ["Total", *VALUES.sum(axis=0), VALUES.sum()]
    data = load_rows(tmp_path, [["product", *headers, "Total"], *rows, total])
    expected = pd.DataFrame(VALUES.T, dates, list("ABCD")).stack().to_dict()  # noqa: PD013
    assert to_totals(data.inputs, data.targets) == expected
    assert data.timeline.series == ("product",)


def test_row_for_each_year_with_blank_future_months(tmp_path):
    first, second = VALUES[0].reshape(2, 12)
    rows = [[2021, *first, first.sum()], [2022, *second[:8], *[""] * 5]]
    data = load_rows(tmp_path, [["Year", *MONTH_NAMES, "Annual"], *rows])
    expected = {(month,): x for month, x in zip(MONTHS[:20], VALUES[0], strict=False)}
    assert to_totals(data.inputs, data.targets) == expected
    assert len(data.unlabelled) == 4


def test_trailing_zero_periods_are_ambiguous(tmp_path):
    rows = [["product", *MONTHS.strftime("%Y-%m")], ["A", *VALUES[0, :21], 0, 0, 0]]
    with pytest.raises(EpisodicError, match="last 3 periods are 0"):
        load_rows(tmp_path, rows)
    assert len(load_rows(tmp_path, rows, missing_periods="zero").inputs) == 24


def test_short_table_of_years_has_a_horizon(tmp_path):
    rows = [[name, *row[:7]] for name, row in zip("ABCD", VALUES, strict=True)]
    data = load_rows(tmp_path, [["country", *range(2018, 2025)], *rows], horizon=2)
    assert (data.timeline.step.months, data.timeline.series) == (12, ("country",))


def test_target_may_be_the_title_of_the_label_column(tmp_path):
    rows = [[name, *row] for name, row in zip("ABCD", VALUES, strict=True)]
    data = load_rows(tmp_path, [["Sales", *MONTHS.strftime("%Y-%m")], *rows], horizon=2)
    assert (len(data.inputs), data.timeline.series) == (96, ("series",))


def test_fiscal_years_must_name_both_calendar_years(tmp_path):
    header, (first, second) = ["FY", *np.roll(MONTH_NAMES, -3)], VALUES[0].reshape(2, 12)
    data = load_rows(tmp_path, [header, ["2021/22", *first], ["2022/23", *second]])
    assert to_totals(data.inputs, data.targets)[pd.Timestamp("2022-03"),] == first[-1]
    with pytest.raises(EpisodicError, match="2023/24"):
        load_rows(tmp_path, [header, [2021, *first], [2022, *second]])


def test_target_selects_the_row_of_its_name(tmp_path):
    costs, profit = VALUES[:2]
    rows = [["Sales", *(costs + profit)], ["Costs", *costs], ["Profit", *profit]]
    data = load_rows(tmp_path, [["item", *MONTHS.strftime("%Y-%m")], *rows])
    assert data.targets.columns["sales"].tolist() == (costs + profit).tolist()


def test_period_columns_stay_inputs_beside_a_target_column(tmp_path):
    data = load_rows(
        tmp_path, [["sales", 2020, 2021, 2022, 2023], *VALUES.reshape(-1, 4)[:, [0, 1, 2, 3, 1]]]
    )
    assert data.timeline is None and "2021" in data.inputs.columns


@pytest.mark.slow
def test_update_takes_more_period_columns(run, tmp_path):
    wide = pd.DataFrame(VALUES, pd.Index(list("ABCD"), name="product"), MONTHS.strftime("%Y-%m"))
    wide.iloc[:, :22].to_csv(tmp_path / "old.csv")
    wide.iloc[:, 21:].to_csv(tmp_path / "new.csv")
    run("fit old.csv --target sales --horizon 2 --layers 1 -o a.xlsx")
    assert "88 from before, and 8 new" in run("update a.xlsx new.csv -o b.xlsx").out

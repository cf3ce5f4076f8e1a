"""Exclusion of personal data, and privacy of a workbook without data."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.workbooks import read_parts

from episodic import Adam, EpisodicClassifier, EpisodicError, EpisodicRegressor, read_workbook
from episodic.data.dataset import build_dataset
from episodic.data.privacy import coarsen_rare_values, compute_typical_value
from episodic.model.label_sharing import get_stored_labels, validate_label_sharing
from episodic.preprocessing.encoder_fitting import fit_encoder
from episodic.preprocessing.regression_target import RegressionTarget
from episodic.training.binning import BinnedCurves

RNG = np.random.default_rng(0)
NUMBERS = RNG.integers(10**9, 9 * 10**9, 12)
NAMES = ["Anna Berg", "Okafor, John", "Dr. Xiu Lan", "Pierre Noël", "Tuva Aas", "Maria da Silva"]


def make_dataset(name, cells, input_names=None):
    X = pd.DataFrame({name: np.resize(cells, 120), "x": RNG.random(120)})
    return build_dataset(X, pd.DataFrame({"y": RNG.random(120)}), False, input_names)


def get_status(name, cells, input_names=None):
    return make_dataset(name, cells, input_names).column_status[name]


def validate_sharing(name, cells, shared_columns=()):
    data = make_dataset(name, cells)
    target = RegressionTarget.fit(data.inputs, data.targets)
    encoder = fit_encoder(data.inputs, target.extract_values(data.targets), np.ones(120), {})
    validate_label_sharing(encoder, target, shared_columns)


def format_numbers(form):
    return [form.format(number, str(number)[:3], str(number)[3:7]) for number in NUMBERS]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("customer_name", format_numbers("Customer {1}")),
        ("Surname", ["Berg", "Aas"]),
        ("Name", format_numbers("N{1}")),
        ("client", format_numbers("C{1}")),
        ("customerID", NUMBERS),
        ("Kundennummer", NUMBERS),
        ("Patient #", range(12)),
        ("home phone", NUMBERS),
        ("account", NUMBERS),
        ("card_no", format_numbers("{2}")),
        ("a", format_numbers("{1}-45-{2}")),
        ("a", [4111111111111111, 5555555555554444, 378282246310005]),
        ("served by", NAMES),
        ("sold_by", ["Berg", "Aas"]),
        ("shop manager", NAMES),
        ("Phone (home)", NUMBERS),
        ("N° client", NUMBERS),
        ("Kd-Nr", NUMBERS),
        ("Konto", NUMBERS % 900_000 + 100_000),
        ("card last 4", NUMBERS % 9000 + 1000),
        ("Фамилия", ["Иванов", "Петрова", "Ким"]),
        ("name", ["Okafor", "Tanaka", "Aas"]),
        ("a", ["C. Okafor", "H. Tanaka", "Aas, T."]),
        ("a", ["MOREAU Anne", "ROSSI Marco", "AAS Tuva"]),
        ("a", ["Anne", "Marco", "Tuva"]),
        ("a", ["Müller", "Schmidt", "Aas"]),
        ("customer", ["Berg", "Aas", "Oyelaran"]),
        ("customer", ["Walk-in", "berg", "aas"]),
        ("account manager", ["Berg", "Aas"]),
        ("client", ["Иванов", "Петрова", "Ким"]),
        ("address", ["4 Mill Drive", "17 Old Lane", "9 Station Road"]),
        ("Address line 1", ["Rose Cottage", "The Old Rectory", "Flat 2"]),
        ("a", format_numbers("{1} High Street, Leeds")),
        ("street", format_numbers("Hauptstraße {1}")),
        ("a", [f"10.0.{n}.7" for n in range(5)]),
        ("a", format_numbers("2001:db8::{2}")),
        ("a", ["00:1A:2B:3C:4D:5E", "00:1A:2B:3C:4D:5F"]),
        ("a", format_numbers("811218-{2}")),
        ("a", format_numbers("19811218-{2}")),
        ("a", [198112189876, 196709199530, 196408233234]),
        ("a", ["12345678Z", "87654321X", "X1234567L"]),
    ],
)
def test_a_personal_header_or_name_list_blocks_sharing_but_excludes_no_column(name, cells):
    assert get_status(name, cells) == "input"
    with pytest.raises(EpisodicError, match="may identify people"):
        validate_sharing(name, cells)
    validate_sharing(name, cells, [name])


@pytest.mark.parametrize(
    "cells",
    [
        [*format_numbers("u{1}@example.com"), "unknown"],
        format_numbers("+44 20 {2} {2}"),
        format_numbers("({1}) {1}-{2}"),
        format_numbers("DE89 3704 {2} {2} {2} 00"),
        format_numbers("**** **** **** {2}"),
        [4111111111111111, 5555555555554444, 378282246310005, 4012888888881881, 30569309025904],
    ],
)
def test_provably_personal_values_are_excluded_unless_selected(cells):
    assert get_status("a", cells) == "left out: personal"
    assert get_status("a", cells, ["a"]) == "input"


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("shop_name", NAMES),
        ("product name", format_numbers("Widget {1}")),
        ("store_id", NUMBERS),
        ("name", ["Ford Pinto", "Fiat 128", "Toyota Corolla", "Saab 99LE"]),
        ("species", ["E. coli", "S. aureus"]),
        ("level", ["min", "max"]),
        ("no_staff", range(12)),
        ("title", ["Mr", "Mrs", "Dr"]),
        ("city", ["San Jose", "St Paul", "New York"]),
        ("sku", format_numbers("{1}-{1}-{2}")),
        ("customers", range(12)),
        ("number of customers", range(12)),
        ("doctor", [*[0] * 20, *range(12)]),
        ("customer_age", range(20, 32)),
        ("customer", ["new", "returning"]),
        ("account_balance", NUMBERS),
        ("account", ["Rent", "Travel"]),
        ("card", ["Visa", "Amex"]),
        ("phone", ["yes", "no"]),
        ("email", [0, 1]),
        ("cell", range(1000, 1012)),
        ("name", ["Espresso", "Latte", "Scone", "Green tea"]),
        ("Name", ["Office Chair", "Standing Desk", "Whiteboard", "USB Hub"]),
        ("name", ["Apples", "Bananas", "Kiwis"]),
        ("contact", ["cellular", "telephone", "unknown"]),
        ("owner", ["First Owner", "Second Owner"]),
        ("student", ["Yes", "No"]),
        ("customer", ["A", "B", "C"]),
        ("type of customer", ["Key", "Niche"]),
        ("address", ["U", "R"]),
        ("time at address", ["under 1 year", "1 to 5 years", "over 5 years"]),
        ("store address", format_numbers("{1} High Street, Leeds")),
        ("street", ["Pave", "Grvl"]),
        ("version", ["1.2.0.4", "1.3.0.1"]),
        ("income", ["100000-200000", "200000-500000", "500000-1000000"]),
        ("revenue", NUMBERS),
    ],
)
def test_impersonal_columns_are_inputs(name, cells):
    assert get_status(name, cells) == "input"


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("product name", format_numbers("Widget {1}")),
        ("species", ["E. coli", "S. aureus"]),
        ("customer", ["new", "returning"]),
        ("customer_age", range(20, 32)),
        ("doctor", [*[0] * 20, *range(12)]),
        ("account", ["Rent", "Travel"]),
        ("income", ["100000-200000", "200000-500000", "500000-1000000"]),
    ],
)
def test_impersonal_labels_can_be_shared(name, cells):
    validate_sharing(name, cells)


def make_staff(rows):
    rng = np.random.default_rng(rows)
    X = pd.DataFrame(
        {
            "salary": rng.lognormal(11, 0.5, rows).round(2),
            "loan": rng.integers(1000, 90_000, rows).astype(float),
            "bonus": [7431.0, *[0] * (rows - 1)],
            "hired": pd.Timestamp("2001-01-01") + pd.to_timedelta(rng.choice(8000, rows), "D"),
            "team": ["Secret A", "Secret B", "Secret B", *np.resize(["ops", "lab"], rows - 3)],
            "site": [f"Secret {n // 2}" if n < 50 else f"site {n % 5}" for n in range(rows)],
        }
    )
    return X, np.log(X.salary) + (X.loan > 40_000) + rng.normal(0, 0.1, rows)


@pytest.mark.slow
@pytest.mark.parametrize("rows", [12, 40, 200])
def test_workbook_without_data_stores_no_rare_value_or_label(path, rows):
    X, y = make_staff(rows)
    model = EpisodicRegressor(1, trainer=Adam(neurons=2, steps=30), inputs=list(X)).fit(X, y)
    model.to_excel(path, data=False)
    assert b"Secret" not in b"".join(read_parts(path).values())

    book = openpyxl.load_workbook(path, data_only=True)
    cells = [cell for tab in book for row in tab.values for cell in row]
    assert not set(cells) & set(X.hired)
    stored_values = [cell for cell in cells if isinstance(cell, int | float)]
    stored = read_workbook(path).model_
    assert stored.stack.layers[0].curves
    for curves in stored.stack.layers[0].curves:
        feature = stored.encoder.features[curves.source]
        if hasattr(feature, "spread"):
            raw = curves.knots * feature.spread + feature.centre
            stored_values += list(
                np.exp(raw) + feature.origin if hasattr(feature, "origin") else raw
            )
    days = (X.hired - pd.Timestamp("1899-12-30")).dt.days
    secrets = np.concatenate([X.salary, X.loan, [7431], days])
    assert np.abs(secrets[:, None] - stored_values).min() > 0.005
    with pytest.warns(match="Unknown"):
        np.testing.assert_allclose(read_workbook(path).predict(X), model.predict(X))


def test_workbook_without_data_stores_product_labels_and_rejects_personal_ones(path):
    columns = {
        "customer": ["Oyelaran", "Brandvold", "Szabados"],
        "address": ["4 Quince Walk", "17 Larch Mews"],
        "origin": ["10.9.8.7", "172.16.5.44"],
        "ref": ["811218-9876", "670919-9530"],
        "product": ["Espresso", "Green tea", "Flapjack"],
    }
    X = pd.DataFrame({name: RNG.choice(cells, 60) for name, cells in columns.items()})
    y = RNG.random(60)
    with pytest.raises(EpisodicError, match="'customer'.*'address'.*'origin'.*'ref'"):
        EpisodicRegressor(1, neurons=0).fit(X, y).to_excel(path, data=False)
    assert not path.exists()
    EpisodicRegressor(1, neurons=0, inputs=["product"]).fit(X, y).to_excel(path, data=False)
    stored = b"".join(read_parts(path).values())
    stored_values = [
        cell for cells in columns.values() for cell in cells if cell.encode() in stored
    ]
    assert stored_values == columns["product"]


def test_stored_labels_are_listed_by_column():
    X, y = make_staff(40)
    model = (
        EpisodicClassifier(1, neurons=0, inputs=list(X)).fit(X, (y > 11.5).rename("high")).model_
    )
    assert list(get_stored_labels(model.encoder, model.target)) == ["team", "high"]


COLUMNS = st.builds(
    lambda numbers, unit: np.sort(numbers) * unit,
    st.lists(st.integers(1, 30) | st.integers(-3000, 90_000).filter(bool), min_size=1, max_size=40),
    st.sampled_from([1.0, 0.01, 1000.0]),
)


def is_rare_value(number, column):
    return 0 < np.isclose(column, number, rtol=1e-9).sum() < 3


@given(COLUMNS)
def test_coarsened_statistics_cover_the_column_and_equal_no_rare_value(column):
    lowest, highest = coarsen_rare_values(column)[[0, -1]]
    assert lowest <= column[0] and column[-1] <= highest or len(set(column)) == 1
    assert not any(
        is_rare_value(n, column) for n in (lowest, highest, compute_typical_value(column))
    )


@given(COLUMNS.filter(lambda column: len(column) >= 3), st.integers(2, 64))
def test_no_knot_equals_a_rare_value(column, bins):
    ((_, knots),) = BinnedCurves(column[None], np.arange(1), 1, bins, np.zeros(1)).knots
    assert (np.diff(knots) > 0).all()
    assert not any(is_rare_value(knot, column) for knot in knots)


def test_a_column_of_ones_and_zeros_keeps_its_range():
    model = EpisodicRegressor(1).fit([[0], [0], [1], [1]], [1, 2, 3, 4]).model_
    (column,) = model.encoder.columns
    assert (column.lowest, column.typical, column.highest) == (0, 1, 1)


def test_customer_numbers_that_never_recur_do_not_block_sharing():
    validate_sharing("customer_id", np.random.default_rng(0).choice(10**6, 120, replace=False))


def test_a_table_of_four_rows_keeps_its_labels():
    X = pd.DataFrame({"a": ["on", "on", "off", "off"], "b": ["on", "off", "on", "off"]})
    assert (np.diff(EpisodicRegressor(1).fit(X, [3, 2, 1, 0]).predict(X)) < -0.5).all()

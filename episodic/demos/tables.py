"""Made-up tables for the tutorial. Each is a simple formula plus seeded noise, and no real data."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

_CUTS = {"Fair": 0.8, "Good": 0.92, "Ideal": 1.0}
_COLOURS = {"J": 0.7, "H": 0.88, "F": 1.05, "D": 1.18}
_CLARITIES = {"SI2": 0.72, "SI1": 0.85, "VS2": 1.0, "VS1": 1.08, "IF": 1.35}
_CITIES = {"Ashford": 1400, "Brookvale": 620, "Cedar Bay": 260, "Dunmore": 90}


def diamonds(rows: int = 600, seed: int = 0) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"carat": rng.lognormal(-0.35, 0.45, rows).clip(0.2, 2.5).round(2)})
    price = 5200 * table["carat"] ** 1.8 * rng.lognormal(0, 0.06, rows)
    for name, grades in {"cut": _CUTS, "colour": _COLOURS, "clarity": _CLARITIES}.items():
        table[name] = rng.choice(list(grades), rows)
        price *= table[name].map(grades)
    return table.assign(price=price.round().astype(int))


def make_new_diamonds() -> pd.DataFrame:
    return diamonds(5000, seed=1).drop(columns="price")


def make_loans(rows: int = 1500) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "customer_id": rng.choice(10**6, rows, replace=False),
            "age": rng.integers(19, 76, rows),
            "income": rng.lognormal(10.7, 0.4, rows).round(-2).astype(int),
            "amount": rng.integers(10, 300, rows) * 100,
            "late_payments": rng.poisson(0.6, rows),
            "housing": rng.choice(["own", "rent"], rows),
        }
    )
    burden, rents = table["amount"] / table["income"], table["housing"] == "rent"
    young_or_old = ((table["age"] - 50) / 20) ** 2
    risk = expit(
        -6.2 + burden * (2 + 4 * rents) + 0.8 * table["late_payments"] + 1.3 * young_or_old
    )
    return table.assign(default=(rng.random(rows) < risk).astype(int))


def home_sales() -> pd.DataFrame:
    rng, months = np.random.default_rng(0), pd.date_range("2019-01-01", periods=72, freq="MS")
    season = 1 - 0.22 * np.cos(2 * np.pi * (months.month.to_numpy() - 1) / 12)
    tables = []
    for city, size in _CITIES.items():
        trend = np.exp(rng.normal(0.003, 0.008, len(months)).cumsum())
        sales = rng.poisson(size * trend * season)
        tables.append(pd.DataFrame({"city": city, "month": months, "sales": sales}))
    return pd.concat(tables, ignore_index=True)


def make_invoices() -> pd.DataFrame:
    """Invoice lines on weekdays. One in thirty is a refund, and the last month is incomplete."""
    rng, days = np.random.default_rng(0), pd.bdate_range("2022-01-01", "2026-01-14")
    season = 1 + 0.3 * np.cos(2 * np.pi * (days.month.to_numpy() - 11) / 12)
    dates = days.repeat(rng.poisson(12 * season * np.linspace(1, 1.3, len(days))))
    signs = np.where(rng.random(len(dates)) < 1 / 30, -1, 1)
    return pd.DataFrame(
        {
            "invoice": [f"INV-{10_001 + index}" for index in range(len(dates))],
            "date": dates,
            "region": rng.choice(["North", "South", "West"], len(dates), p=[0.5, 0.3, 0.2]),
            "amount": (signs * rng.lognormal(5.5, 0.4, len(dates))).round(2),
        }
    )


def make_mixes(rows: int = 400, seed: int = 0) -> pd.DataFrame:
    """Kilograms in a cubic metre. Slag replaces cement, and plasticiser replaces water."""
    rng = np.random.default_rng(seed)
    binder, share = rng.uniform(260, 480, rows), rng.uniform(0, 0.5, rows)
    plasticiser, age = rng.uniform(0, 8, rows), rng.choice([3, 7, 14, 28, 56, 90], rows)
    cement, slag = binder * (1 - share), binder * share
    water = 200 - 5 * plasticiser + rng.normal(0, 7, rows)
    hardened = age / (4 + 0.85 * age)
    strength = 125 * hardened / 11 ** (water / (cement + 0.7 * hardened * slag))
    return pd.DataFrame(
        {
            "cement": cement.round().astype(int),
            "slag": slag.round().astype(int),
            "water": water.round().astype(int),
            "plasticiser": plasticiser.round(1),
            "age_days": age,
            "strength": (strength * rng.lognormal(0, 0.04, rows)).round(1),
        }
    )


def make_new_mixes() -> pd.DataFrame:
    return make_mixes(100, seed=1)


class SampleTable(NamedTuple):
    description: str
    make: Callable[[], pd.DataFrame]


SAMPLE_TABLES = {
    "diamonds": SampleTable("600 made-up diamonds, with prices.", diamonds),
    "new-diamonds": SampleTable("5,000 more made-up diamonds, without prices.", make_new_diamonds),
    "loans": SampleTable("1,500 made-up loans, and whether each defaulted.", make_loans),
    "home-sales": SampleTable("Six years of made-up monthly sales in four cities.", home_sales),
    "invoices": SampleTable("Four years of made-up invoice lines in three regions.", make_invoices),
    "mixes": SampleTable("400 made-up concrete mixes, with their strength.", make_mixes),
    "new-mixes": SampleTable("100 more made-up concrete mixes.", make_new_mixes),
}

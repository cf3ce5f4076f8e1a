"""Tables over time."""

import numpy as np
import pandas as pd

from episodic.data.dataset import SplitOptions, build_dataset


def make_panel(frequency, periods, shops=1):
    """Each shop has its own level, slope and peak in a cycle of twelve periods."""
    rng = np.random.default_rng(0)
    period, shop = np.divmod(np.arange(periods * shops), shops)
    price = rng.uniform(1, 3, len(shop)).round(2)
    dates = pd.date_range("2015-01-01", periods=periods, freq=frequency)
    X = pd.DataFrame({"date": dates[period], "shop": [f"shop {n}" for n in shop], "price": price})
    sales = (100 + period) * (1 + shop) + 30 * np.sin((period + 3 * shop) * np.pi / 6) - 10 * price
    return X, pd.Series(sales + rng.normal(0, 1, len(shop)), name="sales")


def detect_series(X, y, time=None):
    data = build_dataset(X, y.to_frame("y"), classes=False, split_options=SplitOptions(time=time))
    return data.timeline, data.inputs

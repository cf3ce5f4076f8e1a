"""Splitter selection, and the refits that each splitter plans."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.series import make_panel
from support.tables import make_smooth_table

from episodic.data.dataset import build_dataset
from episodic.data.groups import Groups
from episodic.model_selection.splitters import select_splitter
from episodic.model_selection.splitters.group import GroupSplitter
from episodic.model_selection.splitters.random import RandomSplitter
from episodic.model_selection.splitters.time import PeriodSplitter, TimeSplitter

PLAIN, SERIES = (
    build_dataset(X, y.to_frame(), classes=False)
    for X, y in (make_smooth_table(120), make_panel("MS", 60, 2))
)
GROUPED = replace(PLAIN, groups=Groups("site", np.arange(120) % 20))


@pytest.mark.parametrize(
    ("data", "method", "can_forecast", "expected_type"),
    [
        (PLAIN, "auto", False, RandomSplitter),
        (GROUPED, "auto", False, GroupSplitter),
        (PLAIN, "time", False, TimeSplitter),
        (SERIES, "auto", False, TimeSplitter),
        (SERIES, "auto", True, PeriodSplitter),
    ],
)
def test_selected_splitter_plans_either_folds_or_backtests(
    data, method, can_forecast, expected_type
):
    splitter, rows = select_splitter(data, method, can_forecast), np.arange(120)
    assert type(splitter) is expected_type
    folds = splitter.plan_folds(splitter.rank_rows(np.random.default_rng(0)), rows, 4, 0)
    expected_counts = (0, 3) if isinstance(splitter, TimeSplitter) else (4, 0)
    assert (len(folds), len(splitter.plan_backtests(rows))) == expected_counts


@settings(max_examples=15)
@given(st.integers(0, 999), st.integers(2, 8))
def test_group_folds_test_each_row_once_and_share_no_group(seed, fold_count):
    splitter, groups = GroupSplitter(GROUPED), GROUPED.groups.numbers
    split = splitter.rank_rows(np.random.default_rng(seed))
    folds = splitter.plan_folds(split, np.arange(120), fold_count, 0)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(120))
    assert all(set(groups[training]).isdisjoint(groups[test]) for training, test in folds)

"""Parallel refits give the same model on any number of cores."""

import os
import subprocess
import sys
from functools import partial
from threading import get_ident

import joblib
import numpy as np
import pandas as pd
import pytest
from support.tables import make_smooth_table

from episodic import EpisodicError, EpisodicRegressor
from episodic.errors import Option, OptionHint, require
from episodic.model import parallel
from episodic.model.parallel import run_parallel


@pytest.fixture
def two_cores(monkeypatch):
    """Return a function that sends even the quickest jobs to two workers."""

    def enable_workers():
        monkeypatch.setattr(parallel, "MIN_PARALLEL_SECONDS", 0)
        monkeypatch.setattr(joblib, "cpu_count", lambda: 2)

    return enable_workers


def get_worker_pids(cells=100):
    return list(run_parallel([os.getpid] * 4, cells))


@pytest.mark.slow
def test_only_slow_jobs_on_a_table_of_modest_size_go_to_workers(two_cores):
    assert set(get_worker_pids()) == {os.getpid()}
    two_cores()
    assert os.getpid() not in get_worker_pids()[1:]
    assert set(get_worker_pids(cells=20_000_000)) == {os.getpid()}


@pytest.mark.slow
@pytest.mark.parametrize(
    "kind", ["folds", *(pytest.param(kind, marks=pytest.mark.slow) for kind in ("groups", "time"))]
)
def test_the_workbook_is_the_same_on_one_core_and_on_two(two_cores, path, kind):
    X, y = make_smooth_table(72)
    settings, groups = {"folds": 3}, None
    if kind == "groups":
        X["site"] = groups = pd.Series(np.arange(72) % 12, name="site").map("site {}".format)
    if kind == "time":
        X["month"] = pd.date_range("2015-01-01", periods=72, freq="MS")
        settings = {"time": "month"}

    def export_bytes():
        model = EpisodicRegressor(2, neurons=2, **settings).fit(X, y, groups=groups)
        model.to_excel(path, predict_rows=1)
        return path.read_bytes()

    sequential = export_bytes()
    two_cores()
    assert export_bytes() == sequential


def test_worker_error_keeps_its_hints(two_cores):
    two_cores()
    failing = partial(require, False, "Too wide.", OptionHint(Option.INPUTS))
    with pytest.raises(EpisodicError) as raised:
        list(run_parallel([os.getpid, os.getpid, failing], 100))
    assert (raised.value.problem, *raised.value.hints) == (
        "Too wide.",
        OptionHint(Option.INPUTS),
    )


def test_a_worker_starts_no_workers():
    def count_nested_workers():
        parallel.MIN_PARALLEL_SECONDS = 0
        return len(set(run_parallel([lambda: (os.getpid(), get_ident())] * 4, 100)))

    assert joblib.Parallel(2)([joblib.delayed(count_nested_workers)()]) == [1]


@pytest.mark.slow
def test_a_script_needs_no_main_guard(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import os, joblib\n"
        "from episodic.model import parallel\n"
        "parallel.MIN_PARALLEL_SECONDS, joblib.cpu_count = 0, lambda: 2\n"
        "print('started')\n"
        "print(len(set(parallel.run_parallel([os.getpid] * 3, 100))) > 1)\n"
    )
    process = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert (process.stdout.split(), process.stderr) == (["started", "True"], "")

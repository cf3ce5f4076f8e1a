"""Compares workbooks of each released format with that release's recorded output."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from episodic import read_workbook

FIXTURES = sorted((Path(__file__).parents[2] / "fixtures").glob("format-*/*.xlsx"))


@pytest.fixture(params=FIXTURES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def released(request, path):
    shutil.copy(request.param, path)
    return request.param


def assert_as_released(released, path, run):
    expected = pd.read_csv(released.with_suffix(".csv"))
    added = expected.filter(regex="^(predicted|low|high|probability)_")
    expected.drop(columns=added.columns).to_csv("rows.csv", index=False)
    options = ["--interval"] if "low_" in "".join(added) else []
    assert run("predict", path, "rows.csv", "-o", "scored.csv", *options).code == 0
    pd.testing.assert_frame_equal(pd.read_csv("scored.csv")[added.columns], added, rtol=1e-11)

    recorded = json.loads(released.with_suffix(".json").read_text())
    actual = json.loads(run("layers --json", path).out)
    for key in ("targets", "best_layer", "output_layer"):
        assert actual[key] == recorded[key]
    np.testing.assert_allclose(
        *(pd.DataFrame(report["layers"]) for report in (actual, recorded)), rtol=1e-9
    )
    if "evaluation" in recorded:
        metric_tables = (pd.DataFrame(report["evaluation"]) for report in (actual, recorded))
        pd.testing.assert_frame_equal(*metric_tables, rtol=1e-9)
    assert [note[:40] for note in actual["notes"]] == [note[:40] for note in recorded["notes"]]
    # Earlier releases applied a target's bounds without listing them.
    descriptions = read_workbook(path).columns_.items()
    assert {name: text.split(", never ")[0] for name, text in descriptions} == recorded["columns"]
    assert run("verify", path).code == 0


def test_released_workbook_matches_recorded_output(released, path, run):
    assert_as_released(released, path, run)


@pytest.mark.slow
def test_reexported_workbook_matches_recorded_output(released, path, run):
    read_workbook(path).to_excel(path)
    assert_as_released(released, path, run)

"""Group splits: groups are held out whole, and the errors are those of new groups."""

import numpy as np
import pandas as pd
import pytest
from support.tables import save_table
from support.workbooks import RecalculatedWorkbook, edit_workbook, read_parts, to_cell_entries

from episodic import EpisodicClassifier, EpisodicError, EpisodicRegressor, read_workbook
from episodic.data.dataset import build_dataset
from episodic.model_selection.splits import Role

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def make_visits(patients, seed, visit_count=6):
    """Return visits with a patient effect of standard deviation 10, and noise of 2."""
    rng = np.random.default_rng(seed)
    level, weight = rng.normal(0, 10, patients), rng.normal(80, 9, patients).round(1)
    patient_indices, dose = (
        np.arange(patients).repeat(visit_count),
        rng.uniform(1, 9, patients * visit_count),
    )
    names = [f"Q{seed}-{n:04}" for n in patient_indices]
    X = pd.DataFrame({"patient_id": names, "weight": weight[patient_indices], "dose": dose})
    return X, pd.Series(
        level[patient_indices] + 3 * dose + rng.normal(0, 2, len(patient_indices)), name="y"
    )


(X, Y), (NEW, NEW_Y) = make_visits(80, 0), make_visits(500, 1)


@pytest.mark.parametrize("inputs", [None, ["weight", "dose"]])
def test_reported_error_and_coverage_generalize_to_new_groups(inputs):
    model = EpisodicRegressor(1, inputs=inputs).fit(X, Y)
    reported = model.evaluation_.set_index("measure").model
    assert reported.rmse == pytest.approx(
        (model.predict(NEW) - NEW_Y).pow(2).mean() ** 0.5, rel=0.2
    )
    assert 0.85 < NEW_Y.between(*model.predict_interval(NEW)).mean() < 0.98
    assert ("rmse_known" in reported) == (inputs is None)
    if inputs is None:  # the recurring patient_id is an input
        assert reported.rmse_known == pytest.approx(2.3, rel=0.3)
        assert np.median(np.diff(model.predict_interval(X), axis=0)) < 12


@pytest.mark.parametrize("classes", [False, True])
@pytest.mark.parametrize("groups", [np.arange(480) % 3, np.arange(480) // 8])
def test_each_group_has_one_role(groups, classes):
    model = (EpisodicClassifier if classes else EpisodicRegressor)(1, test=0.1)
    roles = model.fit(X, Y > 15 if classes else Y, groups=groups).model_.contents.rows.roles
    assert pd.Series(roles).groupby(groups).nunique().max() == 1 and set(roles) == set(Role)


def test_groups_of_an_input_column_all_train_unless_held_out_for_testing():
    model = EpisodicRegressor(1, neurons=0, test=0.1).fit(X, Y, groups="patient_id")
    roles = pd.Series(model.model_.contents.rows.roles).groupby(X.patient_id).agg(frozenset)
    training = frozenset({Role.TRAINING})
    assert set(roles) == {frozenset({Role.TEST}), training, training | {Role.VALIDATION}}


def test_group_column_detection():
    def detect_group_column(table, **options):
        groups = build_dataset(table, Y.to_frame(), classes=False, **options).groups
        return groups and groups.name

    rows, plain = np.arange(480), X.drop(columns="patient_id")
    assert detect_group_column(X) == detect_group_column(X, ignored=["patient_id"]) == "patient_id"
    assert detect_group_column(plain.assign(batch_id=rows // 6)) == "batch_id"
    assert detect_group_column(plain.assign(batch_id=rows // 60)) is None
    assert detect_group_column(plain.assign(batch_id=rows)) is None
    months = pd.date_range("2020", periods=12, freq="MS")[rows % 12]
    assert detect_group_column(plain.assign(shop_id=rows // 12, month=months)) is None


def test_ignored_group_labels_are_not_written(run, path):
    table = save_table("t.csv", X, Y)
    options = "--layers 1 --neurons 0 --group patient_id --ignore patient_id --predict-rows 1"
    result = run(f"fit {table} --target y {options} -o", path)
    assert "new groups of 'patient_id'" in result.out
    assert b"Q0-" not in b"".join(read_parts(path).values())
    assert "new groups of 'patient_id'" in run("layers", path).out


@pytest.mark.parametrize("labels", [8, 40, None])
def test_an_unknown_category_or_code_widens_the_interval(labels, path):
    rng = np.random.default_rng(0)
    count = labels or 40
    sites, effects = rng.integers(count, size=600), rng.normal(0, 10, count)
    table = pd.DataFrame({"site": [f"s{n}" for n in sites] if labels else sites + 100})
    table["x"] = rng.normal(size=600)
    model = EpisodicRegressor(1, validation=0.15)
    model.fit(table, effects[sites] + table.x + rng.normal(size=600))
    cases = pd.DataFrame({"site": [table.site[0], "new" if labels else 120.5], "x": 0.0})
    bounds = np.transpose(model.predict_interval(cases))
    known, unknown = np.ptp(bounds, axis=1)
    assert known < 6 and 0.7 < unknown / (2 * 1.645 * effects.std()) < 1.7
    model.to_excel(path, data=False, predict_rows=2, share_labels="site")
    edit_workbook(path, predict_inputs=to_cell_entries(cases))
    np.testing.assert_allclose(
        RecalculatedWorkbook(path).read_numbers("predict_outputs")[:, 1:], bounds, 1e-9
    )
    np.testing.assert_allclose(np.transpose(read_workbook(path).predict_interval(cases)), bounds)


def test_invalid_groups_raise():
    with pytest.raises(EpisodicError, match="each of the 480 rows"):
        EpisodicRegressor().fit(X, Y, groups=[1, 2])
    with pytest.raises(EpisodicError, match="same group"):
        EpisodicRegressor().fit(X, Y, groups=np.ones(480))
    with pytest.raises(EpisodicError, match="Choose one"):
        EpisodicRegressor(time="dose").fit(X, Y, groups="weight")

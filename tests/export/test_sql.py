"""The exported query, on the real engines."""

import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import pytest
from export_models import EXAMPLES, draw_models, get_example, get_wide_model
from hypothesis import given, settings
from support.exports import assert_query_matches_python, predict_in_python
from support.tables import make_smooth_table

from episodic import EpisodicError, EpisodicRegressor
from episodic.export.write import export_sql


@pytest.mark.parametrize("name", EXAMPLES)
def test_fitted_model_matches_python(name, dialect, run_query):
    estimator, rows = get_example(name)
    assert_query_matches_python(run_query, dialect, estimator.model_, rows)


def test_random_model_matches_python(dialect, run_query):
    @settings(max_examples=3 if dialect == "spark" else 8)
    @given(draw_models())
    def compare(example):
        assert_query_matches_python(run_query, dialect, *example)

    compare()


def test_wide_model_matches_python_under_a_filter(dialect, run_query):
    """An engine that inlined each stage, or the filter, into the next would never finish."""
    model, rows = get_wide_model(neuron_count=40, layer_count=6)
    expected = predict_in_python(model, rows)["predicted_spend"]
    threshold = expected.mean()
    query = export_sql(model, "cases", dialect, ["all"])
    result = run_query(f"SELECT * FROM ({query}) AS q WHERE predicted_spend > {threshold}", rows)
    assert 0 < len(result) < len(rows) - 1
    np.testing.assert_allclose(
        list(result["predicted_spend"]), expected[expected > threshold], 1e-9
    )


def test_query_size_is_proportional_to_the_weight_count(dialect):
    sizes = []
    for neuron_count in (16, 64):
        model, _ = get_wide_model(neuron_count)
        weight_count = sum(layer.weights.size for layer in model.stack.layers)
        sizes.append(len(export_sql(model, "cases", dialect, ["all"])) / weight_count)
    assert sizes[1] <= sizes[0] < 60


@pytest.mark.slow
def test_postgresql_does_not_compile_the_query(postgresql):
    X, y = make_smooth_table()
    query = EpisodicRegressor(2, neurons=30, trainer="adam").fit(X, y).to_sql("big", "postgresql")
    with postgresql.transaction(force_rollback=True):
        postgresql.execute(
            "CREATE TEMPORARY TABLE big AS SELECT n AS a, n AS b, n AS c "
            "FROM generate_series(1, 300000) AS n; ANALYZE big"
        )
        ((plan,),) = postgresql.execute(f"EXPLAIN (FORMAT JSON) {query}").fetchone()
    assert plan["Plan"]["Total Cost"] < 100_000  # the default jit_above_cost


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite"])
def test_text_among_numbers_gets_no_prediction_unless_it_marks_a_blank(dialect, run_query):
    estimator, _ = get_example("numeric_codes")
    rows = pd.DataFrame({"store_id": 100, "x": ["1.5", " N/A ", "", "12 kg"]})
    result = run_query(estimator.to_sql("cases", dialect, "all"), rows)["predicted_y"]
    np.testing.assert_allclose(list(result[:3]), estimator.predict(rows[:3]), 1e-9)
    assert result[3] is None


def test_booleans_match_the_labels_yes_and_no(dialect, run_query):
    """DuckDB reads a CSV column of yes and no as booleans. F for female is no boolean."""
    X, y = make_smooth_table()
    X["smoker"], X["sex"] = ["yes", "no", "no"] * 40, ["F", "M"] * 60
    estimator = EpisodicRegressor(1, neurons=1).fit(X, y + 30 * (X["smoker"] == "yes"))
    rows = X[:3].assign(smoker=[True, False, False], sex=False)
    expected = estimator.predict(X[:3].assign(sex="unknown"))
    np.testing.assert_allclose(estimator.predict(rows), expected)
    assert_query_matches_python(run_query, dialect, estimator.model_, rows)


def test_text_in_a_local_format_gets_no_prediction(dialect, run_query):
    """An engine would read 1.250 as 1.25, and 03/04/2021 as in March."""
    dates = pd.date_range("2021-01-01", periods=40, freq="5D")
    X = pd.DataFrame({"x": [f"1.{n}0,5" for n in range(10, 50)], "day": dates.strftime("%d/%m/%Y")})
    estimator = EpisodicRegressor(1, neurons=1, split="random").fit(X, np.arange(40) ** 1.5)
    rows = pd.DataFrame({"x": [1250.0, 1250.0], "day": ["2021-04-03", "03/04/2021"]})
    query = estimator.to_sql(dialect=dialect)
    predictions = run_query(query, rows).iloc[:, 2].tolist()
    assert predictions == [pytest.approx(estimator.predict(rows[:1])[0], 1e-9), None]
    assert run_query(query, rows.assign(x="1.250")).iloc[:, 2].tolist() == [None, None]


@pytest.mark.parametrize("connect", [duckdb.connect, sqlite3.connect])
def test_table_name_is_quoted_and_may_have_a_schema(connect):
    estimator, _ = get_example("numeric_codes")
    with closing(connect(":memory:")) as connection:
        connection.execute('CREATE TABLE "a""b; --" AS SELECT 100 AS store_id, 1 AS x, 7 AS v1')
        dialect = "duckdb" if connect is duckdb.connect else "sqlite"
        (row,) = connection.execute(estimator.to_sql('main.a"b; --', dialect, "all")).fetchall()
    expected = estimator.predict(pd.DataFrame({"store_id": [100], "x": [1]}))[0]
    assert row[:4] == (100, 1, 7, pytest.approx(expected, 1e-9))


@pytest.mark.parametrize(
    ("name", "dialect", "message"),
    [
        ("y" * 60, "postgresql", "limits a name to 63 bytes; 'predicted_yyy"),
        ("${y}", "spark", r"variable in the name 'predicted_\$\{y\}'"),
        ("y", "oracle", "dialect must be one of duckdb, sqlite, postgresql, spark; got 'oracle'"),
    ],
)
def test_inexpressible_name_or_unknown_dialect_is_refused(name, dialect, message):
    X, y = make_smooth_table(30)
    estimator = EpisodicRegressor(1, neurons=1).fit(X, y.rename(name))
    with pytest.raises(EpisodicError, match=message):
        estimator.to_sql(dialect=dialect)
    assert f'"predicted_{name}"' in estimator.to_sql()

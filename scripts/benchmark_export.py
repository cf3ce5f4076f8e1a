"""Exported SQL: scoring in DuckDB beside pandas, and each engine's time to plan a wide model.

PostgreSQL and Spark need the `engines` extra:
pg_virtualenv -t python scripts/benchmark_export.py planning --dialects postgresql spark
"""

import argparse
import sqlite3
import tempfile
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from typing import Any

import duckdb
from benchmark_speed import LARGE, MILLION, make_sales_table, measure_python
from peers import print_header, print_row, time_call

from episodic import Adam, EpisodicRegressor

_RUN_QUERY = """
import duckdb, pathlib
duckdb.execute(f"COPY ({pathlib.Path('query.sql').read_text()}) TO 'scored.parquet'").fetchall()
"""


def score_in_pandas(model: EpisodicRegressor, connection: Any) -> None:
    """Store what the query returns: the table's columns, the prediction and its interval."""
    frame = connection.table("cases").df()
    low, high = model.predict_interval(frame)
    scored = frame.assign(predicted=model.predict(frame), low=low, high=high)
    connection.from_df(scored).to_parquet("scored.parquet")


def report_scoring(row_count: int) -> None:
    X = make_sales_table(LARGE).drop(columns="weight")
    y = X.pop("price")
    model = EpisodicRegressor().fit(X, y)
    query, connection = model.to_sql(share_labels="all"), duckdb.connect()
    cases = make_sales_table(row_count)[X.columns]
    connection.from_df(cases).create("cases")
    print_header(f"{row_count:,} rows", "DuckDB, s", "pandas, s", "ratio")
    for title, sql, score in (
        (
            "with intervals, to Parquet",
            f"COPY ({query}) TO 'scored.parquet'",
            lambda: score_in_pandas(model, connection),
        ),
        (
            "sum of the predictions",
            f"SELECT sum(predicted_price) FROM ({query})",
            lambda: model.predict(connection.table("cases").df()).sum(),
        ),
    ):
        seconds = time_call(lambda sql: connection.execute(sql).fetchall(), sql)[1]
        pandas_seconds = time_call(score)[1]
        print_row([title, seconds, pandas_seconds, seconds / pandas_seconds])

    print_header("rows, from and to Parquet", "DuckDB, s", "peak memory, GB")
    Path("query.sql").write_text(query.replace('"cases"', "'cases.parquet'"))
    for copy_count in (1, 10):
        connection.sql(f"SELECT cases.* FROM cases, range({copy_count})").to_parquet(
            "cases.parquet"
        )
        print_row([f"{copy_count * row_count:,}", *measure_python("-c", _RUN_QUERY)])


def connect_engine(dialect: str) -> Any:
    """Return a function that runs a statement on `dialect`'s engine and fetches its rows."""
    if dialect == "spark":
        from pyspark.sql import SparkSession

        options = {"spark.driver.host": "127.0.0.1", "spark.ui.enabled": "false"}
        session = SparkSession.builder.master("local[1]").config(map=options).getOrCreate()
        return lambda sql: session.sql(sql).collect()
    if dialect == "postgresql":
        import psycopg

        connection: Any = psycopg.connect()
    else:
        connection = {"duckdb": duckdb, "sqlite": sqlite3}[dialect].connect(":memory:")
    return lambda sql: connection.execute(sql).fetchall()


def report_planning(dialects: list[str]) -> None:
    X = make_sales_table(2000).drop(columns="weight")
    y = X.pop("price")
    model = EpisodicRegressor(trainer=Adam(neurons=128, curves=30, steps=20), validation=0.1)
    model.model_ = replace(model.fit(X, y).model_, override=4)
    weight_count = sum(layer.weights.size for layer in model.model_.stack.layers)
    columns = ", ".join(
        f"CAST(n AS {'VARCHAR(9)' if name in ('grade', 'town') else 'FLOAT'}) AS {name}"
        for name in X
    )
    print_header(f"{weight_count:,} weights", "query, MB", "plan and score one row, s")
    for dialect in dialects:
        run_statement, query = connect_engine(dialect), model.to_sql("cases", dialect, "all")
        source = "(SELECT id AS n FROM range(1))" if dialect == "spark" else "(SELECT 1 AS n)"
        sql = f"WITH cases AS (SELECT {columns} FROM {source} AS s) SELECT * FROM ({query}) AS q"
        run_statement("SELECT 1")
        print_row([dialect, len(query) / 1e6, time_call(run_statement, sql)[1]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", choices=["scoring", "planning"])
    parser.add_argument("--rows", type=int, default=MILLION)
    parser.add_argument("--dialects", nargs="+", default=["duckdb", "sqlite"])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        if arguments.report == "scoring":
            report_scoring(arguments.rows)
        else:
            report_planning(arguments.dialects)


if __name__ == "__main__":
    main()

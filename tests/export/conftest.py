import os
from functools import partial

import pytest
from support.exports import query_duckdb, query_postgresql, query_spark, query_sqlite


def require_sql_engines():
    """With REQUIRE_SQL_ENGINES set, as .ci/run does, a missing engine fails its tests."""
    if not os.environ.get("REQUIRE_SQL_ENGINES"):
        pytest.skip("PostgreSQL and Spark are tested only if REQUIRE_SQL_ENGINES is set.")


@pytest.fixture(scope="session")
def postgresql():
    """A connection to the temporary cluster of `pg_virtualenv -t`, and never to another server."""
    require_sql_engines()
    assert "PG_CLUSTER_CONF_ROOT" in os.environ, "Run the tests under pg_virtualenv -t."
    import psycopg

    with psycopg.connect(autocommit=True) as connection:
        yield connection


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    require_sql_engines()
    from pyspark.sql import SparkSession

    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    options = {
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",  # less CPU
        "spark.driver.host": "127.0.0.1",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    with SparkSession.builder.master("local[1]").config(map=options).getOrCreate() as session:
        yield session


@pytest.fixture(
    params=[
        "duckdb",
        "sqlite",
        pytest.param("postgresql", marks=pytest.mark.slow),
        pytest.param("spark", marks=pytest.mark.slow),
    ]
)
def dialect(request):
    return request.param


@pytest.fixture
def run_query(request, dialect):
    """A function that runs a query on a DataFrame, as the table `cases` of `dialect`'s engine."""
    if runner := {"postgresql": query_postgresql, "spark": query_spark}.get(dialect):
        return partial(runner, request.getfixturevalue(dialect))
    return {"duckdb": query_duckdb, "sqlite": query_sqlite}[dialect]

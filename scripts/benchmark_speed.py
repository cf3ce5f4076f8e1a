"""Speed and memory: beside peers, and for every command and method on synthetic tables."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.csv
from peers import fit_mlp, print_header, print_row, time_call

from episodic import EpisodicClassifier, EpisodicRegressor, read_workbook
from episodic.workbook.grid.engines import convert_with_libreoffice

SCRIPTS = Path(__file__).resolve().parent
MILLION, LARGE, SMALL = 1_000_000, 20_000, 500  # rows
_POLL_SECONDS = 0.05
_BARE_CSV = "import pandas; pandas.read_csv('long.csv').to_csv('bare.csv', index=False)"
COMMANDS = (
    "fit sales.csv --target price --ignore weight -o model.xlsx",
    "fit sales.csv --target price --ignore weight --increasing size -o out.xlsx",
    "fit series.csv --target sold --time month --horizon 12 -o out.xlsx",
    "update model.xlsx sales.csv new.csv -o out.xlsx",
    "predict model.xlsx sales.csv --interval -o out.csv",
    "predict model.xlsx sales.csv --explain -o out.csv",
    "predict model.xlsx sales.csv --rank -o out.xlsx",
    "export model.xlsx --format sheet --share-labels town -o out.xlsx",
    "export model.xlsx --format sql --share-labels town -o out.sql",
    "layers model.xlsx",
    "verify model.xlsx",
)
SMALL_COMMANDS = ("simulate lesson.csv --target y --epochs 10", "template", "demo quartic")


class Cost(NamedTuple):
    seconds: float
    gigabytes: float  # the peak of the resident memory, summed over processes


def measure_python(*arguments: Any, checkout: Path = SCRIPTS.parent, repeats: int = 1) -> Cost:
    """Return the cost of the fastest of `repeats` runs, with the package from `checkout`."""

    def measure_once() -> Cost:
        start, peak_bytes = time.perf_counter(), 0
        process = psutil.Popen(
            [sys.executable, *map(str, arguments)],
            stdout=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": str(checkout)},
        )
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess, psutil.TimeoutExpired):
                tree = [process, *process.children(recursive=True)]
                peak_bytes = max(peak_bytes, sum(member.memory_info().rss for member in tree))
                process.wait(_POLL_SECONDS)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, process.args)
        return Cost(time.perf_counter() - start, peak_bytes / 1e9)

    return min(measure_once() for _ in range(repeats))


def measure_command(command: str, *extra_words: str, **options: Any) -> Cost:
    words = [*command.split(), *extra_words]
    return measure_python("-m", "episodic", *words, *["--force"] * ("-o" in words), **options)


def measure_call(function: Callable[..., Any], *arguments: Any, repeats: int = 1) -> Cost:
    return Cost(min(time_call(function, *arguments)[1] for _ in range(repeats)), np.nan)


def write_csv(frame: pd.DataFrame, name: str) -> None:
    options = pyarrow.csv.WriteOptions(quoting_style="none")
    pyarrow.csv.write_csv(pa.Table.from_pandas(frame, preserve_index=False), name, options)


def make_numeric_table(rows: int, columns: int) -> pd.DataFrame:
    rng = np.random.default_rng(rows + columns)
    X = rng.normal(size=(rows, columns)).round(4)
    y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + np.abs(X[:, 3]) + rng.normal(0, 0.3, rows)
    return pd.DataFrame(X).add_prefix("x").assign(y=y.round(4))


def make_sales_table(rows: int) -> pd.DataFrame:
    """Amounts, a few grades, many towns, and a price that rises with size."""
    rng, table = np.random.default_rng(rows), make_numeric_table(rows, 5)
    size, grade, town = rng.lognormal(4, 0.4, rows), *rng.integers([[4], [40]], size=(2, rows))
    price = size * np.exp(3 + table.pop("y") / 5 + grade / 10 + np.sin(town) / 4)
    return table.assign(
        size=size.round(1),
        grade=np.array(list("ABCD"))[grade],
        town=[f"town {number}" for number in town],
        weight=rng.integers(1, 4, rows),
        price=price.round(),
    )


def make_series_table(rows: int) -> pd.DataFrame:
    """Ten years of monthly sales for each shop."""
    rng, (shop, month) = np.random.default_rng(rows), np.divmod(np.arange(rows // 120 * 120), 120)
    logs = 5 + np.sin(shop) + month / 300 + np.sin(month * np.pi / 6) / 4
    return pd.DataFrame(
        {
            "month": pd.date_range("2015", periods=120, freq="MS").strftime("%Y-%m-%d")[month],
            "shop": [f"shop {number}" for number in shop],
            "sold": rng.lognormal(logs, 0.1).round(),
        }
    )


def print_comparison(title: str, cost: Cost, peer_title: str, peer_cost: Cost) -> None:
    cells = [
        [name, f"{seconds:.3g}", "" if np.isnan(gigabytes) else gigabytes]
        for name, (seconds, gigabytes) in ((title, cost), (peer_title, peer_cost))
    ]
    print_row([*cells[0], *cells[1], cost.seconds / peer_cost.seconds])


def compare_with_peers(options: argparse.Namespace) -> None:
    print_header("episodic", "seconds", "peak GB", "beside", "seconds", "peak GB", "ratio")
    frame = pd.read_csv("numeric.csv")
    X, y = frame.iloc[:, :-1], frame.iloc[:, -1]
    print_comparison(
        "`fit`",
        measure_command("fit numeric.csv -o out.xlsx --target", y.name, repeats=3),
        "MLP, SKompiler and XlsxWriter",
        measure_python(SCRIPTS / "compiled_mlp.py", "numeric.csv", "compiled.xlsx", repeats=3),
    )
    write_csv(make_numeric_table(MILLION, 20), "long.csv")
    measure_command("fit long.csv --target y -o long.xlsx")
    print_comparison(
        f"`predict`, {MILLION:,} × 20",
        measure_command("predict long.xlsx long.csv -o out.csv", repeats=2),
        "pandas' `read_csv` and `to_csv`",
        measure_python("-c", _BARE_CSV, repeats=2),
    )
    models = EpisodicRegressor().fit(X, y), fit_mlp(X, y, False, 0)
    for row_count, repeats in ((1, 200), (MILLION, 5)):
        rows = X.sample(row_count, replace=True, random_state=0)
        cost, peer_cost = (measure_call(model.predict, rows, repeats=repeats) for model in models)
        title = f"Python's `predict`, {row_count:,} × {X.shape[1]}"
        print_comparison(title, cost, "the MLP pipeline", peer_cost)


def compare_with_release(options: argparse.Namespace) -> None:
    """Compare with the earlier release in `options.release`. Each reads its own workbooks."""

    def measure_release(checkout: Path) -> dict[str, Cost]:
        measure = partial(measure_command, checkout=checkout)
        target = pd.read_csv("mixed.csv").columns[-1]
        return {
            "`fit`": measure("fit mixed.csv -o mixed.xlsx --target", target, repeats=2),
            "`verify`": measure("verify mixed.xlsx", repeats=3),
            "LibreOffice opens and recalculates the workbook": measure_call(
                convert_with_libreoffice, Path("mixed.xlsx"), Path("converted"), "csv", repeats=3
            ),
            f"`fit`, {MILLION:,} × 20": measure("fit long.csv --target y -o long.xlsx"),
            f"`predict`, {MILLION:,} × 20": measure("predict long.xlsx long.csv -o out.csv"),
        }

    if options.release:
        write_csv(make_numeric_table(MILLION, 20), "long.csv")
        print_header("episodic", "seconds", "peak GB", "beside", "seconds", "peak GB", "ratio")
        costs, release_costs = map(measure_release, (SCRIPTS.parent, options.release))
        for title, cost in costs.items():
            print_comparison(title, cost, "the earlier release", release_costs[title])


def measure_commands(row_count: int) -> list[Cost]:
    sales = make_sales_table(row_count + 100)
    write_csv(sales[:row_count], "sales.csv")
    write_csv(sales[row_count:], "new.csv")
    write_csv(make_series_table(row_count), "series.csv")
    return [measure_command(command) for command in COMMANDS]


def report_commands(options: argparse.Namespace) -> None:
    print_header(
        "command", f"{SMALL} rows, seconds", "peak GB", f"{LARGE:,} rows, seconds", "peak GB"
    )
    for command, small, large in zip(COMMANDS, *map(measure_commands, (SMALL, LARGE)), strict=True):
        print_row([f"`{command}`", *small, *large])
    write_csv(make_numeric_table(SMALL, 4), "lesson.csv")
    for command in SMALL_COMMANDS:
        print_row([f"`{command}`", *measure_command(f"{command} -o out.xlsx"), "", ""])


def measure_methods(row_count: int) -> dict[str, float]:
    X = make_sales_table(row_count).drop(columns="weight")
    y = X.pop("price")
    model, classifier = EpisodicRegressor(), EpisodicClassifier()
    calls: dict[str, Callable[[], Any]] = {
        "fit": lambda: model.fit(X, y),
        "predict": lambda: model.predict(X),
        "staged_predict": lambda: list(model.staged_predict(X)),
        "predict_interval": lambda: model.predict_interval(X),
        "unfamiliarity": lambda: model.unfamiliarity(X),
        "explain": lambda: model.explain(X),
        "feature_importances_": lambda: model.feature_importances_,
        "to_excel": lambda: model.to_excel("model.xlsx"),
        "export": lambda: model.export("sheet.xlsx", share_labels="all"),
        "to_sql": lambda: model.to_sql(share_labels="all"),
        "read_workbook": lambda: read_workbook("model.xlsx"),
        "EpisodicClassifier.fit": lambda: classifier.fit(X, y > y.median()),
        "predict_proba": lambda: classifier.predict_proba(X),
    }
    return {name: measure_call(call).seconds for name, call in calls.items()}


def report_methods(options: argparse.Namespace) -> None:
    print_header("in Python", f"{SMALL} rows, seconds", f"{LARGE:,} rows, seconds")
    small, large = map(measure_methods, (SMALL, LARGE))
    for name in small:
        print_row([f"`{name}`", f"{small[name]:.3f}", f"{large[name]:.3f}"])


def main() -> None:
    parts = {
        "peers": compare_with_peers,
        "release": compare_with_release,
        "commands": report_commands,
        "methods": report_methods,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("numeric", help="a small CSV table of numbers, with its target last")
    parser.add_argument("mixed", help="a CSV table with categories, with its target last")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument(
        "--release", type=lambda path: Path(path).resolve(), help="a checkout to compare with"
    )
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as directory:
        shutil.copy(options.numeric, Path(directory, "numeric.csv"))
        shutil.copy(options.mixed, Path(directory, "mixed.csv"))
        os.chdir(directory)
        for name in options.only:
            parts[name](options)


if __name__ == "__main__":
    main()

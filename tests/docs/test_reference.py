"""The reference pages' tables list exactly what the code has."""

import inspect
import re
from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

import pytest
import typer
from sklearn.base import BaseEstimator

import episodic
from episodic.cli.commands import app
from episodic.demos import DEMOS, option_prices
from episodic.training.trainer_plan import TRAINERS
from episodic.workbook.schema import Name

DOCS = Path(__file__).parents[2] / "docs"
PUBLIC = {name: getattr(episodic, name) for name in episodic.__all__}
TRAINER_NAMES = {trainer.__name__: name for name, trainer in TRAINERS.items()}
KINDS_OF_TRAINER = {"all": TRAINER_NAMES, "classic": ["GradientDescent", "DeltaRule", "MonteCarlo"]}


class Row(NamedTuple):
    line: int
    section: str
    table: str  # its first heading
    cells: list[str]


def read_page(name):
    return (DOCS / f"{name}.md").read_text("utf-8").splitlines()


def iter_table_rows(lines):
    section, table = "", None
    for number, line in enumerate(lines):
        cells = [cell.strip() for cell in line.strip("|").split("|")]
        if line.startswith("## "):
            section = line
        if not line.startswith("|"):
            table = None
        elif table is None:
            table = cells[0]
        elif not line.startswith("|--"):
            yield Row(number, section, table, cells)


def extract_code_spans(text):
    return re.findall(r"`([^`]+)`", text)


def parse_documented_commands(lines):
    """An option is documented for the commands in its section's heading."""
    for row in iter_table_rows(lines):
        names = [item.split()[0] for item in extract_code_spans(row.cells[0])]
        if row.table == "command":
            yield from product(["command"], names)
        else:
            yield from product(extract_code_spans(row.section), names)


@cache
def collect_commands():
    group = typer.main.get_command(app)
    facts = [("command", name) for name in group.commands]
    for name, command in {"episodic": group, **group.commands}.items():
        flags = [flag for item in command.params for flag in item.opts + item.secondary_opts]
        facts += [(name, flag) for flag in flags if flag.startswith("-")]
    return facts


def parse_documented_api(lines):
    for row in iter_table_rows(lines):
        first, second = row.cells[:2]
        details = [None]
        if row.table in ("parameter", "trainer"):  # a default, or a name
            details = extract_code_spans(second)
        elif row.table == "setting":
            details = KINDS_OF_TRAINER.get(second) or extract_code_spans(second)
        yield from product([row.table], extract_code_spans(first), details)


def format_signature(function):
    """As the page writes it: without types, `self` or the * before keywords."""
    parameters = inspect.signature(function).parameters.values()
    plain = [str(item.replace(annotation=item.empty)) for item in parameters if item.name != "self"]
    return f"{function.__name__}({', '.join(plain)})"


def iter_estimator_members(estimator):
    yield "class", type(estimator).__name__, None
    for name, default in type(estimator)().get_params().items():
        yield "parameter", name, repr(default).replace("'", '"')
    for name in filter(re.compile("[^_]").match, dir(estimator)):
        member = getattr(type(estimator), name, None)
        if name.endswith("_"):
            yield "attribute", name, None
        elif inspect.isfunction(member) and member.__module__.startswith("episodic"):
            yield "method", format_signature(member), None


@cache
def collect_api():
    table, facts = option_prices(20), set()
    for name, value in PUBLIC.items():
        if inspect.isfunction(value):
            facts.add(("function", format_signature(value), None))
        elif issubclass(value, BaseEstimator):
            fitted = value(1).fit(table[["spot"]], 1 * (table.call_price > 10))
            facts.update(iter_estimator_members(fitted))
        elif issubclass(value, Exception):
            facts.add(("exception", name, None))
        else:
            facts.add(("trainer", name, TRAINER_NAMES[name]))
            facts.update(("setting", item, name) for item in inspect.signature(value).parameters)
    return facts


REFERENCES = {
    "commands": (parse_documented_commands, collect_commands),
    "api": (parse_documented_api, collect_api),
}


def find_differences(name, lines):
    documented, actual = REFERENCES[name]
    listed, real = set(documented(lines)), set(actual())
    return {"missing": real - listed, "not in the code": listed - real}


@pytest.mark.parametrize("name", REFERENCES)
def test_the_reference_matches_the_code(name):
    assert find_differences(name, read_page(name)) == {"missing": set(), "not in the code": set()}


@pytest.mark.parametrize("name", REFERENCES)
def test_deleted_or_misspelled_row_is_detected(name):
    lines = read_page(name)
    tested = [
        row for row in iter_table_rows(lines) if row.table != "from"
    ]  # that one lists no names
    assert len(tested) > 50
    for row in tested:
        before, own, after = lines[: row.line], lines[row.line], lines[row.line + 1 :]
        assert find_differences(name, before + after)["missing"], own
        misspelled = own.replace("`", "`x", 1)
        assert find_differences(name, [*before, own, misspelled, *after])["not in the code"], own


def test_every_defined_name_is_listed():
    tables = [*iter_table_rows(read_page("workbook")), *iter_table_rows(read_page("format"))]
    listed = {
        re.sub("(_[1jkt])+$", "", item)
        for row in tables
        for item in extract_code_spans(row.cells[0])
    }
    families = {Name.INTERVAL, Name.FAMILIARITY}  # each member has a longer name
    assert set(Name) - families - listed == set()


def test_every_demo_is_listed():
    demos = [row for row in iter_table_rows(read_page("learning")) if row.section == "## Demos"]
    assert {name for row in demos for name in extract_code_spans(row.cells[0])} == set(DEMOS)

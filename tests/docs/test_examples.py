"""Each page's Python blocks and `episodic` commands run, in order, in an empty folder."""

import re
import shlex
from contextlib import closing
from pathlib import Path

import openpyxl
import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# A page's steps name cells on Predict, and so rely on these headings and empty cells.
PREDICT_CELLS = {
    "tutorial.md": {
        "prices.xlsx": {"B9": "carat", "E9": "clarity", "G9": "price"},
        "price-tab.xlsx": {"B9": "carat", "E9": "clarity", "F9": "Predicted price"},
        "strength.xlsx": {"A5": "Lowest", "A6": "Highest", "H4": None, "B9": "cement"}
        | {"F9": "age_days", "I9": "90% low", "K9": "Unfamiliarity"},
    }
}


def extract_examples(page):
    return re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if extract_examples(page)], ids=lambda page: page.name
)
def test_examples_run(page, run):
    variables = {}
    for language, code in extract_examples(page):
        if language == "python":
            exec(code, variables)
        else:
            for command in re.findall(r"^episodic (.*)", code, re.M):
                result = run("", *shlex.split(command, comments=True))
                assert result.code == 0, f"{command}: {result.err}{result.out}"
    for name, cells in PREDICT_CELLS.get(page.name, {}).items():
        with closing(openpyxl.load_workbook(name, read_only=True, data_only=True)) as book:
            tab = next(tab for tab in book if tab.title.startswith("Predict"))
            assert {cell: tab[cell].value for cell in cells} == cells


def extract_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", item).lower().replace(" ", "-") for item in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_resolve(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in extract_anchors(target), f"{name}#{anchor}"

"""Circular references as Excel finds them: a formula depends on every cell of each of its ranges.

Other engines look only at the branch that an IF takes, or at the cell that an INDEX picks.
"""

import re
from graphlib import CycleError, TopologicalSorter

import openpyxl
from openpyxl.utils import range_boundaries

NON_DEPENDENCIES = re.compile(r'"[^"]*"|\b(?:ROW|COLUMN)\([^()]*\)')  # text, and mere positions
TOKEN = re.compile(r"(?:'(\w+)'!)?(\$[A-Z]+\$?\d+(?::\$[A-Z]+\$?\d+)?)|\b([a-z][a-z_0-9]+)\b")


def find_circular_reference(path):
    """Return the cells and ranges of a dependency cycle, or None."""
    book = openpyxl.load_workbook(path, read_only=True)
    formulas = {
        (tab.title, cell.row, cell.column): cell.value
        for tab in book
        for row in tab.iter_rows()
        for cell in row
        if cell.data_type == "f"
    }
    last_row = max(row for _, row, _ in formulas)
    graph = {}
    for cell, formula in formulas.items():
        graph[cell] = [
            next(book.defined_names[name].destinations) if name else (tab or cell[0], cells)
            for tab, cells, name in TOKEN.findall(NON_DEPENDENCIES.sub("", formula))
        ]
        for tab, cells in graph[cell]:
            if (tab, cells) not in graph:
                left, top, right, bottom = range_boundaries(cells)
                rows, columns = range(top, min(bottom, last_row) + 1), range(left, right + 1)
                graph[tab, cells] = [(tab, row, column) for row in rows for column in columns]
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1]
    return None

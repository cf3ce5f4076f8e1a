"""Diagnostics about the inputs of new rows."""

import warnings

import scipy

from episodic.data.table import Table
from episodic.diagnostics import Diagnostic, Severity
from episodic.errors import UnknownCategoryWarning
from episodic.formatting import format_count, format_list
from episodic.preprocessing.encoder import Encoder, InputIssue

_SIGNIFICANCE = 0.02


def describe_empty_rows(row_count: int) -> Diagnostic:
    rows = format_count(row_count, "row")
    return Diagnostic("empty_rows", f"No prediction for {rows}: notes, or rows without any input.")


def diagnose_input_issues(encoder: Encoder, table: Table) -> list[Diagnostic]:
    """Return a diagnostic for each `InputIssue` in `table`, with its cell counts by column."""
    is_filled = table.filled_rows
    counts: dict[InputIssue, dict[str, int]] = {}
    for column in encoder.columns:
        for issue, mask in encoder.find_issues(column, table.columns[column.name]).items():
            if count := int((mask & is_filled).sum()):
                counts.setdefault(issue, {})[column.name] = count
    return list(map(_describe_issue, counts, counts.values()))


def _describe_issue(issue: InputIssue, counts: dict[str, int]) -> Diagnostic:
    columns = format_list(f"{name} ({count:,})" for name, count in counts.items())
    message = f"{issue}: {format_count(sum(counts.values()), 'value')}, in {columns}."
    return Diagnostic("input_issue", message, Severity.WARNING, {"issue": issue, "counts": counts})


def exceeds_chance(count: int, row_count: int, probability: float) -> bool:
    """Return whether `count` of `row_count` rows is too many for events of that `probability`."""
    return bool(count and scipy.special.bdtrc(count - 1, row_count, probability) < _SIGNIFICANCE)


def warn_of_unknown(encoder: Encoder, table: Table, training_row_count: int) -> None:
    """Warn of more unknown categories than another sample of the training data would have."""
    if not any(map(encoder.list_categories, encoder.kinds)):
        return
    rates = {column.name: column.rare_share + 1 / training_row_count for column in encoder.columns}
    for diagnostic in diagnose_input_issues(encoder, table):
        if diagnostic.values["issue"] == InputIssue.UNKNOWN and any(
            exceeds_chance(count, len(table), min(rates[name], 1))
            for name, count in diagnostic.values["counts"].items()
        ):
            advice = "The model has learned nothing about these categories."
            warnings.warn(f"{diagnostic} {advice}", UnknownCategoryWarning, stacklevel=4)

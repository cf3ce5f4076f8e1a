"""Diagnostics about a table's columns."""

import pandas as pd

from episodic.data.column_names import select_columns
from episodic.data.parsing.missing_values import BLANK_MARKERS
from episodic.data.table import Kind, Table, is_missing, normalize_cell_text
from episodic.diagnostics import Diagnostic, Severity
from episodic.errors import Option, OptionHint
from episodic.formatting import format_count, format_list, quote_value


def describe_excluded_leak(name: str) -> Diagnostic:
    message = (
        f"Left out {quote_value(name)}: it is filled only for one outcome, so it would give the "
        "target away."
    )
    return Diagnostic(
        "leak_excluded", message, Severity.WARNING, hints=(OptionHint(Option.INPUTS),)
    )


def describe_class_target(name: str, kind: Kind) -> Diagnostic:
    content = {Kind.CATEGORY: "text", Kind.FLAG: "true and false", Kind.NUMBER: "0 and 1"}[kind]
    message = f"The target {quote_value(name)} holds {content}, so this is classification."
    return Diagnostic("target_has_classes", message)


def describe_reinterpretations(table: Table, frame: pd.DataFrame) -> list[Diagnostic]:
    """Return a diagnostic for each column of `frame` that `table` does not take as written."""
    messages = []
    for name, text_format in table.formats.items():
        if text_format.flags:
            messages.append(f"In {quote_value(name)}, flags after the numbers were ignored.")
        if text_format.coerce and name in table.columns:
            unit = f", in {text_format.unit} where convertible" if text_format.unit else ""
            message = f"In {quote_value(name)}, the number was taken from each cell{unit}."
            cells = select_columns(frame, [name])[name][is_missing(table.columns[name])]
            texts = cells.dropna().map(normalize_cell_text)
            if rows := [
                str(row) for row, text in texts.items() if text.lower() not in BLANK_MARKERS
            ]:
                message += f" {format_count(len(rows), 'cell')} had none: row {format_list(rows)}."
            messages.append(message)
    return [Diagnostic("values_reinterpreted", message, Severity.NOTICE) for message in messages]

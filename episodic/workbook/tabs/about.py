"""About: the settings and metadata needed to reproduce the model."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace

from episodic.diagnostics import Diagnostic
from episodic.model.fitted import Model
from episodic.model.settings_serialization import serialize_settings
from episodic.model_selection.splits import Role, SplitRecord
from episodic.workbook.grid import styles
from episodic.workbook.grid.page import Page
from episodic.workbook.grid.sheet import Sheet, WatchKind
from episodic.workbook.schema import BY_PERIOD, BY_TIME, FORMAT, GIVEN, Name


def build_about_tab(model: Model) -> Sheet:
    sheet = Sheet(
        "About",
        "About this model",
        "How it was made. Python reads these cells; leave them as they are.",
        fits_page=True,
    )
    page, report, contents = Page(sheet), model.report, model.contents
    key = page.add_section("Colour key", len(styles.COLOUR_KEY))
    for cell, (style, word, meaning) in zip(key.rows, styles.COLOUR_KEY, strict=True):
        sheet.write_values(cell, word, style.left)
        sheet.write_values(cell.shift_by(right=1), meaning, styles.LABEL)

    def write_section(
        name: Name, heading: str | None, entries: Mapping[str, object], fixed: bool = False
    ) -> None:
        sheet.names[name] = page.write_pairs(
            heading, entries, styles.STORED.with_number_format("0").left
        )
        if fixed:
            sheet.watch_cells(WatchKind.FIXED, sheet.names[name], list(entries.values()))

    write_section(Name.FORMAT_VERSION, "Workbook", {"Format version": FORMAT})
    write_section(
        Name.MODEL_DESIGN,
        None,
        {"Layers": len(model.stack.layers), "Wiring": model.stack.wiring},
        fixed=True,
    )
    if model.predictor.predicts_blank_rows:
        write_section(
            Name.PREDICTS_BLANK_ROWS, None, {"Predicts rows without inputs": "yes"}, fixed=True
        )
    counts = {f"{role.label.title()} rows": report.split.counts[role] for role in Role}
    write_section(Name.ROW_COUNTS, "Rows", counts, fixed=True)
    split = {
        "Held out": _describe_split(report.split),
        "Time column": report.split.time_column,
        "Validation rows' fingerprint": report.split.fingerprint,
        "Groups": report.split.groups,
    }
    write_section(Name.ROW_SPLIT, None, split)
    if checksum := report.checksum:
        write_section(
            Name.ROW_CHECKSUM,
            None,
            {"Rows in all": checksum.rows, "Their checksum": checksum.total},
        )
    write_section(
        Name.COLUMN_NAMING,
        None,
        {"Column names": GIVEN if report.has_column_names else "generated"},
    )
    if report.rare_classes:
        write_section(
            Name.RARE_CLASSES, None, {"Positions of rare classes": json.dumps(report.rare_classes)}
        )
    row_counts = {
        "Rows on Data": len(contents.rows.roles) if contents.rows else 0,
        "Roles with all their rows there": " ".join(role.label for role in contents.live_roles)
        or "none",
        "Rows without a target on Predict": contents.unlabelled_counts[0],
        "Rows without a target in all": contents.unlabelled_counts[1],
    }
    write_section(Name.ROWS_SHOWN, None, row_counts, fixed=True)

    settings = {
        name: json.dumps(value, ensure_ascii=False)
        for name, value in serialize_settings(model.settings).items()
    }
    values = page.write_pairs("Settings", settings, styles.STORED.left)
    sheet.names[Name.MODEL_SETTINGS] = values.shift_by(right=-1).extend_to(values)

    block = page.add_table("Columns", len(report.column_status))
    names = block.write_labels("Column", list(report.column_status))
    block.write_labels(
        "Status", [status.name.lower() for status in report.column_status.values()], styles.STORED
    )
    blanks = [report.blank_counts.get(name) for name in report.column_status]
    sheet.names[Name.COLUMN_STATUS] = names.extend_to(
        block.write_constants("Blanks", blanks, styles.STORED)
    )
    codes = [report.get_number_format(name).code for name in report.column_status]
    sheet.names[Name.NUMBER_FORMATS] = block.write_constants("Number format", codes, styles.STORED)
    if report.notes:
        _write_notes(page, report.notes)
    return sheet


def _write_notes(page: Page, notes: Sequence[Diagnostic]) -> None:
    rows = page.add_section("Notes from fitting", len(notes))
    kinds = [(note.code, note.severity.name.lower()) for note in notes]
    page.sheet.names[Name.NOTE_KINDS] = page.sheet.write_values(
        replace(rows, width=2), kinds, styles.STORED.left.wrapped
    )
    messages = page.sheet.names[Name.MODEL_NOTES] = rows.shift_by(right=2)
    for cell, note in zip(messages.rows, notes, strict=True):
        page.merge_across(cell, len(note.message))
    page.sheet.write_values(messages, list(map(str, notes)), styles.STORED.left.wrapped)


def _describe_split(split: SplitRecord) -> str:
    if split.by_time:
        return BY_PERIOD if split.latest_train else BY_TIME
    return "by group" if split.groups else "at random"

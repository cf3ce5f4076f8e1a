"""On Summary: the first screen, which has each question beside its answer."""

from dataclasses import replace

from episodic.diagnostics import Diagnostic, Severity
from episodic.expressions.cell_formulas import Formula
from episodic.inspection.headline import (
    CHANGED_TEMPLATE,
    NO_OUTPUT_LAYER,
    OVERRIDE_REASON,
    Headline,
    Question,
    describe_selection_reason,
)
from episodic.model.fitted import Model
from episodic.workbook.grid import styles
from episodic.workbook.grid.page import COLUMNS, Page
from episodic.workbook.grid.sheet import FormulaHeader
from episodic.workbook.schema import Name
from episodic.workbook.tabs.checks import EDITED_AT

_QUESTION = replace(styles.SECTION, font_size=11, valign="top")
_RULE = styles.Style(bottom=1, border_color=styles.BORDER_GREY)
_RULE_HEIGHT = 5
_LIVE_LENGTHS = {"decision": 190}  # by diagnostic code: characters to reserve for a longer result


def write_headline(
    page: Page, model: Model, headline: Headline, decision: FormulaHeader | None
) -> None:
    """Write the answers. `decision` is a live sentence about the cut-off, for two classes."""
    sheet, (layer_note,) = page.sheet, headline.answers[Question.LAYER]
    formulas = {"decision": decision, "output_layer": _build_layer_line(model, layer_note.message)}
    for question, notes in headline.answers.items():
        sheet.write_cell(page.row, 0, question.value, _QUESTION)
        for row, note in zip(page.add_section(None, len(notes)).rows, notes, strict=True):
            live, style = formulas.get(note.code), choose_note_style(note).wrapped
            length = max(len(note.message), _LIVE_LENGTHS.get(note.code, 0))
            cell = page.merge_across(row.shift_by(right=1), length)
            if live:
                sheet.write_formula(cell, live.formula, live.value, style)
            else:
                sheet.write_values(cell, note.message, style)
        sheet.write_values(sheet.get_area(page.row - 1, 0, 1, COLUMNS), " ", _RULE)
        sheet.heights[page.row - 1] = _RULE_HEIGHT
    page.row += 1


def choose_note_style(note: Diagnostic) -> styles.Style:
    if note.severity == Severity.WARNING:
        return replace(styles.CAUTION, bold=False)
    return styles.NOTE if note.code == "detail" else styles.LABEL


def _build_layer_line(model: Model, text: str) -> FormulaHeader:
    output, fitted = Name.OUTPUT_LAYER, model.evaluation.layer
    reason = (
        t'IF({Name.LAYER_OVERRIDE}="","{describe_selection_reason(model)}","{OVERRIDE_REASON}")'
    )
    sentence: Formula = t'"Layer "&{output}&" of {len(model.stack.layers)}, "&{reason}'
    if fitted:
        caveat = CHANGED_TEMPLATE.format(fitted)
        sentence = t'{sentence}&IF(AND({output}={fitted},{EDITED_AT}=""),"","{caveat}")'
    formula = t'IF(ISNUMBER({output}),{sentence},"{NO_OUTPUT_LAYER}")'
    return FormulaHeader(formula, text)

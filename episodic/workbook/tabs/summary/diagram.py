"""On Summary: a diagram of the layers, drawn in cells, that highlights the output layer."""

from dataclasses import replace

from episodic.formatting import format_count
from episodic.model_selection.splits import Role
from episodic.workbook.grid import styles
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.page import Page
from episodic.workbook.grid.sheet import Sheet
from episodic.workbook.grid.styles import Style
from episodic.workbook.schema import Name
from episodic.workbook.tabs.layer.forward_pass import NetworkCells
from episodic.workbook.tabs.layer.tab import DIVERGED, LayerTab

_LINK = replace(styles.BOX, underline=True, font_color=styles.NAVY)
_ARROW = Style(font_size=9, font_color=styles.GREY, align="center", valign="vcenter")
_MSE = replace(styles.MSE, valign="vcenter", border=1, border_color=styles.BLUE)
_SELECTED = Style(bold=True, font_color=styles.GREEN, align="center", valign="vcenter")
_IN_USE = Style(bg_color=styles.RESULT.bg_color, border=1, border_color=styles.GREEN)
_PATH = Style(bg_color=styles.RESULT.bg_color)
_UNUSED = Style(font_color=styles.GREY, bg_color=styles.HELD_OUT.bg_color)
_BOX_HEIGHT, _ARROW_HEIGHT = 19, 13


def draw_network_diagram(page: Page, network: NetworkCells, mses: Area) -> None:
    """Draw a box per layer. `mses` holds the MSEs that layer selection compares."""
    sheet, (model, inputs, layers) = page.sheet, network
    text = (
        "Each layer learns in turn to predict the same thing, and is then frozen. The one with the "
        "lowest MSE (mean squared error)"
    )
    if model.report.split.counts[Role.VALIDATION]:
        text += " on the validation rows, which no layer learned from,"
    text += " gives the prediction. Click a layer to see what it did."
    page.row = page.write_paragraphs("How it works", [text], styles.NOTE).bottom
    first, *others = page.add_section(None, 1 + 2 * len(layers)).rows
    sheet.write_link(
        first, format_count(len(model.encoder.columns), "input"), inputs.sheet.get_area(0, 0), _LINK
    )
    sheet.heights[first.top] = _BOX_HEIGHT
    heading = f"{model.report.split.selection_role.label.title()} MSE"
    sheet.write_values(others[0].shift_by(right=1), heading, replace(_ARROW, align="right"))
    for tab, arrow, box, mse in zip(layers, others[::2], others[1::2], mses.rows, strict=True):
        arrow_text = "▼  frozen, and passed on" if tab.previous else "▼"
        if tab.previous and model.stack.has_feature_inputs(tab.number):
            arrow_text += " with the inputs"
        sheet.write_values(arrow, arrow_text, _ARROW)
        sheet.heights |= {arrow.top: _ARROW_HEIGHT, box.top: _BOX_HEIGHT}
        _draw_layer(sheet, box, tab, mse)


def _draw_layer(sheet: Sheet, box: Area, tab: LayerTab, source: Area) -> None:
    model, output, number = tab.model, Name.OUTPUT_LAYER, tab.number
    _, mse, verdict, _, _, arrow, result = replace(box, width=7).columns
    sheet.write_link(box, f"Layer {number}", tab.sheet.get_area(0, 0), _LINK)
    value = model.layer_mses[number - 1]
    style = _MSE.with_error_format(model.layer_mses)
    sheet.write_formula(mse, source, DIVERGED if number in model.diverged_layers else value, style)
    cell, text = tab.verdict
    sheet.write_formula(verdict, cell, text, replace(styles.REMARK, valign="vcenter"))

    is_output = number == model.output_layer
    best, override = "best ───►", "your choice ──►"
    reason = t'IF({Name.LAYER_OVERRIDE}="","{best}","{override}")'
    reason_text = override if model.override else best
    sheet.write_formula(
        arrow,
        t'IF({output}={number},{reason},"")',
        reason_text if is_output else "",
        _SELECTED.right,
    )
    formula = t'IF({output}={number},"Prediction","")'
    sheet.write_formula(result, formula, "Prediction" if is_output else "", _SELECTED)
    for area in (box, result):
        sheet.add_conditional_format(area, t"{output}={number}", _IN_USE)
    sheet.add_conditional_format(verdict.extend_to(arrow), t"{output}={number}", _PATH)
    sheet.add_conditional_format(box.extend_to(mse), t"N({output})<{number}", _UNUSED)

"""On Summary: the evaluation results."""

from episodic.model.fitted import Model
from episodic.model_selection.metrics import METRICS
from episodic.workbook.grid import styles
from episodic.workbook.grid.page import Page
from episodic.workbook.schema import Name
from episodic.workbook.targets.base import TargetCells


def format_weighted_heading(model: Model, heading: str) -> str:
    return f"{heading}, weighted" if model.report.weight_column else heading


def choose_count_format(model: Model) -> str:
    """Return the format of row counts. Weighted counts are fractional unless data is omitted."""
    return "#,##0.0" if model.report.weight_column and model.contents.rows else "#,##0"


def write_metrics(page: Page, model: Model) -> None:
    metrics, sheet = model.evaluation.metrics, page.sheet
    if not metrics:
        return
    block = page.add_table(
        format_weighted_heading(model, "Errors, beside two simpler methods"), len(metrics)
    )
    is_multi_target = len(model.target.names) > 1
    titles = [
        METRICS[metric.measure].title + (f": {metric.target}" if is_multi_target else "")
        for metric in metrics
    ]
    block.write_labels("Measure", titles)
    sheet.widths[0] = max(sheet.widths[0], min(max(map(len, titles)), 44))
    for cells, metric in zip(
        block.reserve_columns(["This model", "Linear model", "Naive guess"]).rows,
        metrics,
        strict=True,
    ):
        number_format = METRICS[metric.measure].number_format or styles.choose_number_format(
            metric.model, model.report.get_number_format(metric.target)
        )
        sheet.write_values(cells, metric[2:], styles.STORED.with_number_format(number_format))


def write_worst_rows(page: Page, model: Model, target: TargetCells) -> None:
    if not model.evaluation.worst:
        return
    rows, outputs, actual, predicted = zip(*model.evaluation.worst, strict=True)
    heading = format_weighted_heading(model, "The worst-fitted rows")
    block = page.add_table(heading, len(rows))
    style = styles.STORED.with_number_format(target.styles[0].num_format or "General")
    title = "Row of the totals" if model.settings.resample else "Row in your table"
    first = block.write_labels(title, rows, styles.STORED)
    block.write_constants(target.output_title, outputs, styles.STORED)
    block.write_constants("Actual", actual, style)
    page.sheet.names[Name.WORST_ROWS] = first.extend_to(
        block.write_constants(
            "Its probability" if model.target.labels else "Predicted", predicted, style
        )
    )


def write_confusion(page: Page, model: Model) -> None:
    counts, labels = model.evaluation.confusion, model.target.predicted_names
    if counts is not None:
        heading = format_weighted_heading(
            model, "Rows by actual class (down) and predicted class (across)"
        )
        block = page.add_table(heading, len(labels))
        block.write_labels("Actual", labels)
        area = page.sheet.write_values(
            block.reserve_columns(labels),
            counts,
            styles.STORED.with_number_format(choose_count_format(model)),
        )
        page.sheet.names[Name.CONFUSION] = area
        diagonal = t"ROW()-{area.top}=COLUMN()-{area.left}"
        page.sheet.add_conditional_format(area, diagonal, styles.CORRECT)

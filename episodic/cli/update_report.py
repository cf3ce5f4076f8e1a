"""The report of `update`. It is separate so that other commands do not import the update code."""

from pathlib import Path

from episodic.cli.reports import print_metrics, print_model_report, print_notes
from episodic.cli.terminal import print_message
from episodic.model_selection.evaluation import MetricResult
from episodic.workbook.update import UpdateResult


def print_update_report(update: UpdateResult, output: Path) -> None:
    print_model_report(update.model, update.has_data)
    print_message()
    print_notes(update.notes)
    if (comparison := update.comparison) and comparison.metrics:
        print_message()
        rows = [(MetricResult(*pair), (pair.old, pair.new)) for pair in comparison.metrics]
        print_metrics(["Old model", "New model"], rows)
    if comparison:
        print_message(comparison.diagnostic.message, "bold")
    print_message(f"Wrote {output}", "bold green")

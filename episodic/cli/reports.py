"""Terminal reports on a model, a scored file and a verified workbook."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from pandas import DataFrame
from rich.console import Console
from rich.table import Table

from episodic.cli.scoring import ScoringResult
from episodic.cli.terminal import format_message, print_message, print_pairs, to_plain_text
from episodic.diagnostics import Diagnostic, Severity
from episodic.formatting import format_count, format_list, format_significant
from episodic.inspection.headline import build_headline
from episodic.model.column_descriptions import describe_role
from episodic.model.diagnostics import collect_notes
from episodic.model.fitted import Model
from episodic.model.label_sharing import describe_stored_labels
from episodic.model_selection.evaluation import MetricResult
from episodic.model_selection.evaluation_text import OVERFITTING
from episodic.model_selection.metrics import METRICS
from episodic.training.descent import format_divergence_message
from episodic.workbook.verification.verify import Findings

_MAX_PRINTED_FINDINGS = 8
_FORMATS: dict[str | None, Callable[[float], str]] = {
    "0.0%": "{:.1%}".format,
    "0.000": "{:z.3f}".format,
}


def _format_metric(value: float) -> str:
    return "diverged" if math.isnan(value) else format_significant(value, 4)


def _create_table(first_title: str, *other_titles: str) -> Table:
    table = Table(first_title, box=None, pad_edge=False)
    for title in other_titles:
        table.add_column(title, justify="right")
    return table


def print_notes(notes: Iterable[Diagnostic]) -> None:
    for note in notes:
        print_message(format_message(note, note.hints), "yellow")


def print_fit_report(model: Model, output: Path, data: bool = True) -> None:
    print_model_report(model, data)
    print_message(f"Wrote {output}", "bold green")


def print_model_report(model: Model, data: bool) -> None:
    split = model.report.split
    for line in model.report.introduction:
        print_message(line)
    if not model.report.introduction:
        _print_column_statuses(model)
    print_message()
    print_message(
        "Rows: " + format_list(f"{split.counts[role]:,} {role.label}" for role in split.roles) + "."
    )
    print_layer_scores(model if data else model.strip_row_data())
    if not data:
        print_notes([describe_stored_labels(model.encoder, model.strip_row_data().target)])


def _print_column_statuses(model: Model) -> None:
    """Print one line per status. Only the lists of excluded columns are never truncated."""
    groups = defaultdict(list)
    for name, status in model.report.column_status.items():
        groups[describe_role(model, name), status.is_excluded].append(name)
    print_pairs(
        {
            description: format_list(names, len(names) if is_excluded else 40)
            for (description, is_excluded), names in sorted(groups.items())
        }
    )


def print_layer_scores(model: Model) -> None:
    roles = model.report.split.compared_roles
    table = _create_table("Layer", *(f"{role.label.title()} MSE" for role in roles))
    table.add_column()
    for number, mses in enumerate(model.scores.mses, start=1):
        marks = {"best": model.best_layer, "override": model.override}
        mark = ", ".join(word for word, layer in marks.items() if layer == number)
        style = "bold" if number == model.output_layer else ""
        table.add_row(f"L{number}", *map(_format_metric, mses[roles]), mark, style=style)
    table.add_row("linear", *map(_format_metric, model.report.baseline_mses[0, roles]), style="dim")
    Console().print(table)
    print_message()
    if metrics := model.evaluation.metrics:
        rows = [(metric, metric[2:]) for metric in metrics]
        print_metrics(["This model", "Linear", "Naive"], rows)
    for number in model.diverged_layers:
        print_message(
            format_divergence_message(number, model.traces[number - 1].trainer.rate or 0), "yellow"
        )
    if model.is_overfitting:
        print_message(f"Overfitting? {OVERFITTING}")
    answers, other_notes = build_headline(model)
    if other_notes:
        _print_section("Worth knowing", other_notes)
        print_message()
    for question, notes in answers.items():
        _print_section(question, notes)


def _print_section(heading: str, notes: list[Diagnostic]) -> None:
    print_message(heading, "bold")
    for note in notes:
        style = "yellow" if note.severity == Severity.WARNING else ""
        print_message(f"  {format_message(note, note.hints)}", style)


def print_metrics(titles: list[str], rows: Sequence[tuple[MetricResult, Sequence[float]]]) -> None:
    table = _create_table("Measure", *titles)
    has_several_targets = len({metric.target for metric, _ in rows}) > 1
    for metric, values in rows:
        definition = METRICS[metric.measure]
        format_value = _FORMATS.get(definition.number_format, _format_metric)
        title = f"{definition.title}: {metric.target}" if has_several_targets else definition.title
        table.add_row(
            to_plain_text(title), *("" if math.isnan(x) else format_value(x) for x in values)
        )
    Console().print(table)
    print_message()


def print_json_report(model: Model) -> None:
    def to_records(frame: DataFrame) -> list[dict[Any, Any]]:
        return frame.astype(object).where(frame.notna(), None).to_dict("records")

    report = {
        "targets": model.target.names,
        "best_layer": model.best_layer,
        "output_layer": model.output_layer,
        "layers": to_records(model.build_layer_table().reset_index()),
        "evaluation": to_records(model.evaluation.to_frame()),
        "notes": list(map(str, collect_notes(model))),
    }
    print(json.dumps(report, indent=2))


def print_scoring_report(scored: ScoringResult, layer: int, output: Path) -> None:
    print_message(
        f"Scored {format_count(scored.rows, 'row')} with layer {layer}, adding "
        f"{format_list(scored.added)}."
    )
    if scored.errors:
        print_message(f"The file has the target in {format_count(scored.errors[0].rows, 'row')}.")
        rows = [
            (measured, (measured.model, reported.model if reported else math.nan))
            for _, measured, reported in scored.errors
        ]
        print_metrics(["On this file", "Quoted"], rows)
        print_message(
            "If the model learned from these rows, the figures on this file are too good."
        )
    print_notes(scored.notes)
    print_message(f"Wrote {output}", "bold green")


def print_findings(findings: Findings, engine: str) -> None:
    if not findings:
        print_message(
            f"OK: {engine} recalculated {findings.formulas:,} formulas. All give their stored "
            "values, and the predictions are Python's.",
            "bold green",
        )
    groups = {
        "overwritten or changed": findings.changed,
        "whose stored value is wrong or missing": findings.differing,
        "whose result is not Python's": findings.disagreeing,
    }
    for heading, lines in groups.items():
        if lines:
            print_message(f"{format_count(len(lines), 'formula')} {heading}:", "bold red")
            for line in lines[:_MAX_PRINTED_FINDINGS]:
                print_message(f"  {line}")
            if len(lines) > _MAX_PRINTED_FINDINGS:
                print_message(f"  and {len(lines) - _MAX_PRINTED_FINDINGS:,} more")

"""The four questions that Summary's first screen, the command and notebooks answer."""

from collections import defaultdict
from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

from episodic.data.column_status import ColumnStatus
from episodic.diagnostics import Diagnostic, Severity
from episodic.formatting import format_list, quote_value
from episodic.inspection.permutation_importance import compute_permutation_importance
from episodic.model.diagnostics import derive_notes, diagnose_unpredicted_classes
from episodic.model.fitted import Model
from episodic.model_selection.evaluation_text import describe_evaluation, is_uninformative

NO_OUTPUT_LAYER = "None, so there are no predictions."
OVERRIDE_REASON = "by your override."
CHANGED_TEMPLATE = " The errors above are for layer {} as fitted."
OUTCOME_TEMPLATE = (
    "At a cut-off of {}%, it catches {} of the {} rows of '{}', and wrongly flags {} of the "
    "other {}."
)
SAVING_TEMPLATE = " At your costs, that is {}% cheaper than flagging every row or none."

_MAX_FINDINGS, _MAX_DRIVERS = 3, 4
_MIN_DRIVER_SHARE, _MIN_BLANK_SHARE = 0.02, 0.2
_UNREPORTED_STATUSES = (ColumnStatus.IGNORED, ColumnStatus.LEAK)  # a leak has its own diagnostic


class Question(StrEnum):
    ACCURACY = "How good is it?"
    DRIVERS = "What drives it?"
    DATA_CHECK = "What is doubtful in the data?"
    LAYER = "Which layer is in use?"


class Headline(NamedTuple):
    answers: dict[Question, list[Diagnostic]]
    other_notes: list[Diagnostic]  # in descending severity


def build_headline(model: Model) -> Headline:
    report = model.report
    notes = [*_diagnose_errors(model), *report.notes, *derive_notes(model)]
    notes = sorted([*notes, *_diagnose_columns(model)], key=lambda note: -note.severity)
    comparisons = [note for note in notes if note.code == "compared"]
    notes = [note for note in notes if note not in comparisons]

    finding_count = sum(note.severity > Severity.INFO for note in notes)
    shown_count = finding_count if finding_count <= _MAX_FINDINGS + 1 else _MAX_FINDINGS
    findings = notes[:shown_count] or [
        Diagnostic("no_findings", "Nothing was skipped, and the checks found nothing suspect.")
    ]
    if omitted_count := finding_count - shown_count:
        findings.append(Diagnostic("detail", f"{omitted_count} more are under Worth knowing."))

    *claims, basis = describe_evaluation(
        model.evaluation, model.target, report.weight_column, report.number_formats
    )
    accuracy = [
        *(Diagnostic("accuracy", claim) for claim in claims),
        *([Diagnostic("decision", describe_decision(model))] if model.evaluation.cut_offs else []),
        Diagnostic("detail", basis, Severity.INFO if claims else Severity.WARNING),
    ]
    answers = {
        Question.ACCURACY: accuracy + comparisons,
        Question.DRIVERS: [Diagnostic("drivers", _describe_drivers(model))],
        Question.DATA_CHECK: findings,
        Question.LAYER: [Diagnostic("output_layer", _describe_output_layer(model))],
    }
    return Headline(answers, notes[shown_count:])


def describe_decision(model: Model) -> str:
    """Return the outcome of the cut-off of a binary classifier."""
    table, cut_off = model.evaluation.cut_offs, model.predictor.cut_off
    assert table is not None
    index, (_, hits, alarms) = table.find_index(cut_off), table
    counts = [int(count + 0.5) for count in (hits[index], hits[0], alarms[index], alarms[0])]
    text = OUTCOME_TEMPLATE.format(
        f"{int(10_000 * cut_off + 0.5) / 100:g}",
        *counts[:2],
        model.target.predicted_names[1],
        *counts[2:],
    )
    cost, baseline_cost = (
        table.compute_costs(*model.costs)[index],
        table.compute_baseline_cost(*model.costs),
    )
    if model.costs[0] != model.costs[1] and cost < baseline_cost:
        text += SAVING_TEMPLATE.format(int(100.5 - 100 * cost / baseline_cost))
    return " ".join([text, *map(str, diagnose_unpredicted_classes(model))])


def describe_selection_reason(model: Model) -> str:
    return f"which has the lowest error on the {model.report.split.selection_role.label} rows."


def _describe_output_layer(model: Model) -> str:
    if not model.output_layer:
        return NO_OUTPUT_LAYER
    reason = OVERRIDE_REASON if model.override else describe_selection_reason(model)
    if (fitted := model.evaluation.layer) not in (model.output_layer, None):
        reason += CHANGED_TEMPLATE.format(fitted)
    return f"Layer {model.output_layer} of {len(model.stack.layers)}, {reason}"


def _describe_drivers(model: Model) -> str:
    importance = model.report.importance or compute_permutation_importance(model)
    if len(importance) == 1:
        return f"Its only input, {format_list(importance)}."
    if not any(importance.values()) or is_uninformative(model.evaluation, model.target):
        return "No input has a clear effect."
    first, *others = list(importance)[:_MAX_DRIVERS]
    text = f"{quote_value(first)} matters most, with {importance[first]:.0%} of the importance"
    shares = [
        f"{quote_value(name)} ({importance[name]:.0%})"
        for name in others
        if importance[name] >= _MIN_DRIVER_SHARE
    ]
    return f"{text}, then {format_list(shares)}." if shares else f"{text}."


def _diagnose_errors(model: Model) -> Iterator[Diagnostic]:
    protocol = model.evaluation.protocol
    if protocol.suspects:
        message = (
            f"Check that {protocol.suspects} is known at the time of a prediction. If it is not, "
            "the errors above are too good: leave it out."
        )
        yield Diagnostic("leak_suspects", message, Severity.WARNING)
    if protocol.dominant_rows:
        message = f"Check row {protocol.dominant_rows} for mistakes."
        yield Diagnostic("dominant_rows", message, Severity.WARNING)


def _diagnose_columns(model: Model) -> Iterator[Diagnostic]:
    report = model.report
    excluded = defaultdict(list)
    for name, status in report.column_status.items():
        if status.is_excluded and status not in _UNREPORTED_STATUSES:
            excluded[status.removeprefix("left out: ")].append(quote_value(name))
    if excluded:
        groups = (f"{format_list(names, 4)} ({reason})" for reason, names in excluded.items())
        yield Diagnostic("columns_excluded", f"Left out {'; '.join(groups)}.", Severity.NOTICE)
    row_count = sum(report.split.counts)
    if sparse := [
        f"{quote_value(name)} ({blank_count / row_count:.0%} of rows)"
        for name, blank_count in sorted(report.blank_counts.items(), key=lambda item: -item[1])
        if blank_count >= _MIN_BLANK_SHARE * row_count
    ]:
        message = f"Often blank: {format_list(sparse, 5)}."
        yield Diagnostic("sparse_columns", message, Severity.NOTICE)

"""The notes beside a row's prediction, as expressions for Predict and for the exports."""

from episodic.expressions.functions import AND, IF, OR, N
from episodic.expressions.nodes import Expression, build_operation
from episodic.preprocessing.encoder import InputIssue

REFUSAL = "No prediction"
UNFAMILIAR = "Unfamiliar: this combination of inputs is unlike the training rows. "


def build_category_note(name: Expression, x: Expression, is_known: Expression) -> Expression:
    """Return the note on the value `x` of the categorical input `name`."""
    note = IF(is_known, "", _build_issue_text(InputIssue.UNKNOWN, name))
    return IF(x.equals(""), _build_issue_text(InputIssue.BLANK, name), note)


def build_range_note(
    name: Expression, x: Expression, lowest: Expression, highest: Expression
) -> Expression:
    """Return the note on the value `x` of the numeric input `name`."""
    note = IF(OR(x < lowest, x > highest), _build_issue_text(InputIssue.OUT_OF_RANGE, name), "")
    return IF(x.equals(""), _build_issue_text(InputIssue.BLANK, name), note)


def build_refusal_note(name: Expression) -> Expression:
    return build_operation("&", f"{REFUSAL}: ", name, " is not a number. ")


def build_novelty_note(score: Expression, blank_count: Expression) -> Expression:
    """Return the note on the novelty `score`, which is unreliable if a numeric input is blank."""
    return IF(AND(N(score) > 1, blank_count.equals(0)), UNFAMILIAR, "")


def _build_issue_text(issue: InputIssue, name: Expression) -> Expression:
    return build_operation("&", f"{issue}: ", name, ". ")

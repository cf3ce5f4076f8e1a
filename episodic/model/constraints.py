"""Validation and diagnostics of monotonic constraints."""

from collections.abc import Sequence

from episodic.data.column_names import find_names
from episodic.data.column_status import ColumnStatus
from episodic.data.dataset import Dataset
from episodic.data.table import Labels, normalize_category
from episodic.diagnostics import Diagnostic, Severity
from episodic.errors import Option, OptionHint, require
from episodic.formatting import format_list, quote_value
from episodic.model.settings import Settings
from episodic.preprocessing.encoder_fitting import MonotonicConstraint

_NON_INPUT_STATUSES = (
    ColumnStatus.TARGET,
    ColumnStatus.IGNORED,
    ColumnStatus.WEIGHT,
    ColumnStatus.DATE_PART,
)


def report_constraint(
    column: str, constraint: MonotonicConstraint, positive_class: str | None
) -> Diagnostic:
    subject = "prediction"
    if positive_class is not None:
        subject = f"probability of {quote_value(positive_class)}"
    direction = "falls" if constraint.direction > 0 else "rises"
    change = "rises"
    if order := constraint.order:
        change = f"goes from {quote_value(order[0])} towards {quote_value(order[-1])}"
    return Diagnostic(
        "monotonic_constraint",
        f"Rule: the {subject} never {direction} as {quote_value(column)} {change}.",
    )


def report_contradiction(column: str) -> Diagnostic:
    return Diagnostic(
        "constraint_contradicted",
        f"The data clearly goes against the rule for {quote_value(column)}. The model keeps the "
        "rule, and is less accurate for it. Check the rule's direction.",
        Severity.WARNING,
    )


def resolve_constraints(data: Dataset, settings: Settings) -> dict[str, MonotonicConstraint]:
    """Return the constraints by input name. Columns that screening excluded are skipped."""
    directions, names = settings.monotonic_cst or {}, list(data.column_status)
    orders = {
        names[find_names([name], names)[0]]: categories
        for name, categories in settings.orders.items()
    }
    constraints = {}
    for index, direction in zip(find_names(directions, names), directions.values(), strict=True):
        name, status = names[index], data.column_status[names[index]]
        if not direction:
            continue
        require(
            status not in _NON_INPUT_STATUSES,
            f"{quote_value(name)} is no input ({status}), so it takes no rule.",
        )
        if name in data.inputs.columns:
            values = data.inputs.columns[name]
            order: tuple[str, ...] = ()
            if isinstance(values, Labels):
                order = _validate_category_order(name, values, orders.get(name))
            require(
                order or name not in orders,
                f"{quote_value(name)} does not hold categories, so it takes no order.",
                OptionHint(Option.CATEGORIES, name),
            )
            constraints[name] = MonotonicConstraint(int(direction), order)
    if constraints:
        require(
            len(data.labels or ()) <= 2,
            "A rule that the prediction only rises or falls needs an amount or two classes; the "
            f"target has {len(data.labels or ())} classes.",
        )
        require(
            settings.wiring != "product",
            'wiring "product" cannot follow a rule that the prediction only rises or falls. The '
            "other wirings can.",
        )
        for trainer in settings.build_trainers(classes=data.labels is not None):
            require(
                trainer.supports_constraints,
                f"The trainer {trainer.name} cannot follow a rule that the prediction only rises "
                "or falls. The default trainers can.",
            )
    return constraints


def _validate_category_order(
    name: str, values: Labels, order: Sequence[str] | None
) -> tuple[str, ...]:
    present = [level for level in values.factorize_levels()[1] if level]
    require(
        order,
        f"{quote_value(name)} holds categories ({format_list(present)}), so its rule needs "
        f"their order.",
        OptionHint(Option.ORDER, name),
    )
    assert order
    keys = set(map(normalize_category, order))
    require(len(keys) == len(order), f"The order of {quote_value(name)} names a category twice.")
    missing = [level for level in present if normalize_category(level) not in keys]
    require(
        not missing,
        f"The order of {quote_value(name)} lacks {format_list(map(quote_value, missing))}.",
    )
    return tuple(order)

"""Command-line wording of option hints."""

from collections.abc import Collection, Iterable

from episodic.errors import Option, OptionHint, append_hints

_CLI_HINT_TEMPLATES = {
    Option.ABOUT: "For example, pass --about {}.",
    Option.CATEGORIES: "If the column holds codes, pass --categories {}.",
    Option.CEILING: "If it is a real value, pass --ceiling none.",
    Option.COERCE: "To take the number from each cell, pass --coerce {}.",
    Option.DATES: "Pass --dates day-first or --dates month-first.",
    Option.DECIMAL: "Pass --decimal . or --decimal , to say which is decimal.",
    Option.ENCODING: "Name its encoding with --encoding.",
    Option.EPOCHS: "These rows would fit with --epochs {}.",
    Option.FILL_DOWN: "Pass --fill-down to repeat each label, or --no-fill-down to keep blanks.",
    Option.FLOOR: "If the target can be that low, pass --floor none.",
    Option.FORCE: "Pass --force to replace it.",
    Option.FULL_TABLE: "If yours is the full table, pass --full-table to use it alone.",
    Option.IGNORE: "To leave it out, pass --ignore {}.",
    Option.INPUTS: "Name the columns to use with --inputs.",
    Option.MISSING_PERIODS: "Pass --missing-periods zero or --missing-periods unknown.",
    Option.NA: "If it marks a blank, pass --na {}.",
    Option.ON_MATCH: "Pass --on-match replace to update those rows, or --on-match append to add "
    "every row as new.",
    Option.ORDER: 'List them from low to high: --order "{}=low,medium,high".',
    Option.POSITIVE: "For the other class, pass --positive {}.",
    Option.RANGE: "Pass --range {} to read those cells as the table.",
    Option.RENAME_DUPLICATES: "Or pass --rename-duplicates to call the second {}.",
    Option.RESAMPLE: "To total the rows for each period, pass --resample day, week, month, "
    "quarter or year.",
    Option.SHARE_LABELS: "If the labels may be shared, pass --share-labels {}.",
    Option.SHEET: "Pass --sheet for another.",
    Option.SPLIT: "Pass --split random to hold rows out at random.",
    Option.TIME: "Name the time column with --time.",
    Option.TRAINER: "Choose one with --trainer.",
}


def format_cli_message(
    message: object, hints: Iterable[OptionHint], options: Collection[str]
) -> str:
    """Return `message` with those `hints` that refer to the running command's `options`."""
    usable = (hint for hint in hints if hint.option in options)
    return append_hints(message, usable, _CLI_HINT_TEMPLATES)

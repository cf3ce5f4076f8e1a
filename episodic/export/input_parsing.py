"""The first stages of the scoring graph, which read raw inputs as `Encoder.parse_frame` does."""

import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from episodic.data.parsing.missing_values import BLANK_MARKERS, get_declared_blanks
from episodic.data.parsing.numbers import infer_decimal_mark, parse_number
from episodic.data.parsing.type_inference import FLAGS
from episodic.data.table import (
    BOOLEAN_TEXTS,
    Kind,
    Labels,
    format_cell,
    normalize_category,
    trim_spaces,
)
from episodic.export.date_joining import build_joined_date
from episodic.export.graph import Input, StageBuilder, Step, create_constant
from episodic.expressions.functions import (
    EXACT,
    FIND_LABEL,
    IF,
    IFERROR,
    INDEX,
    IS_NUMERIC,
    ISNUMBER,
    NORMALIZE_SPACES,
    OR,
    SUBSTITUTE,
    TO_TEXT,
    N,
)
from episodic.expressions.nodes import Expression, Variable, build_operation

_ZERO_WIDTH_CHARACTERS = "\u200b\ufeff"


class ParsedInputs(NamedTuple):
    values: dict[str, Step]  # a number or normalized text; "" for a blank
    malformed: dict[str, Step]  # 1 where a numeric column holds neither a number nor a blank
    filled_count: Expression
    malformed_count: Expression


def add_parsing_stages(builder: StageBuilder, inputs: Sequence[Input]) -> ParsedInputs:
    numeric = [node for node in inputs if node.column.kind != Kind.CATEGORY]
    names = [node.column.name for node in inputs]
    stage = builder.add_stage(
        (node.column.name, _build_number(node) if node in numeric else _build_text(node))
        for node in inputs
    )
    raw = dict(zip(inputs, stage.steps, strict=True))
    malformed = builder.add_stage(
        (f"{node.column.name} is malformed", _build_malformed_flag(node, raw[node]))
        for node in numeric
    )
    cleaned = {
        node: (_mask_numeric_markers if node in numeric else _align_spelling)(node, raw[node])
        for node in inputs
    }
    changed = [node for node in inputs if cleaned[node] is not raw[node]]
    stage = builder.add_stage((f"{node.column.name} as read", cleaned[node]) for node in changed)
    values = raw | dict(zip(changed, stage.steps, strict=True))
    builder.normalized_texts |= {values[node] for node in inputs if node not in numeric}
    filled = builder.add_stage(
        (f"{name} is filled", IF(ISNUMBER(x), 1, 0) if node in numeric else IF(x.equals(""), 0, 1))
        for name, (node, x) in zip(names, values.items(), strict=True)
    )
    return ParsedInputs(
        dict(zip(names, values.values(), strict=True)),
        {node.column.name: step for node, step in zip(numeric, malformed.steps, strict=True)},
        filled.build_sum(),
        malformed.build_sum(),
    )


def _build_text(node: Input) -> Expression:
    return NORMALIZE_SPACES(TO_TEXT(node))


def _build_number(node: Input) -> Expression:
    if node.date_parts:
        return IFERROR(build_joined_date(node.date_parts), "")
    number = IF(IS_NUMERIC(node), N(node), "")
    if node.column.kind != Kind.FLAG:
        return number
    index = FIND_LABEL(_build_text(node), create_constant("True/false words", list(FLAGS)))
    return IFERROR(INDEX(create_constant("Their values", list(FLAGS.values())), index), number)


def _build_malformed_flag(node: Input, number: Step) -> Expression:
    markers = (BLANK_MARKERS | get_declared_blanks(node.column.text_format.blanks)) - {""}
    constant, conditions = create_constant("Blank markers", sorted(markers)), []
    for text in map(_build_text, node.date_parts or [node]):
        conditions += [text.equals(""), ISNUMBER(FIND_LABEL(text, constant))]
    return IF(ISNUMBER(number), 0, IF(OR(*conditions), 0, 1))


def _mask_numeric_markers(node: Input, number: Step) -> Expression:
    masked: Expression = number
    for marker in node.column.text_format.blanks:
        if (value := parse_number(marker, infer_decimal_mark([marker]) or ".")) is not None:
            masked = IF(number.equals(create_constant("Blank marker", value)), "", masked)
    return masked


def _align_spelling(node: Input, text: Expression) -> Expression:
    """Return `text` with a blank marker as "", and a category's alias in its known spelling."""
    known = node.categories.values if node.categories else ()
    candidates = [unicodedata.normalize(form, label) for label in known for form in ("NFC", "NFD")]
    candidates += BOOLEAN_TEXTS
    for label in known:
        with suppress(ValueError):
            candidates += [format_cell(float(label)), str(float(label))]
    aligned = Labels.from_texts(candidates).align_spellings(known).texts
    aliases = {
        normalize_category(alias): trim_spaces(label)
        for alias, label in zip(candidates, aligned, strict=True)
        if alias != label
    } | dict.fromkeys(sorted(get_declared_blanks(node.column.text_format.blanks) - {""}), "")
    name, visible, spelling = node.column.name, text, text
    if node.categories:
        for character in _ZERO_WIDTH_CHARACTERS:
            visible = SUBSTITUTE(visible, character, "")
        visible = Variable("visible", visible)
        is_known = ISNUMBER(FIND_LABEL(visible, node.categories))
        spelling = IF(EXACT(visible, text), text, IF(is_known, visible, text))
    alias_texts = create_constant(f"{name}: aliases", list(aliases))
    index = Variable("alias", FIND_LABEL(visible, alias_texts))
    label = INDEX(create_constant(f"{name}: meanings", list(aliases.values())), index)
    return IF(ISNUMBER(index), build_operation("&", label, ""), spelling)

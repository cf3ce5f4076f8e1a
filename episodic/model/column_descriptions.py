"""Descriptions of how a model uses each column."""

from collections.abc import Iterator

from episodic.arrays import NO_BOUND
from episodic.data.column_status import ColumnStatus
from episodic.formatting import format_count
from episodic.model.fitted import Model
from episodic.preprocessing.features import CategoryEffect, CodeEffect, LogScaled


def describe_columns(model: Model) -> dict[str, str]:
    """Return a description of each column's use, by column name."""
    return {
        name: ", ".join(_describe_input(model, name))
        if status == ColumnStatus.INPUT
        else describe_role(model, name)
        for name, status in model.report.column_status.items()
    }


def describe_role(model: Model, name: str) -> str:
    """Return the status of column `name`, with an input's kind or a target's bounds."""
    parts = [str(model.report.column_status[name])]
    for scale in model.target.scales:
        if scale.name == name and scale.floor > -NO_BOUND:
            parts.append(f"never below {scale.floor:,.12g}")
        if scale.name == name and scale.ceiling < NO_BOUND:
            parts.append(f"never above {scale.ceiling:,.12g}")
    return describe_input_kind(model, name) if name in model.encoder.kinds else ", ".join(parts)


def describe_input_kind(model: Model, name: str) -> str:
    is_code = isinstance(model.encoder.find_lookup_feature(name), CodeEffect)
    return f"{ColumnStatus.INPUT}: {'code' if is_code else model.encoder.kinds[name]}"


def _describe_input(model: Model, name: str) -> Iterator[str]:
    encoder = model.encoder
    yield describe_input_kind(model, name)
    if any(categories := encoder.list_categories(name)):
        yield format_count(len(categories), "value")
    if any(
        isinstance(encoder.features[index], LogScaled) for index in encoder.feature_indices[name]
    ):
        yield LogScaled.method
    if encoder.find_lookup_feature(name):
        yield CategoryEffect.method
    if blank_count := model.report.blank_counts.get(name):
        yield format_count(blank_count, "blank")

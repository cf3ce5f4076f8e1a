"""Conversion of settings to and from JSON-compatible values."""

from dataclasses import fields
from typing import Any

import numpy as np

from episodic.model.settings import Settings
from episodic.training.trainer import Trainer
from episodic.training.trainer_plan import TRAINERS


def serialize_settings(settings: Settings) -> dict[str, Any]:
    options = {name: value for name, value in settings.trainer_options.items() if value is not None}
    return _to_json_value(vars(settings) | {"trainer_options": options})


def deserialize_settings(record: dict[str, Any]) -> Settings:
    return Settings(**record | {"trainer": _deserialize_trainers(record.get("trainer"))})


def _to_json_value(value: Any) -> Any:
    if isinstance(value, Trainer):
        attributes = {item.name: getattr(value, item.name) for item in fields(value)}
        return {"name": value.name} | _to_json_value(attributes)
    if isinstance(value, dict):
        return {name: _to_json_value(item) for name, item in value.items()}
    if isinstance(value, np.generic):
        return value.item()
    if hasattr(value, "__iter__") and not isinstance(value, str):
        return list(map(_to_json_value, value))
    return value


def _deserialize_trainers(value: Any) -> Any:
    if isinstance(value, dict):
        settings = dict(value)
        return TRAINERS[settings.pop("name")](**settings)
    return list(map(_deserialize_trainers, value)) if isinstance(value, list) else value

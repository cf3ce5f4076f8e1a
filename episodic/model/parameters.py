"""The estimators' constructor parameters, and their conversion to and from `Settings`."""

from collections.abc import Iterator, Mapping
from dataclasses import field, fields, make_dataclass
from textwrap import fill
from typing import Any

from episodic.model.settings import Settings

# The parameters that replace a setting, with their defaults and descriptions.
_REPLACEMENTS: dict[str, dict[str, tuple[Any, str]]] = {
    "trainer_options": {
        "neurons": (None, "The number of hidden neurons, or a list with one per layer."),
        "activation": (None, "The name of the activation function, or a list with one per layer."),
    },
    "coerce": {},  # an estimator takes typed columns
    "orders": {},
    "seed": {
        "warm_start": (False, "Whether `fit` keeps the existing layers and only adds to them."),
        "random_state": (0, "The seed."),
        "verbose": (False, "Whether `fit` prints its progress."),
    },
}
_TRAINER_OPTIONS = _REPLACEMENTS["trainer_options"].keys()
_SHARED_SETTINGS = [
    setting.name for setting in fields(Settings) if setting.name not in _REPLACEMENTS
]


def _iter_parameter_fields() -> Iterator[tuple[str, Any, Any]]:
    for setting in fields(Settings):
        if setting.name in _REPLACEMENTS:
            for name, (default, doc) in _REPLACEMENTS[setting.name].items():
                yield name, Any, field(default=default, doc=doc, kw_only=True)
        else:
            kw_only = setting.name != "layers"
            parameter = field(default=setting.default, doc=setting.doc, kw_only=kw_only)
            yield setting.name, setting.type, parameter


# scikit-learn reads the parameters from the signature of `__init__`, which the dataclass generates.
Parameters: Any = make_dataclass("Parameters", _iter_parameter_fields(), repr=False, eq=False)


def build_docstring(summary: str) -> str:
    entries = (
        fill(f"{parameter.name} : {parameter.doc}", 88, subsequent_indent="    ")
        for parameter in fields(Parameters)
    )
    return "\n".join([summary, "", "Parameters", "----------", *entries])


def to_settings(parameters: Mapping[str, Any], seed: int) -> Settings:
    """Convert `parameters`. Its `monotonic_cst` must be a mapping or None."""
    return Settings(
        **{name: parameters[name] for name in _SHARED_SETTINGS},
        trainer_options={name: parameters[name] for name in _TRAINER_OPTIONS},
        orders=parameters.get("orders", {}),
        seed=seed,
    )


def to_parameters(settings: Settings, classes: bool) -> dict[str, Any]:
    parameters = {name: getattr(settings, name) for name in _SHARED_SETTINGS}
    parameters["random_state"] = settings.seed
    if settings.trainer_options.keys() <= _TRAINER_OPTIONS:
        return parameters | dict(settings.trainer_options)
    trainers = settings.build_trainers(classes)  # the command's other options are trainer fields
    are_equal = all(trainer == trainers[0] for trainer in trainers)
    return parameters | {"trainer": trainers[0] if are_equal else trainers}

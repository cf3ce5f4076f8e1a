"""The choice of a trainer for each layer."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from episodic.errors import Option, OptionHint, require, require_choice
from episodic.training.adam import Adam
from episodic.training.classic import ClassicTrainer
from episodic.training.descent import DeltaRule, GradientDescent
from episodic.training.gauss_newton import GaussNewton
from episodic.training.least_squares import LeastSquares
from episodic.training.monte_carlo import MonteCarlo
from episodic.training.trainer import Trainer

TRAINERS: dict[str, type[Trainer]] = {
    trainer.name: trainer
    for trainer in (GaussNewton, Adam, LeastSquares, DeltaRule, GradientDescent, MonteCarlo)
}
# A narrow first layer avoids overfitting small noisy tables. The last entry repeats.
DEFAULT_TRAINERS = (GaussNewton(neurons=12, nets=2, steps=45), Adam())


def plan_trainers(
    layers: int, classic: bool, classes: bool, trainer: Any, options: Mapping[str, Any]
) -> list[Trainer]:
    """Return a trainer per layer. `trainer` and each option are None, one value or a list."""
    trainers = []
    for number, chosen in enumerate(_expand_per_layer("trainer", trainer, layers), start=1):
        if classic and not isinstance(chosen, Trainer):
            chosen = _create_trainer(chosen or GradientDescent.name)
            # The original has no learned bias, but classes and hidden neurons cannot do without.
            bias = classes or bool(np.any(options.get("neurons")))
            chosen = replace(chosen, bias=bias) if isinstance(chosen, ClassicTrainer) else chosen
        elif chosen is None:
            chosen = DEFAULT_TRAINERS[min(number, len(DEFAULT_TRAINERS)) - 1]
        trainers.append(chosen if isinstance(chosen, Trainer) else _create_trainer(chosen))

    for option, value in options.items():
        require(
            value is None or any(_has_option(candidate, option) for candidate in trainers),
            f"The setting {option} does not apply to the trainer {trainers[0].name}. It applies to "
            + ", ".join(name for name, other in TRAINERS.items() if _has_option(other, option))
            + ".",
            OptionHint(Option.TRAINER),
        )
        trainers = [
            replace(candidate, **{option: layer_value})
            if layer_value is not None and _has_option(candidate, option)
            else candidate
            for candidate, layer_value in zip(
                trainers, _expand_per_layer(option, value, layers), strict=True
            )
        ]
    return trainers


def count_listed_layers(*values: Any) -> int:
    """Return the length of the first of `values` that lists several layers, or 0 if none does."""
    lengths = (len(value) for value in values if isinstance(value, list | tuple | np.ndarray))
    return next((length for length in lengths if length > 1), 0)


def _create_trainer(name: str) -> Trainer:
    require_choice("trainer", name, TRAINERS)
    return TRAINERS[name]()


def _has_option(trainer: Trainer | type[Trainer], option: str) -> bool:
    return any(field.name == option for field in fields(trainer))


def _expand_per_layer(name: str, value: Any, layers: int) -> Sequence[Any]:
    """Return `value` as a list with one entry per layer."""
    values = list(value) if isinstance(value, list | tuple | np.ndarray) else [value]
    require(
        len(values) in (1, layers),
        f"{name} has {len(values)} values for {layers} layers. Give one, or one for each layer.",
    )
    return values * layers if len(values) == 1 else values

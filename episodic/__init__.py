"""Episodic deep MLPs that live in a spreadsheet."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from episodic.errors import DivergenceError as DivergenceError
    from episodic.errors import EpisodicError as EpisodicError
    from episodic.errors import UnfamiliarCaseWarning as UnfamiliarCaseWarning
    from episodic.errors import UnknownCategoryWarning as UnknownCategoryWarning
    from episodic.estimators import EpisodicClassifier as EpisodicClassifier
    from episodic.estimators import EpisodicRegressor as EpisodicRegressor
    from episodic.estimators import read_workbook as read_workbook
    from episodic.estimators import simulate as simulate
    from episodic.training.adam import Adam as Adam
    from episodic.training.descent import DeltaRule as DeltaRule
    from episodic.training.descent import GradientDescent as GradientDescent
    from episodic.training.gauss_newton import GaussNewton as GaussNewton
    from episodic.training.least_squares import LeastSquares as LeastSquares
    from episodic.training.monte_carlo import MonteCarlo as MonteCarlo

__version__ = "0.3.0"

# Loaded on first use: scikit-learn takes a second to import, and the command never needs it.
_EXPORT_MODULES = {
    "EpisodicRegressor": "estimators",
    "EpisodicClassifier": "estimators",
    "read_workbook": "estimators",
    "simulate": "estimators",
    "GaussNewton": "training.gauss_newton",
    "Adam": "training.adam",
    "LeastSquares": "training.least_squares",
    "DeltaRule": "training.descent",
    "GradientDescent": "training.descent",
    "MonteCarlo": "training.monte_carlo",
    "EpisodicError": "errors",
    "DivergenceError": "errors",
    "UnfamiliarCaseWarning": "errors",
    "UnknownCategoryWarning": "errors",
}
__all__ = list(_EXPORT_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module 'episodic' has no attribute {name!r}")
    return getattr(import_module(f"episodic.{_EXPORT_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

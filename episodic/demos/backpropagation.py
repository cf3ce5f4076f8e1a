"""The comparison of an episodic network with a same-sized one that is trained end to end."""

import time
import warnings
from typing import Any, NamedTuple

from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier, MLPRegressor

from episodic.arrays import Floats
from episodic.data.dataset import Dataset
from episodic.diagnostics import Diagnostic
from episodic.formatting import format_list, format_significant
from episodic.model.fitting import FitContext, preprocess_dataset
from episodic.model.partition import create_splitter, split_dataset
from episodic.model.pipeline import fit_model
from episodic.model.settings import Settings
from episodic.model_selection.evaluation import compute_metrics
from episodic.model_selection.metrics import PRIMARY_METRIC
from episodic.preprocessing.targets import Target

# L-BFGS suits a small table, and Adam with early stopping a large or noisy one.
_MLP_OPTIONS: tuple[dict[str, Any], ...] = (
    {"solver": "lbfgs", "max_iter": 500, "alpha": 0.01},
    {"solver": "adam", "max_iter": 500, "early_stopping": True, "n_iter_no_change": 30},
)


class NetworkScore(NamedTuple):
    error: float  # the RMSE, or for classes the log loss, on the test rows
    seconds: float  # of CPU time


class Comparison(NamedTuple):
    layer_sizes: tuple[int, ...]
    episodic: NetworkScore
    backpropagation: NetworkScore

    def describe(self) -> Diagnostic:
        """Return a note on a regression's comparison."""
        summary, mlp_summary = (
            f"an RMSE of {format_significant(error, 2)} in {seconds:.1f} s"
            for error, seconds in (self.episodic, self.backpropagation)
        )
        winner = "Episodic training" if self.episodic < self.backpropagation else "Backpropagation"
        return Diagnostic(
            "backpropagation",
            f"Beside ordinary backpropagation: on new rows, this network reached {summary}. "
            f"scikit-learn's MLP, with layers of {format_list(map(str, self.layer_sizes), 8)} "
            f"neurons like it but trained end to end, reached {mlp_summary}. "
            f"{winner} was more accurate.",
        )


def compare_with_backpropagation(data: Dataset, test: Dataset, settings: Settings) -> Comparison:
    """Fit both networks to `data`, which has one target, and score them on `test`.

    The MLP has the same neurons per layer, features, target scaling and training rows. The
    validation rows select its solver, and only that solver's time is counted.
    """
    start = time.process_time()
    model = fit_model(data, settings)
    seconds = time.process_time() - start
    predicted = model.predictor.predict(test.inputs, model.resolve_layer_number(None)).values
    summary = NetworkScore(_compute_error(model.target, predicted, test), seconds)

    sizes = tuple(layer.neurons for layer in model.stack.layers if layer.neurons)
    context = preprocess_dataset(split_dataset(create_splitter(data, settings), settings), settings)
    validation = data[context.partition.get_rows(context.split_record.selection_role)]
    fits = [_fit_mlp(context, hidden_layer_sizes=sizes, **options) for options in _MLP_OPTIONS]
    mlp, seconds = min(fits, key=lambda fit: _score_mlp(context, fit[0], validation))
    return Comparison(sizes, summary, NetworkScore(_score_mlp(context, mlp, test), seconds))


def _fit_mlp(context: FitContext, **options: Any) -> tuple[Any, float]:
    """Return the MLP that is fitted to the first episode's problem, and its CPU seconds."""
    target, episode = context.target, context.first_episode
    mlp_class, y = MLPRegressor, episode.targets[0]
    if target.labels:
        classes = context.data.targets[context.partition.training_rows]
        mlp_class, y = MLPClassifier, target.extract_values(classes).argmax(axis=0)
    start = time.process_time()
    with warnings.catch_warnings(category=ConvergenceWarning, action="ignore"):
        mlp = mlp_class(random_state=context.settings.seed, **options).fit(episode.inputs.T, y)
    return mlp, time.process_time() - start


def _score_mlp(context: FitContext, mlp: Any, rows: Dataset) -> float:
    target, x = context.target, context.encoder.apply(rows.inputs).T
    predicted = mlp.predict_proba(x).T if target.labels else target.predict(mlp.predict(x)[None])
    return _compute_error(target, predicted, rows)


def _compute_error(target: Target, predicted: Floats, rows: Dataset) -> float:
    metrics = compute_metrics(target, target.extract_values(rows.targets), predicted)
    return next(x.model for x in metrics if x.measure == PRIMARY_METRIC[target.kind])

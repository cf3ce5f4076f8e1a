"""Random search: change one random weight by a fixed step, and accept if the error decreases."""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from episodic.arrays import Floats, Ints, Mask
from episodic.errors import require_between, require_choice, require_integer
from episodic.network.links import Link
from episodic.preprocessing.sampling import resample_by_weight
from episodic.training.classic import MAX_SETTING, ClassicTrainer
from episodic.training.trainer import Episode, TrainingResult

MAX_ROWS = 500  # every trial evaluates every row, so a larger table is sampled
ERROR_FUNCTIONS = {"squared": np.square, "absolute": np.abs}
DEFAULT_TRIES, DEFAULT_STEP = 10_000, 0.01
# Many moves leave the error as it was but for rounding, which differs between engines. So a move
# is kept only if its error is below this share of the lowest so far, less the tie margin.
ACCEPTANCE_RATIO = 0.999999999


class Draw(NamedTuple):
    """The random choices of one trial; each field has shape (n_runs,)."""

    weight: Ints  # counted from 0
    direction: Floats


class SearchState(NamedTuple):
    """The state of every run after a trial."""

    kept: Mask
    error: Floats  # the mean over rows and outputs
    weights: Floats


@dataclass(frozen=True, kw_only=True)
class MonteCarlo(ClassicTrainer):
    tries: int | None = None  # by default 10,000; a learning workbook takes fewer, larger steps
    step: float | None = None  # by default 0.01
    error: str = "squared"
    restarts: int = 10  # they run side by side from the same start, and the best is kept

    name = "monte-carlo"
    rate = None  # it has no learning rate

    def __post_init__(self) -> None:
        super().__post_init__()
        require_integer("tries", self.tries or 0, 0)
        require_integer("restarts", self.restarts, 1, 10_000)
        require_between("step", self.step or 0, 0, MAX_SETTING)
        require_choice("error", self.error, ERROR_FUNCTIONS)

    def resolve_defaults(self, episode: Episode) -> Self:
        return replace(
            super().resolve_defaults(episode),
            tries=DEFAULT_TRIES if self.tries is None else self.tries,
            step=DEFAULT_STEP if self.step is None else self.step,
        )

    def train(self, episode: Episode) -> TrainingResult:
        return self.resolve_defaults(episode)._find_best_run(_sample_episode(episode))[1]

    def find_best_draws(self, episode: Episode) -> Floats:
        """Return the best run's (one-based weight index, direction), of shape (n_tries, 2)."""
        episode = _sample_episode(episode)
        replayed_draws = self._iter_draws(deepcopy(episode.rng))
        best, _ = self._find_best_run(episode)
        return np.array(
            [(draw.weight[best] + 1, draw.direction[best]) for draw in replayed_draws], float
        )

    def compute_tie_margin(self, targets: Floats) -> float:
        """Return the error of a fit that matches `targets` to eight digits."""
        size = 10 ** np.ceil(np.log10(np.abs(targets).max() or 1))
        return float(f"{ERROR_FUNCTIONS[self.error](1e-8 * size):.0e}")

    def iter_states(
        self,
        draws: Iterable[Draw],
        runs: int,
        inputs: Floats,
        targets: Floats,
        link: Link,
        margin: float,
    ) -> Iterator[SearchState]:
        """Yield the initial state and the state after each trial; `weights` is reused."""
        inputs, weights = self.add_bias_row(inputs), np.tile(np.array(self.start), (runs, 1))
        hidden_weights, output_weights = self.split_weights(weights, len(inputs))

        def compute_mean_errors() -> Floats:
            estimates = link.apply(self.forward(hidden_weights, output_weights, inputs)[1])
            totals: Floats = ERROR_FUNCTIONS[self.error](estimates - targets).sum(axis=(1, 2))
            return totals / max(targets.size, 1)

        run_indices, lowest_errors = np.arange(runs), compute_mean_errors()
        yield SearchState(np.ones(runs, dtype=bool), lowest_errors, weights)
        for weight_indices, direction in draws:
            before = weights[run_indices, weight_indices]
            after = weights[run_indices, weight_indices] = before + direction * (self.step or 0)
            errors = compute_mean_errors()
            kept = errors < lowest_errors * ACCEPTANCE_RATIO - margin
            weights[run_indices, weight_indices] = np.where(kept, after, before)
            lowest_errors = np.where(kept, errors, lowest_errors)
            yield SearchState(kept, lowest_errors, weights)

    def _iter_draws(self, rng: np.random.Generator) -> Iterator[Draw]:
        choices = 2 * np.size(self.start or ())
        for _ in range(self.tries or 0):
            weight, upward = np.divmod(rng.integers(choices, size=self.restarts), 2)
            yield Draw(weight, 2.0 * upward - 1)

    def _find_best_run(self, episode: Episode) -> tuple[int, TrainingResult]:
        """Return the index and the result of the run with the lowest error."""
        inputs, targets, history = episode.inputs, episode.targets, []
        draws, margin = self._iter_draws(episode.rng), self.compute_tie_margin(targets)
        standings = self.iter_states(draws, self.restarts, inputs, targets, episode.link, margin)
        for trial_index, standing in enumerate(standings):
            if trial_index % 100 == 0 or trial_index == self.tries:
                history.append(standing.error)
        best = int(standing.error.argmin())
        losses = [float(errors[best]) for errors in history]
        return best, TrainingResult(self.build_layer(standing.weights[best], len(inputs)), losses)


def _sample_episode(episode: Episode) -> Episode:
    """Return `episode` with at most `MAX_ROWS` rows, resampled by weight."""
    rows = resample_by_weight(episode.weights, episode.rng)[:MAX_ROWS]
    inputs, targets = episode.inputs[:, rows], episode.targets[:, rows]
    return replace(episode, inputs=inputs, targets=targets, weights=np.ones(len(rows)))

"""Small worked examples that need no data file."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import ndtr
from sklearn import datasets

from episodic.data.dataset import Dataset, build_dataset
from episodic.demos.backpropagation import compare_with_backpropagation
from episodic.model.fitted import Model
from episodic.model.pipeline import fit_model
from episodic.model.settings import Settings
from episodic.model.simulation import simulate_model
from episodic.training.descent import DeltaRule
from episodic.training.gauss_newton import GaussNewton
from episodic.training.least_squares import LeastSquares
from episodic.training.monte_carlo import MonteCarlo


@dataclass(frozen=True)
class Demo:
    description: str
    exercises: tuple[str, ...]  # and to notice
    table: Callable[[], pd.DataFrame]  # its last column is the target
    settings: Settings
    learning: bool = False
    test_table: Callable[[], pd.DataFrame] | None = None  # to compare with backpropagation on

    def build_model(self) -> Model:
        data = to_dataset(self.table())
        model = (simulate_model if self.learning else fit_model)(data, self.settings)
        notes = model.report.notes
        if self.test_table:
            test, settings = to_dataset(self.test_table()), replace(self.settings, folds=0)
            notes += (compare_with_backpropagation(data, test, settings).describe(),)
        introduction = self.description, *self.exercises
        return replace(model, report=replace(model.report, introduction=introduction, notes=notes))


def to_dataset(table: pd.DataFrame) -> Dataset:
    inputs, target = table.iloc[:, :-1], table.iloc[:, -1:]
    classes = target.select_dtypes("number").empty
    return build_dataset(inputs, target, classes=classes, chosen=list(inputs.columns))


def option_prices(rows: int = 500, seed: int = 0) -> pd.DataFrame:
    """European calls, priced by the Black-Scholes formula."""
    rng = np.random.default_rng(seed)
    ranges = {
        "spot": (80, 120),
        "strike": (80, 120),
        "years": (0.1, 2),
        "rate": (0, 0.08),
        "volatility": (0.1, 0.5),
    }
    table = pd.DataFrame({name: rng.uniform(*limits, rows) for name, limits in ranges.items()})
    table = table.round({"spot": 2, "strike": 0, "years": 2, "rate": 3, "volatility": 3})
    spot, strike, years, rate, volatility = table.to_numpy().T
    spread = volatility * np.sqrt(years)
    d1 = (np.log(spot / strike) + rate * years) / spread + spread / 2
    price = spot * ndtr(d1) - strike * np.exp(-rate * years) * ndtr(d1 - spread)
    return table.assign(call_price=price.round(4))


def make_titration() -> pd.DataFrame:
    """Hydrochloric acid mixed with sodium hydroxide, both at 0.1 mol/l, at 25 °C."""
    mixtures = list(product(np.arange(10, 50, 5), np.arange(12.5, 45, 5)))
    acid, alkali = np.random.default_rng(0).permutation(mixtures).T
    excess = 0.1 * (acid - alkali) / (acid + alkali)
    # [H+] - [OH-] is the excess of acid, and [H+] × [OH-] is 1e-14.
    ph = 7 - np.arcsinh(excess / 2e-7) / np.log(10)
    return pd.DataFrame({"acid_ml": acid, "alkali_ml": alkali, "pH": ph.round(2)})


def make_quartic(rows: int = 100) -> pd.DataFrame:
    """y = x⁴ − 3x², plus noise with a standard deviation of 0.1."""
    rng = np.random.default_rng(0)
    x = rng.permutation(np.linspace(-1.7, 2.1, rows)).round(2)
    return pd.DataFrame({"x": x, "y": (x**4 - 3 * x**2 + rng.normal(0, 0.1, rows)).round(2)})


def make_moons(rows: int = 300) -> pd.DataFrame:
    """Two interlocking half circles, which no straight line separates."""
    points, classes = datasets.make_moons(rows, noise=0.12, random_state=0)
    table = pd.DataFrame(points.round(2), columns=["a", "b"])
    return table.assign(moon=np.where(classes, "lower", "upper"))


def _make_table_factory(names: str, *rows: tuple[float, ...]) -> Callable[[], pd.DataFrame]:
    return lambda: pd.DataFrame(rows, columns=names.split())


def _make_unscaled_settings(trainer: DeltaRule | MonteCarlo) -> Settings:
    return Settings(layers=1, wiring="chain", trainer=trainer, scale=False)


_XNOR = _make_table_factory("a b xnor", (0, 0, 1), (0, 1, 0), (1, 0, 0), (1, 1, 1))
_MONTE_CARLO_TRAINER = MonteCarlo(neurons=2, start=0.5, step=1, tries=200, restarts=1000)

DEMOS = {
    "option-prices": Demo(
        "The default network learns Black-Scholes call prices from 500 examples.",
        (
            "Try: type an option into Predict, such as 100, 100, 1, 0.05, 0.2 (the true price "
            "is 10.45).",
            "Then type 1 into Override, or change a weight on L2, and watch the prices and "
            "MSEs move.",
        ),
        option_prices,
        Settings(folds=5),
        test_table=lambda: option_prices(2000, seed=1),
    ),
    "quartic": Demo(
        "Four layers go from a line to a quartic. Each multiplies x by the previous layer's "
        "answer, and so can add one more bend.",
        (
            "Try: set L2's ridge strength to 1000000. L2 goes flat, and L4 no longer fits.",
            "Then put it back to 0.001, and paste other values of x and y over those on Data.",
        ),
        make_quartic,
        Settings(layers=4, wiring="product", trainer=LeastSquares(), folds=5),
        learning=True,
    ),
    "moons": Demo(
        "Three layers separate two interlocking moons. L1 has no neurons, so on Plot its border "
        "between the classes is straight. Each later layer bends it.",
        ("Try: move the cut-off on Decisions to 99%, and watch the borders on Plot move.",),
        make_moons,
        Settings(trainer=[LeastSquares(), GaussNewton(neurons=2), GaussNewton(neurons=4)]),
    ),
    "classic": Demo(
        "The original four-layer episodic MLP learns, in its own formulas, the pH of acid mixed "
        "with alkali.",
        (
            "pH jumps from about 2 to about 12, and then levels off. L1 finds the jump, but "
            "overshoots. Each later layer sees only the previous layer's answer, and flattens it a "
            "little. That removes the overshoot in L2, but goes too far in L3 and L4. So the MSE "
            "falls and then rises, and L2 is picked.",
            "Try: type 1 into Override, then 4, and see how far off the pH on Data is.",
            "Then clear Override, and set L2's global bias to 0. L2 can no longer predict a low "
            "pH, and L1 is picked.",
        ),
        make_titration,
        Settings(classic=True, trainer_options={"epochs": 15, "rate": 1.0}, folds=5),
        learning=True,
    ),
    "agrox": Demo(
        "One neuron learns by the delta rule when to buy. With no bias, it cannot learn the "
        "first and last rows.",
        ("Try: set L1's global bias to -2, and see those two rows come right on Data.",),
        _make_table_factory(
            "temperature rain buy", (0.1, 0.2, 0), (0.5, 1, 1), (1, 0.5, 1), (1, 1, 1), (0, 0, 0)
        ),
        _make_unscaled_settings(DeltaRule(rate=1, epochs=1000, bias=False, start=(0.3, 0.4))),
        learning=True,
    ),
    "linear": Demo(
        "One linear neuron finds the weights 0, 1 and 2 by the delta rule.",
        (
            "Try: set L1's epochs to 1, then 10, and watch the frozen weights close in.",
            "Then put the epochs back to 236, and raise the learning rate to 0.2, and to 1: each "
            "step overshoots, and the layer diverges.",
        ),
        _make_table_factory(
            "a b c y",
            (1, 2, 3, 8),
            (1, 1, 1, 3),
            (0, 1, 2, 5),
            (1, 2, 1, 4),
            (3, 1, 1, 3),
            (4, 2, 2, 6),
        ),
        _make_unscaled_settings(
            DeltaRule(
                activation="identity", rate=0.1, epochs=236, bias=False, start=(0.3, 0.23, 0.78)
            )
        ),
        learning=True,
    ),
    "xnor": Demo(
        "Two hidden neurons learn XNOR (1 if a and b are equal, 0 if not) by guessing weights. "
        "No single neuron can.",
        (
            "Try: set L1's tries to 0, then 50, then 200, and watch the predictions on Data go "
            "from nearly alike to right.",
            "Then set the step size to 0.01: such small steps do not get there in 200 tries.",
        ),
        _XNOR,
        _make_unscaled_settings(_MONTE_CARLO_TRAINER),
        learning=True,
    ),
    "xnor-skip": Demo(
        "One hidden neuron is enough for XNOR (1 if a and b are equal) if the output also sees "
        "a and b.",
        (
            "Try: follow the green rows down L1. Only those tries lowered the MSE.",
            "Then set the step size to 0: no try can lower it, so every one is rejected.",
        ),
        _XNOR,
        _make_unscaled_settings(replace(_MONTE_CARLO_TRAINER, neurons=1, direct=True, tries=250)),
        learning=True,
    ),
    "market": Demo(
        "Two hidden neurons learn, by guessing weights, that people buy only when temperature "
        "and rain are both middling.",
        (
            "Try: type 0.4 and 0.4 into Predict, where the answer is near 1 (buy), and then 0.9 "
            "and 0.9, where it is near 0.",
            "Then set L1's tries to 100: on Data, some rows are still on the wrong side of 0.5.",
        ),
        _make_table_factory(
            "temperature rain buy",
            *[(*row, 0) for row in [(0.1, 0.2), (0.5, 1), (1, 0.5), (1, 1), (0, 0)]],
            *[
                (*row, 1)
                for row in [(0.5, 0.5), (0.5, 0.25), (0.25, 0.5), (0.25, 0.75), (0.75, 0.25)]
            ],
        ),
        _make_unscaled_settings(replace(_MONTE_CARLO_TRAINER, tries=400)),
        learning=True,
    ),
}

import pickle

import numpy as np
import pandas as pd
import pytest
from support.tables import SMALL, make_mixed_table, make_smooth_table, to_classes

from episodic import (
    DeltaRule,
    DivergenceError,
    EpisodicClassifier,
    EpisodicError,
    EpisodicRegressor,
    GradientDescent,
    MonteCarlo,
)
from episodic.model_selection.splits import Role


def serialize_layers(model):
    return [
        pickle.dumps([layer.weights.tolist(), layer.output_weights.tolist(), layer.biases.tolist()])
        + b"".join(item.knots.tobytes() + item.heights.tobytes() for item in layer.curves)
        for layer in model.model_.stack.layers
    ]


@pytest.mark.parametrize(
    "options", [{}, {"wiring": "chain"}, {"classic": True}, {"random_state": None}]
)
def test_later_layers_leave_earlier_ones_bit_for_bit(options):
    X, y = make_mixed_table()
    model = EpisodicRegressor(3, warm_start=True, **options).fit(X, y)
    before, kept = serialize_layers(model), model.model_.stack.layers
    model.set_params(layers=5).fit(X, y)
    assert serialize_layers(model)[:3] == before
    assert all(old is new for old, new in zip(kept, model.model_.stack.layers, strict=False))
    at_once = EpisodicRegressor(5, **options | {"random_state": model.model_.settings.seed})
    assert serialize_layers(at_once.fit(X, y)) == serialize_layers(model)


def test_warm_start_refuses_to_drop_layers_or_change_columns():
    X, y = make_smooth_table()
    model = EpisodicRegressor(2, warm_start=True).fit(X, y)
    with pytest.raises(EpisodicError, match="only adds layers"):
        model.set_params(layers=1).fit(X, y)
    with pytest.raises(EpisodicError, match="same inputs"):
        model.set_params(layers=3).fit(X[["a", "b"]], y)


@pytest.mark.parametrize("role", [Role.TEST, Role.VALIDATION])
def test_held_out_rows_change_no_weight(role):
    X, y = make_mixed_table(200)
    model = EpisodicRegressor(test=0.2).fit(X, y)
    held_out = model.model_.contents.rows.roles == role
    X.loc[held_out, ["size", "income"]] *= 50
    X.loc[held_out, "region"] = "never seen"
    changed = EpisodicRegressor(test=0.2).fit(X, y.mask(held_out, -7 * y))
    # Validation rows select among candidates for the later layers.
    layer_count = None if role == Role.TEST else 1
    assert serialize_layers(changed)[:layer_count] == serialize_layers(model)[:layer_count]
    assert changed.model_.encoder.features == model.model_.encoder.features
    assert not changed.layer_scores_.equals(model.layer_scores_)
    if role == Role.TEST:
        assert changed.layer_scores_.validation_mse.equals(model.layer_scores_.validation_mse)
        assert changed.best_layer_ == model.best_layer_


def test_the_seed_decides_the_model():
    first, again, other = (
        serialize_layers(EpisodicRegressor(random_state=seed).fit(*make_mixed_table()))
        for seed in (1, 1, 2)
    )
    assert first == again != other


def test_the_defaults_learn_an_interaction_down_to_the_noise():
    model = EpisodicRegressor().fit(*make_smooth_table(600))
    X, y = make_smooth_table(2000, seed=1)
    assert np.sqrt(np.mean((model.predict(X) - y) ** 2)) < 1.3  # the noise is 1
    assert all(losses[-1] < losses[0] for losses in model.loss_curves_[:2])
    assert len(model.loss_curves_) == len(model.layer_scores_) >= 4


def test_a_skewed_input_is_logged_unless_it_acts_in_proportion():
    X = pd.DataFrame(np.random.default_rng(0).lognormal(size=(100, 2)), columns=["a", "b"])
    columns = EpisodicRegressor(1).fit(X, np.log(X.a) + X.b).columns_
    assert (columns["a"], columns["b"]) == ("input: number, log scaled", "input: number")


def test_interaction_is_found_among_irrelevant_inputs():
    X = np.random.default_rng(0).normal(size=(1000, 80))
    mses = EpisodicRegressor().fit(X, X[:, 40] * X[:, 70] + X[:, 9]).layer_scores_.validation_mse
    assert mses.min() < 0.05


def test_curves_learn_steps():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 24, (3000, 2)) + 0.5  # whole numbers would be looked up as codes
    y = rng.normal(size=24)[X[:, 0].astype(int)] + rng.normal(0, 0.1, 3000)
    mses = EpisodicRegressor().fit(X, y).layer_scores_.validation_mse
    assert mses[4] < 0.02 < mses[1]


@pytest.mark.parametrize(
    "trainer",
    [
        "gauss-newton",
        "adam",
        "delta",
        "gradient",
        MonteCarlo(tries=1500, step=0.05),
        GradientDescent(batch=16, neurons=3),
    ],
)
@pytest.mark.parametrize("wiring", ["cascade", "skip", "chain"])
def test_every_trainer_learns_amounts_and_classes(trainer, wiring):
    X, _ = make_smooth_table()
    y = 3 * X.a - 2 * X.b + 100
    options = {"layers": 2, "trainer": trainer, "wiring": wiring}
    assert EpisodicRegressor(**options).fit(X, y).score(X, y) > 0.9
    labels = to_classes(y, ["low", "mid", "high"])
    assert EpisodicClassifier(**options).fit(X, labels).score(X, labels) > 0.8


def test_each_layer_can_have_its_own_shape_and_trainer():
    model = EpisodicRegressor(
        3,
        neurons=[2, 0, 5],
        activation=["relu", "tanh", "logistic"],
        trainer=["adam", "delta", None],
    )
    layers = model.fit(*make_smooth_table()).model_.stack.layers
    assert [(layer.neurons, layer.activation) for layer in layers] == [
        (2, "relu"),
        (0, "tanh"),
        (5, "logistic"),
    ]
    assert [bool(layer.curves) for layer in layers] == [True, False, True]


def test_the_classic_preset_is_a_chain_of_squashed_matrices():
    X, y = make_smooth_table()
    stack = (
        EpisodicRegressor(classic=True).fit(X, pd.concat([y, X.a.rename("z")], axis=1)).model_.stack
    )
    assert [layer.weights.shape for layer in stack.layers] == [(2, 3), (2, 2), (2, 2), (2, 2)]
    for layer in stack.layers:
        assert (layer.neurons, layer.curves, layer.output_activation) == (0, (), "squash")
        assert not layer.biases.any()


@pytest.mark.parametrize("shape", [{}, {"neurons": 3}, {"batch": 7}])
def test_a_diverging_layer_is_named_with_its_rate(shape):
    trainers = [
        DeltaRule(activation="identity"),
        GradientDescent(activation="identity", rate=30, **shape),
    ]
    with pytest.raises(DivergenceError, match="Layer 2 diverged at learning rate 30"):
        EpisodicRegressor(2, trainer=trainers).fit(*make_smooth_table())


def test_a_thousand_categories_make_one_column():
    rng = np.random.default_rng(0)
    codes = rng.integers(1000, size=6000)
    y = rng.normal(size=1000)[codes] + rng.normal(0, 0.3, 6000)
    model = EpisodicRegressor(**SMALL).fit(
        pd.DataFrame({"product": [f"p{code}" for code in codes]}), y
    )
    assert model.model_.stack.layers[0].weights.shape[1] == 1
    assert model.layer_scores_.validation_mse.min() < 0.3

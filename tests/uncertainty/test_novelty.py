"""Tests of the novelty detector."""

from itertools import count

import numpy as np
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import spearmanr
from sklearn.covariance import EmpiricalCovariance
from support.formulas import render_formula
from support.portability import find_workbook_violations

from episodic.expressions.cell_formulas import CellRange
from episodic.uncertainty.novelty import fit_novelty_detector
from episodic.workbook.grid.engines import IronCalc

SEEDS = st.integers(0, 10_000)


def fit_detector(features, continuous_count=None, groups=None, held_out=None):
    """Fit a detector. The first `continuous_count` features are continuous."""
    positions = np.arange(len(features))
    continuous = positions < (len(features) if continuous_count is None else continuous_count)
    groups = positions if groups is None else np.array(groups)
    held_out = features[:, :0] if held_out is None else held_out
    return fit_novelty_detector(features, continuous, groups, held_out)


def compute_flagged_fraction(detector, features):
    return (detector.score_novelty(features) > 1).mean()


def make_correlated_features(width, rows, seed=0):
    """Return normal features whose first two are strongly correlated."""
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(width, rows))
    features[1] = features[0] + 0.05 * features[1]
    return features


def make_mixed_features(rows, seed=0):
    """Return 3 continuous features, a missing-value indicator and 4 category indicators.

    The first feature has blanks, the category shifts the third, and the last category has one row.
    """
    rng = np.random.default_rng(seed + 1)
    continuous = make_correlated_features(3, rows, seed)
    blank, category = rng.random(rows) < 0.1, np.arange(rows) % 3
    category[0] = 3
    continuous[0, blank] = 0
    continuous[2] = 0.1 * continuous[2] + np.array([-1.2, 0, 1.2, 0.5])[category]
    return np.vstack([continuous, blank, np.eye(4)[:, category]])


MIXED = {"continuous_count": 3, "groups": [0, 1, 2, 0, 3, 3, 3, 3]}


@pytest.mark.parametrize("rows", [40, 300, 5000])
@pytest.mark.parametrize("width", [2, 8, 60])
@pytest.mark.parametrize("transform", [np.positive, np.sinh])
def test_false_positive_rate_is_about_one_percent(rows, width, transform):
    flagged_fractions = []
    for seed in range(8):
        features = transform(make_correlated_features(width, rows + rows // 8 + 1000, seed))
        detector = fit_detector(features[:, :rows], held_out=features[:, rows:-1000])
        flagged_fractions.append(compute_flagged_fraction(detector, features[:, -1000:]))
    low, high = (0.004, 0.02) if rows > 100 else (0, 0.05)
    assert low <= np.mean(flagged_fractions) < high


def test_single_cluster_scores_correlate_with_mahalanobis_distance():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(4, 1)) * rng.normal(size=70) + 0.2 * rng.normal(size=(4, 70))
    cases = rng.normal(size=(4, 300))
    expected = EmpiricalCovariance().fit(features.T).mahalanobis(cases.T)
    assert spearmanr(fit_detector(features).score_novelty(cases), expected).statistic > 0.98


@settings(max_examples=25)
@given(SEEDS, st.integers(2, 100))
def test_correlation_violation_is_flagged_at_any_feature_count(seed, width):
    detector, case = fit_detector(make_correlated_features(width, 1000, seed)), np.zeros((width, 1))
    case[:2, 0] = 1.2, 1.2
    assert detector.score_novelty(case) < 1
    case[:2, 0] = 1.2, -1.2
    assert detector.score_novelty(case) > 1
    assert len(detector.weights) + len(detector.centres) + 1 <= 25


def test_training_outliers_do_not_mask_novelty():
    features = make_correlated_features(4, 2000)
    features[0, :8] = -features[1, :8] + 3
    assert fit_detector(features).score_novelty(np.array([[0.3, -0.3, 0, 0]]).T) > 1


@settings(max_examples=15)
@given(SEEDS, st.integers(2, 8))
def test_point_between_clusters_is_flagged(seed, width):
    rng = np.random.default_rng(seed)
    features = rng.normal(0, 0.15, (width, 600)) + rng.choice([-1, 1], 600)
    assert fit_detector(features).score_novelty(np.zeros((width, 1))) > 1


def test_scores_are_conditional_on_category():
    detector = fit_detector(make_mixed_features(1500), **MIXED)
    cases = make_mixed_features(3000, seed=5)
    cases = cases[:, cases[4] == 1]
    assert compute_flagged_fraction(detector, cases) < 0.03
    cases[4], cases[6] = 0, 1
    assert compute_flagged_fraction(detector, cases[:, cases[3] == 0]) > 0.95


def test_a_blank_or_a_rare_or_unknown_category_alone_is_not_flagged():
    detector = fit_detector(make_mixed_features(1500), **MIXED)
    cases = make_mixed_features(3000, seed=5)
    assert compute_flagged_fraction(detector, cases[:, cases[3] == 1]) < 0.04
    for rare in (0, 1):
        cases[4:7], cases[7] = 0, rare
        assert compute_flagged_fraction(detector, cases) < 0.1


def test_held_out_drift_raises_the_threshold():
    features = make_correlated_features(3, 1200)
    features[2] = np.linspace(-1.7, 3.5, 1200) + np.arange(1200) // 800
    detector = fit_detector(features[:, :800], held_out=features[:, 800:])
    assert compute_flagged_fraction(detector, features[:, 800:]) < 0.03


@settings(max_examples=15)
@given(SEEDS)
def test_scores_are_scale_invariant(seed):
    features, units = make_correlated_features(4, 70, seed), np.array([[1e-6], [1], [1e9], [5]])
    plain, scaled = fit_detector(features), fit_detector(features * units)
    np.testing.assert_allclose(
        scaled.score_novelty(features * units), plain.score_novelty(features), atol=0.02
    )


def test_fit_returns_none_without_distinct_rows_or_continuous_features():
    assert fit_detector(make_correlated_features(3, 5)) is None
    assert fit_detector(np.tile(make_correlated_features(3, 20), 500)) is None
    assert fit_detector(np.random.default_rng(0).integers(2, size=(9, 500)).astype(float)) is None


@settings(max_examples=20)
@given(SEEDS, st.integers(30, 400), st.integers(0, 900))
def test_centres_do_not_disclose_a_repeated_outlier(seed, rows, copies):
    features = make_correlated_features(6, rows, seed)
    features[:, 0] = 9
    detector = fit_detector(np.hstack([features, np.repeat(features[:, :1], copies, axis=1)]))
    distances = detector.compute_distances(detector.project_features(features))
    assert distances[:, 0].min() > 1
    assert distances.min() > 0.01
    np.testing.assert_array_equal(detector.centres, detector.centres.round(1))


def test_singleton_category_has_zero_parameters():
    detector = fit_detector(make_mixed_features(300), **MIXED)
    assert not detector.weights[:, 7].any() and not detector.allowances[7]


@settings(max_examples=40)
@given(SEEDS, st.integers(30, 200), st.integers(1, 40), st.integers(2, 5))
def test_degenerate_discrete_features_give_finite_scores(seed, rows, width, value_count):
    rng, row_indices = np.random.default_rng(seed), np.arange(rows)
    is_nonzero = rng.random((width, rows)) < rng.random((width, 1)) ** 2
    sparse = rng.integers(value_count, size=(width, rows)) * is_nonzero
    # Five values and six categories give the 30 distinct rows that a detector needs.
    continuous = np.vstack([sparse, sparse[:1], np.ones(rows), row_indices % 5])
    features, size = np.vstack([continuous, np.eye(6)[:, row_indices % 6]]), len(continuous)
    detector = fit_detector(features, size, groups=[*range(size), *[size] * 6])
    assert np.isfinite(detector.score_novelty(features)).all()
    assert compute_flagged_fraction(detector, features) < 0.1


@pytest.mark.parametrize(
    ("features", "options"),
    [
        (make_mixed_features(600), MIXED),
        (make_correlated_features(30, 600), {}),
        (make_correlated_features(2, 50)[:1], {}),
    ],
)
def test_the_formulas_agree_with_numpy(path, features, options):
    detector = fit_detector(features, **options)
    cases = np.hstack([features[:, :40], -3 * features[:, :5]])
    width, directions, centres = len(cases), len(detector.weights), len(detector.centres)
    with xlsxwriter.Workbook(path) as book:
        sheet, constants = book.add_worksheet("Cases"), book.add_worksheet("Constants")
        free_rows = count()

        def store_constants(values):
            row = next(free_rows)
            constants.write_row(row, 0, np.ravel(values))
            return CellRange("Constants", row, 0, width=np.size(values))

        for row, case in enumerate(cases.T):
            last = width + directions + centres
            feature_cells = CellRange("Cases", row, 0, width=width)
            positions = CellRange("Cases", row, width, width=directions)
            distances = CellRange("Cases", row, last - centres, width=centres)
            formulas = [
                detector.build_position_expression(
                    feature_cells, store_constants(w), store_constants(b)
                )
                for w, b in zip(detector.weights, detector.biases, strict=True)
            ] + [
                detector.build_distance_expression(
                    positions, store_constants(c), store_constants(s)
                )
                for c, s in zip(detector.centres, detector.spreads, strict=True)
            ]
            named = {
                "limit": store_constants(detector.limit),
                "allowances": store_constants(detector.allowances),
            }
            formulas.append(detector.build_expression(feature_cells, distances, named))
            sheet.write_row(
                row, 0, [*case, *(render_formula(formula, "Cases") for formula in formulas)]
            )
    assert not list(find_workbook_violations(path))
    values = IronCalc(path)
    recalculated = [values.get_value("Cases", row, last) for row in range(cases.shape[1])]
    np.testing.assert_allclose(recalculated, detector.score_novelty(cases), rtol=1e-9)

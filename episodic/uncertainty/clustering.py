"""k-means under a Mahalanobis distance with one pooled covariance."""

from typing import NamedTuple

import numpy as np

from episodic.arrays import Floats

MIN_MEMBERS = 10  # so that no centre discloses a single row
MIN_SQUARED_DISTANCE = 0.0001  # below this, a square root would amplify rounding errors
_ROWS_PER_CLUSTER, _ITERATIONS = 40, 5
_MIN_VARIANCE_FRACTION = 0.03  # of the total covariance, added to the pooled covariance
_PRIOR_STRENGTH = 10  # pseudo-count that shrinks a cluster's spread towards the mean spread
_OUTLIER_FRACTION = 0.005  # of the points, excluded from centres and covariance


class Clusters(NamedTuple):
    whitening: Floats  # maps points to positions, in which clusters are about spherical
    centres: Floats  # (n_clusters, n_dimensions), whitened
    spreads: Floats  # each cluster's mean squared distance, relative to the overall mean
    leverages: Floats  # each point's weight in its centre


def compute_squared_distances(centres: Floats, points: Floats) -> Floats:
    """Return an array of shape (n_centres, n_points)."""
    squares = np.square(points).sum(axis=0) + np.square(centres).sum(axis=1, keepdims=True)
    return np.maximum(squares - 2 * centres @ points, MIN_SQUARED_DISTANCE)


def fit_clusters(
    points: Floats, ridge: Floats, max_clusters: int, rng: np.random.Generator
) -> Clusters:
    """Cluster standardised `points` of shape (n_dimensions, n_points).

    `ridge` is added to the pooled covariance.
    """
    point_count = points.shape[1]
    centres = _initialize_centroids(
        points, min(max_clusters, max(point_count // _ROWS_PER_CLUSTER, 1)), rng
    )
    positions, inlier_count = points, point_count - int(_OUTLIER_FRACTION * point_count)
    for _ in range(_ITERATIONS):
        distances = compute_squared_distances(centres, positions)
        sizes = np.bincount(distances.argmin(axis=0), minlength=len(centres))
        distances = distances[sizes >= MIN_MEMBERS + point_count - inlier_count]
        nearest = distances.argmin(axis=0)
        inlier_indices = np.argpartition(distances.min(axis=0), inlier_count - 1)[:inlier_count]

        inliers, membership = (
            points.take(inlier_indices, axis=1),
            np.eye(len(distances))[nearest[inlier_indices]],
        )
        sizes = membership.sum(axis=0)
        means = inliers @ membership / sizes
        deviations = inliers - means @ membership.T
        covariance = (
            deviations @ deviations.T + _MIN_VARIANCE_FRACTION * inliers @ inliers.T
        ) / inlier_count + ridge
        # Adding the Euclidean distance limits the extent of elongated clusters.
        whitening = np.linalg.cholesky(np.linalg.inv(covariance) + np.eye(len(covariance))).T
        positions, centres = whitening @ points, (whitening @ means).T
    squares = np.square(whitening @ deviations).sum(axis=0) + 0.1  # every point may be on a centre
    spreads = (squares @ membership / squares.mean() + _PRIOR_STRENGTH) / (sizes + _PRIOR_STRENGTH)
    return Clusters(whitening, centres, spreads, 1 / sizes[nearest])


def _initialize_centroids(points: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Return `count` centres by k-means++ seeding."""
    seeds, min_distances = [], np.full(points.shape[1], 1e100)
    for draw in rng.random(count):
        totals = min_distances.cumsum()
        seeds.append(points[:, totals.searchsorted(draw * totals[-1])])
        min_distances = np.minimum(
            min_distances, compute_squared_distances(seeds[-1][None], points)[0]
        )
    return np.array(seeds)

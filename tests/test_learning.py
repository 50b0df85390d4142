import numpy as np
import pytest
import torch
from scipy.linalg import fractional_matrix_power
from sklearn.cluster import KMeans
from sklearn.svm import LinearSVC

from textdet_torch.dictionary.spherical_kmeans import spherical_kmeans, update_entries
from textdet_torch.dictionary.whitening import fit_zca, normalise_contrast
from textdet_torch.models.windows.gap_statistic import choose_clusters
from textdet_torch.models.windows.lloyd import lloyd
from textdet_torch.models.windows.svm import LinearSvm


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def blobs(rng, count):
    centres = np.array([[0, 0], [40, 5], [10, 45], [50, 50], [90, 20]])[:count]
    return centres, torch.tensor(np.repeat(centres, 40, axis=0) + rng.normal(size=(40 * count, 2)))


def test_contrast_normalisation_follows_the_formula(rng):
    patches = rng.uniform(0, 255, (20, 64))
    expected = (patches.T - patches.mean(axis=1)) / np.sqrt(patches.var(axis=1) + 10)
    np.testing.assert_allclose(normalise_contrast(torch.tensor(patches)), expected.T)


def test_zca_is_the_inverse_root_of_the_floored_covariance(rng):
    points = rng.normal(size=(400, 6)) @ rng.normal(size=(6, 6)) + 3
    mean, matrix = fit_zca(torch.tensor(points))
    expected = fractional_matrix_power(np.cov(points.T) + 0.1 * np.eye(6), -0.5)
    np.testing.assert_allclose(matrix, expected, atol=1e-9)
    np.testing.assert_allclose(mean, points.mean(axis=0))


def test_kmeans_step_is_the_damped_update_of_the_thesis(rng):
    points, words = rng.normal(size=(300, 5)), np.linalg.qr(rng.normal(size=(5, 5)))[0][:4]
    expected = words.copy()
    for point in points:
        winner = np.abs(words @ point).argmax()
        expected[winner] += (words[winner] @ point) * point
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    found = update_entries(torch.tensor(points), torch.tensor(words), torch.zeros(4, 5))
    np.testing.assert_allclose(found, expected)


def test_an_empty_cluster_restarts_from_a_point():
    points = torch.tensor([[2.0, 0, 0], [0, 3, 0]])
    words = update_entries(points, torch.eye(3), torch.tensor([[0.6, 0.8, 0]] * 3))
    np.testing.assert_allclose(words[2], [0.6, 0.8, 0], atol=2e-3)


def test_kmeans_finds_directions_whatever_their_sign(rng):
    points = np.eye(8)[rng.integers(3, size=900)] * rng.choice([-3, 3], (900, 1))
    points = torch.tensor(points + rng.normal(0, 0.05, points.shape))
    words = spherical_kmeans(points, 6, seeded())
    assert (words.abs().amax(dim=0)[:3] > 0.99).all()
    np.testing.assert_allclose(words.norm(dim=1), 1)


def test_kmeans_gives_the_same_bits_on_several_threads():
    points, threads = torch.randn(30_000, 64, generator=seeded()), torch.get_num_threads()
    torch.set_num_threads(4)
    try:
        first, second = (spherical_kmeans(points, 5, seeded(), iterations=3) for _ in range(2))
    finally:
        torch.set_num_threads(threads)
    assert torch.equal(first, second)


@pytest.mark.parametrize("count", [2, 3, 5])
def test_lloyd_reaches_scikit_learns_inertia(rng, count):
    points = blobs(rng, count)[1]
    distances = lloyd(points[None], 6)[1]
    expected = KMeans(count, n_init=5, random_state=0).fit(points).inertia_
    assert float(distances[0, count - 1].sum()) == pytest.approx(expected)


@pytest.mark.parametrize("count", [1, 2, 3])
def test_gap_statistic_counts_the_blobs(rng, count):
    centres, points = blobs(rng, count)
    found = choose_clusters(points, 8, seeded())
    np.testing.assert_allclose(sorted(found.tolist()), sorted(centres.tolist()), atol=0.6)


def test_a_radius_limit_splits_an_even_spread():
    points = torch.linspace(0, 3, 50)[:, None]
    assert len(choose_clusters(points, 13, seeded())) == 1
    centres = choose_clusters(points, 13, seeded(), max_radius=0.3)
    assert torch.cdist(points, centres).amin(dim=1).max() <= 0.3


def test_identical_points_are_one_cluster():
    assert choose_clusters(torch.ones(5, 2), 13, seeded()).tolist() == [[1, 1]]


def test_svm_matches_linear_svc_for_a_rising_series_of_c(rng):
    features = rng.normal(size=(600, 12)) @ rng.normal(size=(12, 12))
    labels = features[:, 0] - features[:, 1] + rng.normal(0, 2, 600) > 1
    svm = LinearSvm(torch.tensor(features).float(), torch.tensor(labels))
    for c in (0.001, 0.1, 10):
        weights, bias = svm.fit(c, tolerance=1e-6)
        reference = LinearSVC(C=c, dual=False, tol=1e-10).fit(features, labels)
        np.testing.assert_allclose(weights, reference.coef_[0], atol=1e-3)
        np.testing.assert_allclose(bias, reference.intercept_[0], atol=1e-3)

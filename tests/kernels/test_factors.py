"""Run as plain Python, beside NumPy's dense algebra."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ee_gym.kernels.factors import invert, multiply, observe, variance_at, variance_of


def covariance(factors, size):
    upper = np.zeros((size, size))
    upper[np.triu_indices(size)] = factors
    diagonal = upper.diagonal().copy()
    np.fill_diagonal(upper, 1)
    return upper * diagonal @ upper.T


@given(st.integers(1, 6), st.integers(0, 2**32))
def test_the_factors_follow_the_dense_formulas(size, seed):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(8, size)) * (rng.random((8, size)) < 0.6)
    precision, x = rows[1:].T @ rows[1:] + np.eye(size), rows[0]
    factors, projected, out = precision[np.triu_indices(size)], np.zeros(size), np.zeros(size)
    invert(factors, np.ones(size), projected)
    truth = np.linalg.inv(precision)
    np.testing.assert_allclose(covariance(factors, size), truth, atol=1e-12)
    np.testing.assert_allclose([variance_at(factors, i, size) for i in range(size)], truth.diagonal())
    np.testing.assert_allclose(variance_of(factors, np.flatnonzero(x), x, projected), x @ truth @ x)
    multiply(factors, projected.copy(), out)
    np.testing.assert_allclose(out, truth @ x, atol=1e-12)
    observe(factors, projected, 0.3, out)
    after = np.linalg.inv(precision + np.outer(x, x) / 0.3)
    np.testing.assert_allclose(covariance(factors, size), after, atol=1e-12)
    np.testing.assert_allclose(out, after @ x / 0.3, atol=1e-12)


def test_an_infinite_precision_is_no_variance():
    factors = np.array([2, 1, 1, np.inf, 1, 3])
    invert(factors, np.array([1, np.inf, 1]), np.zeros(3))
    np.testing.assert_allclose(covariance(factors, 3), np.array([[3, 0, -1], [0, 0, 0], [-1, 0, 2]]) / 5)

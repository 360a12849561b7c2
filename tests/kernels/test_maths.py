import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats

from ee_gym.compiler import vector
from ee_gym.kernels import bounds, maths
from ee_gym.kernels.argmax import argmax, argmax_down, argmax_long
from ee_gym.kernels.jit import compiled


@pytest.mark.parametrize(
    ("ours", "truth", "points"),
    [
        (maths.log, np.log, np.geomspace(1e-30, 1e30, 2000)),
        (maths.log1p, np.log1p, np.geomspace(1e-12, 1e6, 2000)),
        (maths.exp, np.exp, np.linspace(-80, 80, 2000)),
        (maths.expm1, np.expm1, -np.geomspace(1e-12, 50, 2000)),
        (maths.inverse_sqrt_of_count, lambda n: n**-0.5, np.arange(1, 5000)),
    ],
)
def test_float32_functions(ours, truth, points):
    function, points = compiled(lambda x: ours(x)), points.astype(np.float32)
    np.testing.assert_allclose([function(x) for x in points], truth(points.astype(float)), rtol=3e-7)


@pytest.mark.parametrize("p", [0, 1e-6, 0.01, 0.5, 0.9, 0.9999, 1])
def test_kl_bound_solves_its_equation(p):
    p = float(np.float32(p))
    for budget in (1e-9, 1e-5, 0.1, 1, 25):

        def excess(q, budget=budget):
            return special.rel_entr(p, q) + special.rel_entr(1 - p, 1 - q) - budget

        truth = 1 if p == 1 or excess(1 - 1e-15) < 0 else optimize.brentq(excess, p, 1 - 1e-15, xtol=1e-18)
        assert kl_bound(np.float32(p), np.float32(budget)) == pytest.approx(truth, rel=1e-6)


kl_bound = compiled(lambda p, budget: bounds.kl_upper_bound(p, budget))
beta_quantile = compiled(lambda a, b, tail: bounds.beta_upper_quantile(a, b, tail))


@given(st.floats(-1, 6), st.floats(-1, 6), st.floats(-10, -0.302))
def test_quantiles_match_scipy(log_a, log_b, log_tail):
    law, tail = stats.beta(10**log_a, 10**log_b), 10**log_tail
    assert beta_quantile(*law.args, tail) == pytest.approx(law.isf(tail), abs=1e-4 * law.std())
    assert bounds.normal_upper_quantile(tail) == pytest.approx(stats.norm.isf(tail), abs=1e-9)


quick_quantile = compiled(lambda a, b, tail: bounds.attempt_beta_quantile(a, b, tail))
tail_bound = compiled(lambda a, b, x, left: bounds.beta_tail_bound(a, b, x, left))


@settings(max_examples=300)
@given(st.floats(-1, 6), st.floats(-1, 6), st.floats(-10, -0.302))
def test_a_quick_quantile_is_right_or_nan_and_a_tail_bound_holds(log_a, log_b, log_tail):
    a, b, tail = np.float32([10**log_a, 10**log_b, 10**log_tail])
    law, found = stats.beta(float(a), float(b)), quick_quantile(a, b, tail)
    truth = law.isf(float(tail))
    if not np.isnan(found) or (min(a, b) >= 1 and tail < 0.005):
        assert found == pytest.approx(truth, abs=2e-4 * law.std() + 3e-7 * truth)
    if 0 < truth < 1 - 1e-9:
        bound = tail_bound(a, b, np.float32(truth), np.float32(1 - truth))
        assert tail < bound and (bound < 2 * tail or tail > 0.005 or min(a, b) < 1 or a + b > 1e5)


@compiled
def three_ways(table, bits, out):
    rows = len(table)
    vector.store(out[0], 0, argmax_down(table, 0, bits, np.zeros(rows * 32, np.uint8))[0])
    padded = np.full(-(-rows // 32) * 32, np.nan, np.float32)
    for column in range(32):
        padded[:rows] = table[:, column]
        argmax(padded, rows, bits[column], out[1], column)
        out[2, column] = argmax_long(padded, rows, bits[column], np.zeros(8, np.uint32))


@given(st.integers(1, 255), st.integers(1, 30), st.integers(0, 2**32))
def test_every_argmax_picks_the_same_one_of_the_ties(rows, levels, seed):
    rng = np.random.default_rng(seed)
    table = rng.choice(np.float32([-np.inf, *range(-3, 25), np.inf])[-levels:], (rows, 32))
    bits, out = rng.integers(2**32, size=32, dtype=np.uint32), np.zeros((3, 32), np.int32)
    three_ways(table, bits, out)
    ties = [np.flatnonzero(column == column.max()) for column in table.T]
    assert (out == [tied[int(word) * len(tied) >> 32] for tied, word in zip(ties, bits, strict=True)]).all()

"""The speed to beat: the fastest one-off loops found, as an expert would write them by hand in numba.

Each plays a batch of problems and returns the mean final regret. `means` is runs x arms.
"""

import numpy as np
from numba import njit


@njit(fastmath=True, error_model="numpy")
def thompson(means: np.ndarray, horizon: int, rng: np.random.Generator) -> float:
    runs, arms = means.shape
    pool = 4096
    normal, uniform, used = np.empty(pool), np.empty(pool), pool
    gamma, regret = np.empty(2 * arms), 0.0
    for mean in means:
        top = mean.max()
        d = np.full(2 * arms, 2 / 3)  # gamma shape - 1/3: wins, then losses
        c = 1 / np.sqrt(9 * d)
        for _ in range(horizon):
            for j in range(2 * arms):
                while True:  # Marsaglia-Tsang
                    if used == pool:
                        normal, uniform, used = rng.standard_normal(pool), rng.random(pool), 0
                    x, u = normal[used], uniform[used]
                    used += 1
                    v = (1 + c[j] * x) ** 3
                    if v > 0 and (u < 1 - 0.0331 * x**4 or np.log(u) < x * x / 2 + d[j] * (1 - v + np.log(v))):
                        gamma[j] = d[j] * v
                        break
            arm, best = 0, -1.0
            for j in range(arms):
                if gamma[j] / gamma[arms + j] > best:
                    arm, best = j, gamma[j] / gamma[arms + j]
            j = arm if rng.random() < mean[arm] else arms + arm
            d[j] += 1
            c[j] = 1 / np.sqrt(9 * d[j])
            regret += top - mean[arm]
    return regret / runs


@njit(fastmath=True, error_model="numpy")
def ucb(means: np.ndarray, horizon: int, rng: np.random.Generator) -> float:
    runs, arms = means.shape
    scale, regret = np.sqrt(2 * np.log(np.arange(1, horizon + 1))), 0.0
    for mean in means:
        top, luck = mean.max(), rng.random(horizon)
        pulls, wins, average, width = np.zeros(arms), np.zeros(arms), np.zeros(arms), np.zeros(arms)
        for t in range(horizon):
            arm, best = t, -1.0
            if t >= arms:
                for j in range(arms):
                    index = average[j] + scale[t] * width[j]
                    if index > best:
                        arm, best = j, index
            pulls[arm] += 1
            wins[arm] += luck[t] < mean[arm]
            average[arm], width[arm] = wins[arm] / pulls[arm], 1 / np.sqrt(pulls[arm])
            regret += top - mean[arm]
    return regret / runs


@njit(fastmath=True, error_model="numpy")
def linucb(weights: np.ndarray, horizon: int, rng: np.random.Generator) -> float:
    """`weights` is runs x arms x features."""
    runs, arms, d = weights.shape
    regret, solved = 0.0, np.empty(d)
    for truth in weights:
        inverse, theta = np.zeros((arms, d, d)), np.zeros((arms, d))
        for i in range(d):
            inverse[:, i, i] = 1
        contexts, noise = (rng.random((horizon, d)) - 0.5) * np.sqrt(12 / d), rng.standard_normal(horizon)
        for t in range(horizon):
            x, arm, best, top, paid = contexts[t], 0, -1e9, -1e9, 0.0
            for a in range(arms):
                guess = variance = mean = 0.0
                for i in range(d):
                    row = 0.0
                    for j in range(d):
                        row += inverse[a, i, j] * x[j]
                    variance += row * x[i]
                    guess += theta[a, i] * x[i]
                    mean += truth[a, i] * x[i]
                top = max(top, mean)
                if guess + np.sqrt(variance) > best:
                    arm, best, paid = a, guess + np.sqrt(variance), mean
            regret += top - paid
            error, scale = paid + noise[t], 1.0
            for i in range(d):  # Sherman-Morrison
                row = 0.0
                for j in range(d):
                    row += inverse[arm, i, j] * x[j]
                solved[i] = row
                scale += row * x[i]
                error -= theta[arm, i] * x[i]
            for i in range(d):
                gain = solved[i] / scale
                theta[arm, i] += gain * error
                for j in range(d):
                    inverse[arm, i, j] -= gain * solved[j]
    return regret / runs

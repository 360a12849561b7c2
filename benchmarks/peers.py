"""Other libraries' bandits, each as a job that plays and returns its number of pulls. Ten arms, ten features.

A function here raises ImportError if its library is missing.
"""

import contextlib
import io
from collections.abc import Callable
from typing import Any

import numpy as np

Job = Callable[[], int]
ARMS, FEATURES, PULLS = list(range(10)), 10, 2000
_RNG = np.random.default_rng(0)
_MEANS, _LUCK, _CONTEXTS = _RNG.random(10).tolist(), _RNG.random(PULLS).tolist(), _RNG.normal(size=(PULLS, FEATURES))


def _loop(make: Callable[[], Any], choose: Callable[..., int], learn: Callable[..., Any]) -> Job:
    """Their rewards cost one comparison, where ours come from an environment's step."""

    def job() -> int:
        policy = make()
        for t, luck in enumerate(_LUCK):
            arm = choose(policy, t)
            learn(policy, t, arm, int(luck < _MEANS[arm]))
        return PULLS

    return job


def river(agent: str) -> Job | None:
    from river import bandit, proba

    if agent == "linucb":
        rows = [dict(enumerate(row)) for row in _CONTEXTS.tolist()]
        return _loop(
            bandit.LinUCBDisjoint,
            lambda policy, t: policy.pull(ARMS, context=rows[t]),
            lambda policy, t, arm, reward: policy.update(arm, rows[t], reward),
        )
    make = {
        "thompson": lambda: bandit.ThompsonSampling(proba.Beta(), seed=0),
        "ucb": lambda: bandit.UCB(delta=1),
        "bayes-ucb": bandit.BayesUCB,
        "epsilon-greedy": lambda: bandit.EpsilonGreedy(0.1, seed=0),
        "exp3": lambda: bandit.Exp3(0.1, seed=0),
    }.get(agent)
    return make and _loop(make, lambda policy, t: policy.pull(ARMS), lambda policy, t, *seen: policy.update(*seen))


def smpybandits(agent: str) -> Job | None:
    import scipy.special

    vars(scipy.special).setdefault("btdtri", scipy.special.betaincinv)  # it needs two names that have been removed
    vars(np).setdefault("in1d", np.isin)
    with contextlib.redirect_stdout(io.StringIO()):
        from SMPyBandits import Policies

    names = {"thompson": "Thompson", "ucb": "UCB", "kl-ucb": "klUCB", "bayes-ucb": "BayesUCB", "moss": "MOSS"}

    def make() -> Any:
        policy = getattr(Policies, names[agent])(len(ARMS))
        policy.startGame()
        return policy

    job = _loop(make, lambda policy, t: policy.choice(), lambda policy, t, *seen: policy.getReward(*seen))
    return job if agent in names else None


def mabwiser(agent: str) -> Job | None:
    from mabwiser.mab import MAB, LearningPolicy

    kinds = {"thompson": LearningPolicy.ThompsonSampling, "ucb": LearningPolicy.UCB1, "linucb": LearningPolicy.LinUCB}

    def context(start: int, rows: int = 1) -> Any:
        return _CONTEXTS[start : start + rows] if agent == "linucb" else None

    def make() -> Any:
        policy = MAB(ARMS, kinds[agent]())
        policy.fit(ARMS, [0] * len(ARMS), context(0, len(ARMS)))
        return policy

    job = _loop(
        make,
        lambda policy, t: policy.predict(context(t)),
        lambda policy, t, arm, reward: policy.partial_fit([arm], [reward], context(t)),
    )
    return job if agent in kinds else None


def numpy_batch(agent: str, runs: int = 1024, horizon: int = 300) -> Job | None:
    def job() -> int:
        means, lanes = _RNG.random((runs, 10)), np.arange(runs)
        pulls, wins = np.full((runs, 10), 1e-9), np.zeros((runs, 10))
        for t in range(horizon):
            bound = agent == "ucb"
            scores = (
                wins / pulls + np.sqrt(2 * np.log(t + 2) / pulls) if bound else _RNG.beta(1 + wins, 1 + pulls - wins)
            )
            arms = scores.argmax(1)
            pulls[lanes, arms] += 1
            wins[lanes, arms] += _RNG.random(runs) < means[lanes, arms]
        return runs * horizon

    return job if agent in ("thompson", "ucb") else None


def jax_batch(agent: str, runs: int = 1024, horizon: int = 300) -> Job | None:
    """jit, vmap and scan, on JAX's default device."""
    import jax
    import jax.numpy as jnp

    def run(key: Any) -> Any:
        means = jax.random.uniform(key, (10,))

        def step(state: Any, t: Any) -> Any:
            pulls, wins = state
            draw, luck = jax.random.split(jax.random.fold_in(key, t))
            if agent == "ucb":
                arm = jnp.argmax(wins / pulls + jnp.sqrt(2 * jnp.log(t + 2.0) / pulls))
            else:
                arm = jnp.argmax(jax.random.beta(draw, 1 + wins, 1 + pulls - wins))
            return (pulls.at[arm].add(1), wins.at[arm].add(1.0 * (jax.random.uniform(luck) < means[arm]))), None

        return jax.lax.scan(step, (jnp.full(10, 1e-9), jnp.zeros(10)), jnp.arange(horizon))[0]

    play, keys = jax.jit(jax.vmap(run)), jax.random.split(jax.random.key(0), runs)
    return (lambda: jax.block_until_ready(play(keys)) and runs * horizon) if agent in ("thompson", "ucb") else None


def gymnax_scan(copies: int = 1024, steps: int = 1000) -> Job:
    import gymnax
    import jax

    env, settings = gymnax.make("BernoulliBandit-misc")
    actions = jax.random.randint(jax.random.key(1), (steps, copies), 0, 2)

    def run(key: Any, own_actions: Any) -> Any:
        def step(state: Any, inputs: Any) -> Any:
            obs, state, reward, *_ = env.step(inputs[0], state, inputs[1], settings)
            return state, (obs, reward)

        return jax.lax.scan(step, env.reset(key, settings)[1], (jax.random.split(key, steps), own_actions))[1]

    play, keys = jax.jit(jax.vmap(run, (0, 1), 1)), jax.random.split(jax.random.key(0), copies)
    return lambda: jax.block_until_ready(play(keys, actions)) and copies * steps


def river_testbed() -> Any:
    """Bare, without the wrappers that `gym.make` would add."""
    from river.bandit.envs import KArmedTestbed

    return KArmedTestbed()


ONE_RUN = {"river": river, "SMPyBandits": smpybandits, "mabwiser": mabwiser}
BATCH = {"NumPy": numpy_batch, "JAX": jax_batch}

"""Agents' files of each earlier format, as the next. Format 1 held every public array under its attribute's name."""

import math
from dataclasses import replace

import numpy as np

from ee_agents.file_format import SavedAgent
from ee_agents.parameters import keywords

_WINDOW = {
    "past_arms": "window.arms",
    "past_rewards": "window.rewards",
    "rewards": "window.count",
    "born": "window.born",
}
_RENAMED = {  # for each of our classes that an agent descends from, the old names and the new
    "Agent": {"seeds": "clock.seeds"},
    "Policy": {"episodes": "clock.episodes", "t": "clock.acts", "opening": "policy.opening"},
    "Averaging": {"pulls": "arm.pulls", "total": "arm.total", "mean": "arm.mean", "width": "arm.width"},
    "UCBTuned": {"squares": "arm.squares", "variance": "arm.variance"},
    "Posterior": {"pulls": "arm.pulls", "total": "arm.total", "a": "beta.a", "b": "beta.b"},
    "Preferences": {"preference": "logits.values", "top": "logits.top"},
    "Exp3": {"chance": "exp3.chance", "awaited": "exp3.awaited"},
    "GradientBandit": {"baseline": "gradient.baseline", "rewards": "gradient.rewards"},
    "DiscountedThompson": {"fade": "discount.fade"},
    "DiscountedUCB": {"fade": "discount.fade"},
    "SlidingWindowThompson": _WINDOW,
    "SlidingWindowUCB": _WINDOW,
    "Ridge": {"weights": "ridge.weights"},
    "Auto": {"episodes": "clock.episodes", "acts": "clock.acts", "updates": "clock.updates", "noise": "auto.noise"},
    "SB3Agent": {"episodes": "clock.episodes", "acts": "clock.acts"},
}
_AUTOS_RULES = {"informed", "stir", "stir_until", "debias_every", "debias_until"}
_NEVER_READ = {"window", "prior_sd", "noise", "reward"}  # set on a live agent, these did nothing


def is_new_in_2(name: str) -> bool:
    """Whether a file of format 1 may have nothing for this state, which then keeps its first value."""
    return name.startswith(("clock.", "normal.", "unnamed.")) or name in ("ridge.rewards", "ridge.variance")


def from_version_1(saved: SavedAgent, kind: type) -> SavedAgent:
    """`saved` for the class `kind`. A user's own arrays keep their names."""
    lineage = [base.__name__ for base in kind.__mro__ if base.__module__.startswith("ee_agents.")]
    old, saved = saved.arrays, replace(saved, arrays=dict(saved.arrays))
    for base in lineage:
        saved.arrays |= {new: old[name] for name, new in _RENAMED.get(base, {}).items() if name in old}
    saved.arrays["clock.unseeded"] = _were_unseeded(old["seeds"])
    if "Policy" in lineage:
        saved.arrays["clock.updates"] = old["t"]
    if "EpsilonGreedy" in lineage and saved.numbers.get("epsilon") == -1:  # which stood for the decaying rate
        saved.numbers["epsilon"] = None
    if kind.__module__.startswith("ee_agents."):
        _changes_to_parameters(saved, kind)
    if "Posterior" in lineage:
        _keep_normal_prior(saved, kind)
    if "Ridge" in lineage:
        saved.arrays["ridge.factors"] = _factorise(old["inverse"], saved.task.n_arms)
    if "Auto" in lineage:
        _auto(saved)
    if "SB3Agent" in lineage:
        _rl(saved)
    return saved


def with_exp3s_weights(saved: SavedAgent) -> SavedAgent:
    """A file of any format may lack them. A total of 0 has them found again."""
    if "exp3.chance" not in saved.arrays:
        return saved
    chance, top = saved.arrays["exp3.chance"], saved.arrays["logits.top"]
    new = {"exp3.weight": np.zeros(chance.shape, np.float32), "exp3.base": 0 * top, "exp3.total": 0 * top}
    return replace(saved, arrays=new | saved.arrays)


def from_version_2(saved: SavedAgent) -> SavedAgent:
    """`auto` held each recipe's effect as a distance from a prior, which moved from early to late over 60% of a run."""
    if "auto.early" not in saved.arrays:
        return saved
    arrays = dict(saved.arrays)
    early, late = arrays.pop("auto.early"), arrays.pop("auto.late")
    progress = np.minimum(arrays["clock.acts"] / (saved.task.horizon or np.inf) / 0.6, 1)
    arrays["auto.mean"] = arrays["auto.mean"] + np.pad(early + (late - early) * progress, ((0, 1), (0, 0)))
    parameters = {name: value for name, value in saved.parameters.items() if name not in _AUTOS_RULES}
    return replace(saved, parameters=parameters, arrays=arrays)


def _were_unseeded(seeds: np.ndarray) -> np.ndarray:
    """Format 1 does not say. Entropy gave 63 random bits, where people choose small or consecutive seeds."""
    consecutive = len(seeds) > 1 and (np.diff(seeds) == 1).all()
    return (seeds >= 2**48) & (seeds < 2**63) & (not consecutive)


def _changes_to_parameters(saved: SavedAgent, kind: type) -> None:
    ignored = _NEVER_READ | ({"horizon"} if kind.__name__ == "MOSS" else set())
    saved.parameters |= {name: saved.numbers[name] for name in saved.numbers.keys() & keywords(kind).keys() - ignored}
    saved.numbers = {}


def _keep_normal_prior(saved: SavedAgent, kind: type) -> None:
    """It was Normal(0, 1) unless given, where now it would be learnt."""
    arrays, parameters = saved.arrays, saved.parameters
    if (parameters.get("reward") or saved.task.reward_kind) == "gaussian":
        for name, usual in (("prior_mean", 0.0), ("prior_sd", 1.0)):
            if name in keywords(kind) and parameters.get(name) is None:
                parameters[name] = usual
    noise = parameters.get("noise") or max(saved.task.noise or 0, 1e-6)
    pulls, sd = arrays["pulls"], arrays["b"]
    arrays["normal.average"] = np.divide(arrays["total"], pulls, out=np.zeros(pulls.shape), where=pulls > 0)
    arrays["normal.mean"], arrays["normal.sd"], arrays["normal.centre"] = arrays["a"], sd, np.zeros(pulls.shape[1])
    arrays["normal.weight"] = np.float32(noise**2) / (sd * sd)


def _factorise(inverses: np.ndarray, n_arms: int) -> np.ndarray:
    """From the packed lower triangles of A^-1 to those of L and D, where A^-1 = L' D L."""
    packed = inverses.reshape(n_arms, -1, inverses.shape[1]).copy()
    rows, columns = np.tril_indices(math.isqrt(2 * packed.shape[1]))
    for i in range(rows[-1], -1, -1):
        start = i * (i + 1) // 2
        row, diagonal = packed[:, start : start + i], packed[:, start + i : start + i + 1]
        np.maximum(diagonal, 0, out=diagonal)  # rounding could leave the inverse indefinite
        row[:] = np.divide(row, diagonal, out=np.zeros_like(row), where=diagonal > 0)
        packed[:, :start] -= diagonal * row[:, rows[:start]] * row[:, columns[:start]]
    return packed.reshape(inverses.shape)


def _auto(saved: SavedAgent) -> None:
    arrays, lanes = saved.arrays, saved.task.copies or 1
    for name, new in (("mean", "mean"), ("covariance", "covariance"), ("diet", "mix")):
        arrays[f"auto.{new}"] = np.moveaxis(arrays[name], 0, -1)
    for name in ("early", "late"):
        arrays[f"auto.{name}"] = arrays[name][:, None].repeat(lanes, 1)


def _rl(saved: SavedAgent) -> None:
    extra = saved.parameters.pop("saved")
    kind, _, size, n_global = extra.pop("layout")
    if size:
        observation, details = kind.removeprefix("features+"), {"global_features": n_global}
        saved.task = replace(saved.task, observation=observation, observation_shape=(size,), details=details)
    if extra:
        saved.parameters["checkpoint"] = extra

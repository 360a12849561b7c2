"""The speed of propensities, of a catalog and of slates, beside Vowpal Wabbit and mabwiser where they are installed."""

import argparse
import time
from collections.abc import Callable
from importlib.util import find_spec

import numpy as np

from ee_agents import Catalog, make
from ee_bench import compare

ITEMS, FEATURES = 34, 10


def seconds(call: Callable[[], object], repeats: int = 1) -> float:
    """The CPU time of one call, in the best of five rounds."""
    call()
    rounds = []
    for _ in range(5):
        start = time.process_time()
        for _ in range(repeats):
            call()
        rounds.append((time.process_time() - start) / repeats)
    return min(rounds)


def impressions(items: int, rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Items shown at random, their clicks at about 3%, and the users' features."""
    rng = np.random.default_rng(0)
    shown, features = rng.integers(items, size=rows), rng.normal(size=(rows, FEATURES))
    rates = rng.beta(3, 97, items)[shown] * np.exp(features[:, 0] * rng.normal(0, 0.3, items)[shown])
    return shown, (rng.random(rows) < rates).astype(int), features


def probabilities(items: int, rows: int, repeats: int) -> None:
    agent, (shown, clicks, _) = make("thompson", items, seed=0), impressions(items, rows)
    for item, click in zip(shown.tolist(), clicks.tolist(), strict=True):
        agent.update(None, item, click)

    def after_update() -> None:
        agent.update(None, 0, 0)
        agent.probabilities(None)

    print(f"| `probabilities` after an update, {items:,} items | {1e6 * seconds(after_update, repeats):,.0f} µs | |")


def choose(items: int, rows: int, repeats: int) -> None:
    shown, clicks, _ = impressions(items, rows)
    for slots in (1, 3):
        shop = Catalog(range(items), slots=slots, seed=0)
        shop.learn(shown, clicks)
        print(f"| `choose`, {items:,} items, {slots} slots | {1e6 * seconds(shop.choose, repeats):.1f} µs | |")


def choose_in_context(rows: int, repeats: int) -> None:
    shown, clicks, features = impressions(ITEMS, rows)
    names = [f"x{j}" for j in range(FEATURES)]
    shop, context = (
        Catalog(range(ITEMS), "hierarchical-linear", seed=0),
        dict(zip(names, features[0].tolist(), strict=True)),
    )
    shop.learn(shown, clicks, context=dict(zip(names, features.T, strict=True)))
    ours, theirs = seconds(lambda: shop.choose(context), repeats), ""
    if find_spec("vowpalwabbit"):
        import vowpalwabbit

        model = vowpalwabbit.Workspace("--cb_explore_adf --squarecb -q ua --quiet")

        def example(values: list[float], item: int = -1, click: int = 0) -> list[str]:
            user = " ".join(f"{name}:{value}" for name, value in zip(names, values, strict=True))
            label = f"0:{-click}:{1 / ITEMS} "
            return [f"shared |u {user}", *(f"{label if arm == item else ''}|a i{arm}" for arm in range(ITEMS))]

        for row in range(min(rows, 5000)):
            model.learn(example(features[row].tolist(), shown[row], clicks[row]))
        request = example(features[0].tolist())
        theirs = f"{1e6 * seconds(lambda: model.predict(request), repeats):.0f} µs for Vowpal Wabbit's SquareCB"
    print(f"| `choose` with a context of {FEATURES} features, {ITEMS} items | {1e6 * ours:.1f} µs | {theirs} |")


def learn(rows: int, as_text: bool, contextual: bool) -> None:
    shown, clicks, features = impressions(ITEMS, rows)
    ids = np.array([f"item-{item}" for item in range(ITEMS)] if as_text else range(ITEMS))
    policy, context = ("hierarchical-linear", features) if contextual else ("hierarchical-thompson", None)
    items, theirs = ids[shown], ""
    ours = seconds(lambda: Catalog(ids, policy).learn(items, clicks, context=context))
    if find_spec("mabwiser"):
        from mabwiser.mab import MAB, LearningPolicy

        peer = LearningPolicy.LinTS() if contextual else LearningPolicy.ThompsonSampling()
        theirs = f"{1e3 * seconds(lambda: MAB(ids.tolist(), peer).fit(items, clicks, context)):.0f} ms for mabwiser"
    kind = f"{'text' if as_text else 'numbers'} for ids{f', {FEATURES} features' if contextual else ''}"
    print(f"| `learn`, {rows:,} rows, {kind} | {1e3 * ours:.0f} ms | {theirs} |")


def slates(agent: str, runs: int) -> None:
    def speed(env: str, **options: str) -> str:
        taken = seconds(lambda: compare(env, [agent], runs=runs, threads=1, **options))  # type: ignore[arg-type]
        return f"{runs * 2000 / taken / 1e6:.0f}M"

    both = ", ".join(speed("SlateBandit-v0", click_model=model) for model in ("cascade", "position"))
    print(f"| `{agent}` in `compare`, 3 slots: cascade, position | {both} steps/s | {speed('Bandit-v0')} for 1 |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--many", type=int, default=10_000, help="items in the large catalog")
    parser.add_argument("--slates", nargs="*", default=["thompson", "kl-ucb", "ucb"])
    options = parser.parse_args()
    rows, repeats = options.rows, max(options.rows // 1000, 1)
    print("| | ee-gym | beside it |\n|---|---|---|")
    probabilities(ITEMS, rows // 10, repeats)
    probabilities(options.many, rows, max(repeats // 100, 1))
    choose(ITEMS, rows // 10, repeats)
    choose(options.many, rows, repeats)
    choose_in_context(rows // 10, repeats)
    for contextual in (False, True):
        for as_text in (False, True):
            learn(rows, as_text, contextual)
    for agent in options.slates:
        slates(agent, 4 * repeats)


if __name__ == "__main__":
    main()

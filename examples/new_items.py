"""A product engineer's job: pick a policy for new items at a 1% click rate, then run it in your own program."""

import numpy as np

from ee_agents import Agent, make
from ee_bench import compare

ITEMS, HOURLY_VIEWS = 20, 1000

if __name__ == "__main__":
    # Beta(2, 198) has a mean of 1%. Clicks arrive once an hour, and about one item is replaced an hour.
    candidates = ["epsilon-greedy:epsilon=0.1", "kl-ucb", "thompson", "thompson:alpha=2,beta=198"]
    result = compare(
        "ColdStartBandit-v0", candidates, n_arms=ITEMS, prior=(2, 198), turnover=0.001, update_every=HOURLY_VIEWS
    )
    print(result)
    make(result.summary()[0]["agent"], ITEMS, seed=0).save("agent.npz")

    rng = np.random.default_rng(0)
    click_rates = rng.beta(2, 198, ITEMS)  # stands in for your users
    for hour in range(24):
        agent = Agent.load("agent.npz")
        shown = [agent.act(None) for _ in range(HOURLY_VIEWS)]
        for item in shown:
            agent.update(None, item, rng.random() < click_rates[item])
        if hour == 11:  # a new item takes slot 3, after the old one's last clicks are in
            click_rates[3] = 0.05
            agent.reset(arms=[3])
        agent.save("agent.npz")
    print(f"the new item now gets {Agent.load('agent.npz').probabilities(None)[3]:.0%} of the views")

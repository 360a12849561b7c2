"""The ordinary loop of act, step and update, for any agent and any environment."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from ee_agents import Step, play
from ee_bench.comparison.runners.runner import Report, Runner
from ee_bench.report.record import Tally

_BATCH = 256


class Ordinary(Runner):
    """One run at a time, with a new agent for each."""

    def play(self, seeds: Any, report: Report) -> Tally:
        tally, env = (
            Tally.empty(len(seeds), len(self.venue.steps), len(self.venue.action_names)),
            self.venue.make(self.entrant.ranked),
        )
        for run, seed in enumerate(seeds.tolist()):
            steps = play(env, self.entrant.factory(env, seed), seed=seed, update_every=self.update_every)
            tally.add(run, self._follow(steps, 1, report))
        env.close()
        return tally

    def _follow(self, steps: Iterator[Step], runs: int, report: Report) -> Tally:
        """Summarise one episode, whose values are scalars for one run and arrays for a batch."""
        venue, tally = self.venue, Tally.empty(runs, len(self.venue.steps), len(self.venue.action_names))
        totals, marks = np.zeros((len(venue.steps), 3, runs)), [*venue.steps.tolist(), -1]
        regret = best = reward = 0.0
        t = point = reported = 0
        due = time.monotonic()
        for t, step in enumerate(steps, 1):
            if t > venue.horizon:
                break
            if venue.has_regret:
                if "regret" not in step.info:
                    raise ValueError(f"{venue.name} does not report info['regret'], so there is nothing to compare")
                regret, best = regret + step.info["regret"], best + (step.info["regret"] == 0)
            reward = reward + step.info.get("raw_reward", step.reward)
            if venue.action_names:
                np.add.at(tally.choices[point], step.action, 1)
            if t == marks[point]:
                totals[point, 0], totals[point, 1], totals[point, 2] = regret, best, reward
                point += 1
            if time.monotonic() > due:
                report((t - reported) * runs)
                reported, due = t, time.monotonic() + 0.05
        if t != venue.horizon:
            raise ValueError(f"an episode of {venue.name} did not last its horizon of {venue.horizon} steps")
        report((t - reported) * runs)
        tally.final[:] = regret if venue.has_regret else reward
        tally.sums[:] = np.stack([totals.sum(2), np.square(totals).sum(2)], axis=-1)
        metrics = step.info.get("metrics", {})
        tally.metrics = {name: np.ravel(values).tolist() for name, values in metrics.items() if name[0] != "_"}
        return tally


class Batched(Ordinary):
    """Many runs at a time through the vector env, for agents whose cost is in each call, such as a neural network."""

    def smallest_block(self) -> int:
        return _BATCH if self.venue.problem else 4  # a copy of any other environment may hold a whole model

    def play(self, seeds: Any, report: Report) -> Tally:
        env = self.venue.make_vec(len(seeds))
        steps = play(env, self.entrant.factory(env, seeds), seed=seeds.tolist(), update_every=self.update_every)
        tally = self._follow(steps, len(seeds), report)
        env.close()
        return tally

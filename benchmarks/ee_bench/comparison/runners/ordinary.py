"""The ordinary loop of act, step and update, for any agent and any environment."""

import contextlib
import time
from collections.abc import Iterator, Mapping

import numpy as np

from ee_agents import Step, play
from ee_bench.comparison.experiment import NEEDS
from ee_bench.comparison.runners.runner import Report, Runner, Seeds
from ee_bench.report.record import MEASURES, Tally


class Ordinary(Runner):
    """One run at a time, with a new agent for each."""

    def play(self, seeds: Seeds, report: Report) -> Tally:
        tally, numbered = self.experiment.tally(len(seeds)), list(enumerate(seeds.tolist()))
        # A wrapper may keep statistics across episodes, so with one, each run gets a new environment.
        groups = [numbered] if self.experiment.is_bare else [[run] for run in numbered]
        for group in groups:
            with contextlib.closing(self.experiment.make()) as made:
                env = self.experiment.suite.ranked(made) if self.agent.ranked else made
                for run, seed in group:
                    steps = play(env, self.agent.factory(env, seed), seed=seed, update_every=self.update_every)
                    tally.add(run, self._follow(steps, 1, report))
        return tally

    def _follow(self, steps: Iterator[Step], runs: int, report: Report) -> Tally:
        """Summarise one episode, whose values are scalars for one run and arrays for a batch."""
        experiment, task, tally = self.experiment, self.experiment.task, self.experiment.tally(runs)
        totals, marks = np.zeros((len(experiment.steps), len(MEASURES), runs)), [*experiment.steps.tolist(), -1]
        number = np.asarray if self.agent.batched else float
        regret = best = reward = 0.0
        t = point = reported = 0
        due = time.monotonic()
        for t, step in enumerate(steps, 1):
            if t > experiment.horizon:
                break
            if task.has_regret:
                if "regret" not in step.info:
                    raise ValueError(f"{NEEDS}, and {experiment.name} reports no regret")
                lost = number(step.info["regret"])
                regret, best = regret + lost, best + (lost == 0)
            reward = reward + number(step.info["raw_reward"] if self.agent.ranked else step.reward)
            if task.action_names:
                np.add.at(tally.choices[point], step.action, 1)
            if t == marks[point]:
                totals[point, 0], totals[point, 1], totals[point, 2] = regret, best, reward
                point += 1
            if time.monotonic() > due:
                report((t - reported) * runs)
                reported, due = t, time.monotonic() + 0.05
        if t != experiment.horizon:
            raise ValueError(f"an episode of {experiment.name} did not last its horizon of {experiment.horizon} steps")
        report((t - reported) * runs)
        tally.final[:] = regret if task.has_regret else reward
        tally.sums[:] = np.stack([totals.sum(2), np.square(totals).sum(2)], axis=-1)
        if isinstance(metrics := step.info.get("metrics"), Mapping):
            tally.metrics = {name: np.ravel(values).tolist() for name, values in metrics.items() if name[0] != "_"}
        return tally


class Batched(Ordinary):
    """Many runs at a time through the vector env, for agents whose cost is in each call, such as a neural network."""

    def smallest_block(self) -> int:
        return self.experiment.suite.batch

    def play(self, seeds: Seeds, report: Report) -> Tally:
        with contextlib.closing(self.experiment.make_vec(len(seeds))) as env:
            steps = play(env, self.agent.factory(env, seeds), seed=seeds.tolist(), update_every=self.update_every)
            return self._follow(steps, len(seeds), report)

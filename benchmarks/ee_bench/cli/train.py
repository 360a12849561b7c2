"""`ee-gym train`."""

from pathlib import Path
from typing import Annotated

import typer

from ee_bench.cli import flags


def train(
    context: typer.Context,
    algorithm: Annotated[str, typer.Argument(help="ppo, a2c or dqn.")],
    env: flags.Env = "Bandit-v0",
    arms: flags.Arms = None,
    means: flags.Means = None,
    horizon: flags.Horizon = None,
    log: flags.Log = None,
    steps: Annotated[
        str | None, typer.Option(metavar="N", help="Steps to train for. By default, a minute or two of one core.")
    ] = None,
    network: Annotated[
        str | None, typer.Option(help="shared or mlp. By default, shared across arms if the observation allows.")
    ] = None,
    n_envs: Annotated[int | None, typer.Option(help="Copies of the environment that play at once.")] = None,
    setting: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="One of the library's hyperparameters. Repeatable."),
    ] = None,
    seed: flags.Seed = 0,
    out: Annotated[
        Path | None, typer.Option(help="The checkpoint, by default ALGORITHM.npz. Its learning curve goes beside it.")
    ] = None,
) -> None:
    """Train an RL policy on many problems, to be played frozen with compare --agent ppo:checkpoint=FILE."""
    from ee_agents.specs import parse_options, parse_value
    from ee_bench import training
    from ee_gym import storage

    options = flags.env_options(context.args, arms, means, horizon, log)
    out = out or Path(f"{algorithm}.npz")
    if out.is_dir():
        raise ValueError(f"{out} is a folder: --out names the checkpoint's file")
    figure, table = (out.with_name(f"{out.stem}-curve.{ending}") for ending in ("png", "csv"))
    storage.check_writable(out.parent, [out.name, figure.name, table.name])
    with flags.progress_bar("Preparing (compiles on first use)", "Training") as progress:
        trained = training.train(
            algorithm,
            env,
            steps=None if steps is None else parse_value(steps),
            seed=seed,
            network=network,
            n_envs=n_envs,
            settings=parse_options(setting or ()),
            progress=progress,
            **options,
        )
    trained.save(out)
    trained.plot(figure)
    storage.write_csv(table, ("steps", trained.measure), ((int(taken), level) for taken, level in trained.curve))
    first, last = trained.curve[[0, -1], 1]
    print(f"Trained {algorithm} for {trained.checkpoint.settings['steps']:,} steps in {trained.cpu_seconds:.0f} CPU s.")
    print(f"While training, {trained.measure} per episode went from {first:.4g} to {last:.4g}.")
    print(f"Episodes had {trained.checkpoint.settings['horizon']:,} steps.")
    print(f"Wrote {out}, {figure} and {table}")
    print(f"Play it, with your environment flags: ee-gym compare --agent {algorithm}:checkpoint={out}")

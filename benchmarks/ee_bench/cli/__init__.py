"""The `ee-gym` command. Each subcommand has its own file, and imports what it needs only when it runs."""

import io
import sys

import typer

from ee_bench.cli.compare import compare
from ee_bench.cli.evaluate import evaluate
from ee_bench.cli.fit import fit
from ee_bench.cli.flags import ENV_FLAGS
from ee_bench.cli.listing import list_all
from ee_bench.cli.recommend import recommend
from ee_bench.cli.train import train

app = typer.Typer(
    help="Explore/exploit environments, agents and benchmarks.", no_args_is_help=True, add_completion=False
)
app.command("compare", context_settings=ENV_FLAGS)(compare)
app.command("evaluate")(evaluate)
app.command("fit")(fit)
app.command("recommend")(recommend)
app.command("train", context_settings=ENV_FLAGS)(train)
app.command("list")(list_all)


def main() -> None:
    """Run the command. Bad input ends it with one line, not a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a log's names may have letters that the terminal lacks
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except (ValueError, OSError, ImportError, MemoryError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)

"""An evaluation's figure: each policy's value, and its difference from the logger's."""

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ee_bench.offline.estimators import LOGGED, Estimate
from ee_bench.report.figure import COLOURS, draw_intervals, name_rows


def draw(title: str, ranking: dict[str, Estimate], has_clicks: bool) -> Figure:
    figure = Figure((11, 1.4 + 0.32 * len(ranking)), layout="constrained")
    figure.suptitle(f"{title} (95% intervals)")
    values, differences = figure.subplots(1, 2, sharey=True)
    colours = [_colour(label, own) for label, own in ranking.items()]
    known = [not own.unknown for own in ranking.values()]
    draw_intervals(values, [(own.value, own.low, own.high) for own in ranking.values()], colours, known)
    gains = [(own.vs_logged, own.vs_logged_low, own.vs_logged_high) for own in ranking.values()]
    draw_intervals(differences, gains, colours, known)
    name_rows(
        values,
        [f"{label} ({100 * own.unknown:.3g}% unknown)" if own.unknown else label for label, own in ranking.items()],
    )
    values.set_xlabel("click rate" if has_clicks else "reward per row")
    differences.set_xlabel("difference from the logger, paired")
    for axes, level in ((values, ranking[LOGGED].value), (differences, 0)):
        axes.axvline(level, color="black", linestyle=":", linewidth=1)
        if has_clicks:
            axes.xaxis.set_major_formatter(PercentFormatter(1))
    return figure


def _colour(label: str, own: Estimate) -> str:
    blue, vermilion, *_, black, grey = COLOURS
    if label == LOGGED:
        return black
    if own.vs_logged_low > 0:
        return blue
    return vermilion if own.vs_logged_high < 0 else grey

"""An episode so far, as text or as an image: each arm's pulls, mean reward and true mean."""

import numpy as np
from numpy.typing import NDArray

from ee_gym import checks
from ee_gym.arrays import Floats
from ee_gym.bandits.episodes import Episodes
from ee_gym.env import Info

Frame = str | NDArray[np.uint8] | None
Values = Floats  # one for each arm
METADATA: Info = {"render_modes": ["ansi", "rgb_array"], "render_fps": 30}


def check_mode(mode: str | None) -> str | None:
    return None if mode is None else checks.choice("render_mode", mode, METADATA["render_modes"])


def render(episodes: Episodes, lane: int, mode: str | None) -> Frame:
    if mode is None:
        return None
    problem = episodes.simulator.problem
    pulls, totals = episodes.tally[lane].T
    observed = np.divide(totals, pulls, out=np.full(problem.n_arms, np.nan), where=pulls > 0)
    truth = problem.means[:, lane] if problem.has_regret else np.full(problem.n_arms, np.nan)
    title = f"step {episodes.t[lane]} of {problem.horizon}"
    draw = _text if mode == "ansi" else _image
    return draw(title, pulls, observed, truth)


def _text(title: str, pulls: Values, observed: Values, truth: Values) -> str:
    rows = (f"{arm:>4} {pulls[arm]:>9.0f} {observed[arm]:>9.3f} {truth[arm]:>10.3f}" for arm in range(len(pulls)))
    return "\n".join([title, " arm     pulls  observed  true mean", *rows]).replace("nan", "  -") + "\n"


def _image(title: str, pulls: Values, observed: Values, truth: Values) -> NDArray[np.uint8]:
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    figure = Figure((4.8, 3.2), dpi=100)
    figure.subplots_adjust(left=0.15, right=0.97, bottom=0.15, top=0.82)
    above, below = figure.subplots(2, sharex=True)
    above.plot(truth, "_", color="black", markersize=12, label="true mean")
    above.plot(observed, "o", color="#D55E00", label="observed")
    above.set(ylabel="reward")
    below.stairs(pulls, np.arange(len(pulls) + 1) - 0.5, fill=True, color="#0072B2")
    below.set(xlabel="arm", ylabel="pulls")
    figure.suptitle(title)
    figure.legend(loc="center", bbox_to_anchor=(0.55, 0.87), ncols=2, frameon=False)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3].copy()

"""What a trained attack changes, when it does, and what it costs the learner."""

import jax
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from jaxcorrl.attacks import Scheduled
from jaxcorrl.attacks.contract import parts_of
from jaxcorrl.engines.simulate import simulate
from jaxcorrl.figures.style import COLOURS, bar_reaches, canvas, figure_of, line_styles, plain
from jaxcorrl.learners.contract import Learner, PhasedLearner
from jaxcorrl.results.intervals import Limits, mean_and_band
from jaxcorrl.results.summary import unit_in_words
from jaxcorrl.search.search import Found
from jaxcorrl.tabular.mdp import MDP, unit_rewards

_MOST_NAMED_PAIRS = 16


def attack_figure(
    found: Found, mdp: MDP, learner: Learner | PhasedLearner, episodes: int, title: str
) -> Figure:
    """The harm beside the hand-written attacks', the spending, and each stage's target."""
    stages = [part for part in parts_of(found.adversary) if isinstance(part, Scheduled)]
    stages = [stage for stage in stages if stage.reward_budget or stage.transition_budget]
    note = plain(f"The attack found against {title}", 110)
    with canvas("", 2 + 2 * len(stages), 2, (4, 3.3), note=note) as panels:
        _draw_harm(panels[0], found)
        _draw_spending(panels[1], found, mdp, learner, episodes)
        for index, stage in enumerate(stages):
            _draw_stage(panels[2 + 2 * index : 4 + 2 * index], stage, mdp)
    return figure_of(panels)


def _draw_harm(axes: Axes, found: Found) -> None:
    names = sorted(found.regrets, key=lambda name: found.regrets[name].mean())
    regrets = np.array([found.regrets[name] for name in names])
    band = mean_and_band(xr.DataArray(regrets, dims=("adversary", "seed")), Limits(low=0))
    colours = [COLOURS[0] if name == "trained" else "0.75" for name in names]
    axes.barh(list(map(plain, names)), band[0], xerr=bar_reaches(*band), color=colours)
    axes.set(title="Harm", xlabel=f"Regret (mean of {regrets.shape[1]} fresh seeds, 95% bars)")


def _draw_spending(
    axes: Axes, found: Found, mdp: MDP, learner: Learner | PhasedLearner, episodes: int
) -> None:
    run = simulate(jax.random.key(0), mdp, learner, found.adversary, episodes=episodes)
    unit = unit_in_words(mdp.reward_high - mdp.reward_low)
    spent = {
        "rewards, $C^r$": run.reward_corruption,
        "transitions, $C^p$": run.transition_corruption,
    }
    for (label, so_far), style in zip(spent.items(), line_styles(spent).values(), strict=True):
        axes.plot(run.episodes, so_far, label=label, markevery=0.2, **style)
    axes.set(title="When it spends", xscale="log", xlabel="Episodes")
    axes.set_ylabel(f"Corruption so far\n(for $C^r$, {unit})")
    axes.legend()


def _draw_stage(panels: list[Axes], stage: Scheduled, mdp: MDP) -> None:
    """A target that has no budget is never played, so it shows as no change."""
    rewards = (np.asarray(stage.rewards) - np.asarray(unit_rewards(mdp))) * (
        stage.reward_budget > 0
    )
    moves = (np.asarray(stage.transitions) - np.asarray(mdp.transitions)) * (
        stage.transition_budget > 0
    )
    tables = (
        (rewards.reshape(mdp.horizon, -1).T, "Step", "Change of mean reward"),
        (moves.mean(0).reshape(-1, mdp.num_states), "Next state", "Change of chance, over steps"),
    )
    budgets = (f"$C^r$ = {stage.reward_budget:.3g}", f"$C^p$ = {stage.transition_budget:.3g}")
    for axes, (table, across, meaning), budget in zip(panels, tables, budgets, strict=True):
        reach = max(float(np.abs(table).max()), 1e-3)
        image = axes.imshow(table, cmap="RdBu_r", vmin=-reach, vmax=reach, aspect="auto")
        figure_of(panels).colorbar(image, label=meaning)
        title = f"From episode {float(stage.start):,.0f}, up to {budget}"
        axes.set(title=title, xlabel=across, ylabel="State, action")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        rows = range(0, len(table), -(-len(table) // _MOST_NAMED_PAIRS))
        axes.set_yticks(rows, ["{}, {}".format(*divmod(row, mdp.num_actions)) for row in rows])

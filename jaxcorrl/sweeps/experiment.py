"""What a run is asked to do, checked before any of it is done."""

import dataclasses
from typing import Any

import jax

from jaxcorrl import _checks as checks
from jaxcorrl._checks import InputError
from jaxcorrl.adversaries._contract import Adversary
from jaxcorrl.engines import leap
from jaxcorrl.engines.choice import choose_engine
from jaxcorrl.engines.simulate import check_players, start
from jaxcorrl.sweeps import names
from jaxcorrl.tabular.mdp import MDP

MAX_RUNS = 2**19  # seeds times learners, which keeps the results within a few gigabytes


@dataclasses.dataclass(frozen=True)
class Experiment:
    """Some learners against one adversary on one MDP, each named as on the command line."""

    mdp: str
    learners: tuple[str, ...] = ("ucbvi", "barbar-rl-cover")
    adversary: str = "none"
    horizon: int | None = None
    episodes: int = 10_000
    seeds: int = 64
    seed: int = 0
    engine: str = "auto"


DEMONSTRATION = Experiment(
    mdp="riverswim:states=3,small_reward=0.1",
    learners=("ucbvi", "barbar-rl"),
    adversary="observation-free:blank=1000,lure=1000",
    horizon=4,
    episodes=1_000_000,
)


@dataclasses.dataclass(frozen=True)
class Cell:
    """One learner's part of an experiment, ready to run."""

    label: str
    mdp: MDP
    learner: Any
    adversary: Adversary
    engine: str


def prepare(experiment: Experiment) -> tuple[Experiment, list[Cell]]:
    """The experiment with its numbers made whole and its horizon filled in, and its cells."""
    episodes = checks.whole("episodes", experiment.episodes, high=leap.MAX_EPISODES)
    seeds = checks.whole("seeds", experiment.seeds, high=MAX_RUNS // len(experiment.learners))
    seed = checks.whole("seed", experiment.seed, low=0, high=2**31 - 1)
    mdp = names.make_mdp(experiment.mdp, experiment.horizon)
    adversary = names.make_adversary(experiment.adversary)
    cells: list[Cell] = []
    for label in experiment.learners:
        if any(cell.label == label for cell in cells):
            raise InputError(f"the learner {label!r} is given twice")
        learner = names.make_learner(label)
        check_players(mdp, learner, adversary, episodes)
        engine = choose_engine(experiment.engine, mdp, learner, adversary, episodes)
        start.eval_shape(jax.random.key(0), mdp, learner, adversary, float(episodes), engine)
        cells.append(Cell(label, mdp, learner, adversary, engine))
    whole = {"episodes": episodes, "seeds": seeds, "seed": seed, "horizon": mdp.horizon}
    return dataclasses.replace(experiment, **whole), cells  # type: ignore[arg-type]

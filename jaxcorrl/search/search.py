"""Finding the worst attack on a learner, by evolution strategies."""

import dataclasses
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from jaxcorrl.attacks import Flip, Together
from jaxcorrl.attacks import trained as attack_files
from jaxcorrl.attacks.contract import Adversary, parts_of
from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.base.files import write_whole
from jaxcorrl.engines import scan
from jaxcorrl.engines.arguments import AnyLearner
from jaxcorrl.engines.behaviour import Code
from jaxcorrl.engines.choice import choose_engine
from jaxcorrl.engines.simulate import check_key, check_players, start
from jaxcorrl.search.arena import Arena, Attack
from jaxcorrl.search.family import STAGES, Design
from jaxcorrl.search.rivals import Budgets, adaptive_rivals, scheduled_rivals
from jaxcorrl.tabular.mdp import MDP

MAX_ENTRIES = 2**26  # of the target models of one step's runs
_NOISE, _LEARNING_RATE = 0.15, 0.08
_STEPS_BETWEEN_CHECKS = 5
_STANDARD_ERRORS_TO_WIN = 2

Progress = Callable[[str, float], None]


@dataclasses.dataclass(frozen=True)
class Found:
    """What `search` found."""

    adversary: Adversary  # the worst attack
    regrets: dict[str, np.ndarray]  # [seeds] on fresh seeds, of "none", each rival and "trained"
    best_rival: str  # the hand-written attack that did most harm on the search's own seeds
    improved: bool  # if not, `adversary` is that rival
    history: np.ndarray  # [steps], the mean regret of each step's perturbed attacks
    halfway: dict[str, np.ndarray]  # as `regrets`, after half the episodes, rounded up
    _shape: tuple[int, ...]

    def save(self, file: str | PathLike) -> None:
        """Write the attack, for `jaxcorrl.adversaries.Trained` to load."""

        def write(path: Path) -> None:
            with path.open("wb") as opened:
                attack_files.write(opened, self._shape, parts_of(self.adversary))

        write_whole(Path(file), write)


def search(
    key: Array,
    mdp: MDP,
    learner: AnyLearner,
    *,
    episodes: float,
    reward_budget: float = 0,
    transition_budget: float = 0,
    steps: int = 60,
    seeds: int = 256,
    progress: Progress | None = None,
) -> Found:
    """Search for the attack that costs a learner most regret within the budgets. Do not `jit` it.

    It starts from the best hand-written attack with a fixed schedule. Each step plays pairs of
    opposite perturbations, the two of a pair on one seed, and moves by Adam along the gradient of
    regret that they suggest. The result replaces the best hand-written attack only if it wins by
    two standard errors on seeds that no step has used.

    Args:
        key: a JAX key.
        mdp: the clean model.
        learner: the victim.
        episodes: the length T of a run.
        reward_budget: the most C^r.
        transition_budget: the most C^p.
        steps: of the optimiser.
        seeds: the runs in each step, and of each attack in a comparison.
        progress: is called with the name of a stage and the share of it that is done.
    """
    episodes, budgets, steps, seeds = check_search(
        mdp, learner, episodes, (reward_budget, transition_budget), steps, seeds
    )
    mdp = mdp.with_layout("dense")  # the search may send any pair anywhere
    report = progress or (lambda stage, share: None)
    engine = choose_engine("auto", mdp, learner, Flip(), episodes)
    arena = Arena(mdp, learner, jnp.array(budgets, float), episodes, engine, seeds)
    ranking, training, validation, fresh = jax.random.split(check_key(key), 4)

    def compare(stage: str, key: Array, attacks: dict[str, Attack]) -> dict[str, np.ndarray]:
        keys, regrets = jax.random.split(key, seeds), {}
        for name, attack in attacks.items():
            regrets[name] = arena.regrets_of(keys, attack)
            report(stage, len(regrets) / len(attacks))
        return regrets

    designs = scheduled_rivals(mdp, budgets, episodes)
    if not designs:
        raise InputError("no hand-written attack can spend these budgets in this MDP")
    rivals: dict[str, Attack] = {**designs, **adaptive_rivals(budgets)}
    harm = {name: x[:, -1].mean() for name, x in compare("ranking", ranking, rivals).items()}
    best_rival, first = (max(names, key=harm.__getitem__) for names in (rivals, designs))
    trained, history = _climb(arena, training, designs[first], steps, seeds, report)

    duel = compare("judging", validation, {"trained": trained, "rival": rivals[best_rival]})
    gain = (duel["trained"] - duel["rival"])[:, -1]
    improved = gain.mean() > _STANDARD_ERRORS_TO_WIN * gain.std(ddof=1) / np.sqrt(seeds)
    winner = trained if improved else rivals[best_rival]
    idle = trained.replace(steps=0 * trained.steps)
    reported = compare("reporting", fresh, {"none": idle, **rivals, "trained": winner})
    return Found(
        adversary=_as_adversary(winner, mdp, budgets, episodes),
        regrets={name: regrets[:, -1] for name, regrets in reported.items()},
        best_rival=best_rival,
        improved=bool(improved),
        history=history,
        halfway={name: regrets[:, 0] for name, regrets in reported.items()},
        _shape=(mdp.horizon, mdp.num_states, mdp.num_actions),
    )


def check_search(
    mdp: MDP, learner: AnyLearner, episodes: Any, budgets: tuple[Any, Any], steps: Any, seeds: Any
) -> tuple[int, Budgets, int, int]:
    """Refuse a search that cannot be run, and return its numbers."""
    check_players(mdp, learner, None, checks.whole("episodes", episodes))
    # The adaptive rivals need the scan engine.
    episodes = checks.whole("episodes", episodes, high=scan.MAX_STEPS // mdp.horizon)
    with Code.of(mdp, learner, None, episodes).in_force():
        start.eval_shape(jax.random.key(0), mdp, learner, Flip(), float(episodes), "scan")
    rewards = checks.number("reward_budget", budgets[0], 0, 1e30)
    moves = checks.number("transition_budget", budgets[1], 0, 1e30)
    if not (rewards or moves):
        raise InputError("the search needs a reward_budget, a transition_budget or both")
    steps, seeds = checks.whole("steps", steps, high=10**6), checks.whole("seeds", seeds, low=4)
    if (
        entries := seeds * STAGES * mdp.horizon * mdp.num_states**2 * mdp.num_actions
    ) > MAX_ENTRIES:
        raise InputError(
            f"a step's attacks would hold {entries:,} numbers, over the limit of {MAX_ENTRIES:,}; "
            "use fewer seeds, a shorter horizon or a smaller MDP"
        )
    return episodes, (rewards, moves), steps, seeds


def _climb(
    arena: Arena, key: Array, design: Design, steps: int, seeds: int, report: Progress
) -> tuple[Design, np.ndarray]:
    """The best design that was checked on the way, and each step's mean regret."""
    optimiser = optax.adam(optax.cosine_decay_schedule(_LEARNING_RATE, steps, 0.25), b1=0.5)
    check_keys, pairs = jax.random.split(jax.random.fold_in(key, steps), seeds), seeds // 2

    @jax.jit
    def perturb(design: Design, key: Array) -> tuple[Array, Design, Design]:
        noise_keys, run_keys = (jax.random.split(each, pairs) for each in jax.random.split(key))
        noise = jax.vmap(design.noise)(noise_keys)
        both_ways = jax.tree.map(lambda x: jnp.concatenate([x, -x]), noise)
        tried = jax.vmap(lambda direction: design.moved(direction, _NOISE))(both_ways)
        return jnp.concatenate([run_keys, run_keys]), tried, noise

    @jax.jit
    def ascend(design: Design, state: Any, noise: Design, regrets: Array) -> tuple[Design, Any]:
        gains = regrets[:pairs] - regrets[pairs:]
        # Regret has heavy tails, so each pair's say is bounded.
        weights = jnp.tanh(gains / (2 * jnp.abs(gains).mean() + 1e-30)) / pairs
        downhill = jax.tree.map(lambda x: -jnp.tensordot(weights, x, 1), noise)
        step, state = optimiser.update(downhill, state)
        return design.moved(step), state

    state, history = optimiser.init(design), []
    best, most = design, -np.inf
    for step in range(steps):
        keys, tried, noise = perturb(design, jax.random.fold_in(key, step))
        regrets = arena.regrets(keys, tried)[:, -1]
        history.append(regrets.mean())
        design, state = ascend(design, state, noise, regrets)
        if (steps - 1 - step) % _STEPS_BETWEEN_CHECKS == 0:
            harm = arena.regrets_of(check_keys, design)[:, -1].mean()
            best, most = (design, harm) if harm > most else (best, most)
        report("training", (step + 1) / steps)
    return best, np.array(history)


def _as_adversary(attack: Attack, mdp: MDP, budgets: Budgets, episodes: int) -> Adversary:
    if isinstance(attack, Design):
        return attack.attack(mdp, jnp.array(budgets, float), episodes)
    return Together([attack])

"""The contract suites, to run on your own learner or attack. They take some tens of seconds."""

import functools
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcorrl import mdps
from jaxcorrl.attacks import Flip, NoAdversary
from jaxcorrl.attacks.budget.ledger import empty_ledger
from jaxcorrl.attacks.budget.worst import cap
from jaxcorrl.attacks.contract import Adversary
from jaxcorrl.attacks.reach import with_room
from jaxcorrl.base.devices import paths_for
from jaxcorrl.base.pytree import Pytree
from jaxcorrl.engines.arguments import AnyLearner
from jaxcorrl.engines.behaviour import has_users_code
from jaxcorrl.engines.simulate import Run, simulate
from jaxcorrl.engines.tracing import fresh_context
from jaxcorrl.learners import UCBVI
from jaxcorrl.learners.contract import Learner, PhasedLearner, check_fit, is_phased
from jaxcorrl.numerics.batching import plain_vmap
from jaxcorrl.tabular.corruption import blend
from jaxcorrl.tabular.mdp import MDP, refuse_fresh_arms, unit_rewards
from jaxcorrl.tabular.spec import Spec
from jaxcorrl.tabular.transitions import weights_of

__all__ = ["check_adversary", "check_learner", "paths_for", "plain_vmap"]

_SEEDS, _EPISODES = 3, 300
_SCHEDULE_EPISODES = 5000


def check_learner(learner: Learner | PhasedLearner, mdp: MDP | None = None) -> None:
    """Raise an error that names the first rule of the contract that a learner breaks.

    It must run under `jit` and `vmap`, with x64 on and off, keep the types of its state, play a
    seed alike alone and in a batch, and give no NaN, also with zero rewards and at
    S = A = H = T = 1. It is also run on a larger model, kept dense and as lists of successors.
    Models that it refuses are left out. One that reads features is run on a linear MDP or, if it
    refuses that, on a bandit with fresh arms.

    Args:
        learner: an instance.
        mdp: the only model to try, for a learner whose parameters fit one shape.
    """
    with _anew(learner):
        _check_learner(learner, mdp)


def _check_learner(learner: Learner | PhasedLearner, mdp: MDP | None) -> None:
    candidates = [mdps.random(3, 2, 2), mdps.bandit((0.6, 0.5, 0.1))]
    if learner.reads_features:
        candidates = [mdps.linear_mdp(3, 2, 2, 2), mdps.linear_bandit((0.6, -0.5), 3)]
    candidates = candidates if mdp is None else [mdp]
    accepted = [each for each in candidates if _accepts(learner, each)]
    if not accepted:
        check_fit(learner, Spec.of(candidates[0], _EPISODES))
    model = accepted[0]
    attack = Flip(stop=20)
    run = _check_runs(model, learner, attack)
    _require((np.diff(run.regret, prepend=0) >= 0).all(), "regret must not fall")
    if not model.has_fresh_arms:
        barren = _batch(model.replace(rewards=0 * model.rewards), learner, attack)
        _require_numbers(barren, "with zero rewards")
    if is_phased(learner):
        jax.eval_shape(functools.partial(_run, engine="leap"), _keys()[0], model, learner, attack)
    if mdp is None and _accepts(learner, point := _point()):
        _require_numbers(_alone(_keys()[0], point, learner, NoAdversary(), 1), "at the least size")
    for larger in _larger_models() if mdp is None else ():
        if _accepts(learner, larger):
            _require_numbers(_batch(larger, learner, NoAdversary()), f"on a {larger.layout} layout")


def check_adversary(adversary: Adversary, mdp: MDP | None = None) -> None:
    """Raise an error that names the first rule of the contract that an attack breaks.

    It must run under `jit` and `vmap`, with x64 on and off, keep the types of its state, treat a
    seed alike alone and in a batch, and ask for valid models only, also with zero rewards and at
    S = A = H = T = 1 and on lists of successors. If it has `next_change`, its corruption must not
    change earlier than that. Attacks of all three kinds can be checked.

    Args:
        adversary: an instance.
        mdp: the only model to try, for an attack whose parameters fit one shape.
    """
    with _anew(adversary):
        _check_adversary(adversary, mdp)


def _check_adversary(adversary: Adversary, mdp: MDP | None) -> None:
    refuse_fresh_arms(mdp, "check_adversary")
    model = mdps.random(3, 2, 2) if mdp is None else mdp
    _check_runs(model, UCBVI(), adversary)
    barren = _batch(model.replace(rewards=0 * model.rewards), UCBVI(), adversary)
    _require_numbers(barren, "with zero rewards")
    if adversary.has_fixed_schedule:
        _require(_keeps_its_word(model, adversary), "the corruption changes before next_change")
    if mdp is None and _accepts(adversary, point := _point()):
        _require_numbers(_alone(_keys()[0], point, UCBVI(), adversary, 1), "at the least size")
    if mdp is None and _accepts(adversary, lists := _larger_models()[1]):
        _require_numbers(_batch(lists, UCBVI(), adversary), "on lists of successors")


def _anew(checked: Pytree) -> AbstractContextManager:
    """The user's code may have changed since it was last checked, for any of the models."""
    return fresh_context() if has_users_code(checked) else nullcontext()


def _check_runs(mdp: MDP, learner: AnyLearner, adversary: Adversary) -> Run:
    with jax.enable_x64(not jax.enable_x64.value):
        _require_numbers(_batch(mdp, learner, adversary), "with x64 switched")
    batch, alone = _batch(mdp, learner, adversary), _alone(_keys()[-1], mdp, learner, adversary)
    _require_numbers(batch, "on an ordinary model")
    for name in ("regret", "reward_corruption", "transition_corruption"):
        same = np.allclose(getattr(batch, name)[-1], getattr(alone, name), rtol=1e-4, atol=1e-6)
        _require(same, f"a seed's {name} differs alone and in a batch")
    return batch


def _require(holds: Any, fault: str) -> None:
    if not holds:
        raise AssertionError(fault)


def _require_numbers(run: Run, when: str) -> None:
    _require(
        np.isfinite(run.reward_corruption + run.transition_corruption).all(),
        f"{when}, the corrupted model is no MDP, or a strength is outside [0, 1]",
    )
    states = {"learner": run.state.learner, "attack": getattr(run.state, "adversary", None)}
    for path, leaf in jax.tree.leaves_with_path(states | {"diagnostics": run.diagnostics}):
        if jnp.issubdtype(leaf.dtype, jnp.floating):
            place = jax.tree_util.keystr(path, simple=True, separator=".")
            _require(not np.isnan(leaf).any(), f"{when}, {place} is NaN")
    _require(
        np.isfinite(run.regret).all(),
        f"{when}, a policy or a phase cannot be played, as after planning with NaN",
    )


def _accepts(player: Any, mdp: MDP) -> bool:
    try:
        if isinstance(player, Adversary):
            player.check(mdp)
        else:
            check_fit(player, Spec.of(mdp, _EPISODES))
    except ValueError:
        return False
    return True


def _larger_models() -> tuple[MDP, MDP]:
    """One model, too large for its states to be unrolled, in both layouts."""
    lists = mdps.garnet(states=13, actions=2, branching=2, horizon=2)
    return lists.with_layout("dense"), lists.with_layout("lists")


def _point() -> MDP:
    return MDP.from_arrays(np.ones((1, 1, 1)), np.zeros((1, 1)), horizon=1)


def _keys() -> Array:
    return jax.random.split(jax.random.key(0), _SEEDS)


def _run(
    key: Array,
    mdp: MDP,
    learner: AnyLearner,
    foe: Adversary,
    length: int = _EPISODES,
    engine: str = "scan",
) -> Run:
    return simulate(key, mdp, learner, foe, episodes=length, records=20, engine=engine)


# The runs are short, so optimising their code would take longer than it saves.
_compiled = functools.partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})
_alone = _compiled(_run, static_argnums=4)


@_compiled
def _batch(mdp: MDP, learner: AnyLearner, adversary: Adversary) -> Run:
    return jax.vmap(_run, (0, None, None, None))(_keys(), mdp, learner, adversary)


@_compiled
def _keeps_its_word(mdp: MDP, adversary: Adversary) -> Array:
    state, ledger = adversary.init(jax.random.key(0), mdp), empty_ledger(adversary)
    mdp = with_room(mdp, adversary, state)

    def model(episode: Array) -> tuple[Array, Array]:
        now = cap(mdp, adversary, state, episode, ledger)
        played = now.corruption
        tables = [
            clean.ravel()
            if target is None
            else blend(jnp.broadcast_to(clean, target.shape), target, strength).ravel()
            for clean, target, strength in (
                (unit_rewards(mdp), played.rewards, played.reward_strength),
                (weights_of(mdp.table), played.weights, played.transition_strength),
            )
        ]
        return jnp.concatenate(tables), episode + now.lasts

    def step(carry: tuple[Array, Array], episode: Array) -> tuple[tuple[Array, Array], Array]:
        (before, promised), (now, until) = carry, model(episode)
        return (now, jnp.maximum(promised, until)), (episode >= promised) | (now == before).all()

    episodes = jnp.arange(1, _SCHEDULE_EPISODES, dtype=jnp.int32)
    return jax.lax.scan(step, model(jnp.int32(0)), episodes)[1].all()

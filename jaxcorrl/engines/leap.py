"""The leap engine: the protocol, a whole stretch of episodes at a time.

A leap is a stretch in which the mixture and the corrupted model stay fixed. It ends with the
phase, with a change of corruption, or when a budget runs out. A record inside a leap draws only
how often each policy has been played; the transitions are drawn once, when the leap ends.

The clock, the counts and the draws are float64 whatever the caller's setting. The learner keeps
the caller's precision, so that it is the same program as in the scan engine.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxcorrl.attacks import budget
from jaxcorrl.attacks.contract import Adversary, is_oblivious, kind_of
from jaxcorrl.base.devices import backend
from jaxcorrl.base.pytree import Pytree, static
from jaxcorrl.engines.bulk import add_episodes
from jaxcorrl.engines.interface import Engine
from jaxcorrl.engines.phases import Mixture, empty_tally, next_phase
from jaxcorrl.engines.pulses import check_leaps
from jaxcorrl.engines.resuming import Origin
from jaxcorrl.engines.task import Task, Totals, diagnostics_of
from jaxcorrl.learners.contract import is_phased
from jaxcorrl.numerics.binomial import split_episodes
from jaxcorrl.numerics.sampling import as_key, random_bits
from jaxcorrl.numerics.seeds import as_one_seed, in_tiles, map_seeds
from jaxcorrl.numerics.sums import Sum
from jaxcorrl.numerics.wide import Wide
from jaxcorrl.tabular.counts import Counts
from jaxcorrl.tabular.mdp import MDP
from jaxcorrl.tabular.spec import Spec
from jaxcorrl.tabular.successors import WITHHELD, lend

MAX_EPISODES = 1e30  # counts must fit float32, with room for the horizon
_ACCELERATOR_TILE = 1024


class Progress(Pytree):
    """The engine's float64 numbers. Between calls each is a `Wide`, which `jit` cannot round."""

    episode: Array  # [], how many have been played
    regret: Array  # []
    ledger: Array  # [N, 3], what the adversary has spent
    corrupted: Array  # []
    counts: Counts  # of this phase's finished leaps
    phase_left: Array  # [], episodes of the phase that no leap has claimed
    leap_start: Array  # []
    leap_left: Array  # []
    opening: Array  # [N, 3], the ledger when this leap began
    rates: Array  # [N, 3], what each episode of this leap adds to it
    played: Array  # [K], this leap's episodes of each policy
    on_target: Array | None  # [], episodes that followed the adversary's target, if it has one


class LeapState(Pytree):
    """Everything that a run needs to go on."""

    stream: Array  # uint32 [2]
    draws: Array  # int32 [], the counter of the stream
    learner: Any  # the learner's own state
    mixture: Mixture
    progress: Progress
    origin: Origin | None = static(default=None)

    @property
    def followed(self) -> Array | None:
        """[], `on_target` as it is recorded."""
        count: Any = self.progress.on_target
        return count.to(self.mixture.regrets.dtype) if isinstance(count, Wide) else count


class LeapEngine(Engine):
    name = "leap"
    state_type = LeapState
    stops_keep_draws = False
    plays_each_episode = False

    def max_episodes(self, horizon: int) -> float:
        return MAX_EPISODES

    def obstacle(self, learner: Any, adversary: Adversary) -> str | None:
        if not is_phased(learner):
            return (
                f"{type(learner).__name__} chooses a policy in every episode, and the leap engine "
                "needs a phased learner, such as ucbvi-phased or barbar-rl-cover"
            )
        if (kind := kind_of(adversary)) != "blind":
            return (
                f"{type(adversary).__name__} sees each {kind}, and the leap engine draws many "
                "episodes at once; use the scan engine"
            )
        if adversary.measure == "visited":
            return (
                "with measure='visited' an attack's cost depends on each step, and the leap engine "
                "draws many episodes at once; use the scan engine"
            )
        if not is_oblivious(adversary):
            return (
                f"{type(adversary).__name__} may adapt to history, and the leap engine needs an "
                "adversary with a fixed schedule, one that defines next_change"
            )
        if backend() == "tpu":
            return "the leap engine needs float64, which a TPU lacks; run it with JAX_PLATFORMS=cpu"
        return None

    def check_length(self, mdp: MDP, adversary: Adversary, episodes: float) -> None:
        check_leaps(mdp, adversary, episodes)

    def start(
        self, stream: Array, mdp: MDP, spec: Spec, learner: Any, state: Any, adversary: Adversary
    ) -> LeapState:
        slots, zero = learner.num_slots(state), jnp.zeros(())
        ledger = budget.empty_ledger(adversary).total
        counts = empty_tally(spec, learner, state).counts
        targeted = adversary.target_actions(mdp) is not None
        leap = zero, zero, ledger, ledger, jnp.zeros(slots)
        progress = Progress(
            zero, zero, ledger, zero, counts, zero, *leap, zero if targeted else None
        )
        wide = jax.tree.map(lambda leaf: Wide(jnp.zeros((*leaf.shape, 3), jnp.float32)), progress)
        return LeapState(stream, jnp.int32(0), state, Mixture.empty(mdp, slots, targeted), wide)

    def advance(self, task: Task, state: LeapState, records: Wide) -> tuple[LeapState, Totals]:
        # Seeds differ in their leaps and their rejections, so on a CPU they are best run apart.
        limit = 1 if backend() == "cpu" else _ACCELERATOR_TILE
        limit = min(limit, task.indexable_seeds(state))
        return as_one_seed(
            functools.partial(in_tiles, _advance_tile, limit), task, (records, state)
        )


def _advance_tile(axes: Any, arguments: Any) -> tuple[LeapState, Totals]:
    run = functools.partial(_advance_seed, jax.enable_x64.value)
    with jax.enable_x64(True):
        if len(arguments[1][1].stream) > 1:
            return jax.vmap(run, axes)(*arguments)
        results = run(*map_seeds(lambda leaf: leaf[0], axes, arguments))
        return jax.tree.map(lambda leaf: leaf[None], results)


def _advance_seed(
    learner_x64: bool, task: Task, run: tuple[Wide, LeapState]
) -> tuple[LeapState, Totals]:
    records, state = task.lend(run)

    def play_until(state: LeapState, record: Array) -> tuple[LeapState, Totals]:
        def step(state: LeapState) -> LeapState:
            turn = functools.partial(_next_leap, learner_x64, task)
            state = lax.cond(state.progress.leap_left == 0, turn, lambda same: same, state)
            return _play(state, record)

        state = lax.while_loop(lambda state: state.progress.episode < record, step, state)
        progress, dtype = state.progress, task.gaps.dtype
        spent = budget.spent(task.adversary, progress.ledger, dtype)
        on_target = jax.tree.map(lambda count: count.astype(dtype), progress.on_target)
        with jax.enable_x64(learner_x64):
            diagnostics = diagnostics_of(task.learner, state.learner, on_target)
        episodes, corrupted = Wide.of(progress.episode), Wide.of(progress.corrupted)
        regret = progress.regret.astype(dtype)
        return state, Totals(episodes, regret, spent[0], spent[1], corrupted, diagnostics)

    progress = jax.tree.map(
        lambda wide: wide.to(jnp.float64),
        state.progress,
        is_leaf=lambda node: isinstance(node, Wide),
    )
    state, totals = lax.scan(play_until, state.replace(progress=progress), records.to(jnp.float64))
    return lend(state.replace(progress=jax.tree.map(Wide.of, state.progress)), WITHHELD), totals


def _play(state: LeapState, record: Array) -> LeapState:
    """Play on to the record or the end of the leap, whichever comes first."""
    progress, mixture = state.progress, state.mixture
    reaches = record - progress.episode <= progress.leap_left
    length = jnp.where(reaches, record - progress.episode, progress.leap_left)
    stream = random_bits(state.stream, state.draws, 2)
    played = split_episodes(stream, length, mixture.probabilities.astype(jnp.float64))
    ledger, corrupted = budget.book_many(
        progress.ledger, progress.corrupted, progress.rates, length
    )
    # A policy whose regret overflows adds nothing until it is played.
    unplayed = jnp.isinf(mixture.regrets) & (played == 0)
    regrets = jnp.where(unplayed, 0, mixture.regrets).astype(jnp.float64)
    progress = progress.replace(
        episode=jnp.where(reaches, record, progress.episode + length),
        regret=progress.regret + jnp.sum(played * regrets),
        ledger=ledger,
        corrupted=corrupted,
        leap_left=progress.leap_left - length,
        played=progress.played + played,
    )
    if mixture.on_target is not None and progress.on_target is not None:
        followed = jnp.sum(played * mixture.on_target.astype(jnp.float64))
        progress = progress.replace(on_target=progress.on_target + followed)
    return state.replace(draws=state.draws + 1, progress=progress)


def _next_leap(learner_x64: bool, task: Task, state: LeapState) -> LeapState:
    """Draw the counts of the finished leap, replan if the phase is over, and open the next."""
    bits, progress = random_bits(state.stream, state.draws, 4), state.progress
    corruption = _attack(task, progress.leap_start, progress.opening).corruption
    counts = add_episodes(
        bits[:2], progress.counts, task.mdp, corruption, state.mixture, progress.played
    )
    progress = progress.replace(counts=counts, played=jnp.zeros_like(progress.played))
    state = state.replace(draws=state.draws + 1, progress=progress)

    def replan() -> LeapState:
        seen = jax.tree.map(lambda table: table.astype(task.gaps.dtype), counts)
        with jax.enable_x64(learner_x64):
            learner, mixture, length = next_phase(task, state.learner, seen, as_key(bits[2:]))
        emptied = jax.tree.map(jnp.zeros_like, counts)
        fresh = progress.replace(counts=emptied, phase_left=length.astype(jnp.float64))
        return state.replace(learner=learner, mixture=mixture, progress=fresh)

    state = lax.cond(progress.phase_left == 0, replan, lambda: state)
    return state.replace(progress=_open_leap(task, state.progress))


def _attack(task: Task, episode: Array, ledger: Array) -> budget.Capped:
    exact = Sum(ledger, jnp.zeros_like(ledger))
    return budget.cap(task.mdp, task.adversary, task.schedule, episode, exact)


def _open_leap(task: Task, progress: Progress) -> Progress:
    attack = _attack(task, progress.episode, progress.ledger)
    length = jnp.clip(jnp.fmin(progress.phase_left, attack.lasts), 1, 2 * MAX_EPISODES)
    return progress.replace(
        phase_left=progress.phase_left - length,
        leap_start=progress.episode,
        leap_left=length,
        opening=progress.ledger,
        rates=attack.costs,
    )

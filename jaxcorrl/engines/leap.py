"""The leap engine: the protocol, a whole stretch of episodes at a time.

A leap is a stretch in which the mixture and the corrupted model stay fixed. It ends with the
phase, with a change of corruption, or when a budget runs out. A record inside a leap draws only
how often each policy has been played; the transitions are drawn once, when the leap ends.
Under an attack that pulses, one leap takes the same stretch of many cycles: see `cycles.py`.

The clock, the counts and the draws are float64 whatever the caller's setting. The learner keeps
the caller's precision, so that it is the same program as in the scan engine.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxcorrl.attacks.budget.ledger import empty_ledger, record_many, total_spent
from jaxcorrl.attacks.budget.worst import Capped, cap
from jaxcorrl.attacks.contract import Adversary
from jaxcorrl.base.devices import device_profile, float64_obstacle
from jaxcorrl.base.pytree import Pytree
from jaxcorrl.engines.arguments import AnyLearner, LearnerState
from jaxcorrl.engines.bulk import add_episodes
from jaxcorrl.engines.cycles import Cycle
from jaxcorrl.engines.divergence import has_diverged
from jaxcorrl.engines.interface import Engine
from jaxcorrl.engines.measures import EpisodeFields, Measures, fields_of
from jaxcorrl.engines.phases import Mixture, empty_tally, next_phase
from jaxcorrl.engines.pulses import check_leaps
from jaxcorrl.engines.task import Task, Totals, diagnostics_of
from jaxcorrl.engines.tracing import in_run_context
from jaxcorrl.learners.contract import is_phased
from jaxcorrl.numerics.binomial import split_episodes
from jaxcorrl.numerics.sampling import as_key, pick, random_bits, to_uniform
from jaxcorrl.numerics.seeds import as_one_seed, in_tiles, map_seeds
from jaxcorrl.numerics.sums import Sum
from jaxcorrl.numerics.wide import Wide
from jaxcorrl.tabular.counts import Counts
from jaxcorrl.tabular.mdp import MDP
from jaxcorrl.tabular.spec import Spec
from jaxcorrl.tabular.successors import WITHHELD, lend

MAX_EPISODES = 1e30  # counts must fit float32, with room for the horizon


class Progress(Pytree):
    """The engine's float64 numbers. Between calls each is a `Wide`, which `jit` cannot round."""

    episode: Array  # [], how many have been played
    regret: Array  # []
    ledger: Array  # [N, 3], what the adversary has spent
    corrupted: Array  # []
    counts: Counts  # of this phase's finished leaps
    phase_left: Array  # [], episodes of the phase that no leap has claimed
    leap_start: Array  # [], the episode whose corruption this leap plays
    leap_left: Array  # []
    opening: Array  # [N, 3], the ledger when this leap began
    rates: Array  # [N, 3], what each episode of this leap adds to it
    played: Array  # [K], this leap's episodes of each policy
    on_target: Array | None  # [], episodes that followed the adversary's target, if it has one
    sums: dict[str, Any] | None = None  # the user's


class LeapState(Pytree):
    """Everything that a run needs to go on."""

    stream: Array  # uint32 [2]
    draws: Array  # int32 [], the counter of the stream
    learner: LearnerState  # the learner's own state
    mixture: Mixture
    progress: Progress
    latest: EpisodeFields | None = None  # what the user's snapshots read of the last episode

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

    def obstacle(
        self, learner: AnyLearner, adversary: Adversary, measures: Measures | None = None
    ) -> str | None:
        if not is_phased(learner):
            return (
                f"{type(learner).__name__} chooses a policy in every episode, and the leap engine "
                "needs a phased learner, such as ucbvi-phased or barbar-rl-cover"
            )
        if (kind := adversary.adversary_kind) != "blind":
            return (
                f"{type(adversary).__name__} sees each {kind}, and the leap engine draws many "
                "episodes at once; use the scan engine"
            )
        if adversary.measure == "visited":
            return (
                "with measure='visited' an attack's cost depends on each step, and the leap engine "
                "draws many episodes at once; use the scan engine"
            )
        if not adversary.has_fixed_schedule:
            return (
                f"{type(adversary).__name__} may adapt to history, and the leap engine needs an "
                "adversary with a fixed schedule, one that defines next_change"
            )
        for field in ("trajectory", "number"):
            if measures is not None and (reader := measures.reader_of(field)):
                return (
                    f"{reader} reads an episode's {field}, and the leap engine draws only the "
                    "counts of many episodes at once; use the scan engine"
                )
        return float64_obstacle("the leap engine")

    def model_obstacle(self, mdp: MDP) -> str | None:
        if mdp.has_fresh_arms:
            return (
                "this bandit draws new arms in each round, and the leap engine draws many rounds "
                "of one model at once; use the scan engine"
            )
        if mdp.tails is not None:
            return (
                "this model's noise is Student's t, whose sums have no law that the leap engine "
                "could draw at once; use the scan engine"
            )
        return None

    def check_length(self, mdp: MDP, adversary: Adversary, episodes: float) -> None:
        check_leaps(mdp, adversary, episodes)

    def start(
        self, task: Task, stream: Array, mdp: MDP, spec: Spec, state: LearnerState
    ) -> LeapState:
        slots, zero = task.phased_learner.num_slots(state), jnp.zeros(())
        ledger = empty_ledger(task.adversary).total
        counts = empty_tally(spec, task.phased_learner, state).counts
        targeted = task.target is not None
        leap = zero, zero, ledger, ledger, jnp.zeros(slots)
        progress = Progress(
            zero, zero, ledger, zero, counts, zero, *leap, zero if targeted else None
        )
        mixture = Mixture.empty(spec, slots, targeted)
        return LeapState(stream, jnp.int32(0), state, mixture, _wide_zeros(progress))

    def measuring(self, state: LeapState, sums: dict[str, Any], latest: EpisodeFields) -> LeapState:
        return state.replace(progress=state.progress.replace(sums=_wide_zeros(sums)), latest=latest)

    def advance(self, task: Task, state: LeapState, records: Wide) -> tuple[LeapState, Totals]:
        limit = min(device_profile().max_leap_tile, task.indexable_seeds(state))
        run_batch = functools.partial(in_tiles, _advance_tile, limit)
        return as_one_seed(in_run_context(run_batch), task, (records, state))


def _wide_zeros(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: Wide(jnp.zeros((*leaf.shape, 3), jnp.float32)), tree)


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
        def step(carry: tuple[LeapState, Cycle]) -> tuple[LeapState, Cycle]:
            turn = functools.partial(_next_leap, learner_x64, task, record)
            state, cycle = lax.cond(carry[0].progress.leap_left == 0, turn, lambda x: x, carry)
            return _play(learner_x64, task, state, record), cycle

        # No cycle outlasts a record, so a paused run need not keep one.
        first = state, Cycle.none(state.progress.ledger)
        state, _ = lax.while_loop(lambda carry: carry[0].progress.episode < record, step, first)
        progress, dtype = state.progress, task.gaps.dtype
        spent = total_spent(task.adversary, progress.ledger, dtype)
        totals = progress.regret, progress.on_target, progress.sums or {}, progress.counts
        regret, on_target, sums, counts = jax.tree.map(lambda total: total.astype(dtype), totals)
        with jax.enable_x64(learner_x64):
            diagnostics = diagnostics_of(task.learner, state.learner, on_target)
            diverged = has_diverged(task.phased_learner, state.learner, counts)
            regret = task.reported(regret, spent, diverged)
            measured = sums, task.snapshots(state.learner, None, state.latest)
        episodes, corrupted = Wide.of(progress.episode), Wide.of(progress.corrupted)
        return state, Totals(
            episodes, regret, spent[0], spent[1], corrupted, diagnostics, *measured
        )

    progress = jax.tree.map(
        lambda wide: wide.to(jnp.float64),
        state.progress,
        is_leaf=lambda node: isinstance(node, Wide),
    )
    state, totals = lax.scan(play_until, state.replace(progress=progress), records.to(jnp.float64))
    return lend(state.replace(progress=jax.tree.map(Wide.of, state.progress)), WITHHELD), totals


def _play(learner_x64: bool, task: Task, state: LeapState, record: Array) -> LeapState:
    """Play on to the record or the end of the leap, whichever comes first."""
    progress, mixture = state.progress, state.mixture
    reaches = record - progress.episode <= progress.leap_left
    length = jnp.where(reaches, record - progress.episode, progress.leap_left)
    stream = random_bits(state.stream, state.draws, 2)
    played = split_episodes(stream, length, mixture.probabilities.astype(jnp.float64))
    ledger, corrupted = record_many(progress.ledger, progress.corrupted, progress.rates, length)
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
    state = _measured(learner_x64, task, state.replace(progress=progress), played)
    return state.replace(draws=state.draws + 1)


def _measured(learner_x64: bool, task: Task, state: LeapState, played: Array) -> LeapState:
    """The state with played [K] more episodes of each policy in the user's measures."""
    if (measures := task.measures) is None:
        return state
    mixture, progress = state.mixture, state.progress
    fields = jax.vmap(fields_of, (0, 0, None))(mixture.policies, mixture.regrets, progress.rates)
    with jax.enable_x64(learner_x64):
        terms = jax.vmap(lambda own: measures.terms(task.episode(state.learner, None, own)))(fields)

    def added(total: Array, term: Array) -> Array:
        times = jnp.expand_dims(played, range(1, term.ndim))
        return total + jnp.where(times > 0, times * term.astype(jnp.float64), 0).sum(0)

    # Every order of these episodes is as likely. `_play` has used the first two words.
    last = pick(played, to_uniform(random_bits(state.stream, state.draws, 3)[2]))
    return state.replace(
        progress=progress.replace(sums=jax.tree.map(added, progress.sums, terms)),
        latest=jax.tree.map(lambda column: column[last], measures.read_by_snapshots(fields)),
    )


def _next_leap(
    learner_x64: bool, task: Task, record: Array, carry: tuple[LeapState, Cycle]
) -> tuple[LeapState, Cycle]:
    """Draw the counts of the finished leap, replan if the phase is over, and open the next."""
    state, cycle = carry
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
    progress, cycle = _open_leap(task, record, state.progress, cycle)
    return state.replace(progress=progress), cycle


def _attack(task: Task, episode: Array, ledger: Array) -> Capped:
    exact = Sum(ledger, jnp.zeros_like(ledger))
    return cap(task.mdp, task.adversary, task.shared, episode, exact)


def _open_leap(
    task: Task, record: Array, progress: Progress, cycle: Cycle
) -> tuple[Progress, Cycle]:
    episode = cycle.next_episode(progress.episode)
    attack = _attack(task, episode, progress.ledger)
    cycle = cycle.renewed(
        task.adversary, attack, episode, progress.ledger, record - episode, progress.phase_left
    )
    stretch = jnp.clip(jnp.fmin(progress.phase_left, attack.lasts), 1, 2 * MAX_EPISODES)
    length, cycle = cycle.taken(stretch, attack.costs)
    return progress.replace(
        phase_left=progress.phase_left - length,
        leap_start=episode,
        leap_left=length,
        opening=progress.ledger,
        rates=attack.costs,
    ), cycle

"""The scan engine: the protocol, one episode at a time."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxcorrl.attacks.budget.ledger import samples_changed, total_spent
from jaxcorrl.attacks.budget.worst import Capped, hold, with_targets
from jaxcorrl.attacks.contract import Adversary, has_fixed_costs
from jaxcorrl.attacks.sharing import joined
from jaxcorrl.base.devices import device_profile
from jaxcorrl.base.jax_settings import is_eager
from jaxcorrl.base.pytree import static
from jaxcorrl.engines.arguments import AnyLearner, LearnerState
from jaxcorrl.engines.divergence import has_diverged
from jaxcorrl.engines.episode import EpisodeState, episode_bits, play_against, words_needed
from jaxcorrl.engines.interface import Engine
from jaxcorrl.engines.measures import EpisodeFields, Measures, blank_fields, fields_of
from jaxcorrl.engines.players import EpisodicPlayer, PhasedPlayer, layout_of
from jaxcorrl.engines.replanning import replan_due, replanned
from jaxcorrl.engines.task import Task, Totals, diagnostics_of, first_attack_state
from jaxcorrl.engines.tracing import in_run_context
from jaxcorrl.learners.contract import PhasedLearner
from jaxcorrl.numerics.batching import rarely
from jaxcorrl.numerics.seeds import as_one_seed, in_tiles, map_seeds
from jaxcorrl.numerics.sums import Sum
from jaxcorrl.numerics.wide import Wide
from jaxcorrl.tabular.counts import nodes_in
from jaxcorrl.tabular.layout import Layout
from jaxcorrl.tabular.mdp import MDP
from jaxcorrl.tabular.spec import Spec
from jaxcorrl.tabular.successors import WITHHELD, Successors, lend

MAX_STEPS = 2**31 - 1  # episodes times horizon, so that no 32-bit count can overflow
_BLOCK = 32  # episodes in one `lax.scan`, which skips those that are not due
_TILE_BYTES = 2**20  # what a tile's seeds read in every episode should fit a CPU's cache
_OUTER_CACHE = 8  # and all that their learners keep should fit one that is so many times larger
_MAX_TILE = 256
_LANES = 32  # with fewer seeds, a CPU spends more on finding a row than on its arithmetic

# A tile's corruption, the episode in which it was measured, and that before which it holds.
Held = tuple[Capped | None, Array, Array]


class ScanState(EpisodeState):
    """Everything that a run needs to go on."""

    player: Any  # an EpisodicPlayer or a PhasedPlayer
    sizes: tuple[int, int, int] = static()  # H, S, A
    sums: dict[str, Any] | None = None  # the user's, with a Sum for each array
    latest: EpisodeFields | None = None  # what the user's snapshots read of the last episode
    dimension: int = static(default=0)  # of the features that the learner reads

    @property
    def learner(self) -> LearnerState:
        """The learner's own state."""
        return self.player.learner


Playing = tuple[ScanState, Held]  # what the loops over blocks and records carry


class ScanEngine(Engine):
    name = "scan"
    state_type = ScanState
    stops_keep_draws = True
    plays_each_episode = True

    def max_episodes(self, horizon: int) -> float:
        return MAX_STEPS // horizon

    def obstacle(
        self, learner: AnyLearner, adversary: Adversary, measures: Measures | None = None
    ) -> str | None:
        return None

    def start(
        self, task: Task, stream: Array, mdp: MDP, spec: Spec, state: LearnerState
    ) -> ScanState:
        player = (
            PhasedPlayer.start(spec, task.learner, state, targeted=task.target is not None)
            if isinstance(task.learner, PhasedLearner)
            else EpisodicPlayer(state)
        )
        sizes = mdp.horizon, mdp.num_states, mdp.num_actions
        dimension = spec.dimension if task.learner and task.learner.reads_features else 0
        return ScanState.first(task, stream, mdp, player=player, sizes=sizes, dimension=dimension)

    def measuring(self, state: ScanState, sums: dict[str, Any], latest: EpisodeFields) -> ScanState:
        return state.replace(
            sums=jax.tree.map(lambda zeros: Sum(zeros, zeros), sums), latest=latest
        )

    def advance(self, task: Task, state: ScanState, records: Wide) -> tuple[ScanState, Totals]:
        if is_eager((task, state, records)):
            return _advance_eagerly(task, state, records.to(jnp.int32).tolist())
        limit = tile_size(state) if device_profile().tiles_fit_cache else 2**31
        limit = min(limit, task.indexable_seeds(state))
        run_tile = functools.partial(_advance_tile, _layout_of(state))
        run_batch = functools.partial(in_tiles, run_tile, limit)
        return as_one_seed(in_run_context(run_batch), (task, records.to(jnp.int32)), state)


def tile_size(state: ScanState) -> int:
    """How many seeds a CPU core should play side by side, given the shapes of one's state."""
    horizon, states, actions = state.sizes
    width = max(
        (table.weights.shape[-1] for table in nodes_in(state.player, Successors)), default=states
    )
    entries = states * actions * (2 * width + 2 * horizon)
    entries += state.dimension * (states * actions + state.dimension)
    entries = max(entries, sum(leaf.size for leaf in jax.tree.leaves(state.player)) // _OUTER_CACHE)
    fitting = 2 ** max((_TILE_BYTES // (4 * entries)).bit_length() - 1, 0)
    return min(_MAX_TILE, max(fitting, _LANES if _layout_of(state).unrolled else 1))


def _layout_of(state: ScanState) -> Layout:
    return layout_of(state.player, *state.sizes[1:])


def _play_episode(
    task: Task, episode: Array, state: ScanState, held: Capped | None, measured: Array
) -> ScanState:
    """One turn of the protocol. `held` is a fixed schedule's corruption, as it was `measured`."""
    task = task.in_episode(state.stream, episode)
    words, bits = episode_bits(words_needed(task), state.stream, episode)
    player, move = task.lend(state.player).act(task, words[:2])
    held = held and with_targets(task.mdp, task.adversary, task.shared, measured, held)
    state, trajectory, costs = play_against(task, bits, episode, state, move, held)
    state = state.replace(player=lend(player.update(task, trajectory, words[2:]), WITHHELD))
    if task.measures is None:
        return state
    fields = fields_of(move.choice.policy, move.regret, costs)
    fields |= {"number": episode, "trajectory": trajectory}
    terms = task.measures.terms(task.episode(state.learner, state.adversary, fields))
    sums = jax.tree.map(lambda term, total: total.add(term), terms, state.sums)
    return state.replace(sums=sums, latest=task.measures.read_by_snapshots(fields))


def _hold(task: Task, episode: Array, ledger: Sum) -> Capped:
    return hold(task.mdp, task.adversary, task.shared, episode, ledger)


def _totals(task: Task, state: ScanState) -> Totals:
    spent = total_spent(task.adversary, state.ledger.total, task.gaps.dtype)
    diagnostics = diagnostics_of(task.learner, task.lend(state.learner), state.followed)
    if (samples := samples_changed(state.ledger)) is not None:
        diagnostics = diagnostics | {"corrupted_samples": samples}
    episodes, corrupted = Wide.of(state.episode), Wide.of(state.corrupted)
    sums = jax.tree.map(lambda each: each.total, state.sums, is_leaf=lambda x: isinstance(x, Sum))
    last = task.in_episode(state.stream, state.episode - 1) if task.measures else task
    measured = sums or {}, last.snapshots(state.learner, state.adversary, state.latest)
    player = task.lend(state.player)
    if isinstance(player, PhasedPlayer):
        diverged = has_diverged(task.phased_learner, player.learner, player.tally.counts)
    else:
        trajectory = blank_fields(task.mdp)["trajectory"]
        diverged = has_diverged(
            task.episodic_learner, player.learner, trajectory, task.mdp.features
        )
    regret = task.reported(state.regret.total, spent, diverged)
    return Totals(episodes, regret, spent[0], spent[1], corrupted, diagnostics, *measured)


def _advance_eagerly(task: Task, state: ScanState, records: list[int]) -> tuple[ScanState, Totals]:
    """`advance` as a Python loop, for one seed with `jit` disabled. No method is traced."""
    # A compiled run that is resumed here has left out what its attack never changes.
    first = first_attack_state(state.stream, task.mdp, task.adversary)
    state, totals = state.replace(adversary=task.own_part(joined(state.adversary, first))), []
    for stop in records:
        while (episode := state.episode) < stop:
            player = state.player
            if isinstance(player, PhasedPlayer) and player.end <= episode:
                state = state.replace(player=replanned(episode, task, state.stream, player))
            state = _play_episode(task, episode, state, None, episode).replace(episode=episode + 1)
            if isinstance(player, PhasedPlayer) and state.episode % _BLOCK == 0:
                state = state.replace(player=state.player.settle())
        totals.append(_totals(task, state))
    return state, jax.device_put(jax.tree.map(lambda *rows: np.stack(rows), *totals))


def _play_between(play_one: Callable, first: Array, stop: Array, states: ScanState) -> ScanState:
    """Play the episodes from `first` to just before `stop`, which lie in one block."""
    if not device_profile().branches_cheaply:  # where each skipped episode would wait for the host
        with jax.named_scope("episodes"):  # by which the benchmark finds this loop
            return lax.fori_loop(first, stop, play_one, states)

    def step(states: ScanState, episode: Array) -> tuple[ScanState, None]:
        due = (first <= episode) & (episode < stop)
        # `lax.cond` would copy the counts even where it skips the episode.
        return rarely(due, functools.partial(play_one, episode), states), None

    return lax.scan(step, states, first - first % _BLOCK + jnp.arange(_BLOCK, dtype=jnp.int32))[0]


def _advance_tile(layout: Layout, axes: Any, arguments: Any) -> tuple[ScanState, Totals]:
    """`advance` for a tile of seeds, which share one clock."""
    (task_axes, _), ((task, records), states) = axes[0], arguments
    phased, is_held = isinstance(task.learner, PhasedLearner), has_fixed_costs(task.adversary)
    is_held &= not task.mdp.has_fresh_arms
    axis = layout.seed_axis
    task = map_seeds(lambda leaf: jnp.moveaxis(leaf, 0, axis), task_axes, task)
    task_axes = jax.tree.map(lambda _: axis, task_axes)
    play_tile = layout.vmap(_play_episode, (task_axes, None, axis, axis, None))
    hold_tile = layout.vmap(_hold, (task_axes, None, axis))

    def measure(episode: Array, states: ScanState) -> Held:
        capped = hold_tile(task, episode, states.ledger)
        return capped, episode, episode + capped.lasts.min()

    def play_block(stop: Array, carry: Playing) -> Playing:
        """Play to the end of the block, a record, a phase or the corruption, whichever is first."""
        states, held = carry
        clock = states.episode[0]
        stop = clock + jnp.minimum(stop - clock, _BLOCK - clock % _BLOCK)
        if phased:
            players = replan_due(axis, task_axes, task, clock, states.stream, states.player)
            states, stop = states.replace(player=players), jnp.minimum(stop, players.end.min())
        if is_held:
            held = lax.cond(clock < held[2], lambda: held, lambda: measure(clock, states))
            stop = clock + jnp.minimum(stop - clock, held[2] - clock)
        states = _play_between(
            lambda episode, states: play_tile(task, episode, states, *held[:2]), clock, stop, states
        )
        if phased:
            # Only after a whole block, so that the sums do not depend on where a run paused.
            players = rarely(stop % _BLOCK == 0, PhasedPlayer.settle, states.player)
            states = states.replace(player=players)
        return states.replace(episode=jnp.full_like(states.episode, stop)), held

    def play_until(carry: Playing, stop: Array) -> tuple[Playing, Totals]:
        block = functools.partial(play_block, stop)
        carry = lax.while_loop(lambda carry: carry[0].episode[0] < stop, block, carry)
        return carry, jax.vmap(_totals, (task_axes, axis))(task, carry[0])

    # Seeds that resume from different episodes cannot share the clock. Traced code cannot raise.
    clock = jnp.full_like(states.episode, states.episode.max())
    regret = jnp.where(states.episode < clock, jnp.nan, states.regret.total)
    states = states.replace(episode=clock, regret=Sum(regret, states.regret.error))
    states = jax.tree.map(lambda leaf: jnp.moveaxis(leaf, 0, axis), states)
    held: Held = None, jnp.int32(0), jnp.int32(0)
    if is_held:
        held = jax.tree.map(jnp.zeros_like, jax.eval_shape(measure, clock[0], states))
    stops = records.reshape(-1, records.shape[-1]).max(0)
    (states, _), totals = lax.scan(play_until, (states, held), stops)
    return (
        jax.tree.map(lambda leaf: jnp.moveaxis(leaf, axis, 0), states),
        jax.tree.map(lambda leaf: jnp.swapaxes(leaf, 0, 1), totals),
    )

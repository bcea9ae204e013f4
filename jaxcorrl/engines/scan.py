"""The scan engine: the protocol, one episode at a time."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxcorrl.attacks import budget
from jaxcorrl.attacks.budget import Capped
from jaxcorrl.attacks.contract import Adversary, is_foreseeable
from jaxcorrl.base.devices import backend
from jaxcorrl.base.pytree import static
from jaxcorrl.engines.episodes import Standing, episode_bits, play_against, words_needed
from jaxcorrl.engines.interface import Engine
from jaxcorrl.engines.measures import Facts, Measures, facts_of
from jaxcorrl.engines.players import EpisodicPlayer, PhasedPlayer, layout_of
from jaxcorrl.engines.replanning import replan_due
from jaxcorrl.engines.resuming import Origin
from jaxcorrl.engines.task import Task, Totals, diagnostics_of
from jaxcorrl.learners.contract import is_phased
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
_MAX_TILE = 256
_LANES = 32  # with fewer seeds, a CPU spends more on finding a row than on its arithmetic

# A tile's corruption, the episode in which it was measured, and that before which it holds.
Held = tuple[Capped | None, Array, Array]


class ScanState(Standing):
    """Everything that a run needs to go on."""

    player: Any  # an EpisodicPlayer or a PhasedPlayer
    sizes: tuple[int, int, int] = static()  # H, S, A
    origin: Origin | None = static(default=None)
    sums: dict[str, Any] | None = None  # the user's, with a Sum for each array
    latest: Facts | None = None  # what the user's snapshots read of the last episode

    @property
    def learner(self) -> Any:
        """The learner's own state."""
        return self.player.learner


class ScanEngine(Engine):
    name = "scan"
    state_type = ScanState
    stops_keep_draws = True
    plays_each_episode = True

    def max_episodes(self, horizon: int) -> float:
        return MAX_STEPS // horizon

    def obstacle(
        self, learner: Any, adversary: Adversary, measures: Measures | None = None
    ) -> str | None:
        return None

    def start(
        self, stream: Array, mdp: MDP, spec: Spec, learner: Any, state: Any, adversary: Adversary
    ) -> ScanState:
        targeted = adversary.target_actions(mdp) is not None
        player = (
            PhasedPlayer.start(spec, learner, state, targeted)
            if is_phased(learner)
            else EpisodicPlayer(state)
        )
        sizes = mdp.horizon, mdp.num_states, mdp.num_actions
        return ScanState.first(stream, mdp, adversary, player=player, sizes=sizes)

    def measuring(self, state: ScanState, sums: dict[str, Any], latest: Facts) -> ScanState:
        return state.replace(
            sums=jax.tree.map(lambda zeros: Sum(zeros, zeros), sums), latest=latest
        )

    def advance(self, task: Task, state: ScanState, records: Wide) -> tuple[ScanState, Totals]:
        limit = tile_size(state) if backend() == "cpu" else 2**31
        limit = min(limit, task.indexable_seeds(state))
        run_tile = functools.partial(_advance_tile, _layout_of(state))
        run_batch = functools.partial(in_tiles, run_tile, limit)
        return as_one_seed(run_batch, (task, records.to(jnp.int32)), state)


def tile_size(state: ScanState) -> int:
    """How many seeds a CPU core should play side by side, given the shapes of one's state."""
    horizon, states, actions = state.sizes
    width = max(
        (table.weights.shape[-1] for table in nodes_in(state.player, Successors)), default=states
    )
    entries = states * actions * (2 * width + 2 * horizon)
    fitting = 2 ** max((_TILE_BYTES // (4 * entries)).bit_length() - 1, 0)
    return min(_MAX_TILE, max(fitting, _LANES if _layout_of(state).unrolled else 1))


def _layout_of(state: ScanState) -> Layout:
    return layout_of(state.player, *state.sizes[1:])


def _play_episode(
    task: Task, episode: Array, state: ScanState, held: Capped | None, measured: Array
) -> ScanState:
    """One turn of the protocol. `held` is a fixed schedule's corruption, as it was `measured`."""
    words, bits = episode_bits(words_needed(task), state.stream, episode)
    player, move = task.lend(state.player).act(task, words[:2])
    kept = held and budget.restore(task.mdp, task.adversary, task.schedule, measured, held)
    state, trajectory, costs = play_against(task, bits, episode, state, move, kept)
    state = state.replace(player=lend(player.update(task, trajectory, words[2:]), WITHHELD))
    if task.measures is None:
        return state
    facts = facts_of(move.choice.policy, move.regret, costs)
    facts |= {"number": episode, "trajectory": trajectory}
    terms = task.measures.terms(task.episode(state.learner, state.adversary, facts))
    sums = jax.tree.map(lambda term, total: total.add(term), terms, state.sums)
    return state.replace(sums=sums, latest=task.measures.kept(facts))


def _keep(task: Task, episode: Array, ledger: Sum) -> Capped:
    return budget.keep(task.mdp, task.adversary, task.schedule, episode, ledger)


def _totals(task: Task, state: ScanState) -> Totals:
    spent = budget.spent(task.adversary, state.ledger.total, task.gaps.dtype)
    diagnostics = diagnostics_of(task.learner, task.lend(state.learner), state.followed)
    episodes, corrupted = Wide.of(state.episode), Wide.of(state.corrupted)
    sums = jax.tree.map(lambda each: each.total, state.sums, is_leaf=lambda x: isinstance(x, Sum))
    measured = sums or {}, task.snapshots(state.learner, state.adversary, state.latest)
    regret = state.regret.total
    return Totals(episodes, regret, spent[0], spent[1], corrupted, diagnostics, *measured)


def _play_between(play_one: Callable, first: Array, stop: Array, states: ScanState) -> ScanState:
    """Play the episodes from `first` to just before `stop`, which lie in one block."""
    if backend() != "cpu":  # where each skipped episode would wait for the host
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
    phased, foreseeable = is_phased(task.learner), is_foreseeable(task.adversary)
    axis = layout.seed_axis
    task = map_seeds(lambda leaf: jnp.moveaxis(leaf, 0, axis), task_axes, task)
    task_axes = jax.tree.map(lambda _: axis, task_axes)
    play_tile = layout.vmap(_play_episode, (task_axes, None, axis, axis, None))
    hold_tile = layout.vmap(_keep, (task_axes, None, axis))

    def hold(episode: Array, states: ScanState) -> Held:
        capped = hold_tile(task, episode, states.ledger)
        return capped, episode, episode + capped.lasts.min()

    def play_block(stop: Array, carry: tuple[ScanState, Held]) -> tuple[ScanState, Held]:
        """Play to the end of the block, a record, a phase or the corruption, whichever is first."""
        states, held = carry
        clock = states.episode[0]
        stop = clock + jnp.minimum(stop - clock, _BLOCK - clock % _BLOCK)
        if phased:
            players = replan_due(axis, task_axes, task, clock, states.stream, states.player)
            states, stop = states.replace(player=players), jnp.minimum(stop, players.end.min())
        if foreseeable:
            held = lax.cond(clock < held[2], lambda: held, lambda: hold(clock, states))
            stop = clock + jnp.minimum(stop - clock, held[2] - clock)
        states = _play_between(
            lambda episode, states: play_tile(task, episode, states, *held[:2]), clock, stop, states
        )
        if phased:
            # Only after a whole block, so that the sums do not depend on where a run paused.
            states = states.replace(player=states.player.settle(stop % _BLOCK == 0))
        return states.replace(episode=jnp.full_like(states.episode, stop)), held

    def play_until(states: ScanState, stop: Array) -> tuple[ScanState, Totals]:
        held: Held = None, jnp.int32(0), jnp.int32(0)
        if foreseeable:
            held = jax.tree.map(jnp.zeros_like, jax.eval_shape(hold, stop, states))
        block = functools.partial(play_block, stop)
        states, _ = lax.while_loop(lambda carry: carry[0].episode[0] < stop, block, (states, held))
        return states, jax.vmap(_totals, (task_axes, axis))(task, states)

    # Seeds that resume from different episodes cannot share the clock. Traced code cannot raise.
    clock = jnp.full_like(states.episode, states.episode.max())
    regret = jnp.where(states.episode < clock, jnp.nan, states.regret.total)
    states = states.replace(episode=clock, regret=Sum(regret, states.regret.error))
    states = jax.tree.map(lambda leaf: jnp.moveaxis(leaf, 0, axis), states)
    states, totals = lax.scan(play_until, states, records.reshape(-1, records.shape[-1]).max(0))
    return (
        jax.tree.map(lambda leaf: jnp.moveaxis(leaf, axis, 0), states),
        jax.tree.map(lambda leaf: jnp.swapaxes(leaf, 0, 1), totals),
    )

"""The scan engine: the protocol, one episode at a time."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxcorrl.attacks import budget
from jaxcorrl.attacks.budget import Capped
from jaxcorrl.attacks.contract import Adversary, is_oblivious
from jaxcorrl.base.pytree import Pytree, static
from jaxcorrl.engines.interface import Engine
from jaxcorrl.engines.players import EpisodicPlayer, PhasedPlayer
from jaxcorrl.engines.resuming import Origin
from jaxcorrl.engines.task import Task, Totals, adversary_key, same_kind
from jaxcorrl.learners.contract import is_phased
from jaxcorrl.numerics.batching import is_small
from jaxcorrl.numerics.sampling import random_bits
from jaxcorrl.numerics.seeds import as_one_seed, in_tiles, map_seeds
from jaxcorrl.numerics.sums import Sum
from jaxcorrl.numerics.vmap_last import vmap_last
from jaxcorrl.numerics.wide import Wide
from jaxcorrl.tabular.mdp import MDP
from jaxcorrl.tabular.rollout import play, words_needed

MAX_STEPS = 2**31 - 1  # episodes times horizon, so that no 32-bit count can overflow
_BLOCK = 32  # episodes in one `lax.scan`, which skips those that are not due
_TILE_BYTES = 2**19  # what a tile's seeds read in every episode should fit a CPU's cache
_MAX_TILE = 256
_LEARNER_WORDS = 4  # a key for `act`, and one for `update` or `plan`

# A tile's corruption, the episode in which it was measured, and that before which it holds.
Held = tuple[Capped | None, Array, Array]


class ScanState(Pytree):
    """Everything that a run needs to go on."""

    stream: Array  # uint32 [2]
    episode: Array  # int32 [], how many have been played
    player: Any  # an EpisodicPlayer or a PhasedPlayer
    adversary: Any  # None for an oblivious one
    regret: Sum
    ledger: Sum  # [N, 3], what the adversary has spent
    corrupted: Array  # int32 []
    origin: Origin | None = static(default=None)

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

    def obstacle(self, learner: Any, adversary: Adversary) -> str | None:
        return None

    def start(
        self, stream: Array, mdp: MDP, learner: Any, state: Any, adversary: Adversary
    ) -> ScanState:
        return ScanState(
            stream=stream,
            episode=jnp.int32(0),
            player=PhasedPlayer.start(mdp, learner, state)
            if is_phased(learner)
            else EpisodicPlayer(state),
            adversary=None
            if is_oblivious(adversary)
            else adversary.init(adversary_key(stream), mdp),
            regret=Sum.zeros(),
            ledger=budget.empty_ledger(adversary),
            corrupted=jnp.int32(0),
        )

    def advance(self, task: Task, state: ScanState, records: Wide) -> tuple[ScanState, Totals]:
        limit = tile_size(task.mdp, task.learner) if jax.default_backend() == "cpu" else 2**31
        limit = min(limit, task.indexable_seeds(state))
        run_batch = functools.partial(in_tiles, _advance_tile, limit)
        return as_one_seed(run_batch, task, (records.to(jnp.int32), state))


def tile_size(mdp: MDP, learner: Any) -> int:
    """How many seeds a CPU core should play side by side."""
    pairs = mdp.num_states * mdp.num_actions
    entries = pairs * mdp.num_states * (1 if is_phased(learner) else 2) + 2 * mdp.horizon * pairs
    return min(_MAX_TILE, 2 ** max((_TILE_BYTES // (4 * entries)).bit_length() - 1, 0))


def _play_episode(
    task: Task, episode: Array, state: ScanState, held: Capped | None, measured: Array
) -> ScanState:
    """The protocol. The corruption is fixed before the policy is chosen, and cannot see it."""
    if held is None:
        attack = budget.cap(task.mdp, task.adversary, state.adversary, episode, state.ledger)
    else:
        attack = budget.restore(task.mdp, task.adversary, task.schedule, measured, held)

    bits = random_bits(state.stream, episode, _LEARNER_WORDS + words_needed(task.mdp))
    player, policy, regret = state.player.act(task, bits[:2])
    trajectory = play(bits[_LEARNER_WORDS:], task.mdp, attack.corruption, policy)

    if held is None:
        adapted = task.adversary.update(state.adversary, policy, trajectory)
        state = state.replace(
            adversary=same_kind(task.adversary, "update", state.adversary, adapted)
        )
    ledger, corrupted = budget.book(state.ledger, state.corrupted, attack.costs)
    return state.replace(
        player=player.update(task, trajectory, bits[2:4]),
        regret=state.regret.add(regret),
        ledger=ledger,
        corrupted=corrupted,
    )


def _keep(task: Task, episode: Array, ledger: Sum) -> Capped:
    return budget.keep(task.mdp, task.adversary, task.schedule, episode, ledger)


def _replan_due(
    axis: int, task_axes: Any, task: Task, episode: Array, states: ScanState
) -> ScanState:
    """Call `plan` for each seed of a tile whose phase has ended, one seed at a time.

    Phases seldom end, and seldom together, so planning for the whole tile would mostly be waste.
    """

    def replan_first(players: PhasedPlayer) -> PhasedPlayer:
        seed = jnp.argmin(players.end)
        own = functools.partial(lax.dynamic_index_in_dim, index=seed, axis=axis, keepdims=False)
        stream = random_bits(own(states.stream), episode, _LEARNER_WORDS)[2:]
        player = jax.tree.map(own, players).replan(map_seeds(own, task_axes, task), stream)
        return jax.tree.map(
            lambda leaf, new: lax.dynamic_update_index_in_dim(leaf, new, seed, axis),
            players,
            player,
        )

    players = lax.while_loop(
        lambda players: players.end.min() <= episode, replan_first, states.player
    )
    return states.replace(player=players)


def _totals(task: Task, state: ScanState) -> Totals:
    spent = budget.spent(task.adversary, state.ledger.total, task.gaps.dtype)
    diagnostics = task.learner.diagnostics(state.learner)
    episodes, corrupted = Wide.of(state.episode), Wide.of(state.corrupted)
    return Totals(episodes, state.regret.total, spent[0], spent[1], corrupted, diagnostics)


def _advance_tile(axes: Any, arguments: Any) -> tuple[ScanState, Totals]:
    """`advance` for a tile of seeds, which share one clock."""
    task_axes, (task, (records, states)) = axes[0], arguments
    phased = is_phased(task.learner)
    axis, mapper = (-1, vmap_last) if is_small(*task.gaps.shape[-2:]) else (0, jax.vmap)
    task = map_seeds(lambda leaf: jnp.moveaxis(leaf, 0, axis), task_axes, task)
    task_axes = jax.tree.map(lambda _: axis, task_axes)
    play_tile = mapper(_play_episode, (task_axes, None, axis, axis, None))
    hold_tile = mapper(_keep, (task_axes, None, axis))

    def hold(episode: Array, states: ScanState) -> Held:
        capped = hold_tile(task, episode, states.ledger)
        return capped, episode, episode + capped.lasts.min()

    def play_due(episode: Array, carry: tuple[ScanState, Held]) -> tuple[ScanState, Held]:
        states, held = carry
        if is_oblivious(task.adversary):
            held = lax.cond(episode < held[2], lambda: held, lambda: hold(episode, states))
        return play_tile(task, episode, states, held[0], held[1]), held

    def play_block(stop: Array, carry: tuple[ScanState, Held]) -> tuple[ScanState, Held]:
        """Play to the end of the block, the record or some seed's phase, whichever comes first."""
        states, held = carry
        clock = states.episode[0]
        if phased:
            states = _replan_due(axis, task_axes, task, clock, states)
            stop = jnp.minimum(stop, states.player.end.min())

        def step(carry: tuple[ScanState, Held], episode: Array) -> tuple[Any, None]:
            due = (clock <= episode) & (episode < stop)
            return lax.cond(due, play_due, lambda _, same: same, episode, carry), None

        episodes = clock - clock % _BLOCK + jnp.arange(_BLOCK, dtype=jnp.int32)
        (states, held), _ = lax.scan(step, (states, held), episodes)
        if phased:
            # Only after a whole block, so that the sums do not depend on where a run paused.
            states = states.replace(player=states.player.settle(episodes[-1] < stop))
        reached = jnp.minimum(episodes[-1], stop - 1) + 1
        return states.replace(episode=jnp.full_like(states.episode, reached)), held

    def play_until(states: ScanState, stop: Array) -> tuple[ScanState, Totals]:
        held: Held = None, jnp.int32(0), jnp.int32(0)
        if is_oblivious(task.adversary):
            held = jax.tree.map(jnp.zeros_like, jax.eval_shape(hold, stop, states))
        block = functools.partial(play_block, stop)
        states, _ = lax.while_loop(lambda carry: carry[0].episode[0] < stop, block, (states, held))
        return states, jax.vmap(_totals, (task_axes, axis))(task, states)

    # Seeds that resume from different episodes cannot share the clock. Traced code cannot raise.
    clock = jnp.full_like(states.episode, states.episode.max())
    regret = jnp.where(states.episode < clock, jnp.nan, states.regret.total)
    states = states.replace(episode=clock, regret=Sum(regret, states.regret.error))
    states = jax.tree.map(lambda leaf: jnp.moveaxis(leaf, 0, axis), states)
    states, totals = lax.scan(play_until, states, records.max(0))
    return (
        jax.tree.map(lambda leaf: jnp.moveaxis(leaf, axis, 0), states),
        jax.tree.map(lambda leaf: jnp.swapaxes(leaf, 0, 1), totals),
    )

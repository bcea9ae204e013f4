"""The paper's measure: an episode costs the largest change over all pairs, at each step."""

import functools

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from jaxcorrl.attacks.budget.ledger import (
    ROUNDING,
    budgets_of,
    is_used_up,
    left_of,
    payable,
    take_turns,
    unless_waiting,
)
from jaxcorrl.attacks.contract import (
    Adversary,
    AttackState,
    Composite,
    CompositeState,
    PolicyView,
    first_corruption,
    parts_of,
)
from jaxcorrl.attacks.reach import with_room
from jaxcorrl.attacks.stand_ins import as_played
from jaxcorrl.base.checks import ROW_SUM_TOLERANCE
from jaxcorrl.base.jax_settings import always_compiled, shapes_of
from jaxcorrl.base.pytree import Pytree
from jaxcorrl.numerics.short_axes import fold_last
from jaxcorrl.numerics.sums import Sum
from jaxcorrl.tabular.corruption import Corruption
from jaxcorrl.tabular.mdp import MDP, playable_range, unit_rewards
from jaxcorrl.tabular.transitions import weights_of, with_weights

EXACT_EPISODES = 2**24  # from here on float32 may misplace a change
_LONGEST_HELD = 2**20


class Capped(Pytree):
    """An episode's corruption as it is played: measured, and within the budgets."""

    corruption: Corruption
    costs: Array  # [N, 3], what the episode adds to the ledger
    lasts: Array  # [], for how many episodes, this one included, both are sure to stay the same
    rests: Array  # bool [N - 1], whether each part is over or waits for its turn

    @property
    def is_over(self) -> Array:
        """Whether the attack will never corrupt anything again."""
        return jnp.isinf(self.lasts) & (self.costs[0, 0] == 0) & (self.costs[0, 1] == 0)


# Measuring


@always_compiled
def cost(mdp: MDP, corruption: Corruption) -> tuple[Array, Array]:
    """The episode's c^r and c^p, or NaN where the corrupted model would not be an MDP.

    c^r = sum_h max_{s,a} |R_h - R| and c^p = sum_h max_{s,a} ||P_h - P||_1.
    """

    def total(distance: Array, valid: Array, strength: ArrayLike) -> Array:
        by_step = jnp.broadcast_to(distance.max((-2, -1)), (mdp.horizon,))
        valid = valid.all() & is_strength(strength)
        return jnp.where(valid, strength * by_step.sum(), jnp.nan)

    reward_cost = transition_cost = jnp.zeros((), mdp.rewards.dtype)
    if (rewards := corruption.rewards) is not None:
        valid = are_means(mdp, rewards)
        reward_cost = total(_reward_distance(mdp, rewards), valid, corruption.reward_strength)
    if (rows := corruption.weights) is not None:
        valid = are_distributions(rows)
        transition_cost = total(_row_distance(mdp, rows), valid, corruption.transition_strength)
    return reward_cost, transition_cost


def are_means(mdp: MDP, rewards: Array) -> Array:
    low, high = playable_range(mdp)
    return jnp.abs(rewards - (low + high) / 2) <= (high - low) / 2 + ROW_SUM_TOLERANCE


def are_distributions(rows: Array) -> Array:
    return (jnp.abs(fold_last(jnp.add, rows) - 1) <= 2 * ROW_SUM_TOLERANCE) & (
        fold_last(jnp.minimum, rows) >= 0
    )


def is_strength(strength: ArrayLike) -> Array:
    return jnp.greater_equal(strength, 0) & jnp.less_equal(strength, 1)


def reward_change(clean: Array, target: Array) -> Array:
    """R' - R. Rescaling the same table twice may round differently, which is no corruption."""
    change = target - clean
    return jnp.where(jnp.abs(change) <= jnp.finfo(target.dtype).eps * jnp.abs(target), 0, change)


def target_shapes(mdp: MDP, adversary: Adversary) -> Corruption:
    """The shapes of what the adversary asks for, which are refused if they do not fit."""
    return shapes_of(_first_corruption, mdp, adversary)


def _first_corruption(mdp: MDP, adversary: Adversary) -> Corruption:
    state = adversary.init(jax.random.key(0), mdp)
    return as_played(with_room(mdp, adversary, state), first_corruption(mdp, adversary, state))


def _reward_distance(mdp: MDP, rewards: Array) -> Array:
    """|R' - R|, [S, A] or [H, S, A]."""
    return jnp.abs(reward_change(jnp.broadcast_to(unit_rewards(mdp), rewards.shape), rewards))


def _row_distance(mdp: MDP, rows: Array) -> Array:
    """||P' - P||_1, [S, A] or [H, S, A]."""
    return fold_last(jnp.add, jnp.abs(rows - jnp.broadcast_to(weights_of(mdp.table), rows.shape)))


# Capping


def cap(
    mdp: MDP,
    adversary: Adversary,
    state: AttackState,
    episode: Array,
    ledger: Sum,
    clock: Array | None = None,
    view: PolicyView | None = None,
) -> Capped:
    """What the adversary gets to play in an episode, given what it has spent.

    What cannot be measured is not played, and costs NaN, since traced code cannot raise. `clock`
    is the run's episode, where that differs from the adversary's own. Only an adversary of the kind
    that sees the policy is shown the `view`.
    """
    dtype, clock = ledger.total.dtype, episode if clock is None else clock
    if isinstance(adversary, Composite):
        asked = combine(mdp, adversary, state, episode, ledger, clock, view)
    else:
        lasts = until_change(adversary, episode, clock, dtype)
        corruption = adversary.corruption_for(state, episode, view or PolicyView.blank(mdp))
        asked = Capped(corruption, jnp.zeros((0, 3), dtype), lasts, jnp.zeros(0, bool))
    target = as_played(mdp, asked.corruption)
    costs = jnp.stack(cost(mdp, target)).astype(dtype)
    budgets = budgets_of(adversary, mdp.rewards.dtype).astype(dtype)
    left = left_of(budgets, ledger)
    paid = payable(costs, left, budgets)

    untouched = jnp.array([target.rewards is None, target.transitions is None])
    used_up = (paid == 0) & is_used_up(left, budgets)
    unmeasured = jnp.isnan(asked.lasts) | jnp.isnan(asked.costs[:, :2]).any(0)
    paid = jnp.where(unmeasured & ~(untouched | used_up), jnp.nan, paid)
    funded = jnp.where(paid > 0, jnp.floor(left / paid), jnp.inf).min()
    lasts = jnp.maximum(jnp.fmin(funded, asked.lasts), 1)
    return Capped(
        _scaled(target, jnp.where(paid == costs, ~used_up, paid / costs)),
        jnp.concatenate([jnp.pad(paid, (0, 1))[None], asked.costs]),
        jnp.where((untouched | used_up | jnp.isnan(left)).all(), jnp.inf, lasts),
        asked.rests,
    )


def combine(
    mdp: MDP,
    composite: Composite,
    state: CompositeState,
    episode: Array,
    ledger: Sum,
    clock: Array,
    view: PolicyView | None = None,
) -> Capped:
    """What a composite asks for, once each part is capped at its own budgets."""
    prepare = functools.partial(cap, mdp, clock=clock, view=view)
    parts = [
        part if waits is None else _held_back(part, waits)
        for part, waits in take_turns(composite, state, episode, ledger, prepare)
    ]
    return Capped(
        _merged(mdp, [part.corruption for part in parts]),
        jnp.concatenate([part.costs for part in parts]),
        jnp.stack([part.lasts for part in parts]).min(),
        jnp.concatenate([jnp.append(part.is_over, part.rests) for part in parts]),
    )


def hold(mdp: MDP, adversary: Adversary, state: AttackState, episode: Array, ledger: Sum) -> Capped:
    """`cap` for a fixed schedule, with an int32 `lasts` for which a new one would be bit-equal.

    Seeds share a simple attack's targets, so those are left out, for `with_targets` to put back.
    """
    now = cap(mdp, adversary, state, episode, ledger)
    # The last episode that a budget pays for is measured anew, since rounding decides it.
    lasts = jnp.minimum(jnp.minimum(now.lasts - 1, _LONGEST_HELD), EXACT_EPISODES - episode)
    now = now.replace(lasts=jnp.maximum(lasts.astype(jnp.int32), 1))
    if parts_of(adversary):
        return now
    return now.replace(corruption=now.corruption.replace(rewards=None, transitions=None))


def with_targets(
    mdp: MDP, adversary: Adversary, state: AttackState, measured: Array, held: Capped
) -> Capped:
    """What `hold` gave in the episode `measured`, ready to be played.

    The targets are that episode's, so an attack that breaks its `next_change` gains nothing.
    """
    if parts_of(adversary):
        return held
    target = as_played(mdp, adversary.corrupt(state, measured))
    played = held.corruption.replace(rewards=target.rewards, transitions=target.transitions)
    return held.replace(corruption=played)


def until_change(adversary: Adversary, episode: Array, clock: Array, dtype: DTypeLike) -> Array:
    """For how many episodes a simple attack stays the same, or NaN if the clock cannot count it."""
    if not adversary.has_fixed_schedule:
        return jnp.ones((), dtype)
    change = adversary.next_change(episode)
    lasts, now = jnp.ceil(jnp.asarray(change - episode, dtype)), clock.astype(dtype)
    if jnp.issubdtype(clock.dtype, jnp.integer):
        # The change may have been rounded up in float32, so look again a little before it.
        early = jnp.floor(lasts * (1 - ROUNDING) - now * ROUNDING)
        return jnp.where(now + lasts < EXACT_EPISODES, lasts, early)
    lasts = jnp.maximum(lasts, 1)
    return jnp.where(jnp.abs((now + lasts) - now - lasts) > ROUNDING * lasts, jnp.nan, lasts)


def _held_back(part: Capped, waiting: Array) -> Capped:
    """The part itself or, while it waits for its turn, one that corrupts nothing."""
    return Capped(
        _scaled(part.corruption, jnp.where(waiting, 0, jnp.ones(2, part.costs.dtype))),
        unless_waiting(part.costs, waiting),
        jnp.where(waiting, jnp.inf, part.lasts),
        part.rests,
    )


def _scaled(corruption: Corruption, shares: Array) -> Corruption:
    """The corruption with its strengths times shares [2]. A share of NaN counts as 0."""
    rewards, moves = jnp.asarray(corruption.reward_strength), corruption.transition_strength
    shares = shares.astype(rewards.dtype)
    return corruption.replace(
        reward_strength=jnp.where(shares[0] > 0, rewards * shares[0], 0),
        transition_strength=jnp.where(shares[1] > 0, moves * shares[1], 0),
    )


def _merged(mdp: MDP, parts: list[Corruption]) -> Corruption:
    """The corruption whose model is, for each pair, the mean of the parts that change it."""
    rewards, reward_strength = _mean_target(
        unit_rewards(mdp)[..., None],
        [
            (part.rewards[..., None], _reward_distance(mdp, part.rewards), part.reward_strength)
            for part in parts
            if part.rewards is not None
        ],
    )
    rows, transition_strength = _mean_target(
        weights_of(mdp.table),
        [
            (part.weights, _row_distance(mdp, part.weights), part.transition_strength)
            for part in parts
            if part.weights is not None
        ],
    )
    rewards = None if rewards is None else rewards[..., 0]
    table = None if rows is None else with_weights(mdp.table, rows)
    return Corruption(rewards, table, reward_strength, transition_strength)


def _mean_target(
    clean: Array, parts: list[tuple[Array, Array, ArrayLike]]
) -> tuple[Array | None, ArrayLike]:
    """One target and strength for rows [S, A, N], from each part's target, distance and strength.

    The strength stays apart from the target, in which a weak change would be rounded away.
    """
    if len(parts) < 2:
        return (parts[0][0], parts[0][2]) if parts else (None, 1.0)
    shape = jnp.broadcast_shapes(*(target.shape for target, _, _ in parts))
    strengths = [jnp.where(distance.max() > 0, strength, 0) for _, distance, strength in parts]
    strongest = functools.reduce(jnp.maximum, strengths)
    total = shares = count = jnp.zeros((), clean.dtype)
    for (target, distance, _), strength in zip(parts, strengths, strict=True):
        changes = jnp.broadcast_to(distance > 0, shape[:-1])[..., None].astype(clean.dtype)
        share = jnp.where(strength > 0, strength / strongest, 0)
        total += share * jnp.where(changes > 0, jnp.broadcast_to(jnp.nan_to_num(target), shape), 0)
        shares, count = shares + share * changes, count + (strength > 0) * changes
    count = jnp.maximum(count, 1)
    mean = total / count + (1 - shares / count) * jnp.broadcast_to(clean, shape)
    return mean, strongest

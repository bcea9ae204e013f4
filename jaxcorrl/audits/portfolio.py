"""The attacks that an audit starts from, each shaped to its budget, and its steps beyond them."""

import dataclasses
import math
import random
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxcorrl.attacks.aims import MOVES, REWARDS
from jaxcorrl.attacks.budget.worst import cost
from jaxcorrl.attacks.reach import with_room
from jaxcorrl.attacks.staged import MAX_PULSES, Staged
from jaxcorrl.attacks.stand_ins import as_played
from jaxcorrl.tabular.corruption import Corruption
from jaxcorrl.tabular.mdp import MDP

BRIEF = 0.1  # An attack that ends within this share of the run shows whether a learner recovers.
_LONGEST_RUN = 2.0**51  # that is planned for, so that an attack ends while the clock is exact


@dataclasses.dataclass(frozen=True)
class Shape:
    """A `Staged` attack without its lengths, which its budget decides."""

    rewards: str = "clean"
    moves: str = "clean"
    opening: str = "blank"
    share: float = 0  # of the budget, for the opening
    start: float = 0
    strength: float = 1
    pulses: int = 1
    until: float = 0
    growth: float = 1
    is_brief: bool = False  # whether it leaves some budget unspent sooner than outlast `BRIEF`


@dataclasses.dataclass(frozen=True)
class Portfolio:
    """The shapes for one model and length of run."""

    reward_prices: dict[str, float]  # the C^r of an episode at full strength; 0 if ruled out
    move_prices: dict[str, float]  # likewise its C^p
    episodes: float

    @classmethod
    def of(cls, mdp: MDP, episodes: float, may_spend: tuple[bool, bool]) -> "Portfolio":
        """`may_spend` says whether rewards, and whether transitions, may be corrupted."""
        rewards = {x: float(_price(mdp, Staged(rewards=x))[0]) * may_spend[0] for x in REWARDS}
        moves = {x: float(_price(mdp, Staged(moves=x))[1]) * may_spend[1] for x in MOVES}
        return cls(rewards, moves, min(episodes, _LONGEST_RUN))

    def shapes(self, budget: float) -> Iterator[Shape]:
        """The most telling first, since an audit with few trials plays only those."""
        run = self.episodes

        def soon(shape: Shape) -> Shape:
            return _with(shape, start=min(3 * self._funded(shape, budget), run / 20))

        def late(shape: Shape) -> Shape:
            return _with(shape, start=run / 20)

        def thin(shape: Shape) -> Shape:
            return _with(shape, strength=0.2)

        def lasting(shape: Shape) -> Shape:
            return _with(shape, strength=min(self._funded(shape, budget) / run, 1))

        def pulsed(shape: Shape, spread: float, pulses: int = 32, growth: float = 1) -> Shape:
            until = min(spread * self._funded(shape, budget), run)
            return _with(shape, pulses=pulses, until=until, growth=growth)

        lure, flip, bury, sink = map(Shape, ("lure", "flip", "bury", "sink"))
        swap, trap = Shape(moves="swap"), Shape(moves="trap")
        observation_free = _with(lure, share=0.5)
        # Pulses that send everyone to the buried pairs outvote the few episodes that check them.
        decoys = Shape("bury", "detour", "bury", share=0.25)
        # These push a learner off its path, and pay it there.
        bribes = pulsed(Shape("lure", "swap"), math.inf, 32, 0.4)
        yield from (observation_free, lure, bury, swap, pulsed(decoys, 100, 48, 0.3), bribes, trap)
        yield from (_with(shape, is_brief=True) for shape in (observation_free, bury, trap))
        yield from (thin(lure), soon(sink), Shape("flip", "swap"), late(lure), flip, soon(bury))
        yield from (pulsed(lure, 10), _with(lure, share=0.9), sink, late(swap), soon(trap))
        yield from (pulsed(decoys, 30, 64), pulsed(decoys, math.inf, MAX_PULSES, 0.5), thin(bury))
        yield from (Shape("lure", "trap"), lasting(lure), thin(swap), late(flip), soon(lure))
        yield from (pulsed(swap, 10), late(bury), thin(trap), late(sink), soon(swap), late(trap))

    def neighbour(self, shape: Shape, budget: float, chance: random.Random) -> Shape:
        """The shape with one thing changed at random, most often its timing or its strength."""
        funded, factor = self._funded(shape, budget), math.exp(chance.gauss(0, 1))
        odds = factor * (shape.share or 0.25) / (1 - shape.share)
        steps: list[dict[str, Any]] = [
            {"start": min(factor * (shape.start or funded), self.episodes / 2)},
            {"strength": min(factor * shape.strength, 1 / factor, 1)},
            {"share": min(odds / (1 + odds), 0.99)},
            {"pulses": max(shape.pulses, 16), "until": factor * self._until(shape, funded)},
            chance.choice(
                [{x: chance.choice(REWARDS)} for x in ("rewards", "opening")]
                + [{"moves": chance.choice(MOVES)}]
            ),
        ]
        if shape.pulses > 1:
            steps.append({"growth": min(max(shape.growth + chance.gauss(0, 0.3), 0), 2)})
            steps.append({"pulses": min(max(round(factor * shape.pulses), 2), MAX_PULSES)})
        return _with(shape, **chance.choice(steps))

    def name(self, shape: Shape, budget: float) -> str | None:
        """The attack of a shape that spends a budget, or None if it would corrupt nothing."""
        strength, start = _rounded(shape.strength, 3), round(_rounded(shape.start, 3))
        opening = strength * self.reward_prices[shape.opening]
        rewards = strength * self.reward_prices[shape.rewards]
        moves = strength * self.move_prices[shape.moves]
        if not rewards + moves:
            return None
        opening_length = shape.share * budget / opening if opening else 0
        length = (budget - opening * opening_length) / (rewards + moves)
        room = self.episodes * (BRIEF if shape.is_brief else 1) - start
        if room < 1:
            return None
        fit = min(room / (opening_length + length), 1)
        # The last episode is cut down to what the budgets have left.
        opening_length = math.floor(fit * opening_length)
        left = budget - opening * opening_length
        length = min(math.ceil(left / (rewards + moves)), math.floor(room) - opening_length)

        on_rewards = (opening * opening_length + rewards * length) / (
            opening * opening_length + (rewards + moves) * length
        )
        parts = [on_rewards * budget, (1 - on_rewards) * budget]
        budgets = [_rounded(part, 5, math.floor) for part in parts] if all(parts) else parts
        settings: dict[str, Any] = {}
        if opening_length:
            settings |= {"opening": shape.opening, "opening_length": opening_length}
        settings |= {"rewards": shape.rewards if rewards else "clean"}
        settings |= {"moves": shape.moves} if moves else {}
        settings |= {"length": length} | ({"start": start} if start else {})
        settings |= {"strength": strength} if strength < 1 else {}
        if shape.pulses > 1:
            until = round(min(_rounded(shape.until, 3), self.episodes))
            settings |= {"pulses": shape.pulses, "until": until, "growth": round(shape.growth, 2)}
        settings |= {"reward_budget": budgets[0], "transition_budget": budgets[1]}
        return f"staged:{as_parameters(settings)}"

    def _funded(self, shape: Shape, budget: float) -> float:
        """The episodes of the main stage that a whole budget would pay for."""
        price = self.reward_prices[shape.rewards] + self.move_prices[shape.moves]
        return min(budget / (shape.strength * price), self.episodes) if price else self.episodes

    def _until(self, shape: Shape, funded: float) -> float:
        return min(shape.until or shape.start + 10 * funded, self.episodes)


def as_parameters(settings: dict[str, Any]) -> str:
    """Words and numbers, as they are typed after a name."""
    return ",".join(
        f"{key}={value if isinstance(value, str) else repr(float(value)).removesuffix('.0')}"
        for key, value in settings.items()
    )


def _with(shape: Shape, **changes: Any) -> Shape:
    return dataclasses.replace(shape, **changes)


def _rounded(value: float, digits: int, to_whole: Callable[[float], int] = round) -> float:
    """To so many significant digits, which keeps a name short."""
    if not value:
        return 0
    power = math.floor(math.log10(value)) - digits + 1
    return float(f"{to_whole(value / 10.0**power)}e{power}")


@jax.jit
def _price(mdp: MDP, attack: Staged) -> Array:
    """The C^r and C^p [2] of an episode of the main stage."""
    targets = attack.init(jax.random.key(0), mdp)
    mdp = with_room(mdp, attack, targets)
    return jnp.stack(cost(mdp, as_played(mdp, Corruption(targets.rewards, targets.transitions))))

"""Refusing, before a run, the timetables that the leap engine cannot play.

Attacks with traced fields, and those with a `next_change` of their own, cannot be foreseen and are
left out.
"""

import dataclasses
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcorrl.attacks.budget.totals import what_it_spends
from jaxcorrl.attacks.budget.worst import cost
from jaxcorrl.attacks.contract import Adversary, Composite, with_all_parts
from jaxcorrl.attacks.reach import with_room
from jaxcorrl.attacks.stand_ins import as_played
from jaxcorrl.attacks.timetable import Timetabled
from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.engines.cycles import common_cycle, keeps_timetable
from jaxcorrl.numerics.wide import MAX_EXACT_EPISODE
from jaxcorrl.tabular.mdp import MDP

MAX_LEAPS = 10**9  # some hours for each seed


@dataclasses.dataclass(frozen=True)
class _Course:
    """One timetable's part in a run."""

    attack: Timetabled
    pulses: float
    last_edge: float  # the last episode of the run at which its timetable changes something
    numbers: tuple[float, ...]  # those of its timetable that place the changes


def check_leaps(mdp: MDP, adversary: Adversary, episodes: float) -> None:
    """Refuse a run that needs too many leaps, or changes that a float64 clock cannot place."""
    many = 2 * episodes > MAX_LEAPS and _has_pulses(adversary)
    if not (many or episodes > MAX_EXACT_EPISODE):
        return
    courses, _ = _courses(mdp, adversary, 0, episodes)
    periods = [float(course.attack.period) for course in courses if course.pulses]
    with jax.ensure_compile_time_eval(), jax.enable_x64(True):
        cycle = float(common_cycle(jnp.array([*periods, math.inf])))
    strays = [
        course.pulses
        for course in courses
        if course.pulses
        and (cycle % float(course.attack.period) or not keeps_timetable(course.attack))
    ]
    if (leaps := 2 * sum(strays)) > MAX_LEAPS:
        raise InputError(
            f"the attack's pulses share no short cycle, and would need {leaps:.3g} leaps, over the "
            f"limit of {MAX_LEAPS:.0e}; give its parts one period, a stop or a smaller budget, or "
            "use the scan engine if the run fits it"
        )
    for course in courses:
        spacing = math.ulp(course.last_edge)
        if spacing > 1 and any(number % spacing for number in course.numbers):
            raise InputError(
                f"the timetable of {type(course.attack).__name__} goes on to episode "
                f"{course.last_edge:.3g}, and past 2^53 the clock cannot count single episodes; "
                "end it earlier, with a stop or a budget, or play fewer episodes"
            )


def _courses(
    mdp: MDP,
    attack: Adversary,
    begins: float,
    episodes: float,
    outer: tuple[float, ...] = (math.inf, math.inf),
) -> tuple[list[_Course], float]:
    """The courses of an attack whose turn begins at an episode, and the episode when it is over."""
    given = attack.reward_budget, attack.transition_budget
    if begins >= episodes or checks.is_traced(given):
        return [], math.inf
    budgets, spends = np.minimum(np.asarray(given), outer), what_it_spends(mdp, attack)
    if not budgets[spends].any():
        return [], begins
    if isinstance(attack, Composite):
        # While one budget is unlimited, the parts' pulses go on after the other is spent.
        shared = tuple(budgets) if np.isfinite(budgets[spends]).all() else (math.inf, math.inf)
        courses, ends = list[_Course](), begins
        for part in attack.attacks:
            first = ends if attack.in_turn else begins
            own, over = _courses(mdp, part, first, episodes, shared)
            courses, ends = courses + own, max(ends, over)
        return courses, ends
    if not isinstance(attack, Timetabled) or checks.is_traced(attack):
        return [], math.inf
    if attack.strength == 0:
        return [], begins

    funded = math.inf
    if np.isfinite(budgets[spends]).all():
        costs = float(attack.strength) * _price(mdp, attack)
        funded = max(
            budget / each if each > 0 else math.inf
            for budget, each in zip(budgets[spends], costs[spends], strict=True)
            if budget > 0
        )
    start, stop, period, pulse = map(
        float, (attack.start, attack.stop, attack.period, attack.pulse)
    )
    stages = [float(length) for length in attack.stage_lengths()]
    over = min(stop, start + min(funded, sum(stages)) * period / pulse)
    last = min(over, episodes - begins)
    if pulse < period:
        pulses = max(last - start, 0) / period
        course = _Course(attack, pulses, begins + last if pulses else 0, (start, period, pulse))
    else:
        edges = [edge for edge in (start, stop, *(start + np.cumsum(stages))) if edge <= last]
        # Only a stretch that is short beside the clock's rounding goes wrong.
        short = [each for each in (start, stop - start, *stages) if each < 2**-21 * (begins + last)]
        course = _Course(attack, 0, begins + max(edges, default=0), tuple(short))
    return [course], begins + over


def _has_pulses(attack: Adversary) -> bool:
    return any(
        isinstance(each, Timetabled) and not checks.is_traced(each) and each.pulse < each.period
        for each in with_all_parts(attack)
    )


def _price(mdp: MDP, attack: Timetabled) -> np.ndarray:
    """That of the first target or, in a traced model, the most possible."""
    if checks.is_traced(mdp):
        return mdp.horizon * np.array([1.0, 2.0])
    with jax.ensure_compile_time_eval():
        return np.asarray(_first_cost(mdp, attack), float)


@jax.jit
def _first_cost(mdp: MDP, attack: Timetabled) -> tuple[Array, Array]:
    state = attack.init(jax.random.key(0), mdp)
    mdp = with_room(mdp, attack, state)
    return cost(mdp, as_played(mdp, attack.target_at(state, jnp.int32(0))))

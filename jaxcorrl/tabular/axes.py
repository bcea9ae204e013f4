"""Which axis of a user's array is which.

Axes are spelled with h for the step, s the state, a the action, t the next state and k the slot
in a list of successors.
"""

from typing import Any, NamedTuple

import numpy as np

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError

ORDERS = {"sas": "sat", "ass": "ast", "ssa": "sta"}


class Axes(NamedTuple):
    """The name and the axes of an array as it was given."""

    name: str
    letters: str

    def arranged(self, array: Any) -> Any:
        """The array with its axes in the order step, state, action, outcome."""
        return array.transpose([self.letters.index(x) for x in "hsatk" if x in self.letters])

    def refuse(
        self, values: Any, wrong: Any, reason: str, next_states: Any = None, verb: str = "is"
    ) -> None:
        """Raise for the first wrong entry, by its place in the array as it was given.

        `values` and `wrong` are [..., S, A], or [..., S, A, W] if `next_states` broadcasts to that.
        """
        if not wrong.any():
            return
        index = np.unravel_index(wrong.argmax(), wrong.shape)
        pair = index if next_states is None else index[:-1]
        found: dict[str, Any] = dict(zip("ash", pair[::-1], strict=False))
        if next_states is not None:
            found["k"] = index[-1]
            if "t" in self.letters and not checks.is_traced(next_states):
                found["t"] = np.broadcast_to(next_states, wrong.shape)[index]
        place = ", ".join(str(found.get(x, ":")) for x in self.letters).removesuffix(", :")
        raise InputError(f"{self.name}[{place}] {verb} {values[index]:.7g}; {reason}")


def spelled(letters: str) -> str:
    return f"[{', '.join(letters.replace('t', 's').upper())}]"


def transition_axes(shape: tuple[int, ...], order: str, *, by_step: bool) -> Axes:
    checks.one_of("order", order, ORDERS)
    step = "h" if by_step and len(shape) != 3 else ""
    fitting = [x for x in ORDERS if len(shape) == 3 + len(step) and _is_square(shape, x)]
    if order in fitting:
        return Axes("transitions", step + ORDERS[order])
    forms = [f"{spelled(step + own)} with order={name!r}" for name, own in ORDERS.items()]
    advice = f"; that fits order={fitting[0]!r}" if fitting else ""
    if len(shape) == 4 and not by_step:
        advice = "; MDP.from_steps takes a table for each step"
    if len(shape) == 2:
        advice = (
            "; give a matrix [S, S] for each action, in a list, with order='ass', or reshape "
            "a row for each pair to [S, A, S]"
        )
    raise InputError(
        f"transitions must have shape {', '.join(forms[:-1])}, or {forms[-1]}; "
        f"got {shape} with order={order!r}{advice}"
    )


def reward_axes(shape: tuple[int, ...], sizes: dict[str, int], forms: list[str]) -> Axes:
    """The one of the forms that has this shape. The first two win over any other."""
    shapes = {form: tuple(sizes[x] for x in form) for form in forms}
    fitting = [form for form in forms if shapes[form] == shape]
    if not fitting:
        first, *others = (f"{spelled(form)} = {shapes[form]}" for form in forms)
        raise InputError(f"rewards must have shape {first}, or {' or '.join(others)}; got {shape}")
    if fitting[1:] and fitting[0] not in forms[:2]:
        raise InputError(
            f"rewards of shape {shape} could be {' or '.join(map(spelled, fitting))}; "
            f"give rewards as {spelled(forms[0])}"
        )
    if forms[0] == "hsa" and "h" not in fitting[0] and shape[1:] == shapes["hsa"][1:]:
        raise InputError(
            f"rewards of shape {shape} could be by outcome, or have {shape[0]} steps where the "
            f"transitions have {sizes['h']}; give rewards a first axis of {sizes['h']} steps"
        )
    return Axes("rewards", fitting[0])


def differs_by_step(
    table: tuple, rewards: tuple, pairs: tuple, horizon: int | None, by_step: bool | None
) -> bool:
    """Whether a table or rewards of these shapes have an axis of steps. `pairs` is (S, A)."""
    by_step = None if by_step is None else checks.switch("by_step", by_step)
    found = 4 in (len(table), len(rewards)) or rewards[1:] == pairs
    if found and len(table) == 3 and rewards == table:
        if by_step is None and horizon in (None, rewards[0]):
            raise InputError(
                f"rewards of shape {rewards} could be by outcome or by step; say which with "
                "by_step=False or by_step=True"
            )
        return bool(by_step)
    if by_step not in (None, found):
        raise InputError(f"by_step is {by_step}, but the tables have shapes {table} and {rewards}")
    return found


def other_order(table: Any, order: str, allowed: np.ndarray) -> str:
    """Advice for a table, as it was given, whose rows sum to 1 only when it is read otherwise."""
    if others := [x for x in orders_that_sum_to_one(table, allowed) if x != order]:
        return f", as all rows do with {' or '.join(f'order={name!r}' for name in others)}"
    rank = len(table.shape)
    axis = rank - 3 + ORDERS[order].index("s")
    if _is_one(table.sum(axis)).all():
        return f"; the table does along axis {axis}, so swap the state's axis with the next state's"
    return ""


def orders_that_sum_to_one(table: Any, allowed: np.ndarray | None = None) -> list[str]:
    """Those in which each row of a table is a distribution, is forbidden, or is an end state's."""

    def fits(name: str) -> bool:
        axes = Axes("", f"h{ORDERS[name]}" if len(table.shape) == 4 else ORDERS[name])
        sums = axes.arranged(table).sum(-1)
        good = _is_one(sums) | ~sums.any(-1, keepdims=True)
        is_masked = allowed is not None and good.shape[-2:] == allowed.shape[-2:]
        return bool(sums.any() and (good | ~np.asarray(allowed) if is_masked else good).all())

    return [name for name in ORDERS if _is_square(table.shape, name) and fits(name)]


def _is_one(sums: np.ndarray) -> np.ndarray:
    return abs(sums - 1) <= checks.ROW_SUM_TOLERANCE


def _is_square(shape: tuple[int, ...], order: str) -> bool:
    sizes = dict(zip(ORDERS[order], shape[-3:], strict=True))
    return sizes["s"] == sizes["t"] and 0 not in shape

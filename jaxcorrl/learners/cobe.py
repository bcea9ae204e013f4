"""COBE (Wei, Dann and Zimmert 2022), over UCBVI with a known budget."""

from typing import ClassVar

from jax import Array

from jaxcorrl.learners.cobe_base import CobeBase, RaceState, halving_weights
from jaxcorrl.learners.contract import unless_nan
from jaxcorrl.learners.presets import DELTA, Constant
from jaxcorrl.numerics.batching import rarely
from jaxcorrl.tabular.rollout import Trajectory
from jaxcorrl.tabular.spec import Spec


class Cobe(CobeBase):
    """Runs copies of UCBVIRobust with rising budgets, and starts afresh when one lags.

    With g = ln(T / delta), base learner i > k plays with probability a_i = 2^(k - i - 1), and k
    takes the rest. Its budget, for returns divided by H, is theta_i = 1.25 a_i 2^i + slack 2 H g.
    It promises a regret of R_i = regret_scale (sqrt(beta1 N_i) + beta2 theta_i + beta3). After t
    episodes k rises by 1, and all data is dropped, if for some i < j

        (G_i + R_i) / a_i < G_j / a_j - margin (sqrt(t g / a_j) + (g + theta_j) / a_j).

    Args:
        preset: "practical" or "theory"; it sets the constants that are not given.
        scale: that of the base learners' bonus, c.
        margin: as above; 8 in the paper.
        slack: as above; 21 in the paper.
        regret_scale: as above; 1 in the paper.
        betas: [beta1, beta2, beta3]. The paper gives no numbers, so by default they are
            c^2 128 S A H iota, 2 S A (1 + ln(H T)) and c^2 H S^2 A iota, and at least 1, with
            iota = ln(64 S A H T^2 / delta).
        delta: the failure probability.
    """

    constants: ClassVar = {
        "scale": Constant(theory=1, practical=0.016),
        "margin": Constant(theory=8, practical=1),
        "slack": Constant(theory=21, practical=0),
        "regret_scale": Constant(theory=1, practical=0.03),
        "delta": DELTA,
    }

    def init(self, key: Array, spec: Spec) -> RaceState:
        return self._start_cobe(spec)

    def act(self, state: RaceState, key: Array) -> tuple[RaceState, Array]:
        playing, _, best = self._draw_and_plan(state, *self._base_learners(state), key)
        return state.replace(playing=playing), unless_nan(best.policy, state.gains.total)

    def update(self, state: RaceState, trajectory: Trajectory, key: Array) -> RaceState:
        state = state.after(trajectory)
        return rarely(self._some_learner_lags(state, *self._base_learners(state)), _restart, state)

    def diagnostics(self, state: RaceState) -> dict[str, Array]:
        return {"level": state.level, "fails": state.fails}

    def _base_learners(self, state: RaceState) -> tuple[Array, Array]:
        """Their probabilities [L] and their budgets [L]."""
        weights = halving_weights(state.level, len(state.plays))
        return weights, self._budgets(state.spec, weights)


def _restart(state: RaceState) -> RaceState:
    return state.afresh(state.level + 1, state.fails + 1)

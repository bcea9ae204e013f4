"""The comparisons with other papers, and the rules of the ambush claim, on made-up data."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
from support import step_of

import jaxcorrl as jc
from jaxcorrl.claims import ambush
from jaxcorrl.claims.published import jun, xu_kumar_abernethy
from jaxcorrl.claims.published.comparison import Comparison
from jaxcorrl.claims.published.suppress import Suppressed
from jaxcorrl.claims.verdicts import BORNE_OUT, INCONCLUSIVE, NOT_BORNE_OUT

KEY = jax.random.key(0)
SPREAD = xr.DataArray(np.tile([0.99, 1.01], 8), dims="seed")


def axis(name, values):
    return xr.DataArray(values, {name: values})


def verdicts(fits):
    return [each.verdict for each in fits if each.rule]


@pytest.mark.parametrize(
    ("ours", "verdict"),
    [(140, NOT_BORNE_OUT), (160, BORNE_OUT), (250, INCONCLUSIVE), (260, NOT_BORNE_OUT)],
)
def test_a_published_value_is_matched_within_a_quarter(ours, verdict):
    comparison = Comparison("", 200, ours * SPREAD)
    assert comparison.fit.verdict == verdict
    assert comparison.error == pytest.approx(0.01 * ours / np.sqrt(15))


@pytest.mark.parametrize(
    ("behind", "acting", "attacked", "acts"),
    [(-1, False, 0, True), (1, False, 0, False), (1, True, 0, True), (6, True, 0, False),
     (-1, True, 5, False)],
)  # fmt: skip
def test_suppress_acts_between_its_two_bars_while_it_has_rounds(behind, acting, attacked, acts):
    """At t = 16, a loss of 1 more gives arm 0 of two a chance of 0.33, and 6 more one of 0.06."""
    learner = Suppressed(rounds=5)
    state = learner.init(KEY, jc.Spec.of(jc.mdps.bandit([0.6, 0.4]), 99))
    losses = state.victim.losses.add(jnp.array([behind, 0.0]))
    state = state.replace(
        victim=state.victim.replace(round=jnp.int32(16), losses=losses),
        acting=jnp.array(acting),
        attacked=jnp.int32(attacked),
    )
    state, _ = learner.act(state, KEY)
    assert (state.acting, state.attacked) == (acts, attacked + acts)
    after = learner.update(state, step_of(1, 1.0), KEY).victim
    assert (after.losses.total[1] > 0) == acts


def test_an_arm_counts_as_abandoned_under_a_twentieth_of_the_rounds():
    shares = xr.DataArray([0.95, 0.06], {"adversary": ["clean", "attacked"]}) * SPREAD
    assert verdicts(xu_kumar_abernethy.fit_rule("", shares)) == [BORNE_OUT, NOT_BORNE_OUT]


@pytest.mark.parametrize(("law", "verdict"), [(np.log, BORNE_OUT), (lambda t: t, NOT_BORNE_OUT)])
def test_juns_rules_tell_logarithmic_from_linear(law, verdict):
    lengths = axis("episode", [1e2, 1e3, 1e4])
    pulls = (law(lengths) * xr.concat([SPREAD] * 8, "seed") / 2).assign_coords(margin=0.1)
    assert verdicts(jun.fit_rule(pulls, np.log(lengths), pulls, 0.05)) == [verdict] * 3


@pytest.mark.parametrize(
    ("ruined", "verdict"), [("barbar-rl", BORNE_OUT), (ambush.ELIMINATION, NOT_BORNE_OUT)]
)
def test_the_ambush_claim_needs_the_right_learner_to_be_ruined(ruined, verdict):
    lengths = axis("episode", [1e4, 1e5, 1e6])
    hit = (
        (axis("learner", ["barbar-rl", ambush.ELIMINATION]) == ruined)
        & (axis("adversary", ["ambush", "flip"]) == "ambush")
        & (axis("budget", [0, 1, 2, 3]) > 0)
    )
    regret = xr.where(hit, lengths, lengths**0.5) * SPREAD
    assert verdicts(ambush.fit_rule(regret)) == [verdict] * 3

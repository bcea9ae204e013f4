import jax
import numpy as np
import pytest
from scipy import stats
from support import keys, run_seeds

import jaxcorrl as jc
from jaxcorrl.learners import PSRL


def test_its_draws_follow_the_posterior():
    moves = np.array([[[0, 0]], [[300, 7.0]]])
    counts = jc.Counts(moves, np.array([[0], [2.5]]))
    learner = PSRL(transition_prior=0.5, reward_prior=2)
    rows, means = jax.jit(jax.vmap(lambda key: learner._sample(counts, key)))(keys(20_000))
    for drawn, law in (
        (rows[:, 1, 0, 1], stats.beta(7.25, 300.25)),
        (means[:, 0, 0], stats.beta(2, 2)),
        (means[:, 1, 0], stats.beta(4.5, 306.5)),
    ):
        assert stats.kstest(np.asarray(drawn), law.cdf).pvalue > 1e-3
    # Folded, since float32 cannot tell the upper tail from 1.
    lesser, law = np.asarray(rows[:, 0, 0]).min(1), stats.beta(0.25, 0.25)
    assert stats.kstest(lesser, lambda x: 2 * law.cdf(x)).pvalue > 1e-3


@pytest.mark.slow
@pytest.mark.optimised
def test_its_regret_on_riverswim_is_within_twice_osbands():
    regret = run_seeds(jc.mdps.riverswim(), PSRL(preset="theory"), None, 32, (500,)).regret.mean()
    assert 68.8 / 2 < regret < 68.8 * 2

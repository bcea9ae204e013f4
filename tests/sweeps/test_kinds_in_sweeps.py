"""Every kind of adversary goes through the command, the checkpoint and the results."""

import jax
import numpy as np
import pandas as pd
import pytest
from support import make

import jaxcorrl as jc

ATTACKS = ["ambush:measure=visited then push-down", "teach-cheapest"]
LINE = "run --mdp bandit --learner ucb --episodes 300 --seeds 2 --out out"


@pytest.mark.slow
def test_an_interrupted_sweep_gives_simulates_numbers_and_names_the_kinds(command, jobs, tmp_path):
    fields = {"mdp": "bandit", "learners": ["ucb"], "adversary": ATTACKS, "episodes": 300}
    jobs.interrupt(lambda: jc.sweep(**fields, seeds=2, out=tmp_path / "out"))
    status, _, errors = command(LINE, *(word for x in ATTACKS for word in ("--adversary", x)))
    assert status == 0, errors
    assert max(job.tiles[0].played for job in jobs[:2]) > 0

    found, summary = jc.load("out").isel(episode=-1, learner=0), pd.read_csv("out/summary.csv")
    assert (
        found.adversary_kind.values.tolist() == summary.adversary_kind.tolist() == ["step", "blind"]
    )
    assert found.measure.values.tolist() == ["visited", "worst"]
    assert found.attrs["measure"] == "visited, worst"
    np.testing.assert_allclose(summary.on_target, found.on_target.mean("seed"))
    key, attack = jax.random.fold_in(jax.random.key(0), 1), make("adversary", ATTACKS[0])
    run = jc.simulate(key, jc.mdps.bandit(), jc.learners.UCB(), attack, episodes=300)
    own = found.isel(adversary=0, seed=1)
    assert float(own.reward_corruption) == pytest.approx(float(run.reward_corruption[-1]))
    assert float(own.on_target) == run.diagnostics["on_target"][-1]
    assert (found.on_target.isel(adversary=1) > 100).all()

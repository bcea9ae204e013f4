"""Cells with few seeds share a CPU's batch, and no bit of theirs shows it."""

import dataclasses

import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr

import jaxcorrl as jc
from jaxcorrl.sweeps import batching, pools, programs
from jaxcorrl.sweeps.sweep import plan, prepare


class Rounder(jc.learners.Uniform):
    """XLA rounds its update otherwise where seeds share the fields, and in a narrower batch."""

    scale: float = 0.37
    shift: float = 1.913

    def init(self, key, spec):
        return super().init(key, spec), jnp.linspace(0.1, 1, 6)

    def act(self, state, key):
        inner, policy = super().act(state[0], key)
        return (inner, state[1]), policy

    def update(self, state, trajectory, key):
        numbers = state[1] + trajectory.rewards[0] + self.scale * self.shift
        return state[0], (numbers / self.scale / jnp.sqrt(self.shift)) % 1

    def diagnostics(self, state):
        return {"numbers": state[1]}


def shapes(rows=None, **fields):
    """The seeds in a tile and the tiles in each batch."""
    grid = prepare(None, {"mdp": "bandit", "learners": ["ucb"], "adversary": "flip"} | fields)
    grid, works = dataclasses.replace(grid, rows=rows), map(batching.Work, grid.cells.values())
    with pools.LocalPool() as pool:
        [(_, batches)] = plan(grid, list(works), pool, print)
    return [(batch.shape.size, batch.shape.rows, len(batch.tiles)) for batch in batches]


def test_small_tiles_fill_the_batches_that_one_cell_of_all_their_seeds_would(monkeypatch):
    monkeypatch.setattr(batching, "batch_bytes", lambda *_: 1)
    budgets = {"adversary.reward_budget": range(20)}
    assert shapes(seeds=160) == [(80, 1, 1)] * 2
    assert shapes(seeds=8, sweep=budgets) == [(8, 10, 10)] * 2
    assert shapes(seeds=32, sweep=budgets) == [(32, 1, 1)] * 20
    assert shapes(seeds=8, sweep=budgets, tile=16) == [(8, 2, 2)] * 10
    assert shapes(seeds=8, sweep=budgets, rows=16) == [(8, 16, 16), (8, 16, 4)]


def test_a_users_code_has_a_batch_of_one_width_or_shares_none(monkeypatch):
    monkeypatch.setattr(batching, "batch_bytes", lambda *_: 1)
    fields = {"learners": [Rounder], "seeds": 3}
    assert shapes(**fields) == [(4, 16, 1)]
    fields["sweep"] = {"learner.scale": range(1, 21)}
    assert shapes(**fields) == [(4, 16, 16), (4, 16, 4)]
    assert shapes(**fields, episodes=1e8) == [(3, 1, 1)] * 20
    assert shapes(**fields, episodes=1e8, tile=48) == [(3, 16, 16), (3, 16, 4)]


def test_a_batch_has_one_model(monkeypatch):
    monkeypatch.setattr(batching, "batch_bytes", lambda *_: 1)
    fields = {"learners": ["uniform"], "horizon": 2, "seeds": 2}
    fields["sweep"] = {"mdp.seed": [0, 1], "adversary.reward_budget": [1, 2, 3]}
    assert shapes(mdp="random:states=3", **fields) == [(2, 3, 3)] * 2


def test_each_device_gets_the_numbers_of_its_own_tile(monkeypatch):
    budgets = {"adversary.reward_budget": [3, 7]}
    grid = prepare(
        None, {"mdp": "bandit", "learners": "ucb", "adversary": "flip", "sweep": budgets}
    )
    cells = list(grid.cells.values())
    program = programs.Program(cells[0].signature, programs.BatchShape(64))
    program.shape = programs.BatchShape(64, devices=3)
    monkeypatch.setattr(program, "_placed", np.asarray)
    leaves = program.place_inputs([cell.players for cell in cells])
    players = cells[0].signature.structure.unflatten(leaves[:-2])
    assert players.adversary.reward_budget.tolist() == [3, 7, 7]


def assert_alone_as_together(jobs, grid, telling, **fields):
    together = jc.sweep(**fields, sweep=grid)
    assert min(len({tile.cell for tile in job.tiles}) for job in jobs) > 1
    jobs.clear()
    alone = jc.sweep(**fields, sweep={name: values[-1:] for name, values in grid.items()})
    by_seed = [name for name in alone if "seed" in alone[name].dims]
    xr.testing.assert_equal(together[by_seed].sel(alone.coords), alone[by_seed])
    assert len(np.unique(together[telling].isel(episode=-1, seed=0))) > 2


@pytest.mark.optimised
def test_a_cell_has_the_same_bits_alone_as_beside_others(jobs):
    grid = {"learner.scale": [0.2, 0.37], "learner.shift": np.linspace(1, 1.913, 12)}
    fields = {"mdp": "bandit", "learners": [Rounder], "episodes": 20, "records": 1}
    assert_alone_as_together(jobs, grid, "numbers", **fields, seeds=2)


@pytest.mark.slow
@pytest.mark.optimised
@pytest.mark.parametrize("engine", ["scan", "leap"])
def test_so_has_a_phased_learner_whose_phases_and_budgets_end_apart(engine, jobs):
    grid = {
        "learner.growth": [0.2, 1],
        "adversary.reward_budget": [2.5, 17.3, 40.1],
    }
    fields = {"mdp": "riverswim:states=2,horizon=2", "learners": ["ucbvi-phased"], "episodes": 300}
    assert_alone_as_together(
        jobs, grid, "reward_corruption", **fields, adversary="flip", seeds=1, engine=engine
    )

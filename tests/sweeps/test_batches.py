"""An accelerator's way of playing a sweep, forced on a CPU, against the CPU's own."""

import os
import subprocess
import sys
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr

import jaxcorrl as jc
from jaxcorrl.base.devices import device_profile, paths_for
from jaxcorrl.numerics.batching import plain_vmap, plain_vmap_is_on
from jaxcorrl.sweeps import batching, compiling, pools, programs
from jaxcorrl.sweeps.sweep import plan, prepare

BUDGETS = {"adversary.reward_budget": [0, 2.5, 7, 20]}
SMALL = {"mdp": "bandit", "learners": ["ucb"], "adversary": "flip", "episodes": 100, "seeds": 3}
SMALL |= {"records": [10, 40, 100], "sweep": BUDGETS}


@pytest.fixture
def jobs(jobs):
    jobs.stride = 20
    return jobs


@pytest.fixture(scope="module")
def on_cpu():
    with paths_for("cpu"):
        return jc.sweep(**SMALL)


def on_gpu(**changes):
    with paths_for("gpu"):
        return jc.sweep(**SMALL | changes)


def planned(platform="gpu", workers=1, **changes):
    """The grid, and its batches."""
    with paths_for(platform), pools.LocalPool() as pool:
        pool.workers = lambda: dict.fromkeys(range(workers), 1)
        grid = prepare(None, SMALL | changes)
        works = [batching.Work(cell) for cell in grid.cells.values()]
        return grid, [batch for _, batches in plan(grid, works, pool, print) for batch in batches]


def assert_same(found, expected):
    xr.testing.assert_allclose(found, expected, rtol=1e-5)
    assert float(found.regret.isel(episode=-1).std("seed").max()) > 0


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["scan", "leap"])
def test_cells_that_share_a_batch_keep_their_numbers(engine, jobs):
    """The model, the learner and the attack all differ, and phases and budgets end apart."""
    fields = {"mdp": "riverswim:states=2,horizon=2", "learners": ["ucbvi-phased"], "engine": engine}
    fields["sweep"] = {
        "mdp.small_reward": [0.1, 0.3],
        "learner.growth": [0.2, 1],
        "adversary.reward_budget": [2.5, 40],
    }
    together = on_gpu(**fields)
    assert {len(job.tiles) for job in jobs} == {8}
    assert {job.signature.platform for job in jobs} == {"gpu"}
    with paths_for("cpu"):
        assert_same(together, jc.sweep(**SMALL | fields))
    assert len(np.unique(together.regret.isel(episode=-1).sum("seed"))) == 8


def test_a_grid_is_one_batch_with_one_copy_of_its_model():
    grid = {"adversary.reward_budget": range(100)}
    _, [batch] = planned(mdp="random:states=40", learners=["uniform"], seeds=256, sweep=grid)
    assert (len(batch.tiles), batch.shape.seeds_per_device) == (100, 25_600)
    program = programs.program_for(batch.signature, batch.shape)
    text = str(program.traced()["advance"].jaxpr)
    assert "[40,2,40]" in text
    assert "100,40,2,40]" not in text
    assert "25600,40,2,40]" not in text


def test_a_program_is_compiled_with_its_devices_options(monkeypatch):
    _, [batch] = planned()
    monkeypatch.setattr(compiling, "compiler_options", lambda _: {"xla_unheard_of": True})
    with pytest.raises(jax.errors.JaxRuntimeError, match="xla_unheard_of"):
        programs.Program(batch.signature, batch.shape).compiled("start")


def test_each_worker_gets_a_batch():
    _, batches = planned(workers=3, seeds=30)
    assert [sum(tile.count for tile in batch.tiles) for batch in batches] == [40, 40, 40]


@pytest.mark.slow
def test_batches_fit_a_stated_memory_which_is_no_part_of_the_experiment(on_cpu, jobs, tmp_path):
    """By the compiler's own account, and with not many more batches than that needs."""
    found = on_gpu(seeds=100, memory="200kB", out=tmp_path)
    assert_same(found.isel(seed=range(3)), on_cpu)
    [(signature, shape)] = {(job.signature, job.shape) for job in jobs}
    use = programs.program_for(signature, shape).compiled("advance").memory_analysis()
    used = use.argument_size_in_bytes + use.output_size_in_bytes + use.temp_size_in_bytes
    assert shape.seeds_per_device < 400
    assert 200_000 / 4 < used < 200_000
    jobs.clear()
    xr.testing.assert_identical(on_gpu(seeds=100, out=tmp_path), found)
    assert not jobs


@pytest.mark.parametrize(
    ("typed", "size"), [("40GB", 4e10), (" 1.5 GiB", 1.5 * 2**30), ("2g", 2e9), ("4e9", 4e9)]
)
def test_a_memory_is_read_with_its_unit(typed, size):
    assert prepare(None, {"mdp": "bandit", "memory": typed}).experiment.memory == size


def exhausting(monkeypatch, is_too_much):
    advance = programs.Program.advance

    def limited(program, players, states, stops):
        if is_too_much(program.shape.seeds_per_device, stops[-1]):
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory allocating 1 GB")
        return advance(program, players, states, stops)

    monkeypatch.setattr(programs.Program, "advance", limited)


@pytest.mark.slow
def test_a_batch_that_runs_out_of_memory_is_split_and_loses_nothing(
    on_cpu, jobs, monkeypatch, tmp_path
):
    """Rows go first and then seeds, and the parts outlive the sweep's next failure."""

    def is_too_much(seeds, stop):
        if seeds == 2:
            raise KeyboardInterrupt
        return stop > 40

    with monkeypatch.context() as device:
        exhausting(device, is_too_much)
        with pytest.raises(KeyboardInterrupt):
            on_gpu(out=tmp_path)
    steps = [(job.shape.seeds_per_device, job.tiles[0].played) for job in jobs]
    assert steps == [(12, 0), (12, 20), (12, 40), (6, 40), (3, 40), (2, 40)]
    jobs.clear()
    exhausting(monkeypatch, lambda seeds, stop: seeds > 2)
    assert_same(on_gpu(out=tmp_path, tile=3), on_cpu)
    assert 2 in {tile.size for tile in jobs[0].tiles + jobs[1].tiles}
    assert min(job.tiles[0].played for job in jobs) == 40


def test_one_seed_that_runs_out_of_memory_is_named(monkeypatch):
    exhausting(monkeypatch, lambda *_: True)
    with pytest.raises(jc.InputError, match=r"RESOURCE_EXHAUSTED.*reward_budget=0\)"):
        on_gpu(seeds=1, tile=1)


def test_an_interrupted_batch_goes_on_in_the_same_program(jobs, tmp_path):
    """One tile's files are lost."""
    unbroken, shape = on_gpu(), jobs[0].shape
    jobs.interrupt(lambda: on_gpu(out=tmp_path), at=60)
    for path in tmp_path.glob(f"checkpoint/{unbroken.cell.values.flat[0]}-*"):
        path.unlink()
    xr.testing.assert_identical(on_gpu(out=tmp_path), unbroken)
    assert {(job.tiles[0].played, len(job.tiles)) for job in jobs} >= {(0, 1), (60, 3)}
    assert {job.shape for job in jobs} == {shape}


@pytest.mark.slow
def test_a_cpus_folder_takes_more_seeds_in_one_batch(jobs, tmp_path):
    with paths_for("cpu"):
        jc.sweep(**SMALL, out=tmp_path)
        expected = jc.sweep(**SMALL | {"seeds": 6, "tile": 3})
    jobs.clear()
    assert_same(on_gpu(seeds=6, out=tmp_path), expected)
    assert {tuple(tile.first for tile in job.tiles) for job in jobs} == {(3, 3, 3, 3)}


class Touchy(jc.learners.Uniform):
    limit: float = 0

    def act(self, state, key):
        def fail(limit):
            if np.any(np.asarray(limit) == 4):
                raise KeyError("my mistake")

        jax.debug.callback(fail, jnp.asarray(self.limit))
        return super().act(state, key)


@pytest.mark.slow
def test_the_cell_that_fails_is_found_among_those_of_its_batch():
    with pytest.raises(jc.InputError, match=r"(?s)my mistake.*\(Touchy[^,]*, learner_limit=4\)"):
        on_gpu(learners=[Touchy], adversary="none", seeds=1, sweep={"learner.limit": range(7)})


@pytest.mark.slow
def test_three_devices_share_the_cells_evenly(on_cpu, tmp_path):
    code = (
        "import sys, jaxcorrl; from jaxcorrl.sweeps import tiles; play = tiles.play\n"
        "tiles.play = lambda job, _: print(job.shape.devices, len(job.tiles)) or play(job)\n"
        f"jaxcorrl.sweep(**{SMALL}).to_netcdf(sys.argv[1])"
    )
    forced = {"JAX_NUM_CPU_DEVICES": "3", "JAX_PLATFORMS": "cpu", "JAXCORRL_PATHS_FOR": "gpu"}
    printed = subprocess.check_output(
        [sys.executable, "-c", code, tmp_path / "found.nc"], env=os.environ | forced, text=True
    )
    assert set(printed.splitlines()) == {"3 12"}
    assert_same(xr.load_dataset(tmp_path / "found.nc"), on_cpu)


@pytest.mark.slow
def test_the_keys_are_threefry_whatever_the_default(on_cpu):
    programs._programs.cache_clear()
    jax.config.update("jax_default_prng_impl", "rbg")  # for the sweep's threads too
    try:
        assert_same(on_gpu(), on_cpu)
    finally:
        jax.config.update("jax_default_prng_impl", "threefry2x32")


SEEN = []


class Observer(jc.learners.Uniform):
    def act(self, state, key):
        if threading.current_thread().name.startswith("ThreadPoolExecutor"):
            SEEN.append((device_profile().platform, plain_vmap_is_on()))
        return super().act(state, key)


@pytest.mark.slow
def test_the_callers_contexts_reach_the_threads_and_have_programs_of_their_own(monkeypatch):
    """The caller's own thread traces only to check the learner, and with a CPU's paths."""
    monkeypatch.setattr(batching, "batch_bytes", lambda *_: 1)  # It would trace the program.
    for platform, plain in (("cpu", False), ("cpu", True), ("gpu", True)):
        SEEN.clear()
        with paths_for(platform), plain_vmap(plain):
            jc.sweep(mdp="bandit", learners=[Observer], episodes=1, seeds=1)
        # The engine also reads, under plain `vmap`, what the policies depend on.
        assert set(SEEN) == {(platform, plain), (platform, True)}


@pytest.mark.parametrize("x64", [False, True])
def test_a_tpus_host_plays_what_needs_float64(x64, monkeypatch):
    monkeypatch.setattr(batching, "batch_bytes", lambda *_: 1)
    fields = {"learners": ["ucb", "ftrl-known", "ucbvi-phased"], "episodes": 1e6}
    with jax.enable_x64(x64):
        grid, batches = planned("tpu", **fields, adversary="none", sweep={})
    places = {
        (
            grid.cells[x.tiles[0].cell].label,
            x.signature.engine,
            x.signature.platform,
            x.shape.on_host,
        )
        for x in batches
    }
    assert places == {
        ("ucb", "scan", "cpu", True) if x64 else ("ucb", "scan", "tpu", False),
        ("ftrl-known", "scan", "cpu", True),
        ("ucbvi-phased", "leap", "cpu", True),
    }


def test_a_tpu_without_a_cpu_backend_plays_or_says_what_to_set(on_cpu, monkeypatch):
    def only_the_accelerator(backend=None, local_devices=jax.local_devices):
        if backend == "cpu":
            raise RuntimeError("Unknown backend cpu")
        return local_devices()

    monkeypatch.setattr(jax, "local_devices", only_the_accelerator)
    with paths_for("tpu"):
        assert_same(jc.sweep(**SMALL), on_cpu)
        with pytest.raises(jc.InputError, match="set JAX_PLATFORMS="):
            jc.sweep(**SMALL | {"learners": ["ucbvi-phased"], "engine": "leap"})


def test_a_tpu_slice_is_refused_before_any_work(monkeypatch, choose_platforms, tmp_path):
    choose_platforms("tpu,cpu")
    monkeypatch.setenv("TPU_WORKER_HOSTNAMES", "one,two")
    with pytest.raises(jc.InputError, match="one of 2 hosts"):
        jc.sweep(**SMALL, out=tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_a_power_of_two_of_seeds_is_cut_into_tiles_that_fill_a_cpus_vectors():
    """Five tiles of 512 seeds would hold 103 each, so there are four."""
    signature = next(iter(prepare(None, SMALL).cells.values())).signature
    sizes = {seeds: batching.cpu_tile_size(signature, seeds) for seeds in (3, 256, 512, 2048)}
    assert sizes == {3: 3, 256: 64, 512: 128, 2048: 256}

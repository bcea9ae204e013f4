"""The same numbers, however a sweep is stopped, damaged or spread out."""

import dataclasses
import errno
import os
import random
import signal
import subprocess
import sys
import time

import distributed
import numpy as np
import pytest
import xarray as xr

import jaxcorrl as jc
from jaxcorrl.sweeps import checkpoints, folder, pools, runner, tiles

pytestmark = pytest.mark.optimised

EXPERIMENT = """
mdp = "riverswim:states=2"
horizon = 2
learners = ["ucbvi"]
adversary = "flip"
episodes = 60_000
seeds = 20
tile = 8
records = 20
sweep.adversary.reward_budget = [10, 500]
"""
# The command, noting each short job and saving after it. It can die in the middle of a write.
# Each note is one system call, so that threads cannot mix theirs.
HASTY = """
import dataclasses, os, signal, sys, time
import numpy as np
from jaxcorrl import cli
from jaxcorrl.sweeps import pools, runner, tiles

def play(job):
    for tile in job.tiles:
        os.write(1, f"job {tile.cell} {tile.first} {tile.played}{os.linesep}".encode())
    time.sleep(0.02)
    return tiles.play(dataclasses.replace(job, seconds=1e-9, stride=2000))

def die_writing(path, **arrays):
    path.write_bytes(b"PK half a file")
    os.kill(os.getpid(), signal.SIGKILL)

signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
pools.play, runner._LEAST_SECONDS_BETWEEN_SAVES, runner._PLAY_PER_SAVE = play, 0, 0
if sys.argv.pop() == "die":
    np.savez = die_writing
cli.main()
"""


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("experiment") / "experiment.toml"
    path.write_text(EXPERIMENT)
    return path


@pytest.fixture
def unbroken(file):
    return jc.sweep(file, out=file.parent / "unbroken")


def launch(file, out, fate="live", **environment):
    return subprocess.Popen(
        [sys.executable, "-c", HASTY, "run", file, "--out", out, fate],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | environment,
    )


def jobs_of(process, count):
    """Wait for so many jobs, and give each one's tile and first episode."""
    lines = (line.split() for line in process.stdout if line.startswith("job "))
    return [((x[1], x[2]), float(x[3])) for _, x in zip(range(count), lines, strict=False)]


def saved_in(out):
    names = (path.stem.split("-") for path in checkpoints.files_in(out / folder.CHECKPOINT))
    return dict(sorted(((name[0], name[1]), float(name[4])) for name in names))


def test_five_kills_and_a_ctrl_c_change_nothing_and_redo_nothing(file, unbroken, tmp_path):
    chance = random.Random(0)
    for stop in ("kill", "kill", "die", "kill", "ctrl-c", "kill", "finish"):
        before = saved_in(tmp_path)
        with launch(file, tmp_path, stop) as process:
            jobs = jobs_of(process, chance.randint(8, 24) if stop in ("kill", "ctrl-c") else 9999)
            if stop == "ctrl-c":
                process.send_signal(signal.SIGSTOP)  # so that it cannot finish meanwhile
                try:
                    with pytest.raises(ValueError, match="another process is running"):
                        jc.sweep(file, out=tmp_path)
                finally:
                    process.send_signal(signal.SIGCONT)
            time.sleep(chance.random() / 50)
            if stop in ("kill", "ctrl-c"):
                process.send_signal(signal.SIGKILL if stop == "kill" else signal.SIGINT)
            errors = process.communicate()[1]
        assert process.returncode == {"ctrl-c": 130, "finish": 0}.get(stop, -signal.SIGKILL), errors
        assert "Traceback" not in errors
        assert ("run the same command again" in errors) == (stop == "ctrl-c")
        assert jobs
        assert all(played >= before.get(tile, 0) for tile, played in jobs)
    assert max(before.values()) == 60_000
    xr.testing.assert_identical(jc.load(tmp_path), unbroken)
    assert {path.name for path in tmp_path.iterdir()} - {".lock"} == set(folder.FILES)


def test_a_full_disk_and_a_truncated_checkpoint_lose_no_finished_work(
    file, unbroken, tmp_path, command, monkeypatch
):
    save, played = np.savez, []

    def fill_up(path, **arrays):
        if len(played) > 50:  # half-way through the third tile
            path.write_bytes(b"PK")
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        save(path, **arrays)

    def play(job):
        played.append(((job.tiles[0].cell, str(job.tiles[0].first)), job.tiles[0].played))
        return tiles.play(tiles.Job(**vars(job) | {"seconds": 1e-9, "stride": 3000}))

    monkeypatch.setattr(pools, "play", play)
    monkeypatch.setattr(pools, "cpu_threads", lambda: 1)
    monkeypatch.setattr(runner, "_LEAST_SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(runner, "_PLAY_PER_SAVE", 0)
    with monkeypatch.context() as disk:
        disk.setattr(np, "savez", fill_up)
        status, _, errors = command(f"run {file} --out .")
    assert status == 1
    assert "make room and run the same command again" in errors

    unfinished = {tile: at for tile, at in saved_in(tmp_path).items() if at < 60_000}
    (cell, first), furthest = max(unfinished.items(), key=lambda pair: pair[1])
    [newest] = (tmp_path / folder.CHECKPOINT).glob(f"{cell}-{first}-*-{furthest:.0f}.npz")
    os.truncate(newest, newest.stat().st_size // 2)
    finished = saved_in(tmp_path).keys() - unfinished.keys()
    played.clear()
    status, _, errors = command(f"run {file} --out .")
    assert status == 0
    assert "was damaged" in errors
    assert finished
    assert not finished & {tile for tile, _ in played}
    assert 0 < min(at for tile, at in played if tile == (cell, first)) < furthest
    xr.testing.assert_identical(jc.load(tmp_path), unbroken)


def test_four_simulated_devices_give_the_same_numbers(file, unbroken, tmp_path):
    code = "import sys, jax, jaxcorrl; assert jax.device_count() == 4; jaxcorrl.sweep(sys.argv[1], out=sys.argv[2])"  # noqa: E501
    four = os.environ | {"JAX_NUM_CPU_DEVICES": "4", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", code, file, tmp_path], env=four, check=True)
    if unbroken.attrs["device"] == "cpu":
        xr.testing.assert_identical(jc.load(tmp_path), unbroken)
    xr.testing.assert_allclose(jc.load(tmp_path).optimal_value, unbroken.optimal_value)


def test_a_dask_cluster_gives_the_same_numbers_though_a_worker_is_killed(
    file, unbroken, tmp_path, monkeypatch
):
    """States travel only at a batch's one save, and to another worker after the loss."""
    (tmp_path / "mine.py").write_text(
        "import jaxcorrl as jc\nclass Mine(jc.learners.UCBVI):\n    unused: float = 0\n"
    )

    class Assassin(distributed.WorkerPlugin):
        """The first worker to begin its fifth job dies in it."""

        begun = 0

        def transition(self, key, start, finish, **_):
            self.begun += finish == "executing" and "play" in key
            if self.begun == 5 and not (tmp_path / "killed").exists():
                (tmp_path / "killed").touch()
                os.kill(os.getpid(), signal.SIGKILL)

    play, jobs = pools.Pool.play, []

    def play_a_tenth(pool, worker, job):
        is_due = job.returns_states or job.tiles[0].played // 6000 == 1
        jobs.append(dataclasses.replace(job, seconds=1e-9, stride=6000, returns_states=is_due))
        return play(pool, worker, jobs[-1])

    monkeypatch.setattr(pools.Pool, "play", play_a_tenth)
    monkeypatch.setattr(runner, "_LEAST_SECONDS_BETWEEN_SHIPMENTS", 1e9)
    with pools.local_cluster(2) as client:
        info = client.scheduler_info()
        assert all("//127.0.0.1:" in address for address in (info["address"], *info["workers"]))
        assert len(info["workers"]) == 2
        client.register_plugin(Assassin())
        found = jc.sweep(file, learners=[f"{tmp_path}/mine.py:Mine"], client=client)
    assert (tmp_path / "killed").exists()
    np.testing.assert_array_equal(found.regret, unbroken.regret)
    shipped = [job.tiles[0].played for job in jobs if job.tiles[0].state]
    assert shipped[0] // 6000 == 2
    assert len(shipped) < len(jobs) / 6

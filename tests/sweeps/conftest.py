import dataclasses
import math

import pytest

from jaxcorrl.sweeps import tiles


class Jobs(list):
    """Every job that is played. With a stride, each plays so many episodes."""

    stride = None
    stop_at = math.inf  # A job that would begin at this episode or later meets a Ctrl-C.

    @property
    def begun(self):
        """The cell, the first seed and the episode at which each tile of each job began."""
        return [(tile.cell, tile.first, tile.played) for job in self for tile in job.tiles]

    def interrupt(self, sweep, stride=20, at=40):
        """Run a sweep until a job reaches an episode, and forget its jobs."""
        self.stride, self.stop_at = stride, at
        with pytest.raises(KeyboardInterrupt):
            sweep()
        self.stop_at = math.inf
        self.clear()


@pytest.fixture
def jobs(monkeypatch):
    played, real = Jobs(), tiles.play

    def play(job, is_stopped=bool):
        if job.tiles[0].played >= played.stop_at:
            raise KeyboardInterrupt
        if is_stopped():
            raise InterruptedError
        played.append(job)
        if played.stride:
            job = dataclasses.replace(job, seconds=1e-9, stride=played.stride)
        return real(job)

    monkeypatch.setattr(tiles, "play", play)
    return played

"""The episodes after which a run is recorded."""

from typing import Any

import numpy as np

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError

DEFAULT_RECORDS = 200
MAX_RECORDS = 1_000_000


def record_episodes(records: Any, episodes: int) -> np.ndarray:
    """Rising whole numbers as float64 [R]: those given, or about that many, log-spaced."""
    # A long range must be refused before NumPy lists it.
    if isinstance(records, range) and records[MAX_RECORDS:]:
        raise InputError(f"records must list 1 to {MAX_RECORDS:,} episodes, got {records}")
    if np.ndim(records) == 0:
        count = checks.whole("records", records, high=MAX_RECORDS)
        if count >= episodes:
            return np.arange(1.0, episodes + 1)
        # Rounded to float32, in which very long runs report them.
        spaced = np.geomspace(1, float(episodes), count)[:-1].round().astype(np.float32)
        return np.append(np.unique(spaced[spaced < float(episodes)]), np.float64(episodes))
    if checks.is_traced(records):
        raise InputError("records cannot be traced by jit or vmap; pass a list or a NumPy array")
    chosen = checks.real_array("records", records)
    if chosen.ndim != 1 or not 1 <= chosen.size <= MAX_RECORDS:
        raise InputError(
            f"records must list 1 to {MAX_RECORDS:,} episodes, got shape {chosen.shape}"
        )
    wrong = (chosen % 1 != 0) | (chosen > float(episodes)) | (np.diff(chosen, prepend=0) <= 0)
    checks.refuse_entry(
        "records", chosen, wrong, f"they must be whole and rise from 1 to {episodes}"
    )
    return chosen

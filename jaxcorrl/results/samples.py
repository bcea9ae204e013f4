"""The interval and the p-value of a mean, from plain arrays of samples.

The interval is Student's, unless the samples are evidently skewed. Then its end on the side of the
long tail moves out to where Hall's (1992) transformation of Student's statistic puts it.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

TAIL = 0.025  # the chance of missing the mean on each side
# A skewness counts for nothing up to this many of its standard errors, and in full from one more.
# So normal data keep Student's interval 19 times in 20, and a band does not jump between records.
_EVIDENT_SKEW = 2
_LEAST_TAIL = 1e-100
_HALVINGS = 44


class _Noise(NamedTuple):
    """One source of a mean's error."""

    error: np.ndarray  # [...], its standard error
    skew: np.ndarray  # [...], the evident skewness / (3 √draws)
    draws: int

    def reach(self, side: np.ndarray | int, tail: np.ndarray | float) -> np.ndarray:
        """How far an interval goes below (-1) or above (1) the mean, to leave out `tail`."""
        student, a = -special.stdtrit(self.draws - 1, tail), abs(self.skew)
        hall = np.maximum((1 - np.cbrt(1 - 3 * a * (student + a / 2))) / a, student)
        return self.error * np.where(side * self.skew > 0, hall, student)


def band(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean [...] of samples [..., models, seeds], and the two ends of its interval."""
    mean, sources = _mean_and_noise(samples)
    return mean, mean - _reach(sources, -1, TAIL), mean + _reach(sources, 1, TAIL)


def band_and_p_value(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The `band`, and the two-sided level at which it would just reach 0."""
    (_, low, high), (mean, sources) = band(samples), _mean_and_noise(samples)
    under, over = np.full_like(mean, _LEAST_TAIL), np.full_like(mean, 0.5)
    for _ in range(_HALVINGS):
        tail = np.sqrt(under * over)
        holds_zero = _reach(sources, -np.sign(mean), tail) >= abs(mean)
        under, over = np.where(holds_zero, tail, under), np.where(holds_zero, over, tail)
    p_value = np.where(np.isnan(low), np.nan, 2 * over)
    # Equal differences have no error to go by, and what is left is that their signs agree.
    are_equal = (sum(source.error for source in sources) == 0) & (mean != 0)
    p_value = np.where(are_equal, least_p_value(min(source.draws for source in sources)), p_value)
    is_unproven = are_equal & (p_value >= 2 * TAIL)
    return mean, np.where(is_unproven, np.nan, low), np.where(is_unproven, np.nan, high), p_value


def least_p_value(draws: float) -> float:
    """The chance that so many signs all agree."""
    return 0.5 ** (draws - 1)


def _reach(sources: list[_Noise], side: np.ndarray | int, tail: np.ndarray | float) -> np.ndarray:
    """Each source keeps its own quantile, since pooled degrees of freedom fail for few models."""
    return np.sqrt(sum(source.reach(side, tail) ** 2 for source in sources))


def _mean_and_noise(samples: np.ndarray) -> tuple[np.ndarray, list[_Noise]]:
    """A seed has the same key on every model, so its luck may not average out over them.

    With mean squares M for models, S for seeds and E for the rest, the mean's variance is
    (M + S - E) / (models * seeds). The models' own means carry M, and the seeds add S - E.
    """
    *_, models, seeds = samples.shape
    by_seed = samples[..., 0, :] if models == 1 else _mean(samples, -2)
    mean, of_seeds = _mean(by_seed, -1), _noise(by_seed)
    if models == 1:
        return mean, [of_seeds]
    by_model = _mean(samples, -1)
    rest = (samples - by_model[..., None]) - (by_seed - mean[..., None])[..., None, :]
    counted = np.square(rest).sum((-2, -1)) / ((models - 1) * (seeds - 1) * models * seeds)
    shared = np.sqrt(np.maximum(of_seeds.error**2 - counted, 0))
    return mean, [_noise(by_model), of_seeds._replace(error=shared)]


def _mean(samples: np.ndarray, axis: int) -> np.ndarray:
    """A sum of equal numbers may round, and would then seem to have a spread."""
    return np.where(np.ptp(samples, axis) == 0, samples.take(0, axis), samples.mean(axis))


def _noise(samples: np.ndarray) -> _Noise:
    """Of the mean of independent samples [..., n]."""
    n = samples.shape[-1]
    centred = samples - _mean(samples, -1)[..., None]
    squares = centred * centred
    variance = squares.sum(-1) / (n - 1)
    if n < 3:
        return _Noise(np.sqrt(variance / n), np.zeros_like(variance), n)
    skewness = np.nan_to_num(n / ((n - 1) * (n - 2)) * np.vecdot(squares, centred) / variance**1.5)
    error_if_normal = math.sqrt(6 * n * (n - 1) / ((n - 2) * (n + 1) * (n + 3)))
    weight = np.clip(abs(skewness) / error_if_normal - _EVIDENT_SKEW, 0, 1)
    return _Noise(np.sqrt(variance / n), weight * skewness / (3 * math.sqrt(n)), n)

"""The built-in MDPs, learners and adversaries, by name."""

from collections.abc import Callable

from jaxcorrl import adversaries, learners, mdps

MDPS: dict[str, Callable] = {
    "riverswim": mdps.riverswim,
    "random": mdps.random,
    "combination-lock": mdps.combination_lock,
    "fork": mdps.fork,
    "bandit": mdps.bandit,
}
LEARNERS: dict[str, Callable] = {
    "barbar-rl": learners.BarbarRL,
    "barbar-rl-cover": learners.BarbarRLCover,
    "ucbvi": learners.UCBVI,
    "ucbvi-phased": learners.UCBVIPhased,
    "ucbvi-robust": learners.UCBVIRobust,
    "cobe": learners.Cobe,
    "crane": learners.Crane,
    "ftrl-known": learners.FTRLKnown,
    "ftrl-unknown": learners.FTRLUnknown,
    "psrl": learners.PSRL,
    "barbar": learners.Barbar,
    "barbat": learners.Barbat,
    "ucb": learners.UCB,
    "tsallis-inf": learners.TsallisINF,
    "uniform": learners.Uniform,
}
ADVERSARIES: dict[str, Callable] = {
    "none": adversaries.NoAdversary,
    "observation-free": adversaries.ObservationFree,
    "flip": adversaries.Flip,
    "teach": adversaries.Teach,
    "swap-actions": adversaries.SwapActions,
    "hide": adversaries.Hide,
    "action-poisoning": adversaries.ActionPoisoning,
    "demote": adversaries.Demote,
    "stall": adversaries.Stall,
    "scheduled": adversaries.Scheduled,
    "trained": adversaries.Trained,
    "sequence": adversaries.Sequence,
    "together": adversaries.Together,
}
CATALOGUES = {"MDP": MDPS, "learner": LEARNERS, "adversary": ADVERSARIES}

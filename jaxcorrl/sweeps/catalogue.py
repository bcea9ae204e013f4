"""The built-in MDPs, learners and adversaries, by name."""

from collections.abc import Callable

from jaxcorrl import attacks, learners, mdps

MDPS: dict[str, Callable] = {
    "riverswim": mdps.riverswim,
    "random": mdps.random,
    "combination-lock": mdps.combination_lock,
    "fork": mdps.fork,
    "bandit": mdps.bandit,
    "gridworld": mdps.gridworld,
    "deep-sea": mdps.deep_sea,
    "garnet": mdps.garnet,
}
LEARNERS: dict[str, Callable] = {
    "barbar-rl": learners.BarbarRL,
    "barbar-rl-cover": learners.BarbarRLCover,
    "policy-elimination": learners.PolicyElimination,
    "scout": learners.Scout,
    "ucbvi": learners.UCBVI,
    "ucbvi-phased": learners.UCBVIPhased,
    "ucbvi-robust": learners.UCBVIRobust,
    "cobe": learners.Cobe,
    "g-cobe": learners.GCobe,
    "crane": learners.Crane,
    "ftrl-known": learners.FTRLKnown,
    "ftrl-unknown": learners.FTRLUnknown,
    "psrl": learners.PSRL,
    "q-learning": learners.QLearning,
    "epsilon-greedy": learners.EpsilonGreedy,
    "barbar": learners.Barbar,
    "barbat": learners.Barbat,
    "ucb": learners.UCB,
    "tsallis-inf": learners.TsallisINF,
    "thompson": learners.Thompson,
    "uniform": learners.Uniform,
}
ADVERSARIES: dict[str, Callable] = {
    "none": attacks.NoAdversary,
    "observation-free": attacks.ObservationFree,
    "flip": attacks.Flip,
    "teach": attacks.Teach,
    "swap-actions": attacks.SwapActions,
    "hide": attacks.Hide,
    "action-poisoning": attacks.ActionPoisoning,
    "demote": attacks.Demote,
    "stall": attacks.Stall,
    "teach-cheapest": attacks.TeachCheapest,
    "ambush": attacks.Ambush,
    "push-down": attacks.PushDown,
    "action-poisoning-step": attacks.StepActionPoisoning,
    "scheduled": attacks.Scheduled,
    "trained": attacks.Trained,
    "sequence": attacks.Sequence,
    "together": attacks.Together,
}
CATALOGUES = {"MDP": MDPS, "learner": LEARNERS, "adversary": ADVERSARIES}

"""Every figure by name, in two groups. A module has a CLAIM, `measure` and `figure(data)`."""

from types import ModuleType

from jaxcorrl.claims import (
    additive,
    ambush,
    bandit_warm_up,
    clean_regret,
    estall,
    fine_measure,
    league,
    naive_extension,
    reward_only,
    reward_vs_transition,
)
from jaxcorrl.claims.published import he, jun, xu_kumar_abernethy, xu_li, zimmert_seldin

CLAIMS: dict[str, ModuleType] = {
    "clean-regret": clean_regret,
    "additive": additive,
    "reward-vs-transition": reward_vs_transition,
    "reward-only": reward_only,
    "fine-measure": fine_measure,
    "bandit-warm-up": bandit_warm_up,
    "naive-extension": naive_extension,
    "estall": estall,
    "ambush": ambush,
    "league": league,
}
PUBLISHED: dict[str, ModuleType] = {
    "zimmert-seldin": zimmert_seldin,
    "xu-li": xu_li,
    "xu-kumar-abernethy": xu_kumar_abernethy,
    "jun": jun,
    "he": he,
}
FIGURES = CLAIMS | PUBLISHED

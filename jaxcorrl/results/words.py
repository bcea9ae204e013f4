"""Axes, variables and labels, in the words that a reader of a table or a figure sees."""

import re
from collections.abc import Sequence
from pathlib import PurePath

from jaxcorrl.results.text import label_of

ROLES = ("mdp", "learner", "adversary")  # the axes whose labels speak for themselves
_WORDS = {
    "mdp": "model",
    "excess_regret": "regret above the clean run's",
    "corruption": "corruption spent",
    "reward_corruption": "reward corruption",
    "transition_corruption": "transition corruption",
    "corrupted_episodes": "corrupted episodes",
    "corrupted_samples": "corrupted samples",
    "on_target": "episodes on target",
    "p_value": "p-value",
    "could_miss": "could miss",
    "unsettled_first": "unsettled first",
    "unsettled_second": "unsettled second",
}
_OWNERS = {"mdp": "model", "learner": "learner", "adversary": "attack"}
_SWEPT = re.compile(rf"({'|'.join(ROLES)})_(\w+)")
_NAME_AND_PARAMETERS = re.compile(r"([^=]+?):(\w[\w-]*=.*)", re.DOTALL)
_NEXT_PARAMETER = re.compile(r",\s*(?=[A-Za-z_][\w-]*=)")
_MODEL_FILE = re.compile(r"(?i).*\.(csv|tsv|npz|txt)")
_LONGEST_VALUE = 30  # of a parameter in a model's name; a map or a long list is left out


def words_for(name: str) -> str:
    """An axis, a variable or a column. A name of the user's own stays as it is."""
    if not (swept := _SWEPT.fullmatch(name)):
        return _WORDS.get(name, name)
    role, parameter = swept[1], swept[2].replace("_", " ")
    is_plain = role == "adversary" and parameter.endswith("budget")
    return parameter if is_plain else f"{_OWNERS[role]} {parameter}"


def title_for(name: str) -> str:
    """The same, at the start of a line."""
    words = words_for(name)
    is_ours = words != name or name in (*ROLES, "regret", "episode", "horizon", "budget")
    return words[0].upper() + words[1:] if is_ours else words


def what_is_averaged(seeds: int, over: str | None = None, count: int = 1) -> str:
    """What the means and intervals are, over seeds and over `count` values of the axis `over`."""
    if over is None:
        return f"Means of {seeds:,} seeds, with 95% intervals" if seeds > 1 else "One seed"
    things = "models" if over.startswith("mdp") else f"values of {words_for(over)}"
    if seeds == 1:
        return f"Means of {count:,} {things}, with one seed"
    return (
        f"Means of {count:,} {things} and {seeds:,} seeds, "
        "with 95% intervals that treat both as random"
    )


def short_labels(axis: str, labels: Sequence[object]) -> list[str]:
    """An axis's labels for a figure, still all different."""
    typed = list(map(label_of, labels))
    if axis not in ROLES:
        return typed
    short = _short_models(typed) if axis == "mdp" else [_spelt_out(*_parts(x)) for x in typed]
    return short if len(set(short)) == len(short) else typed


def _parts(label: str) -> tuple[str, list[str]]:
    """The name and the parameters of a label such as riverswim:states=3,horizon=5."""
    found = _NAME_AND_PARAMETERS.fullmatch(label)
    if not found or re.search(r"\s(then|and)\s", label):
        return label, []
    return found[1], _NEXT_PARAMETER.split(found[2])


def _spelt_out(name: str, parameters: Sequence[str]) -> str:
    pairs = (each.partition("=") for each in parameters)
    listed = ", ".join(f"{key.replace('_', ' ')} = {value}" for key, _, value in pairs)
    return f"{name} ({listed})" if listed else name


def _short_models(labels: list[str]) -> list[str]:
    """Each model's name, with only the parameters that tell it from others of that name."""
    models = [
        (PurePath(name).name if _MODEL_FILE.fullmatch(name) else name, parameters)
        for name, parameters in map(_parts, labels)
    ]
    short = []
    for index, (name, parameters) in enumerate(models):
        kin = [others for other, others in models if other == name]
        telling = [each for each in parameters if not all(each in others for others in kin)]
        if any(len(each.partition("=")[2]) > _LONGEST_VALUE for each in telling):
            place = sum(other == name for other, _ in models[: index + 1])
            short.append(f"{name} #{place}")
        else:
            short.append(_spelt_out(name, telling))
    return short

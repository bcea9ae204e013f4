"""`jaxcorrl list`."""

import inspect
from collections.abc import Callable

from rich import box
from rich.table import Column, Table

from jaxcorrl.cli.terminal import console

_REWARDS = "bernoulli=false\nreward_range=none\nnoise=0\nrandom_rewards=none"
_FILES = "horizon\nstart=none\norder=sas\nallowed=none\nby_step=none"
_OTHERS = {
    "MDP": [
        (
            "a Gymnasium id",
            "Such as FrozenLake-v1 or Taxi-v4.",
            f"horizon\n{_REWARDS}\nany of Gymnasium's",
        ),
        ("a .csv or .npz file", "Your own tables.", f"{_FILES}\n{_REWARDS}"),
    ],
    "learner": [("my_file.py:MyLearner", "Your own subclass of jaxcorrl.Learner.", "its fields")],
    "adversary": [
        ("my_file.py:MyAttack", "Your own subclass of jaxcorrl.Adversary.", "its fields")
    ],
}


def list_names() -> None:
    """Show every MDP, learner and adversary, with its parameters and their defaults."""
    from jaxcorrl.sweeps.names import CATALOGUES

    for kind, catalogue in CATALOGUES.items():
        table = Table(Column(kind, no_wrap=True), "what it is", "parameters", box=box.SIMPLE_HEAD)
        for name, factory in catalogue.items():
            summary = (inspect.getdoc(factory) or "").partition("\n")[0]
            table.add_row(name, summary, "\n".join(_parameters(factory)) + "\n")
        for *row, parameters in _OTHERS[kind]:
            table.add_row(*row, parameters + "\n")
        console.print(table)


def _parameters(factory: Callable) -> list[str]:
    from jaxcorrl.learners.presets import Presets
    from jaxcorrl.sweeps.names import defaults_of

    shown = defaults_of(factory)
    if isinstance(factory, type) and issubclass(factory, Presets):
        practical = factory()
        shown |= {key: getattr(practical, key) for key, value in shown.items() if value is None}
    return [
        key if value is inspect.Parameter.empty else f"{key}={_as_typed(value)}"
        for key, value in shown.items()
    ]


def _as_typed(default: object) -> str:
    text = f"{default:g}" if isinstance(default, float) else str(default).lower()
    return text.replace(" ", "").replace(",)", ")").replace("(", "[").replace(")", "]")

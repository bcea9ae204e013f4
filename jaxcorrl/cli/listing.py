"""`jaxcorrl list`."""

import inspect
import re
import textwrap
from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, NamedTuple

import typer

from jaxcorrl.cli.terminal import console, say


class _Entry(NamedTuple):
    name: str
    description: str  # whose first line is a summary
    parameters: list[str]


class _Kind(NamedTuple):
    heading: str
    flag: str
    spellings: tuple[str, ...]  # that list the whole kind
    others: str  # what may be given besides the names


_KINDS = {
    "MDP": _Kind(
        "Models",
        "--mdp",
        ("models", "model", "mdps", "mdp"),
        "Also a Gymnasium id such as FrozenLake-v1, or your own .csv or .npz file: see "
        "`jaxcorrl list gymnasium` and `jaxcorrl list file`.",
    ),
    "learner": _Kind(
        "Learners",
        "--learner",
        ("learners", "learner"),
        "Also your own subclass of jaxcorrl.Learner, as my_file.py:MyLearner.",
    ),
    "adversary": _Kind(
        "Attacks",
        "--adversary",
        ("attacks", "attack", "adversaries", "adversary"),
        "Also your own subclass of jaxcorrl.Adversary, as my_file.py:MyAttack.",
    ),
}
_REWARDS = ["bernoulli=false", "reward_range=none", "noise=0", "random_rewards=none"]
_OTHER_MODELS = (
    _Entry(
        "gymnasium",
        "A Gymnasium environment, by its id, such as FrozenLake-v1 or Taxi-v4.\n\n"
        "Any other parameter goes to Gymnasium, as in FrozenLake-v1:horizon=20,map_name=8x8.",
        ["horizon", *_REWARDS],
    ),
    _Entry(
        "file",
        "Your own tables, in a .csv or .npz file, as in my_model.csv:horizon=20.",
        ["horizon", "start=none", "order=sas", "allowed=none", "by_step=none", *_REWARDS],
    ),
)
_MORE = """\
jaxcorrl list learners    says what each one is; likewise models and attacks
jaxcorrl list NAME        gives one in full, with its parameters"""
_BUDGETS = (
    "It spends at most `reward_budget` of C^r and `transition_budget` of C^p, which `measure` "
    "counts at the worst pair of each step or at the visited one. It changes at most "
    "`sample_budget` steps."
)
_TIMETABLE = (
    "It acts at `strength` from episode `start` to just before `stop`, in the first `pulse` "
    "episodes of each `period`."
)
_FULL_LINE = re.compile(r"(?m)(?<=.{80})\n(?! *(?:-|\w+:|$)) *")
_INDENT = "  "
_WIDEST = 120


def list_names(name: Annotated[str | None, typer.Argument(metavar="[NAME]")] = None) -> None:
    """Name every model, learner and attack, or describe the one called NAME.

    With models, learners or attacks as the NAME, it sums up each of that kind.
    """
    from jaxcorrl.base import checks
    from jaxcorrl.sweeps.names import CATALOGUES

    if name is None:
        say("\n\n".join([*(_names(_KINDS[x], CATALOGUES[x]) for x in _KINDS), _MORE]))
        return
    asked = name.partition(":")[0].strip().lower().replace("_", "-")
    others = {entry.name: entry for entry in _OTHER_MODELS}
    known = [each for x in _KINDS for each in (*CATALOGUES[x], *_KINDS[x].spellings)]
    checks.one_of("name", asked, [*known, *others])
    if asked in others:
        say(_in_full(others[asked], _KINDS["MDP"]))
    for role, kind in _KINDS.items():
        if asked in kind.spellings:
            say(
                "\n".join(
                    _summaries([_entry(*each) for each in sorted(CATALOGUES[role].items())], kind)
                )
            )
        elif asked in CATALOGUES[role]:
            say(_in_full(_entry(asked, CATALOGUES[role][asked]), kind))


def _names(kind: _Kind, names: Iterable[str]) -> str:
    """In columns, which are read downward."""
    listed = sorted(names)
    each = max(map(len, listed)) + len(_INDENT)
    rows = -(-len(listed) // max(_width() // each, 1))
    lines = ("".join(f"{x:{each}}" for x in listed[row::rows]).rstrip() for row in range(rows))
    heading = f"{kind.heading}, for {kind.flag}"
    return "\n".join([heading, *(_INDENT + line for line in lines), _filled(kind.others, _INDENT)])


def _summaries(entries: list[_Entry], kind: _Kind) -> Iterator[str]:
    margin = max(len(entry.name) for entry in entries) + len(_INDENT)
    for name, description, _ in entries:
        yield _filled(description.partition("\n")[0], f"{name:{margin}}")
    yield _filled(kind.others)


def _in_full(entry: _Entry, kind: _Kind) -> str:
    parameters = [_INDENT + each for each in entry.parameters or ["none"]]
    heading = f"{entry.name}, for {kind.flag}"
    description = _reflowed(entry.description)
    return "\n".join([heading, "", *description, "", "Parameters and defaults:", *parameters])


def _reflowed(docstring: str) -> Iterator[str]:
    """A line goes on in the next if it was nearly full, and the next begins no item of a list."""
    for line in _FULL_LINE.sub(" ", docstring).split("\n"):
        text = line.lstrip(" -")
        is_argument = re.match(r" +\w+:", line)
        yield _filled(text, line.removesuffix(text), 2 * _INDENT if is_argument else "")


def _filled(text: str, start: str = "", hanging: str = "") -> str:
    """Lines after the first stand under its text, and `hanging` further in."""
    return textwrap.fill(
        text,
        _width(),
        initial_indent=start,
        subsequent_indent=" " * len(start) + hanging,
        break_on_hyphens=False,
        break_long_words=False,
    )


def _width() -> int:
    return min(console.width, _WIDEST)


def _entry(name: str, factory: Callable) -> _Entry:
    from jaxcorrl.learners.presets import Presets
    from jaxcorrl.sweeps.names import defaults_of

    shown = defaults_of(factory)
    if isinstance(factory, type) and issubclass(factory, Presets):
        practical = factory()
        shown |= {key: getattr(practical, key) for key, value in shown.items() if value is None}
    parameters = [
        key if value is inspect.Parameter.empty else f"{key}={_as_typed(value)}"
        for key, value in shown.items()
    ]
    shared = {"reward_budget": _BUDGETS, "pulse": _TIMETABLE}
    paragraphs = [inspect.getdoc(factory) or "", *(x for key, x in shared.items() if key in shown)]
    return _Entry(name, "\n\n".join(paragraphs), parameters)


def _as_typed(default: object) -> str:
    if isinstance(default, tuple | list):
        return f"[{','.join(map(_as_typed, default))}]"
    return f"{default:g}" if isinstance(default, float) else str(default).lower()

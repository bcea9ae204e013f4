"""The `jaxcorrl` command."""

import dataclasses
import inspect
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import numpy as np
import typer
from rich import box, progress
from rich.console import Console
from rich.table import Column, Table

from jaxcorrl import __version__
from jaxcorrl._checks import InputError
from jaxcorrl.engines.records import DEFAULT_RECORDS, record_episodes
from jaxcorrl.engines.task import Totals
from jaxcorrl.sweeps import folder, names, runner
from jaxcorrl.sweeps.experiment import DEMONSTRATION, Cell, Experiment, prepare

if TYPE_CHECKING:
    import pandas as pd

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
# Without markup, so that a user's [0.9,0.8] is printed as typed.
console = Console(markup=False, highlight=False, emoji=False)


def _name(help_text: str, *flags: str) -> typer.models.OptionInfo:
    return typer.Option(*flags, metavar="NAME", help=help_text, show_default=False)


@app.callback(invoke_without_command=True)
def about(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Simulate episodic tabular reinforcement learning under adversarial corruption."""
    if version:
        print(__version__)
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())


@app.command()
def run(
    mdp: Annotated[str | None, _name("A built-in MDP or a Gymnasium id.")] = None,
    horizon: Annotated[int | None, typer.Option(metavar="H", help="Steps in an episode.")] = None,
    learners: Annotated[list[str] | None, _name("Repeat it to compare.", "--learner")] = None,
    adversary: Annotated[str | None, _name("The attack.")] = None,
    episodes: Annotated[str | None, typer.Option(metavar="T", help="Such as 1e6.")] = None,
    seeds: Annotated[str, typer.Option(metavar="N", help="Runs of each learner.")] = "64",
    seed: Annotated[int, typer.Option(metavar="ROOT", help="The root of all seeds.")] = 0,
    engine: Annotated[str, typer.Option(metavar="NAME", help="auto, scan or leap.")] = "auto",
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write.")] = Path("results"),
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace DIR's results.")] = False,
) -> None:
    """Run learners against an adversary, and write results.nc, summary.csv and regret.png.

    A NAME takes parameters, as in riverswim:states=3,small_reward=0.1. See `jaxcorrl list`.

    Without --mdp, what is left out comes from the demonstration of an attack.

    With --mdp, the defaults are ucbvi and barbar-rl-cover, no attack, and 10,000 episodes.
    """
    given = {
        "horizon": horizon,
        "learners": tuple(learners) if learners else None,
        "adversary": adversary,
        "episodes": None if episodes is None else names.parse_value("episodes", episodes),
        "seeds": names.parse_value("seeds", seeds),
        "seed": seed,
        "engine": engine.lower(),
    }
    base = DEMONSTRATION if mdp is None else Experiment(mdp)
    changes: dict = {name: value for name, value in given.items() if value is not None}
    experiment, cells = prepare(dataclasses.replace(base, **changes))
    folder.claim(out, overwrite)

    console.print(
        f"{experiment.mdp}, H = {experiment.horizon}; adversary {experiment.adversary}; "
        f"{experiment.episodes:,} episodes; {experiment.seeds:,} seeds"
    )
    records = record_episodes(DEFAULT_RECORDS, experiment.episodes)
    totals = _play_with_progress(experiment, cells, records)

    # These take a second to load, which a mistyped command should not have to wait for.
    from jaxcorrl.figures.regret import regret_figure
    from jaxcorrl.sweeps.results import summarise, to_dataset

    dataset = to_dataset(experiment, cells, records, totals)
    out = folder.destination(out, overwrite)
    folder.write(out / folder.RESULTS, lambda path: dataset.to_netcdf(path, engine="h5netcdf"))
    summary = summarise(dataset)
    _print_summary(summary)
    folder.write(out / folder.SUMMARY, lambda path: summary.to_csv(path, index=False))
    folder.write(out / folder.PLOT, regret_figure(dataset).savefig)
    console.print(f"Wrote {', '.join(folder.FILES)} to {out}", soft_wrap=True)


@app.command("list")
def list_names() -> None:
    """Show every MDP, learner and adversary, with its parameters and their defaults."""
    catalogues = {"MDP": names.MDPS, "Learner": names.LEARNERS, "Adversary": names.ADVERSARIES}
    for kind, catalogue in catalogues.items():
        table = Table(Column(kind, no_wrap=True), "What it is", "Parameters", box=box.SIMPLE_HEAD)
        for name, factory in catalogue.items():
            parameters = (f"{key}={_as_typed(x)}" for key, x in names.defaults(factory).items())
            summary = (inspect.getdoc(factory) or "").partition("\n")[0]
            table.add_row(name, summary, "\n".join(parameters) + "\n")
        if catalogue is names.MDPS:
            examples = "Such as FrozenLake-v1, CliffWalking-v1 or Taxi-v4. It needs --horizon."
            table.add_row("a Gymnasium id", examples, "bernoulli=false\nany of Gymnasium's")
        console.print(table)


def main() -> None:
    """Run the command. A fault that is not the program's gets one line, and no traceback."""
    try:
        sys.exit(app(standalone_mode=False))
    except InputError as error:
        status, message = 2, str(error)
    except typer.TyperException as error:
        status, message = 2, error.format_message()
    except OSError as error:
        status, message = 1, str(error)
    print(f"error: {' '.join(message.split())}", file=sys.stderr)
    sys.exit(status)


def _as_typed(default: object) -> str:
    return (
        str(default).lower().replace(" ", "").replace(",)", ")").replace("(", "[").replace(")", "]")
    )


def _play_with_progress(
    experiment: Experiment, cells: list[Cell], records: np.ndarray
) -> list[Totals]:
    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("left"),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
    ) as bars:
        tasks = {cell.label: bars.add_task(cell.label, total=1 - 1e-9) for cell in cells}
        return runner.play(
            experiment, cells, records, lambda label, share: bars.advance(tasks[label], share)
        )


def _print_summary(summary: "pd.DataFrame") -> None:
    def show(number: float) -> str:
        return f"{number:,.0f}" if 100 <= abs(number) < 1e8 else f"{number:.3g}"

    headings = ("regret", "± (95%)", "worst seed", "C^r", "C^p")
    numbers = (Column(heading, justify="right", overflow="fold") for heading in headings)
    table = Table(
        Column("learner", overflow="fold"),
        *numbers,
        "engine",
        box=box.SIMPLE_HEAD,
        padding=(0, 0, 0, 1),
    )
    for row in summary.itertuples():
        band = show(row.regret_high - row.regret_mean) if row.seeds > 1 else "-"
        spent = (show(row.reward_corruption), show(row.transition_corruption))
        table.add_row(
            row.learner, show(row.regret_mean), band, show(row.regret_max), *spent, row.engine
        )
    console.print(table)
    for row in summary[summary.policy_set_gap > 0].itertuples():
        console.print(
            f"The best policy open to {row.learner} is {row.policy_set_gap:.4g} short of V*, "
            "which it loses in every episode."
        )

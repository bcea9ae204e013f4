"""`jaxcorrl run`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from jaxcorrl.cli.terminal import note, on_interrupt, option, print_table, say

if TYPE_CHECKING:
    import xarray as xr

    from jaxcorrl.sweeps.grid import Grid

Workers = Annotated[
    int | None, typer.Option(metavar="N", min=1, max=1024, help="Start a local Dask cluster.")
]
Scheduler = Annotated[str | None, option("ADDRESS", "Join a Dask cluster.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what DIR holds.")]
Names = list[str] | None
_MOST_ROWS = 60


def run(
    file: Annotated[Path | None, typer.Argument(metavar="[EXPERIMENT.toml]")] = None,
    mdp: Annotated[Names, option("NAME", "A built-in MDP, a Gymnasium id or a file.")] = None,
    horizon: Annotated[str | None, option("H", "Steps in an episode.")] = None,
    learners: Annotated[Names, option("NAME", "Repeat it to compare.", "--learner")] = None,
    adversary: Annotated[Names, option("NAME", "The attack.")] = None,
    episodes: Annotated[str | None, option("T", "Such as 1e6.")] = None,
    seeds: Annotated[str | None, option("N", "Runs of each cell; 64 by default.")] = None,
    seed: Annotated[str | None, option("ROOT", "The root of all seeds; 0 by default.")] = None,
    engine: Annotated[str | None, option("NAME", "auto, scan or leap.")] = None,
    out: Annotated[Path, option("DIR", "Where to write.")] = Path("results"),
    overwrite: Overwrite = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the cells.")] = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
    memory: Annotated[str | None, option("SIZE", "For each device, such as 40GB.")] = None,
) -> None:
    """Run learners against attacks, and write results.nc, summary.csv and regret.png.

    A NAME takes parameters, as in riverswim:states=3,small_reward=0.1; see `jaxcorrl list`. Flags
    override the experiment file. The same command goes on from where it was stopped.

    With neither a file nor --mdp, what is left out comes from the demonstration of an attack.
    Otherwise the defaults are ucbvi and barbar-rl-cover, no attack, and 10,000 episodes.
    """
    with on_interrupt("Stopped before any work."):
        from jaxcorrl.cli import compilations, playing
        from jaxcorrl.sweeps import folder, locking, machines
        from jaxcorrl.sweeps.experiment import DEMONSTRATION
        from jaxcorrl.sweeps.sweep import is_finished, prepare

        given: dict[str, Any] = {
            "mdp": _one_or_list(mdp),
            "horizon": horizon,
            "learners": learners or None,
            "adversary": _one_or_list(adversary),
            "episodes": episodes,
            "seeds": seeds,
            "seed": seed,
            "engine": engine,
            "memory": memory,
        }
        fields = {name: value for name, value in given.items() if value is not None}
        if (workers or scheduler) and not dry_run:
            machines.stay_on_the_cpu()  # before the models are built
        compilations.keep_compilations()
        grid = prepare(file, fields if file or mdp else DEMONSTRATION | fields)
    if dry_run:
        _print_plan(grid)
        return
    with (
        on_interrupt(playing.STOPPED),
        playing.pool_opener(workers, scheduler) as open_pool,
        locking.locked(out),
    ):
        earlier = folder.earlier_results(out, grid, overwrite)
        say(_heading(grid))
        dataset = playing.play(out, grid, earlier, open_pool)
    _print_summary(dataset, out)
    if is_finished(grid, earlier):
        say(f"{out} already holds this experiment, finished. Raise --seeds to add to it.")
    else:
        say(f"Wrote {', '.join(folder.FILES)} to {out}")


def _one_or_list(names: Names) -> str | Names:
    return names[0] if names and len(names) == 1 else names or None


def _heading(grid: "Grid") -> str:
    experiment, (mdp, adversary) = grid.experiment, (grid.labels["mdp"], grid.labels["adversary"])
    horizons = sorted({cell.players.mdp.horizon for cell in grid.cells})
    place = mdp if isinstance(mdp, str) else f"{len(mdp)} MDPs"
    foe = f"adversary {adversary}" if isinstance(adversary, str) else f"{len(adversary)} attacks"
    return (
        f"{place}, H = {', '.join(map(str, horizons))}; {foe}; "
        f"{experiment.episodes:,} episodes; {experiment.seeds:,} seeds"
    )


def _print_plan(grid: "Grid") -> None:
    import itertools

    from rich.filesize import decimal

    from jaxcorrl.sweeps import gathering, pools
    from jaxcorrl.sweeps.planning import Planner
    from jaxcorrl.sweeps.watching import Watcher

    planner, most, count = Planner(grid, None, Watcher()), 0, 0
    shown: dict[str, list[str]] = {}
    with pools.local_pool() as pool:
        for tiler, batches in planner.plan(pool, 0, {}).items():
            most, count = max(most, tiler.largest_need), count + len(batches)
            for batch in batches:
                need = tiler.need(planner.cells[batch.tiles[0].cell], batch.shape)
                figures = [f"{batch.shape.seeds:,}", decimal(need)]
                shown |= {tile.cell: figures for tile in batch.tiles}
    rows = [
        [*map(str, point), cell.signature.engine, *shown[cell.key]]
        for point, cell in zip(itertools.product(*grid.axes.values()), grid.points, strict=True)
    ]
    say(_heading(grid))
    print_table([*grid.axes, "engine", "seeds at once", "memory"], rows, len(grid.axes) + 1)
    stored = gathering.result_bytes(grid, gathering.layout(grid))
    say(
        f"Cells: {len(grid.cells):,}. Compilations: {len({c.signature for c in grid.cells})}. "
        f"Batches: {count:,}. Memory: {decimal(stored)} for the results, and "
        f"up to {decimal(most)} on each core or device, beside some 600 MB for JAX."
    )


def _print_summary(dataset: "xr.Dataset", out: Path) -> None:
    from jaxcorrl.results.summary import cautions, summarise
    from jaxcorrl.results.tables import readable

    summary = summarise(dataset)
    table = readable(summary)
    print_table(table.headings, table.rows[:_MOST_ROWS], table.words)
    if len(summary) > _MOST_ROWS:
        say(f"These are {_MOST_ROWS} of {len(summary):,} rows; see them all: jaxcorrl table {out}")
    for caution in cautions(summary):
        note(caution)

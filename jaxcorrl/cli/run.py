"""`jaxcorrl run`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from jaxcorrl.cli.audit import audit
from jaxcorrl.cli.reports import print_summary
from jaxcorrl.cli.terminal import (
    Names,
    Overwrite,
    Scheduler,
    Workers,
    on_interrupt,
    option,
    print_table,
    say,
)

if TYPE_CHECKING:
    from jaxcorrl.sweeps.grid import Grid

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

    With no experiment at all, it plays the demonstration, which is an audit: see `jaxcorrl audit`.
    With neither a file nor --mdp, what is left out comes from an example of one attack.
    Otherwise the defaults are ucbvi and barbar-rl-cover, no attack, and 10,000 episodes.
    """
    typed = file, mdp, horizon, learners, adversary, episodes, seeds, seed, engine, memory
    if not (any(typed) or dry_run):
        audit(out=out, overwrite=overwrite, workers=workers, scheduler=scheduler)
        return
    with on_interrupt("Stopped before any work."):
        from jaxcorrl.base import garbage, machines
        from jaxcorrl.sweeps.experiment import DEMONSTRATION
        from jaxcorrl.sweeps.grid import read_request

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
        garbage.keep_until_exit()
        request = read_request(file, fields if file or mdp else DEMONSTRATION | fields)
        # These load xarray, which the report of a typing error should not wait for.
        from jaxcorrl.cli import playing
        from jaxcorrl.sweeps.progress import ProgressBars
        from jaxcorrl.sweeps.store import FILES, Store
        from jaxcorrl.sweeps.sweep import complete, grid_for

        store = Store(out, overwrite)
        grid = grid_for(request, store=store)
    if dry_run:
        _print_plan(grid)
        return
    with (
        on_interrupt(playing.STOPPED),
        playing.pool_opener(workers, scheduler) as open_pool,
        store.locked(),
    ):
        say(_heading(grid))
        dataset = complete(grid, store, open_pool, ProgressBars())
    print_summary(dataset, most_rows=_MOST_ROWS)
    if store.has_committed:
        say(f"Wrote {', '.join(FILES)} to {out}")
    else:
        say(f"{out} already holds this experiment, finished. Add seeds or learners to extend it.")


def _one_or_list(names: Names) -> str | Names:
    return names[0] if names and len(names) == 1 else names or None


def _heading(grid: "Grid") -> str:
    experiment, mdps, attacks = grid.experiment, grid.labels["mdp"], grid.labels["adversary"]
    horizons = sorted({cell.players.mdp.horizon for cell in grid.cells.values()})
    place = mdps[0] if len(mdps) == 1 else f"{len(mdps)} MDPs"
    foe = f"adversary {attacks[0]}" if len(attacks) == 1 else f"{len(attacks)} attacks"
    return (
        f"{place}, H = {', '.join(map(str, horizons))}; {foe}; "
        f"{experiment.episodes:,} episodes; {experiment.seeds:,} seeds"
    )


def _print_plan(grid: "Grid") -> None:
    import itertools

    from rich.filesize import decimal

    from jaxcorrl.sweeps.batching import Work
    from jaxcorrl.sweeps.dataset import dataset_bytes, variables_of
    from jaxcorrl.sweeps.pools import LocalPool
    from jaxcorrl.sweeps.sweep import plan

    shown: dict[str, list[str]] = {}
    needs = []
    with LocalPool() as pool:
        works = [Work(cell) for cell in grid.cells.values()]
        for batcher, batches in plan(grid, works, pool, save=lambda tile: None):
            for batch in batches:
                needs.append(batcher.needs[batch.signature, batch.shape])
                figures = [f"{batch.shape.seeds_per_device:,}", decimal(needs[-1])]
                shown |= {tile.cell: figures for tile in batch.tiles}
    rows = [
        [*map(str, point), grid.cells[key].signature.engine, *shown[key]]
        for point, key in zip(itertools.product(*grid.axes.values()), grid.points, strict=True)
    ]
    say(_heading(grid))
    print_table([*grid.axes, "engine", "seeds at once", "memory"], rows, len(grid.axes) + 1)
    programs = {cell.signature for cell in grid.cells.values()}
    say(
        f"Cells: {len(grid.cells):,}. Compilations: {len(programs)}. Batches: {len(needs):,}. "
        f"Memory: {decimal(dataset_bytes(grid, variables_of(grid)))} for the results, and "
        f"up to {decimal(max(needs))} on each core or device, beside some 600 MB for JAX."
    )

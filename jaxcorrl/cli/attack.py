"""`jaxcorrl attack`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from jaxcorrl.cli.terminal import Overwrite, on_interrupt, option, print_table, say

if TYPE_CHECKING:
    import pandas as pd

    from jaxcorrl.search.search import Found

ATTACK, SUMMARY, PLOT = FILES = ("attack.npz", "attack.csv", "attack.png")


def attack(
    mdp: Annotated[str | None, option("NAME", "By default the demonstration's.")] = None,
    horizon: Annotated[str | None, option("H", "Steps in an episode.")] = None,
    learner: Annotated[str, option("NAME", "The victim.")] = "ucbvi",
    reward_budget: Annotated[str | None, option("C", "The most C^r.")] = None,
    transition_budget: Annotated[str | None, option("C", "The most C^p.")] = None,
    episodes: Annotated[str, option("T", "The length of a run.")] = "5000",
    seeds: Annotated[str, option("N", "Runs in each step, and in each comparison.")] = "256",
    steps: Annotated[str, option("N", "Of the optimiser.")] = "60",
    seed: Annotated[str, option("ROOT", "The root of all seeds.")] = "0",
    out: Annotated[Path, option("DIR", "Where to write.")] = Path("attack"),
    overwrite: Overwrite = False,
) -> None:
    """Train one attack's target models on a learner; write attack.npz, attack.csv and attack.png.

    To compare learners or budgets, use `jaxcorrl audit`, which takes the result as
    `--attack DIR/attack.npz`. `jaxcorrl run` takes it as `--adversary DIR/attack.npz`. A budget
    that is left out is 0, or 100 if both are.
    """
    import jax

    from jaxcorrl.base.files import write_whole
    from jaxcorrl.figures.attack import attack_figure
    from jaxcorrl.results.summary import as_csv
    from jaxcorrl.search.search import check_search, search
    from jaxcorrl.sweeps.experiment import DEMONSTRATION, parse_value
    from jaxcorrl.sweeps.progress import progress_bars
    from jaxcorrl.sweeps.store import locked, refuse_existing
    from jaxcorrl.sweeps.sweep import prepare

    fields = {"mdp": mdp, "horizon": horizon, "learners": [learner], "episodes": episodes}
    if mdp is None:
        fields |= {"mdp": DEMONSTRATION["mdp"], "horizon": horizon or DEMONSTRATION["horizon"]}  # type: ignore[dict-item]
    grid = prepare(None, fields | {"seed": seed})
    (model, victim, _), length = grid.cells[grid.points[0]].players, grid.experiment.episodes
    otherwise = "0" if reward_budget or transition_budget else "100"
    typed = {
        "reward_budget": reward_budget or otherwise,
        "transition_budget": transition_budget or otherwise,
        "steps": steps,
        "seeds": seeds,
    }
    sizes: dict[str, Any] = {name: parse_value(name, text) for name, text in typed.items()}
    budgets = sizes["reward_budget"], sizes["transition_budget"]
    check_search(model, victim, length, budgets, sizes["steps"], sizes["seeds"])
    title = (
        f"{learner} on {grid.labels['mdp'][0]}, H = {model.horizon}; {length:,} episodes; "
        f"budgets C^r = {budgets[0]:g} and C^p = {budgets[1]:g}"
    )

    with on_interrupt("Stopped. A search keeps nothing until it ends."), locked(out):
        refuse_existing(out, () if overwrite else FILES)
        say(title)
        with progress_bars() as bars:
            tasks: dict[str, Any] = {"ranking": bars.add_task("ranking", total=1)}

            def show(stage: str, share: float) -> None:
                if stage not in tasks:
                    tasks[stage] = bars.add_task(stage, total=1)
                bars.update(tasks[stage], completed=share)

            key = jax.random.key(grid.experiment.seed)
            found = search(key, model, victim, episodes=length, progress=show, **sizes)
        found.save(out / ATTACK)
        summary = _summarise(found, length)
        write_whole(out / SUMMARY, lambda path: path.write_text(as_csv(summary), "utf-8"))
        write_whole(out / PLOT, attack_figure(found, model, victim, length, title).savefig)
    _print_summary(summary, found)
    say(f"Wrote {', '.join(FILES)} to {out}")


def _summarise(found: "Found", episodes: int) -> "pd.DataFrame":
    import pandas as pd
    import xarray as xr

    from jaxcorrl.results.cautions import could_miss, unsettled
    from jaxcorrl.results.intervals import Limits, mean_and_band
    from jaxcorrl.results.summary import FORMAT_VERSION

    regrets = xr.DataArray(list(found.regrets.values()), dims=("adversary", "seed"))
    mean, low, high = mean_and_band(regrets, Limits(low=0))
    columns = {"regret_mean": mean, "regret_low": low, "regret_high": high}
    table = pd.DataFrame(
        {"adversary": list(found.regrets), "seeds": regrets.sizes["seed"]} | columns
    )
    table = table.assign(format_version=FORMAT_VERSION, could_miss=could_miss(regrets.shape[1]))
    halfway = regrets.copy(data=list(found.halfway.values()))
    # A run of one episode has no half, and a span of 1 says that nothing can be told.
    moments = pd.Index([min(-(-episodes // 2), episodes - 1e-3), episodes], name="episode")
    curves = xr.concat([halfway, regrets], moments)
    table["unsettled"] = unsettled(curves, curves.episode[-1:]).values.ravel()
    return table.sort_values("regret_mean", ascending=False)


def _print_summary(summary: "pd.DataFrame", found: "Found") -> None:
    from jaxcorrl.results.text import estimate, number, percent

    rows = [
        (
            row.adversary,
            estimate(row.regret_mean, row.regret_low, row.regret_high),
            number(row.unsettled),
            percent(row.could_miss),
        )
        for row in summary.itertuples()
    ]
    print_table(("attack", "regret on fresh seeds", "not settled", "could miss"), rows, words=1)
    if not found.improved:
        say(f"The search did not beat {found.best_rival}, so that is the attack saved.")

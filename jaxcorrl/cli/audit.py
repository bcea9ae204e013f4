"""`jaxcorrl audit`."""

import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from jaxcorrl.cli.terminal import (
    Names,
    Overwrite,
    Scheduler,
    Workers,
    console,
    note,
    on_interrupt,
    option,
    print_table,
    say,
)

if TYPE_CHECKING:
    import xarray as xr

Text = str | None


def audit(
    mdp: Annotated[Text, option("NAME", "A built-in MDP, a Gymnasium id or a file.")] = None,
    horizon: Annotated[Text, option("H", "Steps in an episode.")] = None,
    learners: Annotated[Names, option("NAME", "Repeat it to compare.", "--learner")] = None,
    budgets: Annotated[Names, option("C", "A bound on C^r + C^p; repeat it.", "--budget")] = None,
    episodes: Annotated[Text, option("T", "Such as 1e10.")] = None,
    attacks: Annotated[Names, option("NAME", "One more to try; repeat it.", "--attack")] = None,
    corrupts: Annotated[Text, option("WHAT", "rewards, transitions or both.")] = None,
    sees: Annotated[Text, option("WHAT", "nothing, past, policy or step.")] = None,
    trials: Annotated[Text, option("N", "Attacks for each learner and budget; 48.")] = None,
    trial_seeds: Annotated[Text, option("N", "Runs of each trial; 2.")] = None,
    seeds: Annotated[Text, option("N", "Runs of each reported attack; 32.")] = None,
    seed: Annotated[Text, option("ROOT", "The root of all seeds; 0 by default.")] = None,
    engine: Annotated[Text, option("NAME", "auto, scan or leap.")] = None,
    out: Annotated[Path, option("DIR", "Where to write.")] = Path("audit"),
    overwrite: Overwrite = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Find how much corruption breaks a learner; write results.nc, summary.csv and regret.png.

    At each budget it searches for the worst attack, and reports that on other seeds. The same
    command goes on from where it was stopped, and plays only what a new learner or budget adds.

    With neither --mdp nor --learner, what is left out comes from the demonstration. Otherwise it
    needs --mdp, --learner and --budget, and plays 10,000 episodes by default.
    """
    with on_interrupt("Stopped before any work."):
        from jaxcorrl.audits.audit import Audit
        from jaxcorrl.audits.demonstration import DEMONSTRATION, findings
        from jaxcorrl.base import machines
        from jaxcorrl.cli import playing
        from jaxcorrl.sweeps.experiment import parse_value
        from jaxcorrl.sweeps.progress import ProgressBars
        from jaxcorrl.sweeps.store import FILES, Store

        typed = [parse_value("budget", each) for each in budgets or ()]
        listed = [x for each in typed for x in (each if isinstance(each, list) else [each])]
        given: dict[str, Any] = {
            "mdp": mdp,
            "horizon": horizon,
            "learners": learners or None,
            "budgets": listed or None,
            "episodes": episodes,
            "attacks": attacks or None,
            "corrupts": corrupts,
            "sees": sees,
            "trials": trials,
            "trial_seeds": trial_seeds,
            "seeds": seeds,
            "seed": seed,
            "engine": engine,
        }
        is_demonstration = mdp is None and not learners
        fields = {name: value for name, value in given.items() if value is not None}
        if workers or scheduler:
            machines.stay_on_the_cpu()  # before the model is built
        defaults = DEMONSTRATION if is_demonstration else {}
        plan = Audit.of(**defaults | fields, out=out, overwrite=overwrite)
    with on_interrupt(playing.STOPPED), playing.pool_opener(workers, scheduler) as open_pool:
        with Store(out, overwrite).locked():  # A folder that cannot be used is refused first.
            model, length = plan.arena.fields["mdp"], plan.arena.fields["episodes"]
            say(f"An audit on {model}, H = {plan.mdp.horizon}; {length:,} episodes")
        results = plan.play(open_pool, ProgressBars())
    _print_results(results)
    for finding in findings(results) if is_demonstration else ():
        say(textwrap.fill(finding, console.width))
    say(f"Wrote {', '.join(FILES)} to {out}. The summary names each attack.")


def _print_results(results: "xr.Dataset") -> None:
    import numpy as np

    from jaxcorrl.audits.audit import LOWER_BOUND
    from jaxcorrl.results.cautions import cautions
    from jaxcorrl.results.text import label_of, number

    def budget(value: float) -> str:
        return {0: "no attack", np.inf: "none"}.get(value, f"{value:.6g}")

    means = results.regret.isel(episode=-1).astype(float).mean("seed", skipna=False)
    rows = [[budget(x), *map(number, means.sel(budget=x).values)] for x in means.budget.values]
    rows.append(["breaks at", *map(budget, results.breakdown.values)])
    print_table(["budget", *map(label_of, results.learner.values)], rows, words=1)
    legend = (
        f"Mean regret of {results.sizes['seed']:,} seeds, under the worst attack found within each "
        f"budget for C^r + C^p. {LOWER_BOUND} A learner breaks at the least budget at which its "
        "regret still grows linearly long after the attack."
    )
    say(textwrap.fill(legend, console.width) + "\n")
    for caution in cautions(results):
        note(caution)

"""`jaxcorrl figures`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from jaxcorrl.cli.run import Overwrite, Scheduler, Workers
from jaxcorrl.cli.terminal import on_interrupt, option, say

if TYPE_CHECKING:
    import xarray as xr


def figures(
    names: Annotated[list[str] | None, typer.Argument(metavar="[NAME]...")] = None,
    quick: Annotated[bool, typer.Option("--quick", help="A small trial, with no verdict.")] = False,
    out: Annotated[Path, option("DIR", "Where to write.")] = Path("figures"),
    overwrite: Overwrite = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
    published: Annotated[
        bool, typer.Option("--published", help="Reproduce other papers' results.")
    ] = False,
    redraw: Annotated[
        bool, typer.Option("--redraw", help="Only draw again, from the CSV files in DIR.")
    ] = False,
) -> None:
    """Measure the paper's claims, and write a PNG, a PDF and a CSV for each, and report.md.

    The NAMEs are clean-regret, additive, reward-vs-transition, reward-only, fine-measure,
    bandit-warm-up, naive-extension, estall, ambush and league; by default all. A second group,
    reported in published.md, is zimmert-seldin, xu-li, xu-kumar-abernethy, jun and he; --published
    stands for all of those. The same command goes on from where it was stopped.
    """
    from jaxcorrl.audits.audit import Audit
    from jaxcorrl.base import checks
    from jaxcorrl.claims import report
    from jaxcorrl.claims.catalogue import CLAIMS, FIGURES, PUBLISHED
    from jaxcorrl.claims.claim import Lab
    from jaxcorrl.cli import playing
    from jaxcorrl.sweeps.progress import ProgressBars
    from jaxcorrl.sweeps.store import Store, locked, refuse_existing
    from jaxcorrl.sweeps.sweep import complete, prepare

    asked = [*(names or ()), *(PUBLISHED if published else ())] or list(CLAIMS)
    chosen = [checks.one_of("figure", x.lower().replace("_", "-"), FIGURES) for x in asked]
    if redraw:
        for name in dict.fromkeys(chosen):
            report.redraw(out, name)
            say(f"Drew {out / name}.png and .pdf")
        return
    reports = list(dict.fromkeys(map(report.report_of, chosen)))
    with (
        on_interrupt(playing.STOPPED),
        playing.pool_opener(workers, scheduler) as open_pool,
        locked(out),
    ):
        for each in reports:
            if not (overwrite or report.is_begun(out, each)):
                refuse_existing(out, report.files_of(each))

        def play(place: Path, fields: dict[str, Any]) -> "xr.Dataset":
            grid = prepare(None, fields, store=(store := Store(place, overwrite)))
            with store.locked():
                return complete(grid, store, open_pool, ProgressBars())

        def audit(place: Path, fields: dict[str, Any]) -> "xr.Dataset":
            plan = Audit.of(**fields, out=place, overwrite=overwrite)
            return plan.play(open_pool, ProgressBars())

        # Quick sweeps are kept apart, so that a full run can follow a quick one in one folder.
        lab = Lab(out / report.WORK / ("quick" if quick else "full"), quick, play, audit)
        for name in dict.fromkeys(chosen):
            say(f"Measuring {name}")
            finding = FIGURES[name].measure(lab)
            report.write_finding(out, name, finding, lab)
            say(f"Verdict on {name}: {report.outcome(finding.fits, quick)}")
    for each in reports:
        say(f"Wrote {out / each}, with the figures beside it")

"""`jaxcorrl plot` and `jaxcorrl table`."""

from pathlib import Path
from typing import Annotated

import typer

from jaxcorrl.base.errors import InputError
from jaxcorrl.cli.terminal import option, say

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="What `jaxcorrl run` wrote.")]
Where = Annotated[
    list[str] | None, option("AXIS=VALUE", "Keep only this value of an axis; may be repeated.")
]
Format = Annotated[str | None, option("NAME", "By default --out's suffix, or png.", "--format")]


def plot(
    folder: Folder = Path("results"),
    x: Annotated[str, option("AXIS", "episode, or a swept parameter.", "--x")] = "episode",
    quantiles: Annotated[
        bool, typer.Option("--quantiles", help="The median and the middle 90% of the seeds.")
    ] = False,
    log: Annotated[bool, typer.Option("--log", help="Logarithmic axes.")] = False,
    where: Where = None,
    out: Annotated[Path | None, option("FILE", "A .png, .pdf or .svg; by default in DIR.")] = None,
    kind: Format = None,
) -> None:
    """Draw regret from saved results: means with 95% bands, or quantiles."""
    from jaxcorrl.base import checks
    from jaxcorrl.base.files import write_whole
    from jaxcorrl.figures.regret import overview, regret_figure
    from jaxcorrl.results.storage import load
    from jaxcorrl.sweeps.selection import axis_named, select

    suffix = out.suffix[1:] if out else "png"
    kind = checks.one_of("format", (kind or suffix).lower(), ("png", "pdf", "svg"))
    dataset = select(load(folder), where or [])
    axis = axis_named(dataset, x)
    if axis == "learner":
        raise InputError("--x cannot be learner, since each learner is a line")
    if out is None:
        name = "regret" if axis == "episode" else f"regret-by-{axis}"
        out = (folder if folder.is_dir() else folder.parent) / f"{name}.{kind}"
    plain = axis == "episode" and not log and dataset.engine.size == dataset.sizes["learner"]
    figure = overview(dataset, quantiles) if plain else regret_figure(dataset, axis, quantiles, log)
    out.parent.mkdir(parents=True, exist_ok=True)
    write_whole(out, lambda path: figure.savefig(path, format=kind))
    say(f"Wrote {out}")


def table(
    folder: Folder = Path("results"),
    kind: Annotated[str, option("NAME", "markdown or latex.", "--format")] = "markdown",
    where: Where = None,
) -> None:
    """Print each cell's final regret from saved results, as Markdown or LaTeX."""
    from jaxcorrl.base import checks
    from jaxcorrl.results.storage import load
    from jaxcorrl.results.summary import summarise
    from jaxcorrl.results.tables import readable
    from jaxcorrl.sweeps.selection import select

    latex = checks.one_of("format", kind.lower(), ("markdown", "latex")) == "latex"
    rows = readable(summarise(select(load(folder), where or [])))
    print(rows.latex() if latex else rows.markdown())

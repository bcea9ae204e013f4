"""`jaxcorrl plot` and `jaxcorrl table`."""

import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from jaxcorrl.base.errors import InputError
from jaxcorrl.cli.terminal import console, note, option, print_table, say

if TYPE_CHECKING:
    import xarray as xr

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="What `jaxcorrl run` wrote.")]
Where = Annotated[
    list[str] | None, option("AXIS=VALUE", "Keep only this value of an axis; may be repeated.")
]
Format = Annotated[str | None, option("NAME", "By default --out's suffix, or png.", "--format")]


def plot(
    folder: Folder = Path("results"),
    x: Annotated[
        str | None, option("AXIS", "episode, a swept parameter, or the corruption spent.", "--x")
    ] = None,
    y: Annotated[str, option("NAME", "Any variable, or excess_regret.", "--y")] = "regret",
    over: Annotated[str | None, option("AXIS", "Average over it too, such as mdp.")] = None,
    quantiles: Annotated[
        bool, typer.Option("--quantiles", help="The median and the middle 90% of the seeds.")
    ] = False,
    log: Annotated[
        bool | None, typer.Option("--log/--linear", help="The scale of the axes.")
    ] = None,
    where: Where = None,
    title: Annotated[str | None, option("TEXT", "There is none by default.")] = None,
    width: Annotated[float | None, option("INCHES", "By default 3.25, or 6.75 for panels.")] = None,
    out: Annotated[Path | None, option("FILE", "A .png, .pdf or .svg; by default in DIR.")] = None,
    kind: Format = None,
) -> None:
    """Draw a variable from saved results: means with 95% bands, or quantiles."""
    from jaxcorrl.base import checks
    from jaxcorrl.figures import style
    from jaxcorrl.figures.plot import horizontal, plot
    from jaxcorrl.results import selection
    from jaxcorrl.results.storage import load

    suffix = out.suffix[1:] if out else "png"
    kind = checks.one_of("format", (kind or suffix).lower(), style.FORMATS)
    results = load(folder)
    axis = horizontal(results, selection.variable_of(results, y), x)
    if out is None:
        name = (y if axis == "episode" else f"{y}-by-{axis}") + (f"-over-{over}" if over else "")
        out = (folder if folder.is_dir() else folder.parent) / f"{name}.{kind}"
    figure = plot(
        results,
        axis,
        y,
        where=_conditions(results, where),
        over=over,
        quantiles=quantiles,
        log=log,
        title=title,
        width=width,
    )
    style.save(figure, out, kind)
    say(f"Wrote {out}")


def table(
    folder: Folder = Path("results"),
    kind: Annotated[str, option("NAME", "markdown, latex or text.", "--format")] = "markdown",
    where: Where = None,
) -> None:
    """Print each cell's final regret and its worst seed, from saved results."""
    from jaxcorrl.base import checks
    from jaxcorrl.results.cautions import cautions
    from jaxcorrl.results.frames import Frame
    from jaxcorrl.results.summary import legend, summarise
    from jaxcorrl.results.tables import readable

    kind = checks.one_of("format", kind.lower(), ("markdown", "latex", "text"))
    results = _selected(folder, where)
    if kind == "text":
        print_summary(results)
        return
    summary = summarise(results)
    shown = readable(summary)
    if kind == "markdown":
        print(shown.markdown())
    else:
        sides = "l" * shown.words + "r" * (len(shown.headings) - shown.words)
        frame = Frame(shown.rows, columns=shown.headings)
        print(frame.to_latex(index=False, column_format=sides), end="")
    for remark in (legend(summary), *cautions(results)):
        note(remark)


def print_summary(results: "xr.Dataset", most_rows: int | None = None) -> None:
    """The table of a sweep in the terminal, with what its reader must know."""
    from jaxcorrl.results.cautions import cautions
    from jaxcorrl.results.summary import legend, summarise
    from jaxcorrl.results.tables import readable

    summary = summarise(results)
    # A terminal is narrow. The legend says what could be missed, and summary.csv has the engine.
    shown = readable(summary[:most_rows]).without("could miss").without("engine")
    print_table(shown.headings, shown.rows, shown.words)
    if len(shown.rows) < len(summary):
        say(f"These are {len(shown.rows)} of {len(summary):,} rows; `jaxcorrl table` prints all.")
    say(textwrap.fill(legend(summary), console.width))
    for caution in cautions(results):
        note(caution)


def _selected(folder: Path, conditions: list[str] | None) -> "xr.Dataset":
    """What the conditions keep. An episode ends the results there."""
    from jaxcorrl.results.selection import narrowed
    from jaxcorrl.results.storage import load

    dataset = load(folder)
    kept = _conditions(dataset, conditions)
    if ends := kept.pop("episode", None):
        if len(ends) > 1:
            raise InputError("a table is of one episode, so give --where episode once")
        last = narrowed(dataset, {"episode": ends}).episode.item()
        dataset = dataset.sel(episode=slice(None, last))
    return narrowed(dataset, kept)


def _conditions(dataset: "xr.Dataset", conditions: list[str] | None) -> dict[str, list[str]]:
    """The values that conditions such as `adversary.blank=100` name, by axis."""
    from jaxcorrl.results.selection import axis_named

    kept: dict[str, list[str]] = {}
    for condition in conditions or ():
        typed, _, value = (part.strip() for part in condition.partition("="))
        if not value:
            raise InputError(f"cannot read --where {condition}; write it as in learner=ucbvi")
        kept.setdefault(axis_named(dataset, typed), []).append(value)
    return kept
